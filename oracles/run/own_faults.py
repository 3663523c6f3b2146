"""Takes out of a finding what goes wrong in the very same way without the user's stage."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Sequence

from torchtrip.oracles.compare import differences
from torchtrip.oracles.compare.differences import Difference
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.run import path_run
from torchtrip.oracles.run.conversion import Announce, Conversion
from torchtrip.oracles.run.converted import Converted, Run
from torchtrip.oracles.run.verdict import Discrepancy
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types import error_text, upstream
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Verdict

# The user's kernels round the wrong value in their own way. This is of its distance from the right one.
_ROUNDING = 1e-5


def own_part(reference: Reference, finding: Result, own: int, announce: Announce) -> Result:
    """The finding that is left for the stages from position `own` on, or else the case set aside."""
    infos = [stage.info for stage in registry.all_stages()]
    # It stands if a control ends the process.
    announce(finding)
    controls = [p for p in upstream.controls(finding.path, infos, own) if not registry.why_unavailable(p)]
    if _is_of_a_run(finding):
        finding = _beyond([_Control(reference, path) for path in controls], reference, finding, announce)
    if finding.verdict is not Verdict.FINDING or _is_of_a_run(finding):
        return finding
    judged = (path_run.run_path(reference, path, registry.resolve(path)) for path in controls)
    alike = (other.path for other in judged if _are_alike(finding, other))
    control = upstream.failed_before(finding, infos, own) or next(alike, None)
    return upstream.set_aside(finding, control) if control else finding


def _is_of_a_run(finding: Result) -> bool:
    mismatch = finding.mismatch
    return bool(mismatch and mismatch.phase in (Phase.CALL, Phase.BACKWARD) and not mismatch.audit)


def _are_alike(ours: Result, theirs: Result) -> bool:
    first, second = (
        each.mismatch and (each.kind, each.mismatch.where, _without_numbers(each.mismatch.message))
        for each in (ours, theirs)
    )
    return first == second


def _without_numbers(message: str) -> str:
    """Nodes and symbols are numbered through a process."""
    return re.sub(r"0x\w+|\d+", "", message)


def _is_same_error(ours: Exception | None, theirs: Exception | None) -> bool:
    first, second = (each and _without_numbers(error_text.describe(each).line) for each in (ours, theirs))
    return first == second


class _Control:
    """What a path without the user's stage does on each run. It goes on after its first fault."""

    def __init__(self, reference: Reference, path: str) -> None:
        self.path = path
        self._runs: dict[int, tuple[Run, list[Difference]]] = {}
        conversion = Conversion(reference, path, registry.resolve(path))
        with conversion.settings():
            if isinstance(model := conversion.convert(capture := conversion.start()), Result):
                return
            converted = Converted.of(conversion, capture, model)
            for run in map(converted.observe, converted.positions()):
                found = differences.differences(run.expected, run.actual, converted.lost)
                self._runs[run.position] = run, [] if run.has_raised else list(found)

    @property
    def has_faults(self) -> bool:
        return any(found or run.has_raised or run.actual.backward_error for run, found in self._runs.values())

    def rest(self, found: Discrepancy) -> Discrepancy | None:
        """The part of it that this path does not have."""
        if found.run.position not in self._runs:
            return found
        run, theirs = self._runs[found.run.position]
        if not (ours := found.difference):
            error = run.actual.backward_error if found.phase is Phase.BACKWARD else run.actual.error
            return None if _is_same_error(found.error, error) else found
        for other in theirs:
            if (other.part, other.key, other.other) == (ours.part, ours.key, ours.other):
                ours = _beside(ours, other)
                return found.left(ours) if ours else None
        return found


def _beside(ours: Difference, theirs: Difference) -> Difference | None:
    """Without the elements that have the same wrong value on both sides."""
    if not (apart := differences.compare(theirs.actual, ours.actual)):
        return None
    if apart[0] is not Kind.VALUE or apart[1] is None or ours.wrong is None or theirs.wrong is None:
        return ours
    is_shared = ~apart[1]
    if differences.precision(ours.actual):
        right, first, second = map(differences.as_reals, (ours.expected, ours.actual, theirs.actual))
        error = (second - right).abs().nan_to_num(0, 0, 0)
        is_shared |= (first - second).abs() <= _ROUNDING * error
    left = ours.wrong & ~(theirs.wrong & is_shared)
    if left.equal(ours.wrong):
        return ours
    return dataclasses.replace(ours, wrong=left) if left.any() else None


def _beyond(
    controls: Sequence[_Control], reference: Reference, finding: Result, announce: Announce
) -> Result:
    """Judges the path again, with one more excuse. So a fault beside another stage's is still found."""
    # The controls that have the finding itself. One that merely does not come again must stay.
    used: list[str] = []

    def as_upstream(found: Discrepancy) -> Result | Discrepancy:
        for control in controls:
            if (rest := control.rest(found)) is None:
                used.extend([control.path] if _are_alike(finding, found.result) else [])
                return upstream.set_aside(found.result, control.path)
            found = rest
        return found

    if not any(control.has_faults for control in controls):
        return finding
    compare = functools.partial(path_run.compare, further=[as_upstream])
    again = path_run.run_path(reference, finding.path, registry.resolve(finding.path), announce, compare)
    if again.verdict is Verdict.FINDING:
        return again
    if not used:
        return finding
    return upstream.set_aside(dataclasses.replace(finding, errors=again.errors), used[0])
