"""Inductor's private tables: what each holds, and where an entry's use is seen."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any
from unittest import mock

from torchtrip.oracles.compat import tables
from torchtrip.oracles.stages.compile import inductor_patterns
from torchtrip.oracles.types.reach import Note, Table, Watch

_module = importlib.import_module


@functools.cache
def lowered() -> set[str]:
    """Without the operators for which Inductor only calls eager's kernel. Some may be decomposed first."""
    lowering = _module("torch._inductor.lowering")
    return tables.reachable(lowering.lowerings) - tables.overloads(lowering.fallbacks)


@functools.cache
def _lowerings() -> set[str]:
    return lowered() - DECOMPOSITIONS.entries()


def _watch_lowerings(note: Note) -> Watch:
    graph = _module("torch._inductor.graph").GraphLowering
    return tables.after(graph, "call_function", lambda result, self, target, *_: note(str(target)))


def _around_pattern_setup(context: Callable[[], Watch]) -> Watch:
    """Inductor traces its own patterns once in each process, and those operators are not the program's."""

    def wrapped(real: Any) -> Any:
        @functools.wraps(real)
        def lazy_init(*args: Any, **kwargs: Any) -> Any:
            with context():
                return real(*args, **kwargs)

        return lazy_init

    return tables.all_of(
        *(mock.patch.object(m, "lazy_init", wrapped(m.lazy_init)) for m in inductor_patterns.pass_modules())
    )


DECOMPOSITIONS = tables.decompositions(lambda: _module("torch._inductor.decomposition").select_decomp_table())
ALL = (
    tables.CORE_ATEN,
    DECOMPOSITIONS,
    Table("Inductor lowerings", _lowerings, _watch_lowerings, has_operators=True),
    Table("Inductor patterns", inductor_patterns.names, inductor_patterns.watch, _around_pattern_setup),
)
