"""Checks users' files on many paths."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.triage.explaining import culprit, with_layers
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.workers import allowance
from torchtrip.harness.workers.executor import PLAIN, Cached, Executor, Fresh
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.oracles.types import failing, records
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Verdict

# Given a result, and whether it is a saved file's, it gives the worst that it finds, and that one's case.
Search = Callable[[Executor, Input, Result, bool], tuple[Result, Input]]

# The search for a culprit converts a model many times. For one with more layers, `minimize` does it on one.
_MANY_LAYERS = 50


@dataclass(frozen=True)
class Checked:
    file: str
    torch: str
    result: Result
    fails: bool = True

    @property
    def waivers(self) -> list[str]:
        return failing.waivers(self.result, self.fails)

    def to_json(self) -> dict[str, Any]:
        signature = Symptom.of(self.result).signature() if self.result.kind else None
        facts = {"signature": signature, "torch": self.torch, "fails": self.fails, "waivers": self.waivers}
        return {"file": self.file, **records.dump(self.result), **facts}


@dataclass
class Status:
    """How far a check has come. Its threads write here."""

    finished: list[Checked] = field(default_factory=list)
    # By thread.
    under_way: dict[int, str] = field(default_factory=dict)
    progress: dict[int, str] = field(default_factory=dict)

    def doing(self) -> str:
        parts = ((what, self.progress.get(thread)) for thread, what in list(self.under_way.items()))
        return "; ".join(", ".join(filter(None, pair)) for pair in parts)


def check_files(
    interpreters: Interpreters,
    cases: dict[str, Input],
    paths: Sequence[str],
    jobs: int,
    search: Search | None = None,
    waiting: Callable[[], None] = lambda: None,
    artifacts: Sequence[str] = (),
    status: Status | None = None,
) -> Iterator[list[Checked]]:
    """The results of each file on each interpreter in turn. `search` looks for further inputs."""
    families = [
        [path for path in paths if Path(path).family == name]
        for name in dict.fromkeys(Path(p).family for p in paths)
    ]
    threads = ThreadPoolExecutor(jobs)
    try:
        work = []
        for name, case in cases.items():
            for executor in interpreters.executors:
                check = _Check(executor, name, case, search, status or Status())
                futures = [threads.submit(check.paths, group) for group in families]
                work.append(futures + [threads.submit(check.artifact, file) for file in artifacts])
        for futures in work:
            while wait(futures, 0.2).not_done:
                waiting()
            found = {item.result.path: item for future in futures for item in future.result()}
            yield [found[path] for path in (*paths, *artifacts)]
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


class _Check:
    """One case on one interpreter."""

    def __init__(
        self, executor: Executor, name: str, case: Input, search: Search | None, status: Status
    ) -> None:
        self._executor, self._name, self._case, self._search, self._status = (
            executor,
            name,
            case,
            search,
            status,
        )
        # Eager has passed a limit, and would take as long to pass it again on each path.
        self._hopeless: Result | None = None

    def paths(self, paths: list[str]) -> list[Checked]:
        # Another file may have changed torch's settings, or imported a neighbour of one name.
        executor, results = Cached(Fresh(self._executor)), []
        explained: dict[str, Result] = {}
        self._doing(f"loading {', '.join(paths)}")
        # Loading every path first lets one worker, which knows the case, take them all.
        reasons = {path: executor.why_unavailable(path) for path in paths}
        for path in paths:
            self._doing(path)
            if reason := reasons[path]:
                results.append(self._finish(Result(path, Verdict.UNAVAILABLE, reason)))
            elif self._hopeless:
                results.append(self._finish(dataclasses.replace(self._hopeless, path=path)))
            else:
                with self._within_the_limit(path):
                    results.append(self._finish(self._path(executor, path, explained)))
        return results

    def _path(self, executor: Cached, path: str, explained: dict[str, Result]) -> Result:
        result = executor.blame(self._case, path)
        for prefix in Path(path).prefixes:
            # It had only what this path left of the time.
            if (known := executor.known(self._case, prefix)) and known.result.is_over_a_limit:
                executor.forget(self._case, prefix)
        if result.verdict is Verdict.INVALID and result.is_over_a_limit:
            self._hopeless = result
        if result.verdict is Verdict.FINDING:
            if (blamed := result.blamed or path) not in explained:
                explained[blamed] = self._explain(result, is_file=False)
            result = dataclasses.replace(explained[blamed], path=path)
        return self._searched(result, is_file=False)

    def artifact(self, file: str) -> list[Checked]:
        self._doing(file)
        with self._within_the_limit(PLAIN):
            result = Fresh(self._executor).judge_file(self._case, file)
            if result.verdict is Verdict.FINDING:
                result = self._explain(result, is_file=True)
            return [self._finish(self._searched(result, is_file=True))]

    def _within_the_limit(self, path: str) -> contextlib.AbstractContextManager[None]:
        """One limit for the verdict, its blame, its layers and its culprit together."""

        def report(progress: str) -> None:
            self._status.progress[threading.get_ident()] = progress

        if not self._case.gate:
            return contextlib.nullcontext()
        return allowance.of(self._executor.seconds_for(path), report)

    def _searched(self, result: Result, is_file: bool) -> Result:
        if not self._search:
            return result
        self._doing(f"{result.path}, trying more inputs")
        found, case = self._search(self._executor, self._case, result, is_file)
        return self._explain(found, is_file, case) if found.kind and not result.kind else found

    def _explain(self, finding: Result, is_file: bool, case: Input | None = None) -> Result:
        case = case or self._case
        # A finding is worth writing down even if the check is interrupted while it looks for the cause.
        self._status.finished.append(early := self._checked(finding))
        if case.gate and finding.is_wrong_output:
            self._doing(f"{finding.path}, looking for the first wrong layer")
            finding = with_layers(self._executor, Failure(case, finding), is_file)
        if not is_file and len(finding.layers) > _MANY_LAYERS:
            finding = dataclasses.replace(finding, culprit=(Failure(case, finding).mismatch.stage,))
        elif not is_file:
            self._doing(f"{finding.path}, looking for the part at fault")
            finding = dataclasses.replace(finding, culprit=culprit(self._executor, Failure(case, finding)))
        self._status.finished.remove(early)
        return finding

    def _doing(self, what: str) -> None:
        self._status.progress.pop(threading.get_ident(), None)
        self._status.under_way[threading.get_ident()] = f"{self._name}: {what}"

    def _checked(self, result: Result) -> Checked:
        return Checked(self._name, self._executor.build.name, result)

    def _finish(self, result: Result) -> Checked:
        self._status.finished.append(checked := self._checked(result))
        self._status.under_way.pop(threading.get_ident(), None)
        return checked
