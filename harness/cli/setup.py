"""Turns the options that commands share into what the harness takes."""

from __future__ import annotations

from pathlib import Path

import psutil

from torchtrip.harness.cli import terminal
from torchtrip.harness.corpus.entry import Unreadable
from torchtrip.harness.corpus.store import Corpus, read_entry
from torchtrip.harness.problems import BadInput
from torchtrip.harness.reports.overview import equal_keys
from torchtrip.harness.reports.text import count
from torchtrip.harness.workers.interpreters import Setup
from torchtrip.harness.workers.process import Limits
from torchtrip.oracles.types.request import Input


def setup_from(
    python: tuple[str, ...],
    timeout: float,
    memory: float | None,
    save_python: str | None = None,
    baseline: str | None = None,
) -> Setup:
    if baseline and save_python:
        raise BadInput("--baseline and --save-python each add a second build. Give only one of them.")
    return Setup(
        python, save_python, Limits(timeout, memory or psutil.virtual_memory().total / 2e9), baseline
    )


def warn_about(corpus: Corpus) -> None:
    for name, reason in corpus.damaged.items():
        terminal.warn(f"skipping the entry {corpus.folder / name}: {reason}")
    for names in corpus.with_equal_keys():
        terminal.warn(equal_keys(names))


def require_whole(*corpora: Corpus) -> None:
    """For the end of a command that has done what it could with the other entries."""
    if damaged := [str(corpus.folder / name) for corpus in corpora for name in corpus.damaged]:
        raise BadInput(
            f"{count(len(damaged), 'entry', 'entries')} could not be read: {', '.join(damaged)}. "
            "Mend each, or begin its name with _ if it is no entry."
        )


def path_of_entry(case: Input) -> str | None:
    """The path of the entry that this file is the case of."""
    try:
        return (
            read_entry(Path(case.origin).parent).path
            if case.origin and case.origin.endswith("case.py")
            else None
        )
    except Unreadable:
        return None
