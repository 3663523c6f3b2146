"""The entries of Inductor's pattern matcher: their names, which can run here, and where they fire."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch

from torchtrip.oracles.compat import tables
from torchtrip.oracles.types.reach import Note, Watch

PASSES = "torch._inductor.fx_passes"
_ENTRY_CLASSES = ("LoweringPatternEntry", "GraphPatternEntry", "ReplacementPatternEntry")
# The modules and functions whose own code leaves every graph of CPU tensors alone. A new one counts until
# it is listed here.
_FOR_A_GPU = {
    *("b2b_gemm", "pad_mm", "bmm_to_mm", "fix_iota_device", "prepare_softmax_pattern"),
    *("unfuse_bias_add_to_pointwise", "unfuse_bias_baddbmm_to_pointwise", "_fuse_addcdiv_to_fma"),
    *("_fold_scaled_mm_output_scale", "_replace_quack_symmetric_mm"),
}
_ONEDNN_HAS = {torch.bfloat16: "_is_mkldnn_bf16_supported", torch.float16: "_is_mkldnn_fp16_supported"}


@dataclass(frozen=True)
class Registered:
    entry: Any
    # The module and the global that hold its pass, and the key if that global is a dict.
    module: str
    holder: str
    key: str


def matcher() -> Any:
    return importlib.import_module("torch._inductor.pattern_matcher")


def closure(function: Any) -> dict[str, Any]:
    return dict(inspect.getclosurevars(function).nonlocals) if inspect.isfunction(function) else {}


def function_of(entry: Any) -> Any:
    """Its handler, or the function that it searches for."""
    function = getattr(entry, "handler", None) or closure(entry.extra_check).get("search_fn")
    return getattr(function, "func", function)


def family(entry: Any) -> str:
    function = function_of(entry) or type(entry)
    return f"{function.__module__.rpartition('.')[2]}.{function.__name__}"


def traced_from(entry: Any) -> tuple[Any, ...] | None:
    """The search function, its examples, its tracer and its scalars, if the pattern ships ready-made."""
    for known in getattr(matcher(), "_known_precompiled_patterns", ()):
        *origin, pattern = known if isinstance(known, tuple) else vars(known).values()
        if pattern is entry.pattern:
            return tuple(origin)
    return None


def name(entry: Any) -> str:
    """One handler may have a hundred entries, which differ in what they look for."""
    if traced_from(entry):
        serialized = sys.modules[f"{PASSES}.serialized_patterns.{function_of(entry).__name__}"]
        return next(key for key, value in vars(serialized).items() if value is entry.pattern)
    if not hasattr(entry, "handler"):
        return family(entry)
    in_place = ", in place" if "inplace_fusion_op" in closure(entry.handler) else ""
    return f"{family(entry)}: {_outline(entry.pattern)}{in_place}"


def _outline(pattern: Any) -> str:
    if isinstance(pattern, list | tuple):
        return f"[{', '.join(map(_outline, pattern))}]"
    if not isinstance(pattern, matcher().PatternExpr):
        return repr(pattern)
    for wrapper in ("outputs", "inner_pattern", "pattern"):
        if hasattr(pattern, wrapper):
            return _outline(getattr(pattern, wrapper))
    if not hasattr(pattern, "fns"):
        return str(getattr(pattern, "name", "_"))
    first = pattern.fns[0]
    called = f".{first}" if isinstance(first, str) else first.__name__.removesuffix(".default")
    if not hasattr(pattern, "args"):
        return f"{called}(...)"
    arguments = [*map(_outline, pattern.args), *(f"{k}={_outline(v)}" for k, v in pattern.kwargs.items())]
    # A long list of holes says nothing.
    if len(arguments) > 7 and "(" not in "".join(arguments):
        arguments = ["..."]
    return f"{called}({', '.join(arguments)})"


def pass_modules() -> list[Any]:
    """Those that add patterns when they first run."""
    names = ("pre_grad", "joint_graph", "post_grad", "freezing_patterns")
    return [importlib.import_module(f"{PASSES}.{each}") for each in names]


def _every_entry() -> Iterator[Registered]:
    for module in pass_modules():
        # With the arguments that a compile gives, or that would add the patterns again and fail.
        takes_device = "input_device" in inspect.signature(module.lazy_init).parameters
        module.lazy_init(*[torch.device("cpu")] * (takes_device and module.__name__.endswith("joint_graph")))
    for module_name in sorted(each for each in sys.modules if each.startswith(f"{PASSES}.")):
        for holder, value in vars(sys.modules[module_name]).items():
            listed = value if isinstance(value, list) else [value]
            for key, each in value.items() if isinstance(value, dict) else (("", one) for one in listed):
                if isinstance(each, matcher().PatternMatcherPass):
                    for entries in each.patterns.values():
                        yield from (Registered(entry, module_name, holder, key) for entry in entries)


@functools.cache
def registered() -> dict[str, Registered]:
    """Of every pass, by name."""
    found: dict[str, Registered] = {}
    for each in {id(each.entry): each for each in _every_entry()}.values():
        found.setdefault(name(each.entry), each)
    return found


def lacking(entry: Any) -> str | None:
    """The hardware without which it cannot fire, if this machine's CPU is not enough."""
    if _FOR_A_GPU.intersection(family(entry).split(".")):
        return "a GPU"
    dtype = closure(entry.extra_check).get("lowp_dtype")
    if dtype in _ONEDNN_HAS and not getattr(torch.ops.mkldnn, _ONEDNN_HAS[dtype])():
        return f"a CPU on which oneDNN has {dtype}"
    return None


def names() -> set[str]:
    return {key for key, each in registered().items() if not lacking(each.entry)}


def watch(note: Note) -> Watch:
    """Many handlers have conditions of their own, so an entry has fired only if the graph has changed."""

    def nodes(graph: Any) -> list[Any]:
        return [(node, node.target, node.args, node.kwargs) for node in graph.nodes]

    def watched(real: Callable[..., Any]) -> Callable[..., Any]:
        def apply(entry: Any, match: Any, graph: Any, node: Any) -> None:
            before = nodes(graph)
            real(entry, match, graph, node)
            # On a torch whose entries cannot be named, the compile must still go on.
            with contextlib.suppress(AttributeError, LookupError, StopIteration):
                if nodes(graph) != before:
                    note(name(entry))

        return apply

    return _around_apply(watched)


def switching_off(is_off: Callable[[str], bool]) -> Watch:
    """Asks by its family whether each entry that has matched is to be left out."""

    def switched(real: Callable[..., Any]) -> Callable[..., Any]:
        return lambda entry, *rest: None if is_off(family(entry)) else real(entry, *rest)

    return _around_apply(switched)


def _around_apply(wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> Watch:
    classes = (getattr(matcher(), each) for each in _ENTRY_CLASSES)
    return tables.all_of(*(mock.patch.object(each, "apply", wrap(each.apply)) for each in classes))
