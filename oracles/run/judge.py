"""Gives the verdict on a case and a path."""

from __future__ import annotations

import warnings

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.compat import jit
from torchtrip.oracles.eager.case import Case, CaseError, load_case
from torchtrip.oracles.run.conversion import Announce
from torchtrip.oracles.run.path_run import PathRun
from torchtrip.oracles.stages import registry
from torchtrip.oracles.stages.registry import why_unavailable
from torchtrip.oracles.types import error_text, paths
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Verdict


class Judge:
    """Judges one case on any number of paths, running eager once."""

    def __init__(self, case: Case, announce: Announce = lambda step: None) -> None:
        self._case, self._announce = case, announce
        self._reference: Reference | None = None
        self._results: dict[str, Result] = {}

    @property
    def reference(self) -> Reference:
        if self._reference is None:
            self._announce(None)
            self._reference = Reference(self._case)
        return self._reference

    def blame(self, path: str) -> Result:
        return paths.blame(path, registry.resolve(path)[-1], self.run)

    def run(self, path: str) -> Result:
        """The verdict on this very path, with no blame."""
        if path not in self._results:
            with warnings.catch_warnings():
                # Correct conversions warn too, so a warning says nothing.
                warnings.simplefilter("ignore")
                self._results[path] = self._run(path)
        return self._results[path]

    def _run(self, path: str) -> Result:
        stages = registry.resolve(path)
        if unavailable := _unavailable(path):
            return unavailable
        try:
            reference = self.reference
            result = PathRun(reference, path, stages, self._announce).run()
        except CaseError as error:
            return Result(path, Verdict.INVALID, str(error))
        if failure := reference.runs[0].error:
            return Result(path, Verdict.INVALID, f"eager raised {error_text.describe(failure).line}")
        return result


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
