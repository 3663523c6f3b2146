"""Which operators, decompositions, lowerings, patterns, translations and handlers a path's run reaches."""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator

from torchtrip.oracles.compat import tables
from torchtrip.oracles.stages import registry
from torchtrip.oracles.stages.onnx import internals as onnx
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.reach import (
    CORE_ATEN,
    DECOMPOSITIONS,
    HANDLERS,
    LOWERINGS,
    PATTERNS,
    REWRITES,
    SEPARATOR,
    TRANSLATIONS,
    Names,
)

_DECOMPOSED = (CORE_ATEN, DECOMPOSITIONS)
_INDUCTOR = (*_DECOMPOSED, LOWERINGS, PATTERNS)
# By a path's last stage.
_KINDS = {
    "export-strict": (HANDLERS,),
    **dict.fromkeys(("decompose", "executorch", "xnnpack"), _DECOMPOSED),
    "onnx": (CORE_ATEN, TRANSLATIONS, REWRITES),
    "aoti": _INDUCTOR,
}
# By the backend of `compile`.
_COMPILED = {"inductor": _INDUCTOR, "aot_eager": (CORE_ATEN,), "aot_eager_decomp_partition": _DECOMPOSED}
_WATCHES = {
    LOWERINGS: tables.watch_lowerings,
    PATTERNS: tables.watch_patterns,
    TRANSLATIONS: onnx.watch_translations,
    REWRITES: onnx.watch_rewrite_rules,
    HANDLERS: tables.watch_dynamo_handlers,
}
# What a private table raises on a torch that has moved it. That kind then goes unreported.
_MOVED = (ImportError, AttributeError, TypeError)
# By path and kind, the names that this process has counted.
_counted: dict[tuple[str, str], set[str]] = defaultdict(set)


@functools.cache
def _kinds(path: str) -> tuple[str, ...]:
    stages = registry.resolve(path)
    kinds: tuple[str, ...] = _KINDS.get(stages[-1].name, ())
    if stages[-1].name == "compile":
        kinds = (*_COMPILED.get(paths.options(path, stages)[-1].get("backend", "inductor"), ()), HANDLERS)
    return kinds if kinds and not registry.why_unavailable(path) else ()


@contextlib.contextmanager
def recording(path: str) -> Iterator[dict[str, set[str]]]:
    """Fills the names of each kind while `path` runs. A path with no such tables costs nothing."""
    reached: dict[str, set[str]] = {kind: set() for kind in _kinds(path)}

    @contextlib.contextmanager
    def forgotten() -> Iterator[None]:
        before = {kind: set(names) for kind, names in reached.items()}
        yield
        for kind, names in reached.items():
            names &= before[kind]

    with contextlib.ExitStack() as stack:
        watches: list[Callable[[], tables.Watch]] = [
            functools.partial(watch, reached[kind].add) for kind, watch in _WATCHES.items() if kind in reached
        ]
        if CORE_ATEN in reached:
            decomposed = reached.get(DECOMPOSITIONS, set())
            watches.append(lambda: tables.watch_tracing(reached[CORE_ATEN].add, decomposed.add))
        if PATTERNS in reached:
            watches.append(lambda: tables.around_pattern_setup(forgotten))
        for watch in watches:
            with contextlib.suppress(*_MOVED):
                stack.enter_context(watch())
        yield reached


def universe(path: str) -> dict[str, set[str]]:
    """All that there is of each kind on this torch. Inductor's patterns are whole once it has compiled."""
    found = dict(_fixed_tables(path))
    if PATTERNS in _kinds(path):
        with contextlib.suppress(*_MOVED):
            found[PATTERNS] = tables.patterns()
    return found


@functools.cache
def _fixed_tables(path: str) -> dict[str, set[str]]:
    kinds = _kinds(path)
    listings: dict[str, Callable[[], set[str]]] = {
        CORE_ATEN: tables.core_aten,
        DECOMPOSITIONS: tables.inductor_decompositions
        if HANDLERS in kinds or LOWERINGS in kinds
        else tables.export_decompositions,
        LOWERINGS: tables.lowerings,
        TRANSLATIONS: onnx.translations,
        REWRITES: lambda: set(onnx.rewrite_rules()),
        HANDLERS: tables.dynamo_handlers,
    }
    found = {}
    for kind in filter(listings.__contains__, kinds):
        with contextlib.suppress(*_MOVED):
            found[kind] = listings[kind]()
    return found


def counts(path: str, reached: Names) -> dict[str, int]:
    """A run's part of a tally: 1 for each name that it reached, and once in a process 0 for the others."""
    found: dict[str, int] = {}
    for kind, names in universe(path).items():
        met = names.intersection(reached.get(kind, ()))
        found |= {
            f"{kind}{SEPARATOR}{name}": int(name in met) for name in met | (names - _counted[path, kind])
        }
        _counted[path, kind] |= names
    return found
