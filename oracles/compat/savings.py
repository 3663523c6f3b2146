"""Patches that spare torch from rebuilding the same tables for each program. They last for the process.

Each does nothing on a torch that lacks the names. A failure seen with them is confirmed without them.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtrip.oracles.compat import export as compat_export

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def _replace(module: str, name: str, wrap: Callable[[Any], Any]) -> None:
    """Also in the modules that have imported it by name."""
    try:
        real = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        return
    new = wrap(real)
    for loaded in list(sys.modules.values()):
        if getattr(loaded, "__dict__", {}).get(name) is real:
            setattr(loaded, name, new)


@functools.cache
def keep_export_tables() -> None:
    _replace("torch._export.utils", "_materialize_cpp_cia_ops", functools.cache)
    _replace("torch._export.utils", "_collect_all_valid_cia_ops_for_namespace", _by_operators)
    _replace("torch.export.exported_program", "_override_composite_implicit_decomp", _replaying_overrides)


def _by_operators(collect: Callable[[Any], set[Any]]) -> Callable[[Any], set[Any]]:
    """A namespace is read again once a program has registered or removed an operator in it."""
    kept: dict[str, tuple[list[Any], set[Any]]] = {}

    def collected(namespace: Any) -> set[Any]:
        packets = [getattr(namespace, name) for name in namespace]
        if namespace.name not in kept or kept[namespace.name][0] != packets:
            kept[namespace.name] = packets, collect(namespace)
        return kept[namespace.name][1]

    return collected


def _replaying_overrides(override: Any) -> Any:
    """Each decomposition builds the same five kernels for each of 700 operators. This keeps them."""
    fake: Any = importlib.import_module("torch._subclasses.fake_impls")
    kernels: dict[Any, dict[Any, Any]] = {}
    fake_rules: dict[Any, Any] = {}

    def learn(table: dict[Any, Any]) -> None:
        # Some versions drop an operator's own fake rule the first time.
        with override(table):
            pass
        before = {op: op.py_kernels.copy() for op in table}
        with override(table):
            for op, own in before.items():
                kernels[op] = {key: kernel for key, kernel in op.py_kernels.items() if key not in own}
                fake_rules[op] = fake.op_implementations_dict[op]

    @contextlib.contextmanager
    def replayed(table: dict[Any, Any]) -> Iterator[None]:
        if unknown := {op: function for op, function in table.items() if op not in kernels}:
            learn(unknown)
        saved = {op: op.py_kernels.copy() for op in table}
        ruleless = [op for op in table if op not in fake.op_implementations_dict]
        try:
            for op, function in table.items():
                op.py_kernels.update(kernels[op])
                op.py_kernels[_COMPOSITE] = function
                op._dispatch_cache.clear()
            for op in ruleless:
                fake.register_op_impl(op)(fake_rules[op])
            yield
        finally:
            for op, own in saved.items():
                op.py_kernels.clear()
                op.py_kernels.update(own)
                op._dispatch_cache.clear()
            for op in ruleless:
                fake._deregister_op_impl(op)

    return lambda table, **options: override(table, **options) if options else replayed(table)


@contextlib.contextmanager
def keeping_fake_rules() -> Iterator[None]:
    """Some versions drop operators' own fake rules as they decompose, which a warm-up must not pass on."""
    rules = getattr(sys.modules.get("torch._subclasses.fake_impls"), "op_implementations_dict", {})
    before = dict(rules)
    try:
        yield
    finally:
        rules.update(before)


@functools.cache
def keep_onnx_registry() -> None:
    """No stage gives a table of its own translations, which would be written into the registry."""
    with contextlib.suppress(ImportError, AttributeError):
        registry = compat_export.onnx_registry_class()
        registry.from_torchlib = staticmethod(functools.cache(registry.from_torchlib))


@functools.cache
def keep_quantizer_patterns() -> None:
    _replace("torchao.quantization.pt2e.utils", "_get_aten_graph_module_for_pattern", _by_pattern)


def _by_pattern(export: Callable[..., Any]) -> Callable[..., Any]:
    kept: dict[Any, Any] = {}

    def exported(pattern: Any, inputs: tuple[Any, ...], *args: Any, **kwargs: Any) -> Any:
        key = _identity(getattr(pattern, "fn", pattern)), _identity((inputs, args, tuple(kwargs.items())))
        if key not in kept:
            kept[key] = export(pattern, inputs, *args, **kwargs)
        return copy.deepcopy(kept[key])

    return exported


def _identity(value: Any) -> Any:
    """Patterns are closures that are made anew each time, and their inputs are random."""
    if isinstance(value, torch.Tensor):
        return value.shape, value.dtype
    if isinstance(value, tuple):
        return tuple(map(_identity, value))
    if hasattr(value, "__code__"):
        return value.__code__, tuple(_identity(cell.cell_contents) for cell in value.__closure__ or ())
    return value


def _configure(module: str, **settings: Any) -> None:
    for name, value in settings.items():
        *parents, last = name.split("__")
        owner = functools.reduce(getattr, parents, importlib.import_module(module))
        if hasattr(owner, last):
            setattr(owner, last, value)


@functools.cache
def skip_graph_caches() -> None:
    """No program comes twice, so hashing and pickling its graphs gains nothing."""
    _configure("torch._inductor.config", fx_graph_cache=False)
    _configure("torch._functorch.config", enable_autograd_cache=False)
    _configure("torch._dynamo.config", automatic_dynamic_local_pgo=False)


@functools.cache
def keep_size_guards_in_python() -> None:
    """They mean the same as in C++, where some versions take seconds to compile them."""
    _configure("torch._dynamo.config", enable_cpp_symbolic_shape_guards=False)


@functools.cache
def leave_aoti_wrapper_unoptimized() -> None:
    """It only allocates and calls. The kernels are optimized as ever."""
    _configure("torch._inductor.config", aot_inductor__compile_wrapper_opt_level="O0")
