"""The verdict on one run: find each discrepancy, and offer it to the excuses in order."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from torchtrip.oracles.compare import differences, summary, tolerance
from torchtrip.oracles.compare.differences import Difference
from torchtrip.oracles.compare.tolerance import Held
from torchtrip.oracles.eager.case import CaseError
from torchtrip.oracles.run import errors
from torchtrip.oracles.run.conversion import rules_of
from torchtrip.oracles.run.converted import Converted, Run
from torchtrip.oracles.types import error_text, words
from torchtrip.oracles.types.mismatch import Mismatch, Phase
from torchtrip.oracles.types.result import Errors, Result
from torchtrip.oracles.types.settings import Score
from torchtrip.oracles.types.stage import Rule, Unsupported
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict


@dataclass(frozen=True)
class Discrepancy:
    """A difference between two results, or the path's error. With neither, only eager has raised."""

    converted: Converted
    run: Run
    difference: Difference | None = None
    error: Exception | None = None
    phase: Phase = Phase.CALL
    # The user's tolerance that it exceeds, in words.
    exceeds: str = ""

    @functools.cached_property
    def result(self) -> Result:
        """What it comes to with no excuse. A rule of the last stage needs no evidence but the error."""
        path, last, run = self.converted.path, self.converted.stages[-1], self.run
        if self.error:
            value = summary.first_output(run.expected) if self.phase is Phase.CALL else None
            step = self.converted.step(run.call, self.phase)
            return errors.judge_error(path, self.error, rules_of(last), step, value)
        if self.difference:
            mismatch = summary.mismatch(self.difference, last.label, run.call)
        else:
            assert run.expected.error
            actual, error = summary.first_output(run.actual), error_text.describe(run.expected.error)
            mismatch = Mismatch(
                Kind.MISSING_EXCEPTION, last.label, Phase.CALL, run.call, actual=actual, error=error
            )
        found = words.finding(path, mismatch, Rank.WRONG_RESULT)
        return dataclasses.replace(found, detail=f"{found.detail}; {self.exceeds}") if self.exceeds else found

    def left(self, difference: Difference) -> Discrepancy:
        """Without the elements that an excuse has covered."""
        return self if difference is self.difference else dataclasses.replace(self, difference=difference)

    def unsupported(self, rule: Rule, detail: str = "") -> Result:
        return errors.unsupported(self.converted.path, rule, detail)


# Gives a verdict, or None if the two sides agree after all, or else what is left for the next excuse.
Excuse = Callable[[Discrepancy], Result | Discrepancy | None]


@dataclass(frozen=True)
class Judged:
    """What one run came to."""

    call: int
    is_equal: bool = False
    # The excused discrepancies, and last the finding, if there is one.
    results: tuple[Result, ...] = ()
    errors: Errors | None = None
    scores: tuple[Score, ...] = ()
    # Whether its random results were compared over many seeds, and not element by element.
    is_by_distribution: bool = False

    @property
    def finding(self) -> Result | None:
        return next((result for result in self.results if result.verdict is Verdict.FINDING), None)


def held_to_tolerance(converted: Converted, run: Run) -> Held:
    case = converted.reference.case
    if run.has_raised or not case.has_tolerance:
        return Held()
    held = tolerance.hold(
        case, run.expected.output, differences.outputs(run.expected, run.actual, converted.lost)
    )
    if not case.training:
        held.covered |= tolerance.gradients_as_close_as_outputs(run.expected, run.actual, converted.lost)
    return held


def judge(converted: Converted, run: Run, excuses: Sequence[Excuse], held: Held | None = None) -> Judged:
    held = held or held_to_tolerance(converted, run)
    is_identical = not run.has_raised and differences.is_identical(run.expected, run.actual, converted.lost)
    measured = None if run.has_raised else Errors()
    if not (run.has_raised or is_identical):
        measured = differences.errors(run.expected, run.actual, converted.lost)
    results = []
    for discrepancy in _discrepancies(converted, run, held, is_identical):
        if discrepancy.result.verdict is Verdict.FINDING:
            # It stands if the search for an excuse ends the process.
            converted.conversion.announce(dataclasses.replace(discrepancy.result, errors=measured))
        if result := _explain(discrepancy, excuses):
            results.append(result)
            if result.verdict is Verdict.FINDING:
                break
    return Judged(run.call, not results, tuple(results), measured, tuple(held.scores))


def _discrepancies(converted: Converted, run: Run, held: Held, is_identical: bool) -> Iterator[Discrepancy]:
    expected, actual = run.expected, run.actual
    # A reference that was made from an export rejects the same calls, which must not pass for agreement.
    is_rejected = (
        isinstance(actual.error, Unsupported) and converted.reference is not converted.conversion.reference
    )
    if expected.error and not is_rejected:
        yield from [] if actual.error else [Discrepancy(converted, run)]
    elif isinstance(actual.error, CaseError):
        raise actual.error
    elif actual.error:
        yield Discrepancy(converted, run, error=actual.error)
    else:
        yield from (Discrepancy(converted, run, difference, exceeds=text) for difference, text in held.missed)
        if not is_identical:
            found = differences.differences(expected, actual, converted.lost, held.covered)
            yield from (Discrepancy(converted, run, difference) for difference in found)
        if actual.backward_error and not expected.backward_error:
            yield Discrepancy(converted, run, error=actual.backward_error, phase=Phase.BACKWARD)


def _explain(discrepancy: Discrepancy, excuses: Sequence[Excuse]) -> Result | None:
    for excuse in excuses if discrepancy.result.verdict is Verdict.FINDING else ():
        if not isinstance(answer := excuse(discrepancy), Discrepancy):
            return answer
        discrepancy = answer
    return discrepancy.result
