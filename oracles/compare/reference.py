"""Eager's behaviour on a case: what every path is held to."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from torchtrip.oracles.compare.differences import Difference, node_differences
from torchtrip.oracles.compare.sensitivity import Sensitivity
from torchtrip.oracles.eager.case import Case
from torchtrip.oracles.eager.observe import (
    REPEATS,
    Nodes,
    Observation,
    Observer,
    attributes,
    buffers,
    snapshot,
)
from torchtrip.oracles.types.verdicts import Kind


class Reference:
    def __init__(self, case: Case) -> None:
        self.case = case
        model = case.model()
        self.schedule = [index for index in range(len(case.calls())) for _ in range(REPEATS)]
        self.runs: list[Observation] = []
        # The first run that changed a buffer, and the first that changed a plain attribute.
        self.buffers_change: int | None = None
        self.attributes_change: int | None = None
        self._sensitivities: dict[tuple[tuple[int, ...], bool], Sensitivity] = {}

        state, plain = {key: snapshot(node) for key, node in buffers(model).items()}, attributes(model)
        weights = _weights(model)
        self.stateful = False
        for position, call in enumerate(self.schedule):
            repeat = position % REPEATS
            if repeat > 1 and not self.stateful and not _changed(weights, _weights(model)):
                # Two runs have agreed and changed nothing, and eager has no optimizer to wait for.
                self.runs.append(self.runs[-1])
                continue
            (run,) = Observer(case).observe(model, [call])
            if self.buffers_change is None and _changed(state, run.state or buffers(model)):
                self.buffers_change = position
            if self.attributes_change is None and _changed(plain, attributes(model)):
                self.attributes_change = position
            # Parameters change too, as under Embedding(max_norm=...). That shows as runs that differ.
            drifts = repeat > 0 and _changed(self.runs[-1].output, run.output)
            self.stateful |= drifts or self.buffers_change is not None or self.attributes_change is not None
            self.runs.append(run)
        self.writes_state = self.stateful or _changed(weights, _weights(model))

    @property
    def first_runs(self) -> Sequence[Observation]:
        return self.runs[::REPEATS]

    def history(self, position: int) -> list[int]:
        """The earlier runs that this one depends on."""
        return self.schedule[:position] if self.stateful else []

    def excuse(self, position: int, difference: Difference) -> str | None:
        """Why the run at `position` has no single right answer where it differs, or None if it has one."""
        key = (*self.history(position), self.schedule[position]), difference.kind is Kind.GRADIENT
        if key not in self._sensitivities:
            self._sensitivities[key] = Sensitivity(self.case, *key)
        return self._sensitivities[key].excuse(difference)


def _weights(model: torch.nn.Module) -> Nodes:
    """Sums stand in for copies, which would double the memory of a large model."""
    return {("parameter", name): snapshot(weight).sum() for name, weight in model.named_parameters()}


def _changed(before: Nodes, after: Nodes) -> bool:
    return before.keys() != after.keys() or any(True for _ in node_differences("state", before, after))
