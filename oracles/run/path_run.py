"""From a case and a path to a result: convert, judge each run, and then the stages' own checks."""

from __future__ import annotations

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from torchtrip.oracles.compare import differences
from torchtrip.oracles.compare.reference import Reference, reads_module
from torchtrip.oracles.compare.unspecified import RANDOM
from torchtrip.oracles.eager.dead_code import raised_by_the_model
from torchtrip.oracles.eager.observe import REPEATS, Observation
from torchtrip.oracles.run import errors, excuses, random_draws, verdict
from torchtrip.oracles.run.conversion import Announce, Conversion, rules_of
from torchtrip.oracles.run.converted import REWRITTEN, Converted, Run
from torchtrip.oracles.run.reconversion import Reconversion
from torchtrip.oracles.run.verdict import Excuse, Judged
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Phase, Step
from torchtrip.oracles.types.result import OFFERED, TAKEN, Errors, Result
from torchtrip.oracles.types.settings import Score
from torchtrip.oracles.types.stage import Stage, Unsupported
from torchtrip.oracles.types.verdicts import Kind, Verdict


def excuses_for(converted: Converted) -> list[Excuse]:
    """In the order in which they are tried."""
    again = Reconversion(converted)
    return [
        excuses.need_not_raise,
        excuses.backward_traced_early,
        excuses.rejected_by_the_program,
        again.earlier_rule,
        excuses.forgot_state,
        excuses.no_single_answer,
        excuses.reads_lost_state,
        again.broken_assumption,
        again.recorded_otherwise,
    ]


def compare(converted: Converted, further: Sequence[Excuse] = ()) -> Result:
    tried = [*excuses_for(converted), *further]

    def judge(run: Run) -> Judged:
        return verdict.judge(converted, converted.without_ignored_outputs(run), tried)

    return conclude(converted, judge_runs(converted, judge))


def run_path(
    reference: Reference,
    path: str,
    stages: Sequence[Stage],
    announce: Announce = lambda step: None,
    compare: Callable[[Converted], Result] = compare,
) -> Result:
    conversion = Conversion(reference, path, stages, announce)
    with conversion.settings():
        model = conversion.convert(capture := conversion.start())
        if isinstance(model, Result):
            return dataclasses.replace(model, is_refusal=model.verdict is Verdict.UNSUPPORTED)
        converted = Converted.of(conversion, capture, model)
        result = compare(converted)
        if result.verdict is not Verdict.FINDING and (objection := _audit(converted)):
            result = dataclasses.replace(objection, errors=result.errors, scores=result.scores)
        result = dataclasses.replace(_with_share(converted, result), counts=capture.counts)
    draws = capture.notes.get(random_draws.DRAWS) and result.verdict is not Verdict.FINDING
    if draws and (context := stages[-1].limits.eager_draws(capture)):
        with context:
            again = run_path(reference, path, stages, announce, compare)
        if again.verdict is Verdict.FINDING or (result.rule == RANDOM and again.verdict is Verdict.PASS):
            return dataclasses.replace(again, detail=f"{again.detail}; with eager's random numbers")
    return result


def judge_runs(converted: Converted, judge: Callable[[Run], Judged]) -> list[Judged]:
    """Up to the first finding, or until the two sides are no longer in the same state."""
    return random_draws.settle(converted, list(_judge_each(converted, judge)))


def _judge_each(converted: Converted, judge: Callable[[Run], Judged]) -> Iterator[Judged]:
    reference = converted.reference
    refused: set[int] = set()
    # A call's runs mostly repeat each other, and an equal one is judged once.
    last: tuple[Run, Judged] | None = None
    for position in converted.positions():
        run = converted.observe(position)
        if reference.runs[0].error:
            # There is nothing to compare with. The path ran only to see whether it crashes.
            return
        if run.call in refused:
            continue
        yield (judged := last[1] if last and _repeats(last[0], run) else judge(run))
        # Lost state excuses element by element, so the later runs of that call can still be judged.
        if any(
            result.verdict is Verdict.UNSUPPORTED and not _is_for_state(result) for result in judged.results
        ):
            refused.add(run.call)
        if judged.finding or (reference.stateful and not _are_in_step(converted, run, bool(refused))):
            return
        may_repeat = judged.is_equal and not reference.stateful and position % REPEATS < REPEATS - 1
        last = (run, judged) if may_repeat else None
        del run


def _repeats(earlier: Run, run: Run) -> bool:
    def is_repeat(first: Observation, second: Observation) -> bool:
        parts = (
            (getattr(first, part), getattr(second, part))
            for part in ("output", "inputs", "state", "gradients")
        )
        is_alike = first.aliases == second.aliases and not (second.error or second.backward_error)
        return is_alike and all(list(a) == list(b) and differences.are_identical(a, b) for a, b in parts)

    return is_repeat(earlier.expected, run.expected) and is_repeat(earlier.actual, run.actual)


