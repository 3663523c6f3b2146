"""Compares one conversion of a user's model. It passes only if every output and every declared size was."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterator

import torch

from torchtrip.oracles.compare import differences, tolerance
from torchtrip.oracles.compare.tolerance import Held
from torchtrip.oracles.eager.observe import REPEATS, Observation, Observer
from torchtrip.oracles.gate import outputs, tried
from torchtrip.oracles.gate.further_calls import FurtherCall, Plan, Planner
from torchtrip.oracles.run import path_run, verdict
from torchtrip.oracles.run.converted import Converted, Run
from torchtrip.oracles.run.verdict import Judged
from torchtrip.oracles.stages.saved_file import FILE, REMARKS
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.result import UNJUDGED, Errors, Result
from torchtrip.oracles.types.settings import NOT_COMPARED
from torchtrip.oracles.types.stage import Unsupported
from torchtrip.oracles.types.verdicts import Verdict

# Outputs that are further off than this share of their size do not come from float32's rounding.
_LOSSY = 1e-4
# An AOTInductor package says this only because its checks of inputs have been switched on.
_BELOW_TWO = re.compile(r"too small at \d+, expected it to be >= 2, but got: 1\b")
_MOST_NAMED = 8
# 256 ulps of float32, as a share of a tensor's largest element.
_LAST_DIGITS = 2**-15


class Comparison:
    def __init__(self, converted: Converted, planner: Planner, plan: Plan) -> None:
        if FILE in converted.capture.notes:
            case = converted.reference.case
            converted = dataclasses.replace(converted, pair=lambda *sides: outputs.pair(case, *sides).nodes)
        self._converted, self._planner, self._plan = converted, planner, plan
        self._case, self._excuses = converted.reference.case, path_run.excuses_for(converted)
        self._file = os.path.basename(converted.capture.notes.get(FILE, ""))
        # Dicts serve as ordered sets.
        self._notes: dict[str, None] = {}
        self._missing: dict[Where, None] = {}
        self._extra: dict[Where, None] = {}
        self._ignored: dict[Where, None] = {}
        self._gradients: set[Where] = set()
        self._has_compared = self._is_lossy = False

    def result(self) -> Result:
        converted = self._converted
        runs = list(map(self._without_open_elements, path_run.judge_runs(converted, self._judge)))
        finding = runs[-1].finding if runs else None
        if finding and finding.is_wrong_output and not converted.reference.stateful:
            runs += self._measure_after(runs[-1].call, finding)
        gaps = [
            Result(converted.path, Verdict.INCONCLUSIVE, text, rule=rule) for rule, text in self._gaps(runs)
        ]
        result = path_run.conclude(converted, runs, gaps)
        calls = self._case.given_calls()
        lines = tried.inputs([self._planner.dimensions.tensors(calls[index]) for index in result.calls])
        self._notes.update(converted.capture.notes.get(REMARKS, {}))
        self._notes.update({gap.detail: None for gap in gaps if gap.detail != result.detail})
        for name in self._case.settings.ignore_outputs:
            if result.calls and not any(words.names_output(name, key) for key in self._ignored):
                self._notes[f"there is no output {name} to ignore"] = None
        return dataclasses.replace(
            result,
            notes=tuple(self._notes),
            tried=(*lines, tried.gradients(self._gradients)) if result.calls else (),
            ignored_outputs=tuple(map(words.place, self._ignored)),
        )

    def _judge(self, run: Run) -> Judged:
        further = self._plan.calls.get(run.call)
        if further and self._is_outside_the_range(further, run):
            return Judged(run.call)
        run = self._paired(run)
        if further and further.has_far_values:
            return self._judge_far_values(further, run)
        judged = verdict.judge(self._converted, run, self._excuses)
        self._is_lossy |= self._case.has_tolerance and bool(
            judged.errors and (judged.errors.scaled or 0) > _LOSSY
        )
        return judged

    def _paired(self, run: Run) -> Run:
        """The run with the outputs that are to be compared. It notes those that are not."""
        if run.has_raised:
            return run
        expected, actual = run.expected.output, run.actual.output
        own = list(outputs.leaves(expected))
        if self._file:
            paired = outputs.pair(self._case, expected, actual)
            own += paired.extra
            self._extra.update({key: None for key in paired.extra if not self._case.ignores(key)})
            if pairs := [
                f"{words.place(ours)} with {words.place(theirs)}" for ours, theirs in paired.by_position
            ]:
                self._notes[f"outputs are paired by position: {', '.join(pairs)}"] = None
            expected, actual = outputs.with_numbers_alike(expected, paired.nodes)
            sides = (
                dataclasses.replace(run.expected, output=expected),
                dataclasses.replace(run.actual, output=actual),
            )
            run = Run(run.position, *sides)
        self._ignored.update({key: None for key in own if self._case.ignores(key)})
        run = self._converted.without_ignored_outputs(run)
        given = differences.outputs(run.expected, run.actual, self._converted.lost)
        missing = outputs.not_compared(run.expected.output, given, self._converted.reference.first_runs)
        self._missing.update(dict.fromkeys(missing))
        self._has_compared |= bool(outputs.leaves(run.expected.output).keys() & given.keys())
        self._gradients |= run.expected.gradients.keys() & run.actual.gradients.keys()
        return run

    def _judge_far_values(self, further: FurtherCall, run: Run) -> Judged:
        converted = self._converted
        if self._is_lossy and further.has_far_floats:
            # A quantized model is calibrated for one range, and saturates beyond it by design.
            self._notes["it differs by design, and so was tried only on floats like those that you gave"] = (
                None
            )
            return Judged(run.call)
        held = Held()
        if self._case.has_tolerance and not run.has_raised:
            growth = _largest(run.expected) / (_largest(converted.reference.runs[0]) or 1)
            case = dataclasses.replace(
                self._case, settings=self._case.settings.with_atol_times(max(growth, 1))
            )
            held = tolerance.hold(
                case, run.expected.output, differences.outputs(run.expected, run.actual, converted.lost)
            )
        judged = verdict.judge(
            converted,
            run,
            self._excuses,
            Held(_barely_different(converted, run) | (set() if held.missed else held.covered)),
        )
        if judged.finding or not judged.errors:
            return judged
        # The absolute errors of such a call say nothing about those of the user's.
        return dataclasses.replace(
            judged, errors=Errors(scaled=judged.errors.scaled) if judged.is_equal else None
        )

    def _without_open_elements(self, judged: Judged) -> Judged:
        """On far values only a wrong result counts, since they may be more than the model is fit for."""
        further = self._plan.calls.get(judged.call)
        if not (further and further.has_far_values):
            return judged
        for result in judged.results:
            if result.verdict is Verdict.INCONCLUSIVE:
                change = self._planner.describe(further.variation)
                self._notes[f"with {change}, some elements have no single right value ({result.rule})"] = None
        results = tuple(result for result in judged.results if result.verdict is not Verdict.INCONCLUSIVE)
        return dataclasses.replace(judged, results=results)

    def _is_outside_the_range(self, further: FurtherCall, run: Run) -> bool:
        """Whether a size that the user has not declared is refused, as one outside a range of export's."""
        error, variation = run.actual.error, further.variation
        is_rejected = isinstance(error, Unsupported) and error.rule.name.endswith("input-specialized")
        # A file does not check that its inputs' sizes agree, so an operator refuses them.
        if not (is_rejected or (error and self._file and variation.apart)):
            return False
        if further.is_declared or self._converted.reference.stateful:
            return False
        if 1 in variation.sizes:
            # Export assumes that a KV cache has a length of at least 2, and so that its mask has at least 3.
            has_derived = set(
                self._planner.dimensions.resized(dict(enumerate(variation.sizes))).values()
            ) != {1}
            twin = dataclasses.replace(variation, sizes=tuple(size and size + 1 for size in variation.sizes))
            case = dataclasses.replace(self._case, calls=lambda: [self._planner.call(twin)])
            observer = Observer(case, self._converted.conversion.place, gradients=False)
            is_outside = bool(_BELOW_TWO.search(str(error))) or (
                has_derived and not observer.run(self._converted.model, 0).error
            )
        else:
            is_outside = self._planner.takes_by_accident(variation) or (
                further.is_refusable_by_files and bool(self._file)
            )
        if is_outside:
            self._notes[
                f"{self._planner.describe(variation)} is refused, and is in no declared range ({error})"
            ] = None
        return is_outside

    def _measure_after(self, call: int, finding: Result) -> Iterator[Judged]:
        """The errors and scores of the other calls, which tell a user how wrong it is."""
        quiet = self._converted.measuring(finding)
        for later in range(call + 1, len(quiet.reference.first_runs)):
            further = self._plan.calls.get(later)
            if further and (further.has_far_values or further.is_refusable_by_files):
                continue
            if not (run := self._paired(quiet.observe((later + 1) * REPEATS - 1))).has_raised:
                errors = differences.errors(run.expected, run.actual, quiet.lost)
                yield Judged(later, errors=errors, scores=tuple(verdict.held_to_tolerance(quiet, run).scores))

    def _gaps(self, runs: list[Judged]) -> Iterator[tuple[str, str]]:
        """What was to be compared and was not, each as a rule and a sentence."""
        if (
            not runs
            or any(run.finding for run in runs)
            or not any(run.errors or run.is_equal for run in runs)
        ):
            return
        if self._missing:
            yield (
                NOT_COMPARED,
                f"{self._file or 'the path'} gives nothing to compare with {_listed(self._missing)}",
            )
        if self._extra:
            yield NOT_COMPARED, f"eager gives nothing to compare with {_listed(self._extra)} of {self._file}"
        if (self._file or self._ignored) and not (self._has_compared or self._missing or self._extra):
            yield NOT_COMPARED, "no output is left to compare"
        if (last := runs[-1].call) < self._converted.reference.schedule[-1]:
            yield (
                UNJUDGED,
                f"call {last} leaves the two models in different states, so no later call was made",
            )
        yield from self._plan.gaps


def _barely_different(converted: Converted, run: Run) -> set[Where]:
    """Far values are there to show branches and overflows, and the other calls to show the last digits."""
    expected = {**run.expected.output, **run.expected.state}
    actual = {**differences.outputs(run.expected, run.actual, converted.lost), **run.actual.state}
    pairs = (
        (key, x, actual.get(key))
        for key, x in expected.items()
        if torch.is_tensor(x) and x.dtype == torch.float32
    )
    alike = (
        (key, x, y)
        for key, x, y in pairs
        if isinstance(y, torch.Tensor) and differences.form(x) == differences.form(y)
    )
    errors = {key: differences.tensor_errors(x, y).scaled for key, x, y in alike if x.numel()}
    return {key for key, error in errors.items() if error is not None and error < _LAST_DIGITS}


def _largest(run: Observation) -> float:
    tensors = (x for x in run.output.values() if isinstance(x, torch.Tensor))
    return max((differences.largest(differences.as_reals(x)) for x in tensors), default=0.0)


def _listed(places: dict[Where, None]) -> str:
    names = ", ".join(map(words.place, list(places)[:_MOST_NAMED]))
    return f"{names} and {len(places) - _MOST_NAMED} more" if len(places) > _MOST_NAMED else names
