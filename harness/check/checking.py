"""Checks users' files on many paths."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.harness.workers.runner import Runner
from torchtrip.oracles.types.paths import family
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Verdict

# The new values and sizes that every check tries: see oracles/variation.py.
USUAL_VARIATIONS = ({"usual": True},)

Search = Callable[[Runner, CaseFile, Result], Result]


@dataclass(frozen=True)
class Checked:
    file: str
    torch: str
    result: Result

    def to_json(self) -> dict[str, Any]:
        result = self.result
        fields = (
            "path",
            "verdict",
            "kind",
            "rank",
            "blamed",
            "detail",
            "rule",
            "expected",
            "actual",
            "calls",
            "counts",
            "culprit",
        )
        return {
            "file": self.file,
            **{name: getattr(result, name) for name in fields},
            "mismatch": result.to_json()["mismatch"],
            "errors": result.to_json()["errors"],
            "signature": Symptom.of(result).signature() if result.kind else None,
            "torch": self.torch,
        }


def check_files(
    interpreters: Interpreters,
    cases: dict[str, CaseFile],
    paths: Sequence[str],
    jobs: int,
    search: Search | None = None,
    waiting: Callable[[str], None] = lambda name: None,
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
                hopeless: list[Result] = []
                futures = [
                    threads.submit(_check, runner, case, group, hopeless, search) for group in families
                ]
                work.append((name, runner, futures))
        for name, runner, futures in work:
            while wait(futures, 0.2).not_done:
                waiting(name)
            results = {result.path: result for future in futures for result in future.result()}
            yield [Checked(name, runner.interpreter.environment["torch"], results[path]) for path in paths]
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _check(
    runner: Runner, case: CaseFile, paths: list[str], hopeless: list[Result], search: Search | None
) -> list[Result]:
    results: list[Result] = []
    known: dict[str, Result] = {}
    culprits: dict[str, tuple[str, ...]] = {}
    # Loading every path first lets one worker, which knows the case, take them all.
    reasons = {path: runner.why_unavailable(path) for path in paths}
    for path in paths:
        if reason := reasons[path]:
            results.append(Result(path, Verdict.UNAVAILABLE, reason))
        elif hopeless:
            results.append(dataclasses.replace(hopeless[0], path=path))
        else:
            if not known:
                # Another file may have changed torch's settings, or imported a neighbour of the same name.
                runner.refresh(path)
            result = runner.blame(case, path, known)
            if result.verdict is Verdict.INVALID and result.rule:
                # Eager has passed a limit, and would take as long to pass it again on each path.
                hopeless.extend([result] if result.rule.endswith("-limit") else [])
            if result.verdict is Verdict.FINDING:
                blamed = result.blamed or path
                culprits[blamed] = culprits.get(blamed) or runner.culprit(case, result)
                result = dataclasses.replace(result, culprit=culprits[blamed])
            results.append(search(runner, case, result) if search else result)
    return results
