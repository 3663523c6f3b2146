"""`decompose`: run_decompositions()."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from unittest import mock

import torch

from torchtrip.oracles.compare.undefined import WHEN_DECOMPOSED
from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.compat import tables
from torchtrip.oracles.stages import warm
from torchtrip.oracles.stages.export import family
from torchtrip.oracles.types import own_operators
from torchtrip.oracles.types.experiment import Experiment, needed
from torchtrip.oracles.types.stage import Rule

OVERLAPPING_WRITE = Rule(
    "decompose-overlapping-write",
    "functionalization bans writes to an unfold whose step is less than its size, and says so",
    r"While executing unfold, functionalization encountered a tensor being mutated that has internal overlap",
)
STRIDED_VIEW_CHAIN = Rule(
    "decompose-as-strided-chain",
    "functionalization bans a write through an as_strided of another view, and says so",
    r"encountered a mutation on a view chain of length \d+, where view \d+ was an as_strided\(\) call",
)


def _culprit(fails: Experiment, options: Mapping[str, Any]) -> Iterator[str]:
    if not compat_export.exports_for_training():
        return
    used: dict[str, None] = {}

    @contextlib.contextmanager
    def without(names: Collection[str]) -> Iterator[None]:
        real = torch.export.ExportedProgram.run_decompositions

        def run_decompositions(program: Any) -> Any:
            table = torch.export.default_decompositions()
            used.update(
                dict.fromkeys(str(node.target) for node in program.graph.nodes if node.target in table)
            )
            for operator in [operator for operator in table if str(operator) in names]:
                del table[operator]
            return real(program, table)

        with mock.patch.object(torch.export.ExportedProgram, "run_decompositions", run_decompositions):
            yield

    if fails(without(())):
        found = needed(fails, without, list(used))
        if found is not None:
            yield from ("decomposition", *found)
        else:
            yield from _with_no_table(fails)


def _with_no_table(fails: Experiment) -> Iterator[str]:
    """Tracing still takes apart the operators whose decomposition is registered as their kernel."""
    real = torch.export.ExportedProgram.run_decompositions
    gone: set[Any] = set()

    def run_decompositions(program: Any) -> Any:
        before, traced = _operators(program), real(program, {})
        if not any(operator._schema.is_mutable for operator in before):
            gone.update(before - _operators(traced))
        return traced

    if fails(mock.patch.object(torch.export.ExportedProgram, "run_decompositions", run_decompositions)):
        yield from ("decomposition", str(gone.pop())) if len(gone) == 1 else ("functionalization",)


def _operators(program: Any) -> set[Any]:
    return {node.target for node in program.graph.nodes if hasattr(node.target, "overloadpacket")}


STAGE = family.stage(
    "decompose",
    code="model = model.run_decompositions()",
    rules=(OVERLAPPING_WRITE, STRIDED_VIEW_CHAIN),
    culprit=_culprit,
    tables=lambda options: tables.DECOMPOSED,
    loses=family.DECOMPOSED,
    retraces=True,
    undefined=WHEN_DECOMPOSED,
    warm_up=lambda options: warm.exported().run_decompositions(),
    groups=dict.fromkeys(("default", "export-all", "maintained", own_operators.GROUP), "export+decompose"),
)
