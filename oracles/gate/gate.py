"""Judges a user's model, for the `check` command and the Python API alike."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Sequence

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager.case import Case, CaseError
from torchtrip.oracles.gate import layers
from torchtrip.oracles.gate.comparison import Comparison
from torchtrip.oracles.gate.dimensions import name_of
from torchtrip.oracles.gate.further_calls import Plan, Planner
from torchtrip.oracles.run.conversion import Announce
from torchtrip.oracles.run.converted import Converted
from torchtrip.oracles.run.judge import Judge
from torchtrip.oracles.stages import registry, saved_file
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.settings import GateOptions
from torchtrip.oracles.types.stage import Stage
from torchtrip.oracles.types.verdicts import Verdict


class Gate(Judge):
    def __init__(self, case: Case, options: GateOptions, announce: Announce = lambda step: None) -> None:
        super().__init__(dataclasses.replace(case, settings=options.settings.over(case.settings)), announce)
        self._variations = options.variations
        self._gigabytes = options.gigabytes or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2e9
        # The conversion of the last finding, which saves converting again to look inside.
        self._failed: tuple[str, Capture] | None = None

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
        return plan

    @functools.cached_property
    def reference(self) -> Reference:
        return self.plan.reference

    def compare(self, converted: Converted) -> Result:
        result = Comparison(converted, self.planner, self.plan).result()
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
        return dataclasses.replace(result, path=file, blamed=file if result.kind else None)

    def run_stages(self, path: str, stages: Sequence[Stage]) -> Result:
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
        dimensions = self.planner.dimensions
        ones = [place for place in dimensions.formulas if dimensions.example[place[0]].size(place[1]) == 1]
        if ones and result.is_baked_in and any(stage.gives == "exported" for stage in stages):
            detail += f"; export pins {name_of(ones[0])}, as it is 1 in call 0: give a larger example"
        allowed = (
            (*result.allowed, result.rule) if result.rule in self.case.settings.allow else result.allowed
        )
        return dataclasses.replace(
            result, detail=detail, notes=tuple(notes), allowed=tuple(dict.fromkeys(allowed))
        )

    def with_layers(self, finding: Result, is_file: bool = False, folder: str = "") -> Result:
        """A wrong output with its layers. Any other result stays as it is."""
        if not finding.is_wrong_output:
            return finding
        name, failed, self._failed = finding.blamed or finding.path, self._failed, None
        stages = [saved_file.stage_for(os.path.join(folder, name))] if is_file else registry.resolve(name)
        capture = failed[1] if failed and failed[0] == name else None
        return layers.with_layers(
            self.reference, stages[0].name if is_file else name, stages, finding, capture
        )
