"""`torchtrip show`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.cli import terminal
from torchtrip.harness.cli.setup import setup_from
from torchtrip.harness.corpus.describing import stable
from torchtrip.harness.corpus.replaying import replay
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.explaining import Explanation, explain
from torchtrip.harness.minimizing import Failure
from torchtrip.harness.reports.issue import issue_text
from torchtrip.harness.workers.fleet import Fleet
from torchtrip.oracles.verdicts import Verdict


def show(name: str, corpus_folder: Path, **workers: Any) -> int:
    corpus = Corpus.existing(corpus_folder)
    entry = corpus.find(name)
    source = corpus.source(entry)
    explanation, environment = Explanation(), None
    with Fleet(setup_from(**workers)) as fleet:
        for runner in fleet.runners:
            replayed = replay(runner, entry, source)
            if replayed.result.verdict is Verdict.FINDING:
                found = dataclasses.asdict(explain(runner, Failure(CaseFile(source), replayed.result)))
                explanation = Explanation(**{part: text and stable(text) for part, text in found.items()})
                environment = replayed.environment
                break
        else:
            terminal.warn(f"showing only what is on record, with no graphs: {replayed.reason}")
    print(issue_text(entry, source, explanation, environment), end="")
    return 0
