"""Describes Inductor's patterns to the generator, and tells it whether a case fires one."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import operator
import re
import zlib
from typing import Any
from unittest import mock

import torch

from torchtrip.oracles.eager.case import Case
from torchtrip.oracles.stages.compile import inductor_patterns
from torchtrip.oracles.stages.compile.inductor_patterns import PASSES, Registered, closure, matcher
from torchtrip.oracles.types.rewrite import Each, Hole, Node, Rewrite

_CONFIG = "torch._inductor.config"
# What a program calls, where an earlier pass puts a private operator in its place.
_ORIGINS = {
    "mkldnn._convolution_pointwise": "aten.conv2d",
    "mkldnn._convolution_transpose_pointwise": "aten.conv_transpose2d",
    "mkldnn._linear_pointwise": "aten.linear",
    "prims._low_memory_max_pool_with_offsets": "aten.max_pool2d",
    "aten.max_pool2d_with_indices": "aten.max_pool2d",
    "aten._scaled_dot_product_flash_attention_for_cpu": "aten.scaled_dot_product_attention",
}
# By the global that holds opt-in passes: their setting, and the one that gives calls the form most expect.
_OPT_IN = {
    "PRE_GRAD_PATTERNS": ("pre_grad_fusion_options", "normalization_pass"),
    "POST_GRAD_PATTERNS": ("post_grad_fusion_options", "normalization_aten_pass"),
}
# Settings that are options of a path.
_BY_PATH = ("freezing", "cpp_wrapper", "fx_wrapper")


def without_freezing() -> list[Rewrite]:
    return [each for each in _rewrites() if not each.constants]


def with_freezing() -> list[Rewrite]:
    return [each for each in _rewrites() if each.constants]


@functools.cache
def _rewrites() -> list[Rewrite]:
    found = inductor_patterns.registered()
    return [_rewrite(name, found[name]) for name in sorted(inductor_patterns.names())]


def _rewrite(name: str, registered: Registered) -> Rewrite:
    entry = registered.entry
    family = inductor_patterns.family(entry)
    if origin := inductor_patterns.traced_from(entry):
        search, examples, tracer, scalars = origin
        scalars, tensors = scalars or {}, iter(examples)
        parameters = inspect.signature(search).parameters
        code = "".join(map(_source, filter(inspect.isfunction, closure(entry.extra_check).values())))
        return Rewrite(
            name,
            family,
            _digest(_source(search)),
            function=search,
            functions=_defined(code),
            examples={key: scalars[key] if key in scalars else next(tensors) for key in parameters},
            gradients=tracer is matcher().joint_fwd_bwd,
        )
    check = closure(entry.extra_check).get("extra_check", entry.extra_check)
    code = _source(inductor_patterns.function_of(entry)) + _source(check)
    converted: dict[int, Any] = {}
    outputs = getattr(entry.pattern, "outputs", [entry.pattern])
    dtypes = [
        *(getattr(torch, word, None) for word in re.findall(r"torch\.(\w+)", code)),
        *closure(check).values(),
    ]
    return Rewrite(
        name,
        family,
        _digest(code),
        outputs=tuple(_tree(each, converted) for each in outputs if each),
        functions=_defined(code),
        settings=_settings(registered, code),
        dtypes=tuple(dict.fromkeys(each for each in dtypes if isinstance(each, torch.dtype))),
        operators=tuple(dict.fromkeys(re.findall(r"(?:aten|functional|torch)\.([a-z]\w+)", code))),
        threshold=max(map(int, re.findall(r"[<>]=? (\d{2,4})\b", code)), default=0),
        constants=family.startswith("mkldnn") or "freezing" in registered.module or "folding" in family,
        # With a static batch, a float32 linear layer goes to MKL and not to oneDNN.
        dynamic="_linear_pointwise" in name,
    )


def _defined(code: str) -> tuple[str, ...]:
    return tuple(re.findall(r"def (\w+)", code))


def _digest(code: str) -> str:
    return f"{zlib.crc32(code.encode()):08x}"


@functools.cache
def _source(function: Any, depth: int = 2) -> str:
    """With that of the functions of the passes that it calls."""
    if not (inspect.isfunction(function) and function.__module__.startswith(PASSES)):
        return ""
    used = inspect.getclosurevars(function)
    called = filter(inspect.isfunction, [*used.nonlocals.values(), *used.globals.values()] if depth else [])
    return inspect.getsource(function) + "".join(_source(each, depth - 1) for each in called)


def _settings(registered: Registered, code: str) -> tuple[dict[str, Any], ...]:
    if registered.holder in _OPT_IN:
        # Some wait for ten operands, which would make long programs.
        own = {registered.key: dict.fromkeys(re.findall(r'\.get\(\s*"(threshold\w+)"', code), 2)}
        setting, normalization = _OPT_IN[registered.holder]
        return {f"{_CONFIG}.{setting}": {normalization: {}, **own}}, {f"{_CONFIG}.{setting}": own}
    switches = {}
    for name in re.findall(r"config\.((?:cpp\.)?\w+)", code):
        with contextlib.suppress(AttributeError):
            if operator.attrgetter(name)(importlib.import_module(_CONFIG)) is False and name not in _BY_PATH:
                switches[f"{_CONFIG}.{name}"] = True
    return {}, switches, switches, switches, switches


def _tree(pattern: Any, converted: dict[int, Any]) -> Any:
    if isinstance(pattern, list | tuple):
        return [_tree(each, converted) for each in pattern]
    if not isinstance(pattern, matcher().PatternExpr):
        return pattern
    if id(pattern) not in converted:
        converted[id(pattern)] = _new_tree(pattern, converted)
    return converted[id(pattern)]


def _new_tree(pattern: Any, converted: dict[int, Any]) -> Any:
    if isinstance(pattern, matcher().ListOf):
        return Each(_tree(pattern.pattern, converted))
    if isinstance(pattern, matcher().RepeatedExpr):
        return Each(_tree(pattern.inner_pattern, converted))
    if not hasattr(pattern, "fns"):
        return Hole(getattr(pattern, "name", ""))
    function = _function(pattern.fns[0])
    args = tuple(_tree(getattr(pattern, "args", ()), converted))
    if origin := _ORIGINS.get(".".join(function.split(".")[:2])):
        return Node(origin, args[:1], is_open=True)
    kwargs = {key: _tree(value, converted) for key, value in getattr(pattern, "kwargs", {}).items()}
    return Node(function, args, kwargs, is_open=not hasattr(pattern, "args"))


def _function(target: Any) -> str:
    if isinstance(target, str):
        return f".{target}"
    if target is operator.getitem:
        return "getitem"
    if isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return "aten.to.dtype" if str(target).startswith("prims.convert_element_type") else str(target)
    is_torchs = getattr(torch, target.__name__, None) is target
    return f"{'torch' if is_torchs else target.__module__}.{target.__name__}"


def fires(rewrite: Rewrite, case: Case) -> bool:
    """Compiles up to the end of the graph passes, which takes a tenth of the time of the whole."""
    graph, autograd = map(importlib.import_module, ("torch._inductor.graph", "torch._functorch.config"))
    settings = {key.removeprefix(f"{_CONFIG}."): value for key, value in case.compiler_settings.items()}
    settings |= {"freezing": rewrite.constants, "fx_graph_cache": False, "compile_threads": 1}
    uncached = {"enable_autograd_cache": False} if hasattr(autograd, "enable_autograd_cache") else {}
    args, fired = case.calls()[0].args, set[str]()
    for each in args if rewrite.dynamic else ():
        torch._dynamo.maybe_mark_dynamic(each, 0)
    torch.compiler.reset()
    with (
        importlib.import_module(_CONFIG).patch(settings),
        autograd.patch(uncached),
        mock.patch.object(graph.GraphLowering, "__init__", side_effect=InterruptedError),
        inductor_patterns.watch(fired.add),
        torch.set_grad_enabled(not case.no_grad),
        contextlib.suppress(Exception),
    ):
        torch.compile(case.model())(*args)
    return rewrite.name in fired
