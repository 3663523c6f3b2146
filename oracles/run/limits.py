"""The documented limits that may excuse a later run. Each needs evidence that it causes this difference."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from torchtrip.oracles.compare.differences import Difference, compare, differences
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.compare.sensitivity import moves
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.eager.observe import Observation, Observer
from torchtrip.oracles.run import errors
from torchtrip.oracles.run.conversion import Conversion, stages_inside
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Step
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import Aspect, Rule, Stage
from torchtrip.oracles.types.verdicts import Kind, Verdict

ATTRIBUTE_UPDATE = Rule(
    "python-attribute-update",
    "a recorded graph does not repeat updates of plain Python attributes; keep such state in a buffer",
)
NO_STATE = Rule("no-state", "this format keeps no state between calls, and the result reads that state")
STATE_RULES = (ATTRIBUTE_UPDATE, NO_STATE)
_STATE = (
    (Aspect.ATTRIBUTES, {"attribute"}, ATTRIBUTE_UPDATE),
    (Aspect.STATE, {"buffer", "parameter", "attribute"}, NO_STATE),
)

# Judges a model that was converted for the run at this position. None if it equals eager's.
Rejudge = Callable[[int, Callable[..., Any], Capture], Result | None]


class Limits:
    """A `difference` of None stands for a run in which just one side raised."""

    def __init__(
        self, reference: Reference, path: str, stages: Sequence[Stage], capture: Capture, rejudge: Rejudge
    ) -> None:
        self._reference, self._path, self._stages = reference, path, stages
        self._capture, self._rejudge = capture, rejudge
        self._lost = {aspect for stage in stages for aspect in stage.loses}
        self._runs_of = functools.cache(self._start)
        self._converted_for = functools.cache(self._convert_for)
        self._verdict_when_converted_for = functools.cache(self._judge_converted)

    def _forgetting(self, position: int, difference: Difference | None) -> Iterator[tuple[Rule, Observation]]:
        """Eager's run without the state that the path does not keep."""
        for aspect, kinds, rule in _STATE:
            if aspect in self._lost:
                yield from ((rule, run) for run in self._reference.forgetting(position, kinds, difference))

    def forgot_state(self, position: int, difference: Difference) -> Rule | None:
        """The rule, if the path gives just what eager gives without that state. This saves other reruns."""
        for rule, run in self._forgetting(position, difference):
            nodes = getattr(run, difference.part)
            if difference.wrong is not None and difference.key in nodes:
                is_same = compare(nodes[difference.key], difference.actual) is None
                if is_same and compare(nodes[difference.key], difference.expected):
                    return rule
        return None

    def without_state(
        self, position: int, difference: Difference | None
    ) -> tuple[Rule | None, Difference | None]:
        """The rule for state that the path does not keep, if all that differs reads it. Or what is left."""
        expected, first = self._reference.runs[position], None
        if difference and difference.key[:2] == ("gradient", "parameter"):
            expected = self._reference.with_parameter_gradients(position)
        for rule, other in self._forgetting(position, difference):
            if difference is None or other.error:
                if bool(other.error) != bool(expected.error):
                    return rule, None
                continue
            moved = moves(difference, expected, other)
            left = ~moved if difference.wrong is None else difference.wrong & ~moved
            first = first or (rule if moved.any() else None)
            if not left.any():
                return first, None
            if difference.wrong is not None:
                difference = dataclasses.replace(difference, wrong=left)
        return None, difference

    def earlier_rule(self, position: int, error: Exception, step: Step, is_backward: bool) -> Result | None:
        """An earlier stage's rule excuses an error only if that stage's own result raises it too."""
        for count, stage in enumerate(self._stages[:-1], 1):
            result = errors.judge_error(self._path, error, stage.rules, step)
            if result.verdict is Verdict.UNSUPPORTED and (run := self._earlier_run(count, None, position)):
                own = run.backward_error if is_backward else run.error
                if own and errors.judge_error(self._path, own, stage.rules, step).rule == result.rule:
                    return result
        return None

    def specialized(self, position: int, difference: Difference | None) -> Result | None:
        """The verdict where a stage has baked in something of the example, and this run has it otherwise."""
        call = self._reference.schedule[position]
        for count, stage in enumerate(self._stages, 1):
            if call and stage.assumption and (broken := stage.assumption(self._capture, call)):
                # A format with typed inputs rejects what the exported program lets through.
                is_rejected = difference is None and _types(self._capture.calls[call]) != _types(
                    self._capture.calls[0]
                )
                if is_rejected or self._shows_too(count, position, difference):
                    again = self._verdict_when_converted_for(position)
                    converts = not isinstance(self._converted_for(position)[1], Result)
                    if not (converts and again and again.verdict is Verdict.FINDING):
                        return errors.unsupported(self._path, broken, f"call {call} differs from eager")
        return self._recorded_otherwise(position, difference)

    def _recorded_otherwise(self, position: int, difference: Difference | None) -> Result | None:
        reference, first = self._reference, self._stages[0]
        call = reference.schedule[position]
        has_moved_on = position and any(place[0] != "attribute" for place in reference.changed)
        if first.fingerprint is None or first.specialized is None or not (call or has_moved_on):
            return None
        if not self._shows_too(1, position, difference):
            return None
        specialized = errors.unsupported(self._path, first.specialized, f"call {call} needs another graph")
        again, model = self._converted_for(position)
        if len(again.artifacts) == 1:
            # The recording fails on this call as eager does, so it cannot have taken the example's route.
            refused = isinstance(model, Result) and model.verdict is Verdict.UNSUPPORTED
            return specialized if reference.runs[position].error or refused else None
        if first.fingerprint(again.artifacts[1]) == first.fingerprint(self._capture.artifacts[1]):
            return None
        result = self._verdict_when_converted_for(position)
        return result if result and result.verdict is Verdict.FINDING else specialized

    def _convert_for(self, position: int) -> tuple[Capture, Callable[..., Any] | Result]:
        conversion = Conversion(self._reference, self._path, self._stages)
        capture = conversion.start(position)
        return capture, conversion.convert(capture)

    def _judge_converted(self, position: int) -> Result | None:
        capture, model = self._converted_for(position)
        return model if isinstance(model, Result) else self._rejudge(position, model, capture)

    def _shows_too(self, count: int, position: int, difference: Difference | None) -> bool:
        """Whether the result of the first `count` stages is wrong there too.

        Decomposing traces the program again, under the same assumptions. So where the path does that, the
        decomposed program counts as well.
        """
        later = self._stages[count:]
        retracing = [s for stage in later for s in (stage, *stages_inside(stage)) if s.retraces]
        retracing = [stage for stage in retracing if stage.takes == self._stages[count - 1].gives]
        if not later or later[-1] in retracing:
            return True
        expected = self._reference.runs[position]
        for extra in (None, *retracing[:1]):
            if (run := self._earlier_run(count, extra, position)) is None:
                continue
            if bool(run.error) != bool(expected.error) or (
                run.backward_error and not expected.backward_error
            ):
                return True
            if difference is None or run.error:
                continue
            if difference.kind is Kind.GRADIENT:
                expected = self._reference.with_parameter_gradients(position)
            lost = frozenset([Aspect.STRUCTURE] if self._capture.flat else [])
            if any(_covers(found, difference) for found in differences(expected, run, lost)):
                return True
        return False

    def _earlier_run(self, count: int, extra: Stage | None, position: int) -> Observation | None:
        if (started := self._runs_of(count, extra)) is None:
            return None
        observer, model, made = started
        while len(made) <= position:
            made.append(observer.run(model, self._reference.schedule[len(made)], len(made)))
        return made[position]

    def _start(
        self, count: int, extra: Stage | None
    ) -> tuple[Observer, Callable[..., Any], list[Observation]] | None:
        stages = [*self._stages[:count], *filter(None, [extra])]
        path = Path.of(*Path(self._path).parts[:count], *(stage.name for stage in stages[count:]))
        conversion = Conversion(self._reference, path, stages)
        model = conversion.convert(conversion.start())
        if isinstance(model, Result):
            return None
        has_gradients = Aspect.GRADIENT not in self._lost
        observer = dataclasses.replace(
            self._reference.observer,
            place=conversion.place,
            gradients=has_gradients,
            parameters=self._reference.parameters if has_gradients else (),
        )
        return observer, model, []


def _covers(earlier: Difference, later: Difference) -> bool:
    if earlier.part != later.part or later.key[: len(earlier.key)] != earlier.key:
        return False
    return earlier.wrong is None or (later.wrong is not None and not (later.wrong & ~earlier.wrong).any())


def _types(call: Call) -> list[tuple[torch.dtype, int, bool]]:
    tensors = trees.tensors((call.args, dict(sorted(call.kwargs.items()))))
    return [(x.dtype, x.dim(), x.layout == torch.strided and x.is_contiguous()) for x in tensors]
