"""The excuses whose evidence is another conversion: of a part of the path, or for another example."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.compare.differences import Difference, differences
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.eager.observe import REPEATS, Observation, Observer
from torchtrip.oracles.run import errors, excuses, verdict
from torchtrip.oracles.run.conversion import Conversion, stages_inside
from torchtrip.oracles.run.converted import Converted
from torchtrip.oracles.run.verdict import Discrepancy
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import Aspect, Stage
from torchtrip.oracles.types.verdicts import Kind, Verdict


class Reconversion:
    """It keeps each conversion, since the runs of one path ask for the same ones."""

    def __init__(self, converted: Converted) -> None:
        self._converted, self._reference, self._stages = converted, converted.reference, converted.stages

    # Each cache is a cycle, which would keep a batch of data in memory. So it is made only when it is needed.
    _started = functools.cached_property(lambda self: functools.cache(self._start))
    _converted_for = functools.cached_property(lambda self: functools.cache(self._convert_for))
    _finding_when_converted_for = functools.cached_property(
        lambda self: functools.cache(self._judge_converted)
    )

    def earlier_rule(self, found: Discrepancy) -> Result | Discrepancy:
        """An earlier stage's rule excuses an error only if that stage's own result raises it too."""
        path, step = self._converted.path, self._converted.step(found.run.call, found.phase)
        for count, stage in enumerate(self._stages[:-1], 1):
            result = found.error and errors.judge_error(path, found.error, stage.rules, step)
            if result and result.rule and (run := self._earlier_run(count, None, found.run.position)):
                own = run.backward_error if found.phase is Phase.BACKWARD else run.error
                if own and errors.judge_error(path, own, stage.rules, step).rule == result.rule:
                    return result
        return found

    def broken_assumption(self, found: Discrepancy) -> Result | Discrepancy:
        """A stage assumes something of its inputs without a check, and this call has it otherwise."""
        capture, call, position = self._converted.capture, found.run.call, found.run.position
        for count, stage in enumerate(self._stages, 1):
            if call and stage.limits.assumption and (broken := stage.limits.assumption(capture, call)):
                # A format with typed inputs rejects what the exported program lets through.
                is_rejected = not found.difference and _types(capture.calls[call]) != _types(capture.calls[0])
                if is_rejected or self._shows_too(count, found):
                    converts = not isinstance(self._converted_for(position)[2], Result)
                    if not (converts and self._finding_when_converted_for(position)):
                        return found.unsupported(broken, f"call {call} differs from eager")
        return found

    def recorded_otherwise(self, found: Discrepancy) -> Result | Discrepancy:
        """Recording this call gives another graph than the example gave, and that graph is right."""
        reference, first, position = self._reference, self._stages[0], found.run.position
        has_moved_on = position and any(place[0] != "attribute" for place in reference.changed)
        if not (first.limits.fingerprint and first.limits.specialized and (found.run.call or has_moved_on)):
            return found
        if not self._shows_too(1, found):
            return found
        specialized = found.unsupported(
            first.limits.specialized, f"call {found.run.call} needs another graph"
        )
        _, again, model = self._converted_for(position)
        if len(again.artifacts) == 1:
            # The recording fails on this call as eager does, so it cannot have taken the example's route.
            is_refused = isinstance(model, Result) and model.verdict is Verdict.UNSUPPORTED
            return specialized if reference.runs[position].error or is_refused else found
        if first.limits.fingerprint(again.artifacts[1]) == first.limits.fingerprint(
            self._converted.capture.artifacts[1]
        ):
            return found
        return self._finding_when_converted_for(position) or specialized

    def _convert_for(self, position: int) -> tuple[Conversion, Capture, Callable[..., Any] | Result]:
        conversion = Conversion(self._reference, self._converted.path, self._stages)
        capture = conversion.start(position)
        return conversion, capture, conversion.convert(capture)

    def _judge_converted(self, position: int) -> Result | None:
        """It runs until the path has optimized."""
        conversion, capture, model = self._converted_for(position)
        if isinstance(model, Result):
            return model if model.verdict is Verdict.FINDING else None
        again = dataclasses.replace(self._converted, conversion=conversion, capture=capture, model=model)
        first = position - position % REPEATS
        runs = map(again.observe, [position] if self._reference.stateful else range(first, first + REPEATS))
        judged = (
            verdict.judge(again, again.without_ignored_outputs(run), excuses.FOR_ITS_OWN_EXAMPLE)
            for run in runs
        )
        return next((run.finding for run in judged if run.finding), None)

    def _shows_too(self, count: int, found: Discrepancy) -> bool:
        """Whether the result of the first `count` stages is wrong there too.

        Decomposing traces the program again, under the same assumptions. So where the path does that, the
        decomposed program counts as well.
        """
        later, position, difference = self._stages[count:], found.run.position, found.difference
        retracing = [s for stage in later for s in (stage, *stages_inside(stage)) if s.limits.retraces]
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
            lost = frozenset([Aspect.STRUCTURE] if self._converted.capture.flat else [])
            if any(_covers(earlier, difference) for earlier in differences(expected, run, lost)):
                return True
        return False

    def _earlier_run(self, count: int, extra: Stage | None, position: int) -> Observation | None:
        if (started := self._started(count, extra)) is None:
            return None
        observer, model, made = started
        while len(made) <= position:
            made.append(observer.run(model, self._reference.schedule[len(made)], len(made)))
        run: Observation = made[position]
        return run

    def _start(
        self, count: int, extra: Stage | None
    ) -> tuple[Observer, Callable[..., Any], list[Observation]] | None:
        stages = [*self._stages[:count], *filter(None, [extra])]
        path = Path.of(*Path(self._converted.path).parts[:count], *(stage.name for stage in stages[count:]))
        conversion = Conversion(self._reference, path, stages)
        model = conversion.convert(conversion.start())
        if isinstance(model, Result):
            return None
        has_gradients = Aspect.GRADIENT not in self._converted.lost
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
