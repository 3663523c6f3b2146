"""Sends several cases through a path as one model. A case that differs in any way must then run alone."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Hashable, Mapping

import torch

from torchtrip.oracles.compare.differences import Difference
from torchtrip.oracles.compare.reference import Reference, reads_module
from torchtrip.oracles.compare.sensitivity import Judgement
from torchtrip.oracles.compare.undefined import Leeway
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call, Case
from torchtrip.oracles.run.batch_source import program_of
from torchtrip.oracles.run.path_run import run_path
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.stage import GRAPH_BREAKS
from torchtrip.oracles.types.verdicts import Verdict


def groups(cases: Mapping[int, Case], path: str) -> list[list[int]]:
    """The cases that one conversion would treat as each would be treated alone."""
    found: dict[Hashable, list[int]] = defaultdict(list)
    for number, case in cases.items():
        if (kind := _kind(case, path)) is not None:
            found[kind, repr(sorted(case.compiler_settings.items()))].append(number)
    return [group for group in found.values() if len(group) > 1]


def _kind(case: Case, path: str) -> Hashable | None:
    stages = registry.resolve(path)
    reference, calls = Reference(case), case.calls()
    is_plain = not (case.before_call or any(run.error or run.backward_error for run in reference.runs))
    has_only_buffers = not reference.has_hidden_state and all(key[0] == "buffer" for key in reference.changed)
    has_one_signature = len({(len(call.args), *call.kwargs) for call in calls}) == 1
    if not (is_plain and has_one_signature and has_only_buffers) or reference.runs[0].used_python_random:
        return None
    if reference.parameters and not case.no_grad and reference.with_parameter_gradients(0).backward_error:
        return None
    if not reads_module(stages):
        return case.no_grad
    # One gradient makes the whole graph a training graph, and one new size recompiles all of it.
    has_gradients = not case.no_grad and bool(reference.parameters or reference.runs[0].gradients)
    return case.no_grad, has_gradients, len(set(map(_form, calls))) > 1


def _form(call: Call) -> str:
    nodes = (node for _, node in trees.walk((call.args, call.kwargs)))
    return repr([(n.shape, n.dtype, n.requires_grad) if isinstance(n, torch.Tensor) else n for n in nodes])


class _Watching(Reference):
    """Notes whose result differs, and lets the run go on for the sake of the others."""

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._parameters = list(inspect.signature(case.namespace["Model"].forward).parameters)[1:]
        self.suspects: set[int] = set()

    def judge(self, maker: Hashable, position: int, difference: Difference, leeway: Leeway) -> Judgement:
        if (owner := self._owner(difference.key)) is None:
            return Judgement(difference)
        # No excuse counts here, since one part's ties or draws could excuse another's result.
        if owner not in self.suspects and super().judge(maker, position, difference, leeway) != Judgement():
            self.suspects.add(owner)
        return Judgement()

    def _owner(self, where: Where) -> int | None:
        part, *rest = where[1:] if where[0] == "gradient" else where
        if not rest:
            return None
        if part == "output":
            return int(rest[0])
        return program_of(self._parameters[int(rest[0])] if part == "input" else str(rest[0]))


def suspects(batch: Case, path: str) -> list[int] | None:
    """The programs of a batch whose results differ. None if it fails, and no one program is to blame."""
    reference, stages = _Watching(batch), registry.resolve(path)
    if any(run.error for run in reference.for_path(path, stages).runs):
        return None
    result = run_path(reference, path, stages)
    if result.verdict is not Verdict.PASS or result.counts.get(GRAPH_BREAKS):
        return None
    return sorted(reference.suspects)