def _are_in_step(converted: Converted, run: Run, has_refused: bool) -> bool:
    expected, actual = run.expected, run.actual
    if not reads_module(converted.stages):
        return not (run.has_raised or has_refused)
    if not run.has_raised:
        return True
    if not expected.error or isinstance(actual.error, Unsupported):
        return False
    if actual.error and raised_by_the_model(expected.error):
        # Python raised it, after all that came before.
        return True
    # A graph that fails makes none of its writes, and eager has made the earlier ones.
    differs = any(differences.node_differences("state", expected.state, actual.state))
    return not (differs or converted.reference.has_hidden_state)


def conclude(converted: Converted, runs: Sequence[Judged], gaps: Sequence[Result] = ()) -> Result:
    """One result for all the runs. `gaps` are further reasons why it is no pass."""
    right_runs = Counter(run.call for run in runs if run.is_equal)
    calls = tuple(sorted(right_runs.keys() - {run.call for run in runs if run.results}))
    measured = [run.errors for run in runs if run.errors]
    worst = functools.reduce(Errors.join, measured) if measured else None
    scores = [score for run in runs for score in run.scores]
    lowest = {score.key: score for score in sorted(scores, key=Score.height, reverse=True)}
    results = [*(result for run in runs for result in run.results), *gaps]
    allow = converted.reference.case.settings.allow
    if failed := next((run for run in runs if run.finding), None):
        result = _after_right_runs(failed.results[-1], right_runs[failed.call])
    elif results:
        result = max(results, key=lambda excused: (excused.rule not in allow, _weight(excused)))
    else:
        result = Result(
            converted.path, Verdict.PASS, _passing(converted, calls, worst, list(lowest.values()))
        )
        if any(run.is_by_distribution for run in runs):
            result = dataclasses.replace(
                result, detail=f"{result.detail}; random results have eager's distribution"
            )
    return dataclasses.replace(
        result,
        calls=calls,
        errors=worst,
        scores=tuple(lowest.values()),
        is_refusal=result.verdict is Verdict.UNSUPPORTED and not (right_runs or measured),
        allowed=tuple(dict.fromkeys(str(excused.rule) for excused in results if excused.rule in allow)),
    )


def _passing(
    converted: Converted, calls: Sequence[int], worst: Errors | None, scores: Sequence[Score]
) -> str:
    case, capture = converted.reference.case, converted.capture
    count = capture.counts.get(REWRITTEN)
    word = "accepted" if case.has_tolerance and worst and worst.scaled != 0 else "equal"
    scores = sorted(scores, key=Score.height, reverse=True)
    parts = [
        f"{word} on call 0" if calls == (0,) else f"{word} on {len(calls)} calls",
        capture.flat and "output tensors only",
        words.agreement(worst),
        *map(words.score, {score.metric: score for score in scores}.values()),
        (case.settings.atol or case.settings.rtol) and "within the tolerance given",
        case.compare and "accepted by compare()",
        count and f"no gradients compared for the parameters that it rewrote ({count})",
        converted.conversion.is_snapshot and "as before_call left the model for call 0",
    ]
    return "; ".join(str(part) for part in parts if part)


def _weight(excused: Result) -> int:
    """A baked-in branch matters more to a user than lost state, and that more than rounding."""
    return 0 if excused.verdict is Verdict.INCONCLUSIVE else 1 if _is_for_state(excused) else 2


def _is_for_state(result: Result) -> bool:
    return any(result.rule == rule.name for rule in excuses.STATE_RULES)


def _after_right_runs(result: Result, count: int) -> Result:
    """A parameter's gradient is taken only on a call's last run, so the earlier ones say nothing of it."""
    mismatch = result.mismatch
    if not (count and mismatch) or mismatch.where[:2] == ("gradient", "parameter"):
        return result
    if mismatch.phase is not Phase.CALL and mismatch.kind is not Kind.GRADIENT:
        return result
    counted = dataclasses.replace(mismatch, right_runs=count)
    detail = result.detail.replace(words.detail(mismatch), words.detail(counted))
    return dataclasses.replace(result, mismatch=counted, detail=detail)


def _audit(converted: Converted) -> Result | None:
    capture = converted.capture
    for capture.position, stage in enumerate(converted.stages):
        if stage.checks.audit and not converted.reference.runs[0].error:
            converted.conversion.announce(step := Step(stage.label, Phase.AUDIT))
            try:
                stage.checks.audit(capture.artifacts[capture.position + 1], capture)
            except Exception as error:
                return errors.judge_error(converted.path, error, rules_of(stage), step)
    return None


def _with_share(converted: Converted, result: Result) -> Result:
    """Says how much of the model a backend took. One that took nothing has not passed."""
    capture = converted.capture
    for capture.position, stage in enumerate(converted.stages):
        if stage.checks.share and result.verdict is Verdict.PASS:
            taken, offered = stage.checks.share(capture.artifacts[capture.position + 1], capture)
            capture.counts.update({TAKEN: taken, OFFERED: offered})
            if not taken:
                return dataclasses.replace(
                    errors.unsupported(result.path, stage.checks.idle), errors=result.errors, is_refusal=True
                )
            detail = f"{result.detail}; {stage.name} took {taken} of {offered} operators"
            result = dataclasses.replace(result, detail=detail)
    return result
