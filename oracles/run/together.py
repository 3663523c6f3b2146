"""Sends several cases through a path as one model. This can only clear a case: any doubt sends it alone."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch

from torchtrip.oracles.compare.differences import Difference
from torchtrip.oracles.compare.reference import Reference, reads_module
from torchtrip.oracles.compare.sensitivity import Judgement
from torchtrip.oracles.compare.undefined import Leeway
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call, Case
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
            found[kind].append(number)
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


class _Together(torch.nn.Module):
    def __init__(self, parts: Sequence[torch.nn.Module], signatures: Sequence[tuple[int, list[str]]]) -> None:
        super().__init__()
        self.parts = torch.nn.ModuleList(parts)
        self.signatures = signatures

    def forward(self, *inputs: Any) -> list[Any]:
        outputs, at = [], 0
        for part, (count, names) in zip(self.parts, self.signatures):  # noqa: B905
            keywords = {name: inputs[at + count + offset] for offset, name in enumerate(names)}
            outputs.append(part(*inputs[at : at + count], **keywords))
            at += count + len(names)
        return outputs


class _Watching(Reference):
    """Notes whose result differs, and lets the run go on for the sake of the others."""

    def __init__(self, case: Case, owners: Sequence[int]) -> None:
        super().__init__(case)
        self._owners = owners
        self.suspects: set[int] = set()

    def judge(self, position: int, difference: Difference, leeway: Leeway) -> Judgement:
        if (owner := self._owner(difference.key)) is None:
            return Judgement(difference)
        # No excuse counts here, since one part's ties or draws could excuse another's result.
        if owner not in self.suspects and super().judge(position, difference, leeway) != Judgement():
            self.suspects.add(owner)
        return Judgement()

    def _owner(self, where: Where) -> int | None:
        part, *rest = where[1:] if where[0] == "gradient" else where
        if not rest:
            return None
        if part in ("output", "input"):
            return int(rest[0]) if part == "output" else self._owners[int(rest[0])]
        return int(str(rest[0]).split(".")[1])


def _joined(cases: Sequence[Case]) -> _Watching:
    examples = [case.calls()[0] for case in cases]
    signatures = [(len(call.args), list(call.kwargs)) for call in examples]
    owners: list[int] = []
    dynamic_dims: dict[str | int, Sequence[int]] = {}
    for number, (case, call) in enumerate(zip(cases, examples, strict=True)):
        declared = list(inspect.signature(case.model().forward).parameters)
        names = [*(declared + [""] * len(call.args))[: len(call.args)], *call.kwargs]
        for position, name in enumerate(names):
            if dims := case.dynamic_dims.get(name) or case.dynamic_dims.get(position):
                dynamic_dims[len(owners)] = dims
            owners.append(number)

    def calls() -> list[Call]:
        each = [case.calls() for case in cases]
        # A case with fewer calls makes its last one again, on inputs of its own.
        rows = [
            [
                own[index] if index < len(own) else case.calls()[-1]
                for case, own in zip(cases, each, strict=True)
            ]
            for index in range(max(map(len, each)))
        ]
        return [Call(tuple(x for c in row for x in (*c.args, *c.kwargs.values())), {}) for row in rows]

    def model() -> torch.nn.Module:
        return _Together([case.model() for case in cases], signatures)

    training = any(case.training for case in cases)
    joined = Case(model, calls, training, cases[0].no_grad, dynamic_dims)
    return _Watching(joined, owners)


def cleared(cases: Sequence[Case], path: str) -> list[bool] | None:
    """Whether each case passed. None if the whole did not get that far, and no one case is to blame."""
    reference = _joined(cases)
    if any(run.error for run in reference.runs):
        return None
    result = run_path(reference, path, registry.resolve(path))
    if result.verdict is not Verdict.PASS or result.counts.get(GRAPH_BREAKS):
        return None
    return [number not in reference.suspects for number in range(len(cases))]
