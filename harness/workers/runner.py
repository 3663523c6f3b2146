"""Runs cases on one interpreter. Each thread gets workers of its own, and a death costs one case."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import threading
from collections.abc import Callable
from typing import Any

from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.problems import Problem
from torchtrip.harness.workers import crashes, scratch
from torchtrip.harness.workers.interpreter import SERVICES, Interpreter
from torchtrip.harness.workers.process import Limits, Lost, Raised, Worker
from torchtrip.oracles.types import paths, records, words
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

# The `rule` of an `invalid` verdict that is torchtrip's fault and not the case's.
INTERNAL_ERROR = "internal-error"
# A fork and its cold caches cost about five cases, and torch leaks a little with each one.
_CASES_PER_WORKER = 400
_HISTORY_KEPT = 20
# A search for the culprit converts the model about this often, most of the time with less work.
_EXPERIMENTS = 8
# The first use of a stage that builds native code takes most of a minute.
_SLOW_SECONDS = 300.0
# The workers of this path have imported nothing but torch, so they take saved files of any format.
PLAIN = "trace"


class _Slot:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.cases = 0
        self.history: collections.deque[str] = collections.deque(maxlen=_HISTORY_KEPT)


class Runner:
    def __init__(self, interpreter: Interpreter, limits: Limits, saver: Runner | None = None) -> None:
        """With a `saver`, a path that ends in `save` or `lite` is saved there and loaded here."""
        self.interpreter, self.limits, self.saver = interpreter, limits, saver
        self._local = threading.local()

    @property
    def label(self) -> str:
        """The release of torch, and that of the one that saves."""
        own = self.interpreter.environment["torch"].partition("+")[0]
        return f"{own} after {self.saver.label}" if self.saver else own

    def crosses_versions(self, path: str) -> bool:
        return self.saver is not None and self.saver._saves(path)

    def _saves(self, path: str) -> bool:
        try:
            return bool(self.interpreter.installation.resolve(path)[-1].saves)
        except paths.PathError:
            return False

    def why_unavailable(self, path: str) -> str | None:
        if self.saver and self.crosses_versions(path):
            return self.saver.why_unavailable(path) or self.interpreter.why_unavailable(
                path, "probe_cross_version"
            )
        return self.interpreter.why_unavailable(path)

    def run(self, case: CaseFile, path: str, seconds: float | None = None) -> Result:
        """The verdict on this very path, with no blame."""
        result = self._run(case, path, self.limits_for(path, seconds))
        if result.verdict is not Verdict.PASS:
            scratch.require_room(
                result.mismatch.error.text if result.mismatch and result.mismatch.error else ""
            )
        return result

    def _run(self, case: CaseFile, path: str, limits: Limits) -> Result:
        def judge() -> Result:
            if self.saver and self.crosses_versions(path):
                return self._run_cross_version(self.saver, case, path, limits)
            return records.load(Result, self.ask("judge", case, path, limits, path=path))

        return self._surviving(judge, path, limits)

    def run_artifact(self, case: CaseFile, file: str) -> Result:
        """The verdict on a saved file."""
        result = self._surviving(
            lambda: records.load(Result, self.ask("judge_artifact", case, PLAIN, file=file)),
            file,
            self.limits,
        )
        return dataclasses.replace(result, blamed=file, culprit=("artifact",)) if result.kind else result

    def with_layers(self, case: CaseFile, finding: Result, is_file: bool = False) -> Result:
        """A wrong output with its layers. The finding stands whatever becomes of the search."""
        path = PLAIN if is_file else finding.blamed or finding.path
        try:
            answer = self.ask("find_layers", case, path, finding=records.dump(finding), is_file=is_file)
            if (found := records.load(Result, answer)).verdict is Verdict.FINDING:
                return found
            reason = found.detail
        except Lost as lost:
            reason = f"the search {words.ending(crashes.describe(lost, self.limits_for(path)))}"
        except Raised as error:
            reason = f"the search raised {error}"[:300]
        return dataclasses.replace(finding, notes=(*finding.notes, f"no layer is named: {reason}"))

    def _surviving(self, judge: Callable[[], Result], path: str, limits: Limits) -> Result:
        try:
            return judge()
        except Lost as lost:
            return crashes.judge_loss(path, lost, limits)
        except Raised as error:
            if error.name in ("SystemExit", "KeyboardInterrupt"):
                return Result(path, Verdict.INVALID, f"the case raised {error}")
            detail = f"torchtrip failed to judge this case: {error}"
            return Result(path, Verdict.INVALID, detail, rule=INTERNAL_ERROR, actual=error.traceback)

    def _run_cross_version(self, saver: Runner, case: CaseFile, path: str, limits: Limits) -> Result:
        there = saver.run(case, path, limits.seconds)
        if there.verdict is not Verdict.PASS:
            return dataclasses.replace(there, detail=f"on the torch that saves: {there.detail}")
        saved = saver.ask("save_cross_version", case, path, path=path)
        return records.load(
            Result, self.ask("judge_cross_version", case, path, limits, path=path, saved=saved)
        )

    def blame(
        self, case: CaseFile, path: str, known: dict[str, Result] | None = None, seconds: float | None = None
    ) -> Result:
        """`known` holds the case's results so far, which its other paths share."""
        results, resolve = {} if known is None else known, self.interpreter.installation.resolve

        def run(prefix: str) -> Result:
            if prefix not in results:
                runner = self.saver if self.saver and self.crosses_versions(path) and prefix != path else self
                results[prefix] = runner.run(case, prefix, seconds)
            return results[prefix]

        # Every longer path would wait as long again, and be blamed on the same prefix.
        for prefix in paths.prefixes(path)[:-1]:
            if prefix in results and results[prefix].kind is Kind.HANG:
                return dataclasses.replace(paths.blame(prefix, resolve(prefix)[-1], run), path=path)
        return paths.blame(path, resolve(path)[-1], run)

    def culprit(self, case: CaseFile, finding: Result) -> tuple[str, ...]:
        """The parts at fault, from coarse to fine. If an experiment kills the worker, only the stage."""
        path, mismatch = finding.blamed or finding.path, finding.mismatch
        assert mismatch
        if self.interpreter.installation.resolve(path)[-1].has_culprit and finding.rank is not Rank.CRASH:
            limits = self.limits_for(path, self.limits_for(path).seconds * _EXPERIMENTS)
            with contextlib.suppress(Lost, Raised):
                return tuple(
                    self.ask("find_culprit", case, path, limits, path=path, mismatch=records.dump(mismatch))
                )
        return (mismatch.stage,)

    def limits_for(self, path: str, seconds: float | None = None) -> Limits:
        seconds = seconds or self.limits.seconds
        slow = self.interpreter.installation.is_slow(path)
        return Limits(max(seconds, _SLOW_SECONDS) if slow else seconds, self.limits.gigabytes)

    def ask(
        self, service: str, case: CaseFile, on: str, limits: Limits | None = None, /, **arguments: Any
    ) -> Any:
        """Call one of oracles.worker.services in this thread's worker for the path `on`."""
        slot = self._slot(on, case)
        try:
            return slot.worker.ask(
                f"{SERVICES}:{service}", limits or self.limits_for(on), case=records.dump(case), **arguments
            )
        except Lost:
            self.interpreter.check_open()
            raise

    def history(self, path: str, before: CaseFile) -> list[str]:
        """The last cases that this thread's worker for `path` has run."""
        slot = self._slots().get(self.interpreter.family(path))
        return [source for source in slot.history if source != before.source] if slot else []

    def refresh(self, path: str) -> None:
        """Make this thread's next run on `path` the first of a new process."""
        if slot := self._slots().pop(self.interpreter.family(path), None):
            slot.worker.close()
        if self.saver:
            self.saver.refresh(path)

    def _slots(self) -> dict[tuple[str, ...], _Slot]:
        slots: dict[tuple[str, ...], _Slot] = vars(self._local).setdefault("slots", {})
        return slots

    def _slot(self, path: str, case: CaseFile) -> _Slot:
        slots, family = self._slots(), self.interpreter.family(path)
        slot = slots.get(family)
        is_new = not (slot and slot.history and slot.history[-1] == case.source)
        if slot is None or not slot.worker.alive or (is_new and self._is_worn(slot)):
            if slot:
                slot.worker.close()
            try:
                slot = slots[family] = _Slot(self.interpreter.fork_for(path))
            except (Lost, Raised, OSError) as error:
                self.interpreter.check_open()
                scratch.require_room(str(error))
                raise Problem(f"cannot start a worker for {path}: {error}") from None
            is_new = True
        if is_new:
            slot.cases += 1
            slot.history.append(case.source)
        return slot

    def _is_worn(self, slot: _Slot) -> bool:
        # What earlier cases have left behind must not count against the next one's limit.
        return slot.cases >= _CASES_PER_WORKER or slot.worker.gigabytes() > self.limits.gigabytes / 2
