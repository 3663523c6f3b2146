"""Holds each run of a converted model against eager's."""

from __future__ import annotations

import copy
import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch

from torchtrip.oracles.compare import differences, own_bar, summary
from torchtrip.oracles.compare.differences import Difference
from torchtrip.oracles.compare.reference import Reference, reads_module
from torchtrip.oracles.compare.sensitivity import REASONS
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import CaseError
from torchtrip.oracles.eager.dead_code import raised_by_the_model, raised_in_dead_code
from torchtrip.oracles.eager.observe import REPEATS, Observation, Observer, parameters
from torchtrip.oracles.run import errors
from torchtrip.oracles.run.conversion import Announce, Conversion, rules_of
from torchtrip.oracles.run.limits import STATE_RULES, Limits
from torchtrip.oracles.run.share import with_share
from torchtrip.oracles.types import error_text, words
from torchtrip.oracles.types.bar import Score
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Mismatch, Phase, Step
from torchtrip.oracles.types.result import Errors, Result
from torchtrip.oracles.types.stage import Aspect, Rule, Stage, Unsupported
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

DEAD_CODE = Rule(
    "dead-code-removed", "eager raises in an operator whose result is unused, which a compiler may drop"
)
MISSING_KERNEL = Rule(
    "eager-kernel-missing",
    "eager has no kernel for this dtype, which does not oblige another backend to fail",
    r"not implemented for '\w+'",
)
UNCHECKED = Rule("no-runtime-checks", "this runtime does not repeat eager's checks of its arguments")
EARLY_BACKWARD = Rule(
    "backward-traced-early",
    "the backward is traced with the forward, and eager's backward raises the same error",
)
RULES = (*STATE_RULES, DEAD_CODE, MISSING_KERNEL, UNCHECKED, EARLY_BACKWARD)
# Enough of an error to tell it by. Names of nodes and hints come later.
_ERROR_START = 90
# Under dynamic shapes, an error has symbols for eager's sizes.
_SHAPE, _SYMBOLIC_SHAPE = re.compile(r"\[[s\d, ]+\]"), re.compile(r"\[[s\d, ]*s\d[s\d, ]*\]")

# An AOTInductor package says this only because its checks of inputs have been switched on.
_BELOW_TWO = re.compile(r"too small at \d+, expected it to be >= 2, but got: 1\b")

_PARTS = ("output", "inputs", "state", "gradients")
# In `counts`: the parameters whose gradients were not compared, since a stage gave them other values.
REWRITTEN = "parameters rewritten"
# In a capture's `notes`: the places of the output that a saved file lacks, and sentences for the result.
OMITTED, REMARKS = "omitted outputs", "remarks"


