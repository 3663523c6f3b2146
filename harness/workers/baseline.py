"""`--baseline`: a finding is what fails on the new build, and does not fail so on the old one."""

from __future__ import annotations

import dataclasses
import functools
import re

from packaging.version import Version

from torchtrip.harness.workers.build import Build
from torchtrip.harness.workers.executor import PLAIN, Fresh, Wrapper
from torchtrip.harness.workers.worker_executor import INTERNAL_ERROR, WorkerExecutor
from torchtrip.oracles.types import records, words
from torchtrip.oracles.types.change import AS_ON_BASELINE, EAGER, NO_SUCH_SETTING, REFUSED
from torchtrip.oracles.types.mismatch import Error, Mismatch, Phase
from torchtrip.oracles.types.request import Outcome, Request
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.upstream import UPSTREAM_BUG
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

SERVICES = "torchtrip.oracles.worker.change_services"
# A reduction asks for the same case again soon, or not at all.
_RESULTS_KEPT = 64
# A warm compiler needs far less. The full limit of a slow path would outlast a check of five minutes.
_FIRST_WAIT_SECONDS = 60.0
# An error on the baseline that is smaller than this waives none that is ten times as large.
_GROSS = 1e-2
# How the reason starts if the change itself has made a path unavailable.
BROKEN = "it works on the baseline, and now "


def is_change(new: Build, old: Build) -> bool:
    """Whether the new build is someone's work in progress, whose faults are no bugs of a release."""
    return new.release == old.release or is_in_development(new)


def is_in_development(build: Build) -> bool:
    version = Version(build.environment["torch"])
    return version.is_prerelease or "git" in (version.local or "")


