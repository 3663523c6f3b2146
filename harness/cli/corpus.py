"""`torchtrip corpus list`, `add`, `mark`, `fold` and `merge`."""

from __future__ import annotations

import dataclasses
from collections import Counter
from pathlib import Path
from typing import Any

from torchtrip.harness.campaign.backlog import awaits_reduction, raw_failure_of
from torchtrip.harness.case_file import CaseFile, read_case
from torchtrip.harness.check.locating import failure_in
from torchtrip.harness.cli import terminal
from torchtrip.harness.cli.setup import name_damaged, path_of_entry, setup_from
from torchtrip.harness.corpus.entry import Entry, Status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.corpus.version_status import with_status
from torchtrip.harness.problems import BadInput
from torchtrip.harness.reports.text import count
from torchtrip.harness.triage.describing import describe
from torchtrip.harness.triage.merging import fold_entry, merge_entry, take_folds
from torchtrip.harness.triage.minimizing import Failure, Minimizer
from torchtrip.harness.triage.raw_failure import Pending
from torchtrip.harness.workers.interpreters import Interpreters, usable_cores


def list_entries(corpus_folder: Path, json_file: Path | None) -> int:
    corpus = Corpus.existing(corpus_folder)
    name_damaged(corpus)
    entries = sorted(corpus.entries.values(), key=lambda entry: (entry.rank.order, entry.id))
    terminal.table(
        ("entry", "status", "rank", "title"),
        (
            (e.id, f"{e.status}, flaky" if e.flaky else e.status, e.rank, e.title or e.signature)
            for e in entries
        ),
    )
    terminal.say(count(len(entries), "entry", "entries"))
    if json_file:
        listed = [
            {"id": entry.id, "file": str(corpus.case_file(entry)), **entry.to_json()} for entry in entries
        ]
        terminal.write_json(json_file, {"entries": listed, "damaged": corpus.damaged})
    return 0


def add(
    name: str,
    corpus_folder: Path,
    path: str | None,
    upstream: str | None,
    minimize: bool,
    jobs: int | None,
    max_file_size: float,
    **workers: Any,
) -> int:
    case, jobs = read_case(name, max_file_size), jobs or usable_cores()
    corpus = Corpus.writable(corpus_folder)
    with Interpreters(setup_from(**workers)) as interpreters, terminal.Progress() as progress:
        runner, failure = failure_in(interpreters, name, case, path or path_of_entry(case), jobs)
        minimizer = Minimizer(
            runner, jobs=jobs, on_improvement=lambda source, step: progress.update(f"reducing: {step}")
        )
        # Even a case that is kept as it is takes its signature from its reduced form.
        small = minimizer.shorten_path(minimizer.reduce(failure))
        entry = describe(small, minimizer.cause(small), runner)
        kept = small if minimize else failure
        alone = minimizer.confirm(Failure(CaseFile(kept.case.source), kept.result))
        if alone is None:
            raise BadInput(
                f"{name} does not fail on its own in a new process. An entry cannot use the files beside it."
            )
        if alone.symptom != small.symptom:
            entry = describe(alone, next(iter(entry.causes), ()), runner)
        entry = dataclasses.replace(entry, path=alone.path, origin="added", upstream=upstream)
        entry, outcome = merge_entry(corpus, entry, minimizer.reproducer(alone)[0])
    terminal.say(
        f"{'Added' if outcome == 'added' else 'Already known as'} {corpus.case_file(entry)}: {entry.title}"
    )
    return 0


def mark(name: str, status: str, corpus_folder: Path, upstream: str | None) -> int:
    corpus = Corpus.existing(corpus_folder)
    with corpus.writing():
        entry = corpus.find(name)
        corpus.update(
            dataclasses.replace(with_status(entry, Status(status)), upstream=upstream or entry.upstream)
        )
    terminal.say(f"{entry.id} is now {status}.")
    return 0


def fold(name: str, into: str, corpus_folder: Path) -> int:
    corpus = Corpus.existing(corpus_folder)
    with corpus.writing():
        # A campaign may have taught them more while this waited for the lock.
        duplicate, kept = (corpus.reread(corpus.find(part).id) or corpus.find(part) for part in (name, into))
        if duplicate.id == kept.id:
            raise BadInput(f"{name} and {into} are both the entry {kept.id}")
        for entry in (duplicate, kept):
            if not entry.minimized:
                raise BadInput(f"{entry.id} is not reduced, so what it needs is not known yet")
        if kept.status is Status.FIXED and duplicate.status is Status.OPEN:
            raise BadInput(f"{kept.id} is fixed, and would hide {duplicate.id}, which is open")
        if kept.flaky and not duplicate.flaky:
            raise BadInput(f"{kept.id} is flaky and {duplicate.id} is not. Fold them the other way.")
        moved = fold_entry(corpus, duplicate, kept)
    terminal.say(f"{duplicate.id} now counts as {kept.id}. Its files are in {moved}.")
    return 0


def merge(others: tuple[Path, ...], corpus_folder: Path) -> int:
    sources = [Corpus.existing(folder) for folder in others]
    corpus = Corpus.writable(corpus_folder)
    name_damaged(corpus)
    outcomes: Counter[str] = Counter()
    with corpus.writing():
        for other in sources:
            name_damaged(other)
            for entry in list(other.entries.values()):
                if _is_outdone(entry, corpus):
                    outcomes["unchanged"] += 1
                    Pending(corpus).save(raw_failure_of(other, entry))
                    continue
                kept, outcome = merge_entry(corpus, entry, other.source(entry), other.history(entry))
                take_folds(corpus, kept, other.folded(entry))
                outcomes[outcome] += 1
            theirs = Pending(other)
            for raw in filter(None, map(theirs.load, theirs.names())):
                Pending(corpus).save(raw)
        _retire_unreduced(corpus)
    terminal.say(
        ", ".join(f"{outcomes[outcome]} {outcome}" for outcome in ("added", "updated", "unchanged")) + "."
    )
    return 0


def _is_outdone(entry: Entry, corpus: Corpus) -> bool:
    """An unreduced case is an entry only while no reduced one looks like it. After that it waits its turn."""
    if not (awaits_reduction(entry) and entry.signature.endswith(" | unreduced")):
        return False
    reduced = (other.symptom for other in corpus.entries.values() if other.minimized)
    return any((seen.stage, seen.look) == (entry.symptom.stage, entry.symptom.look) for seen in reduced)


def _retire_unreduced(corpus: Corpus) -> None:
    for entry in [entry for entry in corpus.entries.values() if _is_outdone(entry, corpus)]:
        Pending(corpus).save(raw_failure_of(corpus, entry))
        corpus.remove(entry)
