"""`torchtrip show`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from torchtrip.harness.cli import terminal
from torchtrip.harness.cli.setup import setup_from
from torchtrip.harness.corpus import version_status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.identity.key import digest
from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.reports.issue import issue_text
from torchtrip.harness.triage.describing import publishable, short, stable, stable_mismatch
from torchtrip.harness.triage.explaining import Explanation, explain
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.replaying import fails_as_titled, replay
from torchtrip.harness.triage.reproducing import for_a_report
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.verdicts import Verdict


def show(name: str, corpus_folder: Path, **workers: Any) -> int:
    corpus = Corpus.existing(corpus_folder)
    entry = corpus.find(name)
    entry, source = publishable(entry, corpus.source(entry))
    if entry.private:
        terminal.warn(
            f"this entry is private, so its values, graphs and {corpus.case_file(entry)} are left out"
        )
        terminal.verbatim(issue_text(entry, source))
        return 0
    explanation, environment = Explanation(), None
    with Interpreters(setup_from(**workers)) as interpreters:
        for executor in interpreters.executors:
            replayed = replay(executor, entry, source)
            reason, result = replayed.reason, replayed.result
            if result.verdict is Verdict.FINDING and not fails_as_titled(entry, Symptom.of(result)):
                reason = f"it fails in another way on torch {replayed.build.name}: {result.detail}"
            elif result.verdict is Verdict.FINDING:
                failure = Failure(Input(source), result)
                # A person's edit is shown as it is.
                is_ours = digest(source) == entry.generated.get("case")
                # Only the module has been seen to pass on the older release.
                needs_module = bool(version_status.regressed_after(entry))
                script = for_a_report(executor, failure, needs_module) if is_ours else None
                source = script or source
                explanation, environment = explain(executor, failure, script), replayed.environment
                if not version_status.fails_with_these(entry, replayed.build):
                    entry = version_status.with_failure(entry, replayed.build, entry.symptom)
                # The baseline is for the element that is worst here.
                entry = dataclasses.replace(
                    entry,
                    mismatch=stable_mismatch(failure.mismatch),
                    detail=stable(result.detail),
                    expected=short(result.expected),
                    actual=short(result.actual),
                )
                break
        else:
            terminal.warn(f"showing only what is on record, with no graphs: {reason}")
    terminal.verbatim(issue_text(entry, source, explanation, environment))
    return 0
