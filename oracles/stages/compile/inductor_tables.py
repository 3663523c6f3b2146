"""Inductor's private tables: what each holds, and where an entry's use is seen."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any
from unittest import mock

from torchtrip.oracles.compat import tables
from torchtrip.oracles.types.reach import Note, Table, Watch

_module = importlib.import_module
_PASSES = ("pre_grad", "joint_graph", "post_grad")
_PATTERN_ENTRIES = ("LoweringPatternEntry", "GraphPatternEntry", "ReplacementPatternEntry")


@functools.cache
def _lowerings() -> set[str]:
    """Without the operators for which Inductor only calls eager's kernel."""
    lowering = _module("torch._inductor.lowering")
    return (
        tables.reachable(lowering.lowerings) - tables.overloads(lowering.fallbacks) - DECOMPOSITIONS.entries()
    )


def _watch_lowerings(note: Note) -> Watch:
    graph = _module("torch._inductor.graph").GraphLowering
    return tables.after(graph, "call_function", lambda result, self, target, *_: note(str(target)))


def _passes() -> list[Any]:
    return [_module(f"torch._inductor.fx_passes.{name}") for name in _PASSES]


@functools.cache
def _searched_by(check: Any) -> Any:
    return inspect.getclosurevars(check).nonlocals.get("search_fn")


def _pattern_name(entry: Any) -> str:
    """The function that it was made from. Variants for other dtypes and for training share the name."""
    function = getattr(entry, "handler", None) or _searched_by(entry.extra_check)
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(entry).__name__))


def _patterns() -> set[str]:
    """Those that the default passes have so far. Inductor adds most when it first compiles.

    Asking it to add them sooner would make it fail later, on finding them there.
    """
    matcher, found = _module("torch._inductor.pattern_matcher"), set[str]()
    for module in _passes():
        for value in vars(module).values():
            for each in value if isinstance(value, list) else [value]:
                if isinstance(each, matcher.PatternMatcherPass):
                    found |= {_pattern_name(entry) for entries in each.patterns.values() for entry in entries}
    return found


def _watch_patterns(note: Note) -> Watch:
    matcher = _module("torch._inductor.pattern_matcher")
    return tables.all_of(
        *(
            tables.after(
                getattr(matcher, name), "apply", lambda result, entry, *_: note(_pattern_name(entry))
            )
            for name in _PATTERN_ENTRIES
        )
    )


def _around_pattern_setup(context: Callable[[], Watch]) -> Watch:
    """Inductor traces its own patterns once in each process, and those operators are not the program's."""

    def wrapped(real: Any) -> Any:
        @functools.wraps(real)
        def lazy_init(*args: Any, **kwargs: Any) -> Any:
            with context():
                return real(*args, **kwargs)

        return lazy_init

    return tables.all_of(*(mock.patch.object(m, "lazy_init", wrapped(m.lazy_init)) for m in _passes()))


DECOMPOSITIONS = tables.decompositions(lambda: _module("torch._inductor.decomposition").select_decomp_table())
ALL = (
    tables.CORE_ATEN,
    DECOMPOSITIONS,
    Table("Inductor lowerings", _lowerings, _watch_lowerings),
    Table("Inductor patterns", _patterns, _watch_patterns, _around_pattern_setup),
)
