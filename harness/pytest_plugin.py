"""Makes each corpus entry a test. Every pytest run loads this, so the rest is imported only for a corpus."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from torchtrip.harness.workers.executor import Executor

_EXECUTOR: pytest.StashKey[Executor] = pytest.StashKey()
_FIXED = "torchtrip-fixed"
_FINDING, _CASE = "finding.json", "case.py"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("torchtrip")
    group.addoption(
        "--torchtrip-python", metavar="EXE", help="replay corpus entries with this interpreter's torch"
    )
    group.addoption(
        "--torchtrip-timeout", metavar="SECONDS", type=float, default=60, help="limit for one entry"
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    folder = file_path.parent
    # An entry that has lost one of its two files is collected by the other, and fails.
    is_first = file_path.name == _FINDING or (file_path.name == _CASE and not (folder / _FINDING).exists())
    if not is_first or (folder.parent.parent / _FINDING).exists():
        return None
    # Any project may have a file of either name. A corpus has a folder with both.
    is_in_corpus = any(file.with_name(_CASE).exists() for file in folder.parent.glob(f"*/{_FINDING}"))
    return EntryFile.from_parent(parent, path=file_path) if is_in_corpus else None


class EntryFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield EntryTest.from_parent(self, name=self.path.parent.name)


class EntryTest(pytest.Item):
    def runtest(self) -> None:
        from torchtrip.harness.corpus.entry import Unreadable
        from torchtrip.harness.corpus.store import read_entry, read_source
        from torchtrip.harness.problems import Problem
        from torchtrip.harness.reports.text import for_a_log
        from torchtrip.harness.triage.replaying import Outcome, replay

        try:
            entry = read_entry(self.path.parent)
            replayed = replay(_executor(self.config), entry, read_source(self.path.parent))
        except Unreadable as error:
            raise pytest.fail.Exception(for_a_log(f"cannot read the entry: {error}"), pytrace=False) from None
        except Problem as problem:
            raise pytest.fail.Exception(for_a_log(str(problem)), pytrace=False) from None
        reason = for_a_log(replayed.reason)
        if replayed.is_bad:
            pytest.fail(f"{reason}\nTo see it, run: python {self.path.with_name(_CASE)}", pytrace=False)
        if replayed.outcome is Outcome.SKIPPED:
            pytest.skip(reason)
        if replayed.outcome is Outcome.KNOWN:
            pytest.xfail(reason)
        if replayed.outcome is Outcome.FIXED:
            self.user_properties.append((_FIXED, f"{entry.id}: {reason}"))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _executor(config: pytest.Config) -> Executor:
    from torchtrip.harness.workers.interpreters import Interpreters, Setup
    from torchtrip.harness.workers.process import Limits

    if _EXECUTOR not in config.stash:
        python = config.getoption("--torchtrip-python")
        limits = Limits(config.getoption("--torchtrip-timeout"), Setup().limits.gigabytes)
        interpreters = Interpreters(Setup((python,) if python else (), limits=limits))
        config.add_cleanup(interpreters.close)
        config.stash[_EXECUTOR] = interpreters.executors[0]
    return config.stash[_EXECUTOR]


def _fixed_note(report: Any) -> str | None:
    notes = dict(getattr(report, "user_properties", ()))
    return notes.get(_FIXED) if report.when == "call" else None


def pytest_report_teststatus(report: Any) -> tuple[str, str, str] | None:
    return ("passed", ".", "FIXED") if _fixed_note(report) else None


def pytest_terminal_summary(terminalreporter: Any) -> None:
    if notes := list(filter(None, map(_fixed_note, terminalreporter.stats.get("passed", ())))):
        terminalreporter.section("torchtrip: fixed")
        for note in notes:
            terminalreporter.line(note)
        terminalreporter.line("Run `torchtrip replay --record` to have these fail if they come back.")