class AgainstBaseline(Wrapper):
    """What the baseline shows too is waived. What the new build newly refuses is a finding."""

    def __init__(self, new: WorkerExecutor, old: WorkerExecutor) -> None:
        super().__init__(new)
        self.new, self.old = new, old
        self._remembered = functools.lru_cache(_RESULTS_KEPT)(self._on_baseline)

    def why_unavailable(self, path: str) -> str | None:
        new, old = self.new.why_unavailable(path), self.old.why_unavailable(path)
        if new and not old and is_change(self.build, self.old.build):
            return BROKEN + new
        return new or (old and f"on the baseline, {old}")

    def run(self, request: Request) -> Outcome:
        if request.patched and not (request.fresh or request.seconds):
            request = dataclasses.replace(request, seconds=max(self.limits.seconds, _FIRST_WAIT_SECONDS))
        outcome = self.new.run(request)
        result = self._compared(request, outcome.result)
        # A case that is waived says nothing of the code that it ran.
        return dataclasses.replace(outcome, result=result, reached=outcome.reached if result.compared else {})

    def _compared(self, request: Request, new: Result) -> Result:
        if new.verdict is Verdict.PASS:
            return self._eager_change(request) or new
        # The program leaves such a result open, so only a gate fails for it.
        is_open = new.verdict is Verdict.INCONCLUSIVE and not request.input.gate and new.rule != UPSTREAM_BUG
        if is_open or new.verdict is Verdict.UNAVAILABLE or new.rule == INTERNAL_ERROR or new.is_over_a_limit:
            return new
        plain = dataclasses.replace(request, may_pause=False, coverage=False, lines=False)
        old = self._on_baseline(plain) if request.fresh or request.input.gate else self._remembered(plain)
        if old.rule == INTERNAL_ERROR:
            return old
        if old.rule == NO_SUCH_SETTING and new.verdict is Verdict.FINDING:
            # Any old bug would be news beside a setting that the baseline lacks.
            unset = dataclasses.replace(
                plain.input, source=f"{plain.input.source}\nCOMPILER_SETTINGS = {{}}\n"
            )
            if _fail_alike(new, self._remembered(dataclasses.replace(plain, input=unset))):
                return _waived(new)
        if new.rule == UPSTREAM_BUG and new.mismatch and old.verdict is Verdict.PASS:
            rank = Rank.EXCEPTION if new.mismatch.error else Rank.WRONG_RESULT
            return dataclasses.replace(words.finding(new.path, new.mismatch, rank), baseline=Verdict.PASS)
        if new.verdict is Verdict.FINDING:
            return _waived(new) if _fail_alike(new, old) else dataclasses.replace(new, baseline=old.verdict)
        if old.verdict is Verdict.PASS:
            # A later release may reject in eager, by design, what an earlier one took.
            is_designed = new.verdict is Verdict.INVALID and not is_change(self.build, self.old.build)
            return new if new.verdict is Verdict.INCONCLUSIVE or is_designed else self._refusal(request, new)
        is_same = (old.verdict, old.rule) == (new.verdict, new.rule) and new.verdict is not Verdict.INVALID
        return _waived(new) if is_same and request.input.gate else new

    def _on_baseline(self, request: Request) -> Result:
        if request.patched:
            self.old.interpreter.warm_up(request.path)
        return self.old.run(request).result

    def _refusal(self, request: Request, new: Result) -> Result:
        is_eagers = new.verdict is Verdict.INVALID
        stage = EAGER if is_eagers else self.build.resolve(request.path)[-1].label
        headline = new.detail.partition("\n")[0] if is_eagers else f"newly refused under the rule {new.rule}"
        error = Error(REFUSED, headline, new.detail)
        finding = words.finding(
            new.path, Mismatch(Kind.EXCEPTION, stage, Phase.CONVERT, error=error), Rank.EXCEPTION
        )
        return dataclasses.replace(finding, baseline=Verdict.PASS)

    def _eager_change(self, request: Request) -> Result | None:
        """A mistake in code that eager shares leaves the two sides equal. Releases differ so by design."""
        if request.file or not is_change(self.build, self.old.build):
            return None
        case = dataclasses.replace(request.input, gate=None)
        old = self.old.ask(f"{SERVICES}:eager", case, PLAIN)
        if not (found := old and self.new.ask(f"{SERVICES}:eager_mismatch", case, PLAIN, old=old)):
            return None
        # Uninitialized memory differs between any two processes.
        if Fresh(self.old).ask(f"{SERVICES}:eager_mismatch", case, PLAIN, old=old):
            return None
        finding = words.finding(request.path, records.load(Mismatch, found), Rank.WRONG_RESULT)
        detail = f"eager itself differs from the baseline's: {finding.detail}"
        return dataclasses.replace(finding, detail=detail, baseline=Verdict.PASS)


def _fail_alike(new: Result, old: Result) -> bool:
    ours, theirs = new.mismatch, old.mismatch
    if not (old.verdict is Verdict.FINDING and ours and theirs):
        return False
    if (ours.kind, ours.stage) != (theirs.kind, theirs.stage) or (ours.call or 0) < (theirs.call or 0):
        return False
    # How a bad access ends depends on what the memory happens to hold.
    if new.rank is Rank.CRASH:
        return True
    now, before = (each.elements.relative if each.elements else None for each in (ours, theirs))
    has_grown = bool(before and before < _GROSS and (now is None or now > 10 * before))
    # Numbers and paths differ between two installations.
    words_of = [re.sub(r"\S*[\d/]\S*", "", each.message) for each in (ours, theirs)]
    return ours.where == theirs.where and words_of[0] == words_of[1] and not has_grown


def _waived(result: Result) -> Result:
    detail = f"as on the baseline: {result.detail}"
    if result.verdict is Verdict.UNSUPPORTED:
        return dataclasses.replace(result, detail=detail, allowed=(*result.allowed, result.rule or ""))
    return Result(result.path, Verdict.INCONCLUSIVE, detail, rule=AS_ON_BASELINE, allowed=(AS_ON_BASELINE,))