class PathRun:
    def __init__(
        self,
        reference: Reference,
        path: str,
        stages: Sequence[Stage],
        announce: Announce = lambda step: None,
        measures_all: bool = False,
    ) -> None:
        """With `measures_all`, the calls after a wrong value are made too, so that `errors` covers them."""
        self._measures_all = measures_all
        self._reference = reference.for_stages(stages)
        self._path, self._stages, self._announce = path, stages, announce
        self._skips_before_call = self._reference is not reference
        self._module: Any = None
        self._conversion = Conversion(reference, path, stages, announce)
        self._lost = frozenset(aspect for stage in stages for aspect in stage.loses)
        self._replaces_eager = any(stage.replaces_eager for stage in stages)
        self._errors: Errors | None = None
        self._scores: dict[tuple[str, str, float], Score] = {}
        self._parameters: list[list[str]] = []
        # The last run that was found equal. A call's other runs mostly repeat it.
        self._last_equal: tuple[Observation, Observation] | None = None
        # Once it has run: the converted model, and its capture.
        self.converted: tuple[Callable[..., Any], Capture] | None = None

    def run(self) -> Result:
        with self._conversion.settings():
            capture = self._conversion.start()
            model = self._conversion.convert(capture)
            if isinstance(model, Result):
                return model
            self.converted, self._module = (model, capture), capture.artifacts[0]
            if self._replaces_eager:
                case = dataclasses.replace(capture.case, model=lambda: copy.deepcopy(capture.names["eager"]))
                self._reference = Reference(case)
            self._parameters = self._comparable_parameters(model, capture)
            result = self._compare_runs(model, capture)
            self._last_equal = None
            if result.verdict is not Verdict.FINDING:
                result = self._audit(capture) or with_share(result, capture)
        scores = tuple(self._scores.values())
        notes = (*self._reference.notes, *capture.notes.get(REMARKS, ()))
        return dataclasses.replace(
            result, counts=capture.counts, errors=self._errors, scores=scores, notes=notes
        )

    def _comparable_parameters(self, model: Callable[..., Any], capture: Capture) -> list[list[str]]:
        """A stage may fold a batch norm into a weight and keep its name. That is another parameter."""
        reference, case = self._reference, self._reference.case
        kept = {} if Aspect.GRADIENT in self._lost else parameters(model, reference.parameters)
        # Nobody trains what is shipped in eval mode. A backward would double the memory of a large model,
        # and fail one whose outputs are allowed to differ.
        if kept and (reference.is_large or case.bar or case.compare) and not case.training:
            if not case.no_grad:
                remark = "the gradients of the parameters were not compared, as the model is in eval mode"
                capture.notes.setdefault(REMARKS, {})[remark] = None
            return []
        rewritten = {
            place
            for place, weight in kept.items()
            if place not in reference.changed and not _is_same_weight(reference.weights[place], weight)
        }
        if rewritten:
            capture.counts[REWRITTEN] = len(rewritten)
        comparable = kept.keys() - rewritten
        return [names for names in reference.parameters if ("parameter", names[0]) in comparable]

    def _step(self, call: int, phase: Phase = Phase.CALL) -> Step:
        return Step(self._stages[-1].label, phase, call)

    def _observe(
        self,
        model: Callable[..., Any],
        position: int,
        announce: Announce = lambda step: None,
    ) -> tuple[Observation, Observation]:
        """Eager's run and the path's."""
        reference, call = self._reference, self._reference.schedule[position]
        expected, groups = reference.runs[position], []
        if self._parameters and self._trains(position) and not expected.error:
            # Eager goes first, so that a crash in a backward kernel that both use is not the path's.
            announce(None)
            if not (trained := reference.with_parameter_gradients(position)).backward_error:
                expected, groups = trained, self._parameters
        observer = dataclasses.replace(
            reference.observer,
            place=self._conversion.place,
            gradients=Aspect.GRADIENT not in self._lost,
            aliases=Aspect.ALIASING not in self._lost,
            parameters=groups,
            module=self._module,
        )
        announce(self._step(call))
        actual = observer.run(model, call, position)
        if self.converted and (omitted := self.converted[1].notes.get(OMITTED)):
            kept = {key: node for key, node in expected.output.items() if key not in omitted}
            expected = dataclasses.replace(expected, output=kept)
        return expected, actual

    def _positions(self) -> Iterator[int]:
        """A large model that keeps no state repeats a call only where the path may then do something else."""
        reference = self._reference
        if reference.stateful or not reference.is_large:
            yield from range(len(reference.runs))
            return
        optimizes, seen = any(stage.gives == "torchscript" for stage in self._stages), []
        for index, call in enumerate(reference.case.given_calls()):
            shapes = [tensor.shape for tensor in trees.tensors((call.args, call.kwargs))]
            runs = REPEATS if optimizes and shapes not in seen else 1 if index else 2
            seen.append(shapes)
            yield from range((index + 1) * REPEATS - runs, (index + 1) * REPEATS)

    def _trains(self, position: int) -> bool:
        """Whether to take the parameters' gradients: on a call's last run, when the path has optimized."""
        reference = self._reference
        call, repeat = divmod(position, REPEATS)
        has_leaves = bool(reference.runs[position].gradients)
        # Autograd takes a device only if that was started before the process's first backward.
        if (
            repeat < REPEATS - 1
            or Aspect.GRADIENT in self._lost
            or (self._conversion.place and not has_leaves)
        ):
            return False
        # State may hold the graph of an earlier run, which a backward frees.
        return not call or ((has_leaves or reference.case.training) and not reference.stateful)

    def _compare_runs(self, model: Callable[..., Any], capture: Capture) -> Result:
        reference = self._reference
        limits = Limits(reference, self._path, self._stages, capture, self._judge_again)
        excused: Result | None = None
        equal: list[int] = []
        unequal: set[int] = set()
        unsupported: set[int] = set()
        positions = self._positions()
        for position in positions:
            expected, actual = self._observe(model, position, self._announce)
            if reference.runs[0].error:
                # There is nothing to compare with. The path ran only to see whether it crashes.
                break
            if expected.call in unsupported or self._is_below_the_range(model, actual, capture):
                continue
            result = self._judge_run(position, expected, actual, capture, limits)
            if result is None:
                equal.append(expected.call)
            else:
                unequal.add(expected.call)
                if result.verdict is Verdict.FINDING:
                    excused = result = _after_right_runs(result, equal.count(expected.call))
                    if self._measures_all and result.kind is Kind.VALUE and not reference.stateful:
                        self._announce(dataclasses.replace(result, errors=self._errors))
                        del expected, actual
                        self._measure(model, capture, [p for p in positions if p // REPEATS not in unequal])
                    break
                excused = _weightier(excused, result)
                # Lost state excuses element by element, so the later runs can still be judged.
                if result.verdict is Verdict.UNSUPPORTED and not _is_for_state(result):
                    unsupported.add(expected.call)
            if reference.stateful and not self._are_in_step(expected, actual, bool(unsupported)):
                if self._measures_all and not excused and expected.call < reference.schedule[-1]:
                    detail = (
                        f"call {expected.call} raises and leaves the state open, so no later call was made"
                    )
                    excused = Result(self._path, Verdict.INCONCLUSIVE, detail, rule="unjudged")
                break
            del expected, actual
        calls = tuple(sorted(set(equal) - unequal))
        if excused:
            return dataclasses.replace(excused, calls=calls)
        scope = " (output tensors only)" if capture.flat else ""
        detail = f"equal on call {', '.join(map(str, calls))}{scope}{words.errors(self._errors)}"
        detail += "".join(f"; {words.score(score)}" for score in _worst_of_each(self._scores.values()))
        case = reference.case
        detail += "; within the tolerance given" * bool(case.bar.atol or case.bar.rtol)
        detail += "; accepted by compare()" * bool(case.compare)
        if count := capture.counts.get(REWRITTEN):
            detail += f"; no gradients compared for {count} rewritten parameter{'s' * (count > 1)}"
        detail += "; as before_call left the model for call 0" * self._skips_before_call
        return Result(self._path, Verdict.PASS, detail, calls=calls)

    def _is_below_the_range(self, model: Callable[..., Any], actual: Observation, capture: Capture) -> bool:
        """Export takes a past to be at least 2, and so checks that its mask is at least 3.

        That is no size of the example baked in, if the call with a past of 2 is taken.
        """
        case, error = self._reference.case, actual.error
        is_refused = isinstance(error, Unsupported) and error.rule.name.endswith("input-specialized")
        if not is_refused or self._reference.stateful:
            return False
        twin = dataclasses.replace(case, calls=lambda: [case.at_two[actual.call]()])
        if not _BELOW_TWO.search(str(error)) and (
            actual.call not in case.at_two
            or Observer(twin, self._conversion.place, gradients=False).run(model, 0).error
        ):
            return False
        remark = f"call {actual.call}, with a size of 1, is refused, as export's ranges start at 2 ({error})"
        capture.notes.setdefault(REMARKS, {})[remark] = None
        return True

    def _measure(self, model: Callable[..., Any], capture: Capture, positions: list[int]) -> None:
        self._parameters = []
        for position in {position // REPEATS: position for position in positions}.values():
            expected, actual = self._observe(model, position)
            if not (expected.error or actual.error):
                self._note_errors(differences.errors(expected, actual, lost := self._lost_by(capture)))
                self._hold_to_bar(expected, actual, lost)

    def _note_errors(self, found: Errors) -> None:
        self._errors = self._errors.join(found) if self._errors else found

    def _hold_to_bar(
        self, expected: Observation, actual: Observation, lost: frozenset[Aspect]
    ) -> own_bar.Held:
        case = self._reference.case
        if not (case.bar or case.compare):
            return own_bar.Held()
        held = own_bar.hold(case, expected.output, differences.outputs(expected, actual, lost))
        for score in held.scores:
            key = score.metric, score.output, score.least
            self._scores[key] = min(self._scores.get(key, score), score, key=_height)
        return held

    def _are_in_step(self, expected: Observation, actual: Observation, has_refused: bool) -> bool:
        """Whether the two models are still in the same state, so that later calls can be compared."""
        if not reads_module(self._stages):
            return not (expected.error or actual.error or has_refused)
        if not (expected.error or actual.error):
            return True
        if not expected.error or isinstance(actual.error, Unsupported):
            return False
        if actual.error and raised_by_the_model(expected.error):
            # Python raised it, after all that came before.
            return True
        # A graph that fails makes none of its writes, and eager has made the earlier ones.
        differs = any(differences.node_differences("state", expected.state, actual.state))
        return not (differs or self._reference.has_hidden_state)

    def _judge_again(self, position: int, model: Callable[..., Any], capture: Capture) -> Result | None:
        """Judge a model that was converted for this very run, until it has optimized."""
        first = position - position % REPEATS
        for again in [position] if self._reference.stateful else range(first, first + REPEATS):
            result = self._judge_run(again, *self._observe(model, again), capture, None)
            if result and result.verdict is Verdict.FINDING:
                break
        return result

    def _judge_run(
        self,
        position: int,
        expected: Observation,
        actual: Observation,
        capture: Capture,
        limits: Limits | None,
    ) -> Result | None:
        """None when the run equals eager's, or is as accurate. Without `limits`, it is a second opinion."""
        # A reference that was made from an export rejects the same calls, which must not pass for agreement.
        if expected.error and not (self._replaces_eager and isinstance(actual.error, Unsupported)):
            if actual.error:
                return None
            return self._unless_limited(self._judge_missing_error(expected.error, actual), position, limits)
        if isinstance(actual.error, CaseError):
            raise actual.error
        if actual.error:
            return self._judge_error(position, actual.error, Phase.CALL, limits)
        lost = self._lost_by(capture)
        held, excused = self._hold_to_bar(expected, actual, lost), None
        is_identical = differences.is_identical(expected, actual, lost)
        is_settled = is_identical or self._repeats_the_last(expected, actual)
        if limits:
            self._note_errors(Errors() if is_settled else differences.errors(expected, actual, lost))
        for difference, why in held.missed:
            result = self._judge_missed_bar(position, difference, why, limits)
            if result.verdict is Verdict.FINDING:
                return result
            excused = _weightier(excused, result)
        if not is_settled:
            for difference in differences.differences(expected, actual, lost, held.covered):
                judged = self._judge_difference(position, difference, lost, limits)
                if judged and judged.verdict is Verdict.FINDING:
                    return judged
                excused = _weightier(excused, judged)
            is_last = position % REPEATS == REPEATS - 1
            self._last_equal = None if excused or is_last else (expected, actual)
        if actual.backward_error and not expected.backward_error:
            return self._judge_error(position, actual.backward_error, Phase.BACKWARD, limits)
        return excused

    def _lost_by(self, capture: Capture) -> frozenset[Aspect]:
        lost = self._lost | {Aspect.STRUCTURE} if capture.flat else self._lost
        for capture.position, stage in enumerate(self._stages):
            if stage.own_generator and stage.own_generator(capture):
                lost |= {Aspect.RANDOM}
        return lost

    def _repeats_the_last(self, expected: Observation, actual: Observation) -> bool:
        def is_repeat(first: Observation, second: Observation) -> bool:
            parts = [(getattr(first, part), getattr(second, part)) for part in _PARTS]
            return (first.call, first.aliases) == (second.call, second.aliases) and all(
                list(a) == list(b) and differences.are_identical(a, b) for a, b in parts
            )

        last, is_stateless = self._last_equal, not self._reference.stateful
        return bool(last and is_stateless and all(map(is_repeat, last, (expected, actual))))

    def _finding(self, position: int, difference: Difference) -> Result:
        mismatch = summary.mismatch(difference, self._stages[-1].label, self._reference.schedule[position])
        return words.finding(self._path, mismatch, Rank.WRONG_RESULT)

    def _judge_missed_bar(
        self, position: int, difference: Difference, why: str, limits: Limits | None
    ) -> Result:
        """The user's bar has no excuses, but what was baked in is still called so."""
        found = self._finding(position, difference)
        found = dataclasses.replace(found, detail=f"{found.detail}; {why}")
        self._announce(dataclasses.replace(found, errors=self._errors))
        if limits and (rule := limits.without_state(position, difference)[0]):
            return errors.unsupported(self._path, rule)
        return (limits and limits.specialized(position, difference)) or found

    def _judge_difference(
        self, position: int, difference: Difference, lost: frozenset[Aspect], limits: Limits | None
    ) -> Result | None:
        whole = self._finding(position, difference)
        self._announce(dataclasses.replace(whole, errors=self._errors))
        if limits and (rule := limits.forgot_state(position, difference)):
            return errors.unsupported(self._path, rule)
        try:
            judged = self._reference.judge(position, difference, lost)
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, MemoryError) or "allocate memory" in str(error):
                return whole
            raise
        if (left := judged.left) is None:
            if judged.reason is None:
                return None
            detail = f"{REASONS[judged.reason]} ({whole.detail})"
            return Result(
                self._path, Verdict.INCONCLUSIVE, detail, rule=judged.reason, mismatch=whole.mismatch
            )
        if limits:
            rule, rest = limits.without_state(position, left)
            if rule:
                return errors.unsupported(self._path, rule)
            left = rest or left
            if result := limits.specialized(position, left):
                return result
        return self._finding(position, left)

    def _judge_error(self, position: int, error: Exception, phase: Phase, limits: Limits | None) -> Result:
        expected = self._reference.runs[position]
        step, value = self._step(expected.call, phase), summary.first_output(expected)
        rules = rules_of(self._stages[-1])
        result = errors.judge_error(self._path, error, rules, step, value if phase is Phase.CALL else None)
        if result.verdict is Verdict.FINDING and phase is Phase.CALL and reads_module(self._stages):
            self._announce(result)
            if self._is_eagers_backward_error(position, error):
                return errors.unsupported(self._path, EARLY_BACKWARD, error_text.describe(error).line)
        if result.verdict is Verdict.FINDING and limits:
            self._announce(result)
            result = limits.earlier_rule(position, error, step, phase is Phase.BACKWARD) or result
        return self._unless_limited(result, position, limits)

    def _is_eagers_backward_error(self, position: int, error: Exception) -> bool:
        reference = self._reference
        run = (
            reference.with_parameter_gradients(position) if reference.parameters else reference.runs[position]
        )
        if not run.backward_error:
            return False
        eager, text = error_text.describe(run.backward_error).headline, error_text.text_of(error)
        if _SYMBOLIC_SHAPE.search(text):
            eager, text = _SHAPE.sub("[]", eager), _SHAPE.sub("[]", text)
        return bool(eager) and eager[:_ERROR_START] in text

    def _unless_limited(self, result: Result, position: int, limits: Limits | None) -> Result:
        """For a run in which just one side raised."""
        if result.verdict is not Verdict.FINDING or not limits:
            return result
        self._announce(result)
        if rule := limits.without_state(position, None)[0]:
            return errors.unsupported(self._path, rule)
        return limits.specialized(position, None) or result

    def _judge_missing_error(self, error: Exception, actual: Observation) -> Result:
        message = error_text.text_of(error)
        described = error_text.describe(error)
        limits = [MISSING_KERNEL, *(rule for stage in self._stages for rule in stage.unchecked)]
        rule = next((rule for rule in limits if rule.matches(message)), None)
        # Where the model's Python still runs, so must its own checks.
        is_own_check = Aspect.ATTRIBUTES not in self._lost and raised_by_the_model(error)
        if rule is None and Aspect.EXCEPTIONS in self._lost and not is_own_check:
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

    def _audit(self, capture: Capture) -> Result | None:
        for capture.position, stage in enumerate(self._stages):
            if stage.audit and not self._reference.runs[0].error:
                self._announce(step := Step(stage.label, Phase.AUDIT))
                try:
                    stage.audit(capture.artifacts[capture.position + 1], capture)
                except Exception as error:
                    return errors.judge_error(self._path, error, rules_of(stage), step)
        return None


def _after_right_runs(result: Result, count: int) -> Result:
    """A parameter's gradient is taken only on a call's last run, so the earlier ones say nothing of it."""
    mismatch = result.mismatch
    if not (count and mismatch and mismatch.phase is Phase.CALL) or mismatch.kind is Kind.GRADIENT:
        return result
    counted = dataclasses.replace(mismatch, right_runs=count)
    detail = result.detail.replace(words.detail(mismatch), words.detail(counted))
    return dataclasses.replace(result, mismatch=counted, detail=detail)


def _is_same_weight(given: torch.Tensor, kept: torch.Tensor) -> bool:
    if given.shape != kept.shape:
        return False
    if type(given) is not torch.nn.Parameter or given.layout != torch.strided:
        return True
    ours, theirs = given.detach(), kept.detach().to(given)
    return torch.equal(ours, theirs) or bool(differences.same(ours, theirs).all())


def _height(score: Score) -> float:
    return (math.inf if score.is_met else -math.inf) if score.value is None else score.value


def _worst_of_each(scores: Iterable[Score]) -> Iterable[Score]:
    return {score.metric: score for score in sorted(scores, key=_height, reverse=True)}.values()


def _weightier(first: Result | None, second: Result | None) -> Result | None:
    """Of two excuses, the one to report. A baked-in branch matters more to a user than rounding does."""

    def weight(result: Result | None) -> tuple[bool, ...]:
        is_limit = result is not None and result.verdict is Verdict.UNSUPPORTED
        return result is not None, is_limit, is_limit and not _is_for_state(result)

    return max(first, second, key=weight)


def _is_for_state(result: Result | None) -> bool:
    return result is not None and any(result.rule == rule.name for rule in STATE_RULES)
