"""Gives the verdict on a case and a path."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.compat import jit
from torchtrip.oracles.eager.case import Case, CaseError, load_case
from torchtrip.oracles.run import own_faults, path_run
from torchtrip.oracles.run.conversion import Announce
from torchtrip.oracles.run.converted import Converted
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types import error_text, paths, upstream
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import Stage, StageInfo
from torchtrip.oracles.types.verdicts import Verdict


class Judge:
    """Judges one case on any number of paths, running eager once."""

    # Whether a path with a stage of the user's own fails only for the faults of that.
    sets_aside = True

    def __init__(self, case: Case, announce: Announce = lambda step: None, owns_last: bool = False) -> None:
        """With `owns_last`, the last stage counts as the user's where no other does."""
        self.case, self.announce, self._owns_last = case, announce, owns_last
        self._results: dict[str, Result] = {}

    @functools.cached_property
    def reference(self) -> Reference:
        self.announce(None)
        return Reference(self.case)

    def compare(self, converted: Converted) -> Result:
        return path_run.compare(converted)

    def blame(self, path: str) -> Result:
        if not self.sets_aside:
            return paths.blame(path, paths.resolve(path, _infos()), self.run)
        return upstream.blame(path, _infos(), self.run, self._own(path))

    def _own(self, path: str) -> int | None:
        own = upstream.first_own(path, _infos())
        return len(paths.Path(path).parts) - 1 if own is None and self._owns_last else own

    def run(self, path: str) -> Result:
        """The verdict on this very path, with no blame."""
        if path not in self._results:
            self._results[path] = _unavailable(path) or self.run_stages(path, registry.resolve(path))
        return self._results[path]

    def forget(self, path: str) -> None:
        self._results.pop(path, None)

    def run_stages(self, path: str, stages: Sequence[Stage]) -> Result:
        with warnings.catch_warnings():
            # Correct conversions warn too, so a warning says nothing.
            warnings.simplefilter("ignore")
            try:
                result = path_run.run_path(self.reference, path, stages, self.announce, self.compare)
                if result.kind and self.sets_aside and (own := self._own(path)) is not None:
                    result = own_faults.own_part(self.reference, result, own, self.announce)
            except CaseError as error:
                return Result(path, Verdict.INVALID, str(error), rule=error.rule)
            if failure := self.reference.runs[0].error or self.reference.for_path(path, stages).runs[0].error:
                return Result(path, Verdict.INVALID, f"eager raised {error_text.describe(failure).line}")
        return result


def _infos() -> list[StageInfo]:
    return [stage.info for stage in registry.all_stages()]


def _unavailable(path: str) -> Result | None:
    reason = registry.why_unavailable(path)
    return Result(path, Verdict.UNAVAILABLE, reason) if reason else None


def judge_source(source: str, path: str, origin: str | None = None, owns_last: bool = False) -> Result:
    """Judge a case file's text in this process, with no protection from crashes."""
    if unavailable := _unavailable(path):
        return unavailable
    try:
        with load_case(source, origin) as case:
            return Judge(case, owns_last=owns_last).blame(path)
    except CaseError as error:
        return Result(path, Verdict.INVALID, str(error))
    finally:
        jit.forget_compiled_classes()
