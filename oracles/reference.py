"""Eager's behaviour on a case: what every path is held to."""

from __future__ import annotations

from collections.abc import Sequence

from torchtrip.oracles.case import Case
from torchtrip.oracles.compare import node_differences
from torchtrip.oracles.observe import REPEATS, Nodes, Observation, Observer, attributes, buffers, snapshot
from torchtrip.oracles.sensitivity import Sensitivity


class Reference:
    def __init__(self, case: Case) -> None:
        self.case = case
        model = case.model()
        self.schedule = [index for index in range(len(case.calls())) for _ in range(REPEATS)]
        self.runs: list[Observation] = []
        # The first run that changed a buffer, and the first that changed a plain attribute.
        self.buffers_change: int | None = None
        self.attributes_change: int | None = None
        self._sensitivities: dict[tuple[int, ...], Sensitivity] = {}

        state, plain = {key: snapshot(node) for key, node in buffers(model).items()}, attributes(model)
        for position, run in enumerate(Observer(case).observe(model, self.schedule)):
            self.runs.append(run)
            if self.buffers_change is None and _changed(state, buffers(model)):
                self.buffers_change = position
            if self.attributes_change is None and _changed(plain, attributes(model)):
                self.attributes_change = position
        # Parameters change too, as under Embedding(max_norm=...). That shows as runs that differ.
        repeats = zip(self.runs, self.runs[1:], strict=False)
        drifts = any(
            first.call == second.call and _changed(first.output, second.output) for first, second in repeats
        )
        self.stateful = drifts or self.buffers_change is not None or self.attributes_change is not None

    @property
    def first_runs(self) -> Sequence[Observation]:
        return self.runs[::REPEATS]

    def history(self, position: int) -> list[int]:
        """The earlier runs that this one depends on."""
        return self.schedule[:position] if self.stateful else []

    def sensitivity(self, position: int) -> Sensitivity:
        schedule = (*self.history(position), self.schedule[position])
        if schedule not in self._sensitivities:
            self._sensitivities[schedule] = Sensitivity(self.case, schedule)
        return self._sensitivities[schedule]


def _changed(before: Nodes, after: Nodes) -> bool:
    return before.keys() != after.keys() or any(True for _ in node_differences("state", before, after))
