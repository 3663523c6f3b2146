"""Gives the verdict on a case and a path."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable, Sequence

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.compat import jit
from torchtrip.oracles.eager.case import Case, CaseError, load_case
from torchtrip.oracles.run import artifacts, variation
from torchtrip.oracles.run.conversion import Announce
from torchtrip.oracles.run.path_run import PathRun
from torchtrip.oracles.stages import registry
from torchtrip.oracles.stages.registry import why_unavailable
from torchtrip.oracles.types import error_text, paths
from torchtrip.oracles.types.result import ARTIFACT_MISFIT, SIZES_UNTRIED, Result
from torchtrip.oracles.types.stage import Stage
from torchtrip.oracles.types.verdicts import Verdict


class Judge:
    """Judges one case on any number of paths, running eager once."""

    def __init__(
        self,
        case: Case,
        announce: Announce = lambda step: None,
        variations: Sequence[variation.Json] = (),
        measures_all: bool = False,
    ) -> None:
        """`variations` are the further calls to make, and `measures_all` is as for a PathRun."""
        self._case, self._announce = case, announce
        self._variations, self._measures_all = variations, measures_all
        self._extended: variation.Extended | None = None
        self._results: dict[str, Result] = {}
        # The path or the file of the last finding, and its run, which saves converting again to look inside.
        self.last_finding: tuple[str, PathRun] | None = None

    @property
    def extended(self) -> variation.Extended:
        if self._extended is None:
            self._announce(None)
            self._extended = variation.extended(self._case, self._variations)
        return self._extended

    @property
    def reference(self) -> Reference:
        return self.extended.reference

    def blame(self, path: str) -> Result:
        return paths.blame(path, registry.resolve(path)[-1], self.run)

    def run(self, path: str) -> Result:
        """The verdict on this very path, with no blame."""
        return self._once(path, lambda: _unavailable(path) or self._run(path, path, registry.resolve(path)))

    def run_artifact(self, file: str) -> Result:
        """The verdict on a file that was saved elsewhere."""

        def run() -> Result:
            try:
                stage = artifacts.stage_for(file)
            except artifacts.Misfit as error:
                return Result(file, Verdict.INVALID, str(error), rule=ARTIFACT_MISFIT)
            if reason := registry.prepare(stage) or stage.probe():
                return Result(file, Verdict.UNAVAILABLE, reason)
            result = self._run(file, stage.name, [stage])
            return dataclasses.replace(result, path=file, blamed=file if result.kind else None)

        return self._once(f"file:{file}", run)

    def _once(self, key: str, run: Callable[[], Result]) -> Result:
        if key not in self._results:
            with warnings.catch_warnings():
                # Correct conversions warn too, so a warning says nothing.
                warnings.simplefilter("ignore")
                self._results[key] = run()
        return self._results[key]

    def _run(self, name: str, path: str, stages: Sequence[Stage]) -> Result:
        try:
            reference = self.reference
            result = (run := PathRun(reference, path, stages, self._announce, self._measures_all)).run()
        except CaseError as error:
            rule = ARTIFACT_MISFIT if isinstance(error, artifacts.Misfit) else None
            return Result(path, Verdict.INVALID, str(error), rule=rule)
        if failure := reference.runs[0].error:
            return Result(path, Verdict.INVALID, f"eager raised {error_text.describe(failure).line}")
        if self._passes_with_eager_rounding(result, run, path, stages):
            detail = f"it passes when the stage rounds wherever eager does ({result.detail})"
            result = Result(path, Verdict.INCONCLUSIVE, detail, rule="rounding", mismatch=result.mismatch)
        if self._measures_all and result.verdict is Verdict.FINDING:
            self.last_finding = name, run
        return self._with_further_calls(result) if self._variations else result

    def _passes_with_eager_rounding(
        self, result: Result, run: PathRun, path: str, stages: Sequence[Stage]
    ) -> bool:
        """The user's bar has no excuses."""
        settings, case = stages[-1].eager_rounding, self.reference.case
        has_wrong_numbers = result.verdict is Verdict.FINDING and result.mismatch and result.mismatch.elements
        if not (settings and has_wrong_numbers and run.converted) or case.bar or case.compare:
            return False
        self._announce(result)
        if (context := settings(run.converted[1])) is None:
            return False

        def again() -> Result:
            return PathRun(self.reference, path, stages, lambda step: self._announce(result)).run()

        with context:
            is_cured = again().verdict is Verdict.PASS
        # A race or a read of stale memory may pass once by luck.
        return is_cured and again().mismatch == result.mismatch

    def _with_further_calls(self, result: Result) -> Result:
        """Says which of them failed, and which could not be made."""
        found, detail = self.extended, result.detail
        notes, call = [*result.notes, *found.notes], result.mismatch.call if result.mismatch else None
        if result.is_baked_in:
            call = next((n for n in range(len(found.reference.first_runs)) if n not in result.calls), None)
            if found.of_size_one and str(result.rule).startswith("export"):
                notes.append(
                    f"{found.of_size_one[0]} is 1 in call 0, and export takes such a size to be constant. "
                    "Give a larger example, of size 2 or more"
                )
        if call in found.changes:
            detail += f"; call {call} is call 0 with {found.changes[call]}"
        if found.untried and result.verdict is Verdict.PASS:
            detail = f"eager took no other size of {', '.join(found.untried)} ({detail})"
            result = dataclasses.replace(result, verdict=Verdict.INCONCLUSIVE, rule=SIZES_UNTRIED)
        return dataclasses.replace(result, detail=detail, notes=tuple(notes))


def _unavailable(path: str) -> Result | None:
    reason = why_unavailable(path)
    return Result(path, Verdict.UNAVAILABLE, reason) if reason else None


def judge_source(source: str, path: str, origin: str | None = None) -> Result:
    """Judge a case file's text in this process, with no protection from crashes."""
    if unavailable := _unavailable(path):
        return unavailable
    try:
        with load_case(source, origin) as case:
            return Judge(case).blame(path)
    except CaseError as error:
        return Result(path, Verdict.INVALID, str(error))
    finally:
        jit.forget_compiled_classes()
