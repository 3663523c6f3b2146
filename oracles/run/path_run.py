"""Holds each run of a converted model against eager's."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from torchtrip.oracles.compare import differences, summary
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.compare.sensitivity import REASONS
from torchtrip.oracles.eager.dead_code import raised_in_dead_code
from torchtrip.oracles.eager.observe import Observation, Observer
from torchtrip.oracles.run import errors
from torchtrip.oracles.run.conversion import Announce, Conversion
from torchtrip.oracles.run.share import with_share
from torchtrip.oracles.types import error_text, words
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Mismatch, Phase, Step
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import Aspect, Rule, Stage
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

ATTRIBUTE_UPDATE = Rule(
    "python-attribute-update",
    "a recorded graph does not repeat updates of plain Python attributes; keep such state in a buffer",
)
NO_STATE = Rule("no-state", "this format keeps no state between calls, so only the first run was compared")
DEAD_CODE = Rule(
    "dead-code-removed", "eager raises in an operator whose result is unused, which a compiler may drop"
)
MISSING_KERNEL = Rule(
    "eager-kernel-missing",
    "eager has no kernel for this dtype, which does not oblige another backend to fail",
    r"not implemented for '\w+'",
)
UNCHECKED = Rule("no-runtime-checks", "this runtime does not repeat eager's checks of its arguments")
RULES = (ATTRIBUTE_UPDATE, NO_STATE, DEAD_CODE, MISSING_KERNEL, UNCHECKED)


class PathRun:
    def __init__(
        self, reference: Reference, path: str, stages: Sequence[Stage], announce: Announce = lambda step: None
    ) -> None:
        self._reference, self._path, self._stages, self._announce = reference, path, stages, announce
        self._conversion = Conversion(reference, path, stages, announce)
        self._lost = frozenset(aspect for stage in stages for aspect in stage.loses)
        self._rules = [rule for stage in stages for rule in stage.rules]

    def run(self) -> Result:
        with self._conversion.settings():
            capture = self._conversion.start()
            model = self._conversion.convert(capture)
            if isinstance(model, Result):
                return model
            result = self._compare_runs(model, capture)
            if result.verdict is not Verdict.FINDING:
                result = self._audit(capture) or with_share(result, capture)
        return dataclasses.replace(result, counts=capture.counts)

    def _step(self, call: int, phase: Phase = Phase.CALL) -> Step:
        return Step(self._stages[-1].label, phase, call)

    def _observer(self) -> Observer:
        return Observer(
            self._reference.case,
            place=self._conversion.place,
            gradients=Aspect.GRADIENT not in self._lost,
            aliases=Aspect.ALIASING not in self._lost,
        )

    def _compare_runs(self, model: Callable[..., Any], capture: Capture) -> Result:
        reference = self._reference
        runs = self._observer().observe(model, reference.schedule)
        excused: Result | None = None
        equal: list[int] = []
        unequal: set[int] = set()
        for position, expected in enumerate(reference.runs):
            self._announce(self._step(expected.call))
            actual = next(runs)
            if reference.runs[0].error:
                # There is nothing to compare with. The path ran only to see whether it crashes.
                break
            if (
                expected.call in unequal
                and not reference.stateful
                and excused
                and excused.verdict is Verdict.UNSUPPORTED
            ):
                continue
            result = self._judge_run(position, actual, capture)
            if result and result.verdict is Verdict.FINDING and position:
                result = self._excuse_later_run(position, capture) or result
            if result is None:
                equal.append(expected.call)
            else:
                unequal.add(expected.call)
                if result.verdict is Verdict.FINDING:
                    excused = result
                    break
                # A baked-in branch matters more to a user than rounding does.
                excused = excused if excused and excused.verdict is Verdict.UNSUPPORTED else result
            if reference.stateful and (expected.error or (result and result.verdict is Verdict.UNSUPPORTED)):
                # The two models are no longer in the same state.
                break
        calls = tuple(sorted(set(equal) - unequal))
        if excused:
            return dataclasses.replace(excused, calls=calls)
        scope = " (output tensors only)" if capture.flat else ""
        return Result(
            self._path, Verdict.PASS, f"equal on call {', '.join(map(str, calls))}{scope}", calls=calls
        )

    def _judge_run(self, position: int, actual: Observation, capture: Capture) -> Result | None:
        """None when the run equals eager's."""
        expected = self._reference.runs[position]
        step = self._step(expected.call)
        if expected.error:
            return None if actual.error else self._judge_missing_error(expected.error, actual)
        if actual.error:
            return errors.judge_error(
                self._path, actual.error, self._rules, step, summary.first_output(expected)
            )
        inconclusive = None
        lost = self._lost | {Aspect.STRUCTURE} if capture.flat else self._lost
        for difference in differences.differences(expected, actual, lost):
            self._announce(None)
            reason = self._reference.excuse(position, difference)
            mismatch = summary.mismatch(difference, step.stage, expected.call)
            if reason is None:
                return words.finding(self._path, mismatch, Rank.WRONG_RESULT)
            detail = f"{REASONS[reason]} ({words.detail(mismatch)})"
            excused = Result(self._path, Verdict.INCONCLUSIVE, detail, rule=reason, mismatch=mismatch)
            inconclusive = inconclusive or excused
        if actual.backward_error and not expected.backward_error:
            step = self._step(expected.call, Phase.BACKWARD)
            return errors.judge_error(self._path, actual.backward_error, self._rules, step)
        return inconclusive

    def _judge_missing_error(self, error: Exception, actual: Observation) -> Result:
        message = error_text.text_of(error)
        described = error_text.describe(error)
        limits = [MISSING_KERNEL, *(rule for stage in self._stages for rule in stage.unchecked)]
        rule = next((rule for rule in limits if rule.matches(message)), None)
        if rule is None and Aspect.EXCEPTIONS in self._lost:
            rule = UNCHECKED
        if rule is None and raised_in_dead_code(error):
            rule = DEAD_CODE
        if rule:
            return errors.unsupported(self._path, rule, described.line)
        mismatch = Mismatch(
            Kind.MISSING_EXCEPTION,
            self._stages[-1].label,
            Phase.CALL,
            actual.call,
            actual=summary.first_output(actual),
            error=described,
        )
        return words.finding(self._path, mismatch, Rank.WRONG_RESULT)

    def _excuse_later_run(self, position: int, capture: Capture) -> Result | None:
        """The verdict on a run that differs because it depends on more than the path keeps."""
        reference = self._reference
        for aspect, first_change, rule in (
            (Aspect.ATTRIBUTES, reference.attributes_change, ATTRIBUTE_UPDATE),
            (Aspect.STATE, reference.buffers_change, NO_STATE),
        ):
            if aspect in self._lost and first_change is not None and first_change < position:
                return errors.unsupported(self._path, rule)
        call = reference.schedule[position]
        for stage in self._stages:
            if stage.assumption and (broken := stage.assumption(capture, call)):
                return errors.unsupported(self._path, broken, f"call {call} differs from eager")
        first = self._stages[0]
        if first.fingerprint is None or first.specialized is None or not (call or reference.stateful):
            return None
        specialized = errors.unsupported(self._path, first.specialized, f"call {call} needs another graph")
        again = self._conversion.start(position)
        model = self._conversion.convert(again)
        if len(again.artifacts) == 1:
            # The recording fails on this call as eager does, so it cannot have taken the example's route.
            refused = isinstance(model, Result) and model.verdict is Verdict.UNSUPPORTED
            return specialized if reference.runs[position].error or refused else None
        if first.fingerprint(again.artifacts[1]) == first.fingerprint(capture.artifacts[1]):
            return None
        self._announce(self._step(call))
        if not isinstance(model, Result):
            result = self._judge_run(position, next(self._observer().observe(model, [call])), again)
        else:
            result = model
        return result if result and result.verdict is Verdict.FINDING else specialized

    def _audit(self, capture: Capture) -> Result | None:
        for capture.position, stage in enumerate(self._stages):
            if stage.audit and not self._reference.runs[0].error:
                self._announce(step := Step(stage.label, Phase.AUDIT))
                try:
                    stage.audit(capture.artifacts[capture.position + 1], capture)
                except Exception as error:
                    return errors.judge_error(self._path, error, self._rules, step)
        return None
