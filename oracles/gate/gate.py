"""Judges a user's model, for the `check` command and the Python API alike."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Sequence

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager.case import Call, Case, CaseError
from torchtrip.oracles.gate import layers
from torchtrip.oracles.gate.comparison import Comparison
from torchtrip.oracles.gate.dimensions import name_of
from torchtrip.oracles.gate.further_calls import Plan, Planner
from torchtrip.oracles.gate.generation import Generation
from torchtrip.oracles.gate.preparing import prepared
from torchtrip.oracles.run import errors
from torchtrip.oracles.run.conversion import Announce
from torchtrip.oracles.run.converted import Converted
from torchtrip.oracles.run.judge import Judge
from torchtrip.oracles.stages import registry, saved_file
from torchtrip.oracles.stages.export.guards import INPUT_SPECIALIZED
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.settings import GateOptions
from torchtrip.oracles.types.stage import Stage
from torchtrip.oracles.types.verdicts import Verdict


class Gate(Judge):
    # Whoever ships a model has to know of every fault on its path.
    sets_aside = False

    def __init__(self, case: Case, options: GateOptions, announce: Announce = lambda step: None) -> None:
        case, self._data = prepared(case)
        super().__init__(dataclasses.replace(case, settings=options.settings.over(case.settings)), announce)
        self._variations = options.variations
        self._gigabytes = options.gigabytes or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2e9
        # The conversion of the last finding, which saves converting again to look inside.
        self._failed: tuple[str, Capture] | None = None
        # By the path or the file, the batch or the step on which it failed.
        self._failing_calls: dict[str, Call] = {}

    @functools.cached_property
    def planner(self) -> Planner:
        for name, setting in self.case.misspelt.items():
            raise CaseError(
                f"the file sets {name}, which torchtrip does not read. Did you mean {setting}? "
                f"If {name} is for something else, set {setting} too, or rename it."
            )
        self.announce(None)
        return Planner(self.case)

    @functools.cached_property
    def plan(self) -> Plan:
        planner = self.planner
        plan = (
            planner.usual(self._gigabytes)
            if self._variations is None
            else planner.with_these(self._variations)
        )
        # The usual comparison is stricter than any tolerance, so only it may take the place of one.
        if (case := plan.reference.case).unused and case.has_tolerance:
            raise CaseError(f"{case.unused[0]}. Correct it, or rename it if it is no tolerance.")
        if (self._data or case.settings.generate) and plan.reference.stateful:
            wanted = (
                "give its calls as a list" if self._data else "generation needs one that is given its cache"
            )
            raise CaseError(f"the model keeps state from call to call, so {wanted}")
        if case.settings.generate and not (example := plan.reference.first_runs[0]).error:
            # What cannot generate is refused before the conversion.
            Generation(planner.dimensions, example.output)
        return plan

    @functools.cached_property
    def reference(self) -> Reference:
        return self.plan.reference

    def reference_with(self, path: str, call: int | None) -> Reference:
        """One that has the call of a finding, which may be a batch or a step."""
        if call is None or call < len(self.reference.first_runs):
            return self.reference
        if path not in self._failing_calls:
            self.run(path)
        return self.reference.with_call(self._failing_calls[path])

    def compare(self, converted: Converted) -> Result:
        result = (comparison := Comparison(converted, self.planner, self.plan, self._data)).result()
        if comparison.failing_call:
            self._failing_calls[converted.path] = comparison.failing_call
        self._failed = (converted.path, converted.capture) if result.is_wrong_output else self._failed
        return result

    def run_artifact(self, file: str, folder: str = "") -> Result:
        """The verdict on a saved file, whose name is relative to `folder`."""
        try:
            stage = saved_file.stage_for(os.path.join(folder, file))
        except saved_file.Misfit as error:
            return Result(file, Verdict.INVALID, str(error), rule=error.rule)
        if reason := registry.prepare(stage) or stage.setup.probe():
            return Result(file, Verdict.UNAVAILABLE, reason)
        self._failed = None
        result = self.run_stages(stage.name, [stage])
        self._failed = self._failed and (file, self._failed[1])
        if stage.name in self._failing_calls:
            self._failing_calls[file] = self._failing_calls.pop(stage.name)
        return dataclasses.replace(result, path=file, blamed=file if result.kind else None)

    def run_stages(self, path: str, stages: Sequence[Stage]) -> Result:
        try:
            pinned = self._pinned(stages)
        except CaseError as error:
            return Result(path, Verdict.INVALID, str(error), rule=error.rule)
        if pinned and self._variations is None and INPUT_SPECIALIZED.name not in self.case.settings.allow:
            return errors.unsupported(path, INPUT_SPECIALIZED, pinned)
        result = super().run_stages(path, stages)
        if result.verdict is Verdict.INVALID:
            return result
        plan, detail = self.plan, result.detail
        notes = [
            *result.notes,
            *plan.notes,
            *(f"{why}, so it was not used" for why in self.reference.case.unused),
        ]
        call = result.mismatch.call if result.mismatch else None
        if result.is_baked_in:
            call = next((n for n in range(len(self.reference.first_runs)) if n not in result.calls), None)
        if call in plan.calls:
            detail += f"; call {call} is call 0 with {self.planner.describe(plan.calls[call].variation)}"
            if plan.calls[call].variation.apart and not result.is_wrong_output:
                notes.append("eager takes those sizes apart. If yours are always equal, give them one Dim")
        if pinned and result.is_baked_in:
            detail += f"; {pinned}"
        allowed = (
            (*result.allowed, result.rule) if result.rule in self.case.settings.allow else result.allowed
        )
        return dataclasses.replace(
            result, detail=detail, notes=tuple(notes), allowed=tuple(dict.fromkeys(allowed))
        )

    def _pinned(self, stages: Sequence[Stage]) -> str | None:
        """That export takes a size of 1 for a constant is known before anything is converted."""
        if stages[0].name == "artifact" or "export" not in (stages[0].name, *stages[0].fuzzing.tags):
            return None
        dimensions = self.planner.dimensions
        ones = (place for place in dimensions.formulas if dimensions.example[place[0]].size(place[1]) == 1)
        return next(
            (f"export pins {name_of(one)}, as it is 1 in call 0: give a larger example" for one in ones), None
        )

    def with_layers(self, finding: Result, is_file: bool = False, folder: str = "") -> Result:
        """A wrong output with its layers. Any other result stays as it is."""
        if not finding.is_wrong_output:
            return finding
        name, failed, self._failed = finding.blamed or finding.path, self._failed, None
        stages = [saved_file.stage_for(os.path.join(folder, name))] if is_file else registry.resolve(name)
        capture = failed[1] if failed and failed[0] == name else None
        reference = self.reference_with(name, finding.mismatch.call if finding.mismatch else None)
        return layers.with_layers(reference, stages[0].name if is_file else name, stages, finding, capture)
