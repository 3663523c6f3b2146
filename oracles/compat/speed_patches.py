"""Patches that spare torch from rebuilding the same tables for each program. They last for the process.

Each does nothing on a torch that lacks the names. A failure seen with them is confirmed without them.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def replace(module: str, name: str, wrap: Callable[[Any], Any]) -> None:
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
    replace("torch._export.utils", "_materialize_cpp_cia_ops", functools.cache)
    replace("torch._export.utils", "_collect_all_valid_cia_ops_for_namespace", _by_operators)
    replace("torch.export.exported_program", "_override_composite_implicit_decomp", _replaying_overrides)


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
