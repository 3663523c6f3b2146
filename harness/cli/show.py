"""`torchtrip show`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.cli import terminal
from torchtrip.harness.cli.setup import setup_from
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.reports.issue import issue_text
from torchtrip.harness.triage.describing import stable
from torchtrip.harness.triage.explaining import Explanation, explain
from torchtrip.harness.triage.minimizing import Failure
from torchtrip.harness.triage.replaying import replay
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.oracles.types.verdicts import Verdict


def show(name: str, corpus_folder: Path, **workers: Any) -> int:
    corpus = Corpus.existing(corpus_folder)
    entry = corpus.find(name)
    source = corpus.source(entry)
    explanation, environment = Explanation(), None
    with Interpreters(setup_from(**workers)) as interpreters:
        for runner in interpreters.runners:
            replayed = replay(runner, entry, source)
            if replayed.result.verdict is Verdict.FINDING:
                found = dataclasses.asdict(explain(runner, Failure(CaseFile(source), replayed.result)))
                explanation = Explanation(**{part: text and stable(text) for part, text in found.items()})
                environment = replayed.environment
                break
        else:
            terminal.warn(f"showing only what is on record, with no graphs: {replayed.reason}")
    terminal.verbatim(issue_text(entry, source, explanation, environment))
    return 0
