"""Compares one conversion of a user's model. It passes only if every output and every declared size was."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
import re
from collections.abc import Iterator

import torch

from torchtrip.oracles.compare import differences, tolerance
from torchtrip.oracles.compare.tolerance import Held
from torchtrip.oracles.compare.unspecified import RANDOM
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.eager.observe import REPEATS, Nodes, Observer
from torchtrip.oracles.gate import outputs, tried
from torchtrip.oracles.gate.further_calls import FurtherCall, Plan, Planner
from torchtrip.oracles.gate.generation import Generation
from torchtrip.oracles.gate.preparing import Data
from torchtrip.oracles.gate.tally import Pool, Tally
from torchtrip.oracles.run import path_run, random_draws, verdict
from torchtrip.oracles.run.converted import Converted, Run
from torchtrip.oracles.run.verdict import Discrepancy, Judged
from torchtrip.oracles.stages.saved_file import CAST, FILE, REMARKS
from torchtrip.oracles.types import error_text, words
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.result import UNJUDGED, Errors, Result
from torchtrip.oracles.types.settings import NOT_COMPARED, Score
from torchtrip.oracles.types.stage import Aspect, Unsupported
from torchtrip.oracles.types.verdicts import Kind, Verdict

# Outputs that are further off than this share of their size do not come from float32's rounding.
_LOSSY = 1e-4
# An AOTInductor package says this only because its checks of inputs have been switched on.
_BELOW_TWO = re.compile(r"too small at \d+, expected it to be >= 2, but got: 1\b")
_MOST_NAMED = 8
# 256 ulps of float32, as a share of a tensor's largest element.
_LAST_DIGITS = 2**-15
# A further call may be this many times further off than the user's own, and still count as one of them.
_AS_USUAL = 4
# Steps that are each right may add up to this share of an output's size, or to this many ulps.
_DRIFT, _DRIFT_ULPS = 1e-3, 32


class Comparison:
    def __init__(self, converted: Converted, planner: Planner, plan: Plan, data: Data | None = None) -> None:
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
        self._data, self._tally, self._own_error = data, Tally(), 0.0
        # For each metric that is a share: the call that falls shortest of it, by its name.
        self._shortest: dict[tuple[str, str, float], tuple[Score, str, Discrepancy]] = {}
        # The path's outputs on call 0, from which it generates.
        self._first_output: Nodes = {}
        self._unjudged: list[str] = []
        # What else was compared, in words.
        self._also: list[str] = []
        # The batch or the step of a finding, which no plan holds. It counts as the call after the last.
        self.failing_call: Call | None = None

    def result(self) -> Result:
        converted = self._converted
        runs = list(map(self._without_open_elements, path_run.judge_runs(converted, self._judge)))
        finding = runs[-1].finding if runs else None
        if finding and finding.is_wrong_output and not converted.reference.stateful:
            runs += self._measure_after(runs[-1].call, finding)
        if self._data and self._goes_on(runs, to_measure=bool(self._case.settings.metrics)):
            runs.append(self._on_the_data(self._data, finding))
        if self._case.settings.generate and self._goes_on(runs):
            runs.append(self._generating(self._case.settings.generate))
        runs += self._scored(runs)
        gaps = [
            Result(converted.path, Verdict.INCONCLUSIVE, text, rule=rule) for rule, text in self._gaps(runs)
        ]
        result = path_run.conclude(converted, runs, gaps)
        if self._also and result.verdict is Verdict.PASS:
            first, _, rest = result.detail.partition(";")
            result = dataclasses.replace(
                result, detail=f"{' and '.join((first, *self._also))};{rest}".rstrip(";")
            )
        calls, eager = self._case.given_calls(), converted.reference.first_runs
        returned = [calls[index] for index in result.calls if not eager[index].error]
        lines = tried.inputs(list(map(self._planner.dimensions.tensors, returned)))
        for index in result.calls:
            if error := eager[index].error:
                line = error_text.describe(error).line[:150]
                self._notes[f"call {index} has no values to compare: both sides raise, eager {line}"] = None
        self._notes.update(converted.capture.notes.get(REMARKS, {}))
        self._notes.update({gap.detail: None for gap in gaps if gap.detail != result.detail})
        if unread := {key: None for key in sorted(self._case.unread, key=str) if not self._case.ignores(key)}:
            self._notes[f"compare() accepts any {_listed(unread)}, so it does not judge those"] = None
        for name in self._case.settings.ignore_outputs:
            if result.calls and not any(words.names_output(name, key) for key in self._ignored):
                self._notes[f"there is no output {name} to ignore"] = None
        return dataclasses.replace(
            result,
            notes=tuple(self._notes),
            tried=(*lines, *self._also, tried.gradients(self._gradients)) if result.calls else (),
            ignored_outputs=tuple(map(words.place, self._ignored)),
        )

    def _judge(self, run: Run) -> Judged:
        further = self._plan.calls.get(run.call)
        if further and self._is_outside_the_range(further, run):
            return Judged(run.call)
        if self._case.settings.generate and not (run.call or run.has_raised):
            self._first_output = self._converted.outputs_of(run.expected, run.actual)
        if further and further.has_far_values:
            # How such values round says nothing about the user's.
            known = dict(rounding := self._converted.reference.rounding[self._converted.maker])
            judged = self._judge_far_values(further, self._paired(run))
            rounding.clear()
            rounding.update(known)
            return judged
        return self._judge_call(self._converted, run, self._pool_of(run.call), f"call {run.call}")

    def _pool_of(self, call: int) -> Pool | None:
        """The first calls of a data set count once, when the whole is read."""
        return Pool.FURTHER if call in self._plan.calls else None if self._data else Pool.OWN

    def _judge_call(
        self, converted: Converted, run: Run, pool: Pool | None, name: str, only_measures: bool = False
    ) -> Judged:
        held = verdict.held_to_tolerance(converted, run := self._paired(run))
        if pool:
            self._tally.add(pool, name, held.scores)
        if only_measures:
            return Judged(run.call, errors=None if run.has_raised else self._errors(run))
        # A share is judged over all calls. Made-up calls are few, so one that is far off fails by itself.
        if held.shortfalls and (pool is not Pool.FURTHER or self._is_as_usual(run)):
            for score, difference in held.shortfalls:
                held.missed = [pair for pair in held.missed if pair[0] is not difference]
                if pool and (
                    score.key not in self._shortest or score.height() < self._shortest[score.key][0].height()
                ):
                    self._shortest[score.key] = score, name, Discrepancy(converted, run, difference)
        is_planned = converted is self._converted
        judged = verdict.judge(
            converted, run, self._excuses if is_planned else path_run.excuses_for(converted), held
        )
        if judged.errors and self._case.has_tolerance:
            self._is_lossy |= (judged.errors.scaled or 0) > _LOSSY
            if pool is not Pool.FURTHER:
                self._own_error = max(self._own_error, judged.errors.scaled or 0)
        results = tuple(self._named(result, converted, run, name) for result in judged.results)
        return dataclasses.replace(judged, results=results, scores=())

    def _is_as_usual(self, run: Run) -> bool:
        return _scaled(self._errors(run)) <= _AS_USUAL * self._own_error

    def _errors(self, run: Run) -> Errors:
        return differences.errors(run.expected, run.actual, self._converted.lost)

    def _named(self, result: Result, converted: Converted, run: Run, name: str) -> Result:
        """With the name of the batch or the step, and with the outputs that a flat list lacks."""
        detail, number = result.detail, f"call {run.call}"
        if name != number:
            detail = detail.replace(number, name, 1) if number in detail else f"{detail}; on {name}"
            if result.verdict is Verdict.FINDING:
                self.failing_call = converted.reference.case.given_calls()[run.call]
        if result.kind is Kind.STRUCTURE and Aspect.STRUCTURE in converted.lost:
            ours, theirs = (
                {k: x for k, x in side.output.items() if torch.is_tensor(x)}
                for side in (run.expected, run.actual)
            )
            pairs = outputs.alike_in_order(ours, theirs)
            if lacking := dict.fromkeys(key for key in ours if key not in pairs):
                detail += f"; it lacks {_listed(lacking)}"
            if surplus := dict.fromkeys(key for key in theirs if key not in pairs.values()):
                detail += f"; eager has nothing like its {_listed(surplus)}"
        return dataclasses.replace(result, detail=detail)

    def _scored(self, runs: list[Judged]) -> list[Judged]:
        """The metrics over all calls, with a finding for a share that is too low."""
        if not (scores := tuple(self._tally.scores())):
            return []
        results: list[Result] = []
        for score in scores if not any(run.finding for run in runs) else ():
            if not (score.is_met or results) and score.key in self._shortest:
                _, name, worst = self._shortest[score.key]
                found = dataclasses.replace(worst, exceeds=words.score(score)).result
                results.append(self._named(found, worst.converted, worst.run, name))
        return [Judged(len(self._converted.reference.first_runs), results=tuple(results), scores=scores)]

    def _goes_on(self, runs: list[Judged], to_measure: bool = False) -> bool:
        """Long runs are not made for a result that fails already, unless they tell how badly."""
        if not any(run.errors or run.is_by_distribution for run in runs):
            return False
        results = [result for run in runs for result in run.results]
        if findings := [result for result in results if result.verdict is Verdict.FINDING]:
            return to_measure and findings[0].is_wrong_output
        return all(result.rule in self._case.settings.allow for result in results)

    def _one_more(self, call: Call, finding: Result | None = None) -> tuple[Converted, Run]:
        converted = (self._converted.measuring(finding) if finding else self._converted).with_call(call)
        return converted, converted.observe(len(converted.reference.runs) - 1)

    def _on_the_data(self, data: Data, finding: Result | None) -> Judged:
        """Each batch is dropped once it is judged."""
        total, number = Judged(len(self._converted.reference.first_runs)), -1
        for number, call in enumerate(data()):
            self._converted.conversion.announce(name := f"batch {number}")
            converted, run = self._one_more(call, finding)
            if run.expected.error:
                self._unjudged.append(
                    f"on {name}, eager raised {error_text.describe(run.expected.error).line}"
                )
                break
            judged = self._judge_call(converted, run, Pool.OWN, name, bool(finding))
            if any(result.rule == RANDOM for result in judged.results):
                (judged,) = random_draws.settle(converted, [judged])
                named = (self._named(result, converted, run, name) for result in judged.results)
                judged = dataclasses.replace(judged, results=tuple(named)) if judged.finding else judged
            total = _joined(total, judged)
            finding = finding or total.finding
            if finding and not (finding.is_wrong_output and self._case.settings.metrics):
                break
        self._also.append(f"{number + 1} batches of data")
        return total

    def _generating(self, steps: int) -> Judged:
        """Both sides get the tokens that eager chooses, and each its own cache."""
        reference, total = self._converted.reference, Judged(len(self._converted.reference.first_runs))
        generation = Generation(self._planner.dimensions, wanted := reference.first_runs[0].output)
        ours = theirs = reference.case.given_calls()[0]
        given, has_parted, is_same = self._first_output, False, True
        for step in range(1, steps + 1):
            self._converted.conversion.announce(name := f"step {step} of generation")
            tokens = generation.choice(wanted)
            ours, theirs = (
                generation.next_call(ours, wanted, tokens),
                generation.next_call(theirs, given, tokens),
            )
            converted, run = self._one_more(theirs)
            self._converted.conversion.announce(None)
            is_same = is_same and differences.are_identical(wanted, given)
            true = run.expected if is_same else reference.with_call(ours).runs[-1]
            if error := true.error or run.expected.error:
                self._unjudged.append(f"at {name}, eager raised {error_text.describe(error).line}")
                break
            wanted, given = true.output, converted.outputs_of(true, run.actual)
            # Rounding is judged on equal inputs. A tolerance holds for all that the steps have added up to.
            drifted = Run(run.position, dataclasses.replace(true, inputs={}), run.actual)
            judged = self._judge_call(
                converted, drifted if self._case.has_tolerance else run, Pool.GENERATED, name
            )
            total = _joined(total, judged)
            if run.has_raised or judged.finding:
                break
            if not self._case.has_tolerance and (
                drift := _drift(wanted, {k: x for k, x in given.items() if not self._case.ignores(k)})
            ):
                self._unjudged.append(f"each step is right for its inputs, and by {name} {drift}")
                break
            if not has_parted and (has_parted := generation.parts_from(wanted, given)):
                self._notes[f"at {name} it would first choose another token than eager"] = None
        else:
            self._also.append(f"{steps} steps of generation")
        return total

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
            if pairs := [" with ".join(map(words.place, places)) for places in paired.by_position]:
                self._notes[f"outputs are paired by position: {', '.join(pairs)}"] = None
            for theirs, ours in paired.casts:
                self._notes[f"outputs are cast from {theirs} to {ours}".replace("torch.", "")] = None
            self._is_lossy |= bool(paired.casts) or CAST in self._converted.capture.notes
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
            given = differences.outputs(run.expected, run.actual, converted.lost)
            held = tolerance.hold(self._case, run.expected.output, given, converted.reference.runs[0].output)
            if self._is_as_usual(run):
                short = {id(difference) for _, difference in held.shortfalls}
                held.missed = [pair for pair in held.missed if id(pair[0]) not in short]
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
            run = quiet.observe((later + 1) * REPEATS - 1)
            yield self._judge_call(quiet, run, self._pool_of(later), f"call {later}", only_measures=True)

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
        yield from ((UNJUDGED, text) for text in self._unjudged)
        if (last := max(run.call for run in runs if not run.scores)) < self._converted.reference.schedule[-1]:
            yield (
                UNJUDGED,
                f"call {last} leaves the two models in different states, so no later call was made",
            )
        yield from self._plan.gaps


def _scaled(errors: Errors) -> float:
    return math.inf if errors.scaled is None else errors.scaled


def _joined(total: Judged, judged: Judged) -> Judged:
    """It keeps the first result under each rule, and so does not grow."""
    known = {result.rule for result in total.results}
    errors = [found for found in (total.errors, judged.errors) if found]
    return Judged(
        total.call,
        results=(*total.results, *(result for result in judged.results if result.rule not in known)),
        errors=functools.reduce(Errors.join, errors) if errors else None,
    )


def _drift(expected: Nodes, actual: Nodes) -> str | None:
    for key, x in expected.items():
        if (info := torch.is_tensor(x) and differences.precision(x)) and key in actual and x.numel():
            error = _scaled(differences.tensor_errors(x, actual[key]))
            if error > max(_DRIFT, _DRIFT_ULPS * info.eps):
                return f"{words.place(key)} has drifted from eager's by {error:.1e} of its size"
    return None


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
    return {key for key, x, y in alike if x.numel() and _differ_in_last_digits(x.to_dense(), y.to_dense())}


def _differ_in_last_digits(wanted: torch.Tensor, given: torch.Tensor) -> bool:
    """A masked element has digits of its own, which say nothing of the others'."""
    size = max(differences.largest(piece) for (piece,) in differences.pieces(wanted))
    return all(
        (theirs.isclose(ours, 0, size * _LAST_DIGITS, True) | theirs.isclose(ours, _LAST_DIGITS, 0)).all()
        for ours, theirs in differences.pieces(wanted, given)
    )


def _listed(places: dict[Where, None]) -> str:
    names = ", ".join(map(words.place, list(places)[:_MOST_NAMED]))
    return f"{names} and {len(places) - _MOST_NAMED} more" if len(places) > _MOST_NAMED else names
