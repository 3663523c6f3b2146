"""Checks users' files on many paths."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.harness.workers.runner import PLAIN, Runner
from torchtrip.oracles.types import failing, records
from torchtrip.oracles.types.paths import family
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Verdict

# Given a result, and whether it is a saved file's, it gives the worst that it finds, and that one's case.
Search = Callable[[Runner, CaseFile, Result, bool], tuple[Result, CaseFile]]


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


def check_files(
    interpreters: Interpreters,
    cases: dict[str, CaseFile],
    paths: Sequence[str],
    jobs: int,
    search: Search | None = None,
    waiting: Callable[[], None] = lambda: None,
    artifacts: Sequence[str] = (),
    status: Status | None = None,
) -> Iterator[list[Checked]]:
    """The results of each file on each interpreter in turn. `search` looks for further inputs."""
    families = [
        [path for path in paths if family(path) == name] for name in dict.fromkeys(map(family, paths))
    ]
    threads = ThreadPoolExecutor(jobs)
    try:
        work = []
        for name, case in cases.items():
            for runner in interpreters.runners:
                check = _Check(runner, name, case, search, status or Status())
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
        self, runner: Runner, name: str, case: CaseFile, search: Search | None, status: Status
    ) -> None:
        self._runner, self._name, self._case, self._search, self._status = runner, name, case, search, status
        # Eager has passed a limit, and would take as long to pass it again on each path.
        self._hopeless: Result | None = None

    def paths(self, paths: list[str]) -> list[Checked]:
        runner, results = self._runner, []
        known: dict[str, Result] = {}
        explained: dict[str, Result] = {}
        self._doing(f"loading {', '.join(paths)}")
        # Loading every path first lets one worker, which knows the case, take them all.
        reasons = {path: runner.why_unavailable(path) for path in paths}
        for path in paths:
            self._doing(path)
            if reason := reasons[path]:
                results.append(self._finish(Result(path, Verdict.UNAVAILABLE, reason)))
            elif self._hopeless:
                results.append(self._finish(dataclasses.replace(self._hopeless, path=path)))
            else:
                if not known:
                    # Another file may have changed torch's settings, or imported a neighbour of one name.
                    runner.refresh(path)
                result = runner.blame(self._case, path, known)
                if result.verdict is Verdict.INVALID and (result.rule or "").endswith("-limit"):
                    self._hopeless = result
                if result.verdict is Verdict.FINDING:
                    if (blamed := result.blamed or path) not in explained:
                        explained[blamed] = self._explain(result, is_file=False)
                    result = dataclasses.replace(explained[blamed], path=path)
                results.append(self._finish(self._searched(result, is_file=False)))
        return results

    def artifact(self, file: str) -> list[Checked]:
        self._doing(file)
        self._runner.refresh(PLAIN)
        result = self._runner.run_artifact(self._case, file)
        if result.verdict is Verdict.FINDING:
            result = self._explain(result, is_file=True)
        return [self._finish(self._searched(result, is_file=True))]

    def _searched(self, result: Result, is_file: bool) -> Result:
        if not self._search:
            return result
        self._doing(f"{result.path}, trying more inputs")
        found, case = self._search(self._runner, self._case, result, is_file)
        return self._explain(found, is_file, case) if found.kind and not result.kind else found

    def _explain(self, finding: Result, is_file: bool, case: CaseFile | None = None) -> Result:
        case = case or self._case
        # A finding is worth writing down even if the check is interrupted while it looks for the cause.
        self._status.finished.append(early := self._checked(finding))
        if case.gate and finding.is_wrong_output:
            self._doing(f"{finding.path}, looking for the first wrong layer")
            finding = self._runner.with_layers(case, finding, is_file)
        if not is_file:
            self._doing(f"{finding.path}, looking for the part at fault")
            finding = dataclasses.replace(finding, culprit=self._runner.culprit(case, finding))
        self._status.finished.remove(early)
        return finding

    def _doing(self, what: str) -> None:
        self._status.under_way[threading.get_ident()] = f"{self._name}: {what}"

    def _checked(self, result: Result) -> Checked:
        return Checked(self._name, self._runner.interpreter.environment["torch"], result)

    def _finish(self, result: Result) -> Checked:
        self._status.finished.append(checked := self._checked(result))
        self._status.under_way.pop(threading.get_ident(), None)
        return checked
