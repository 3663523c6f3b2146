"""`torchtrip corpus list`, `shortlist`, `add`, `mark`, `fold` and `merge`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from torchtrip.harness import privacy, reducer
from torchtrip.harness.case_file import read_case
from torchtrip.harness.check.locating import failure_in, failure_in_script
from torchtrip.harness.check.scripts import read_script
from torchtrip.harness.cli import terminal
from torchtrip.harness.cli.setup import path_of_entry, require_whole, setup_from, warn_about
from torchtrip.harness.corpus.entry import Entry, Status
from torchtrip.harness.corpus.lookalikes import similar
from torchtrip.harness.corpus.priority import by_priority, newest_release, priority
from torchtrip.harness.corpus.store import CASE, Corpus
from torchtrip.harness.corpus.version_status import expects_pass, with_status
from torchtrip.harness.files import write_output
from torchtrip.harness.problems import BadInput
from torchtrip.harness.reports import shortlist
from torchtrip.harness.reports.text import count
from torchtrip.harness.triage.describing import publishable
from torchtrip.harness.triage.known_entries import known
from torchtrip.harness.triage.merging import Merge, fold_entry, keep_fields, same_program, with_edits
from torchtrip.harness.triage.minimizing import Minimizer
from torchtrip.harness.triage.raw_failure import Pending
from torchtrip.harness.triage.saving import save
from torchtrip.harness.triage.triage import ADD, ADD_NO_MINIMIZE, Found, Triage
from torchtrip.harness.workers.build import Build
from torchtrip.harness.workers.interpreters import Interpreters, usable_cores


def list_entries(corpus_folder: Path, json_file: Path | None) -> int:
    corpus = Corpus.existing(corpus_folder)
    warn_about(corpus)
    entries = by_priority(corpus.entries.values())
    newest = newest_release(entries)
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
            {
                "id": e.id,
                "file": str(corpus.case_file(e)),
                "priority": priority(e, newest).level,
                **e.to_json(),
            }
            for e in entries
        ]
        terminal.write_json(
            json_file, {"entries": listed, "damaged": corpus.damaged, "equal_keys": corpus.with_equal_keys()}
        )
    require_whole(corpus)
    return 0


def write_shortlist(corpus_folder: Path, most: int, shortlist_file: Path | None) -> int:
    corpus = Corpus.existing(corpus_folder)
    warn_about(corpus)
    folder = privacy.folder_seen_from(corpus.folder, shortlist_file.parent if shortlist_file else Path())
    entries = [publishable(entry, corpus.source(entry))[0] for entry in corpus.entries.values()]
    text = privacy.without_paths(shortlist.page(entries, most, lambda entry: str(folder / entry.id / CASE)))
    if shortlist_file:
        write_output(shortlist_file, text)
    else:
        terminal.verbatim(text)
    require_whole(corpus)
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
    reducer.require_shallow(name, case.source)
    corpus = Corpus.writable(corpus_folder)
    warn_about(corpus)
    with Interpreters(setup_from(**workers)) as interpreters, terminal.Progress() as progress:
        if script := read_script(interpreters, name, case):
            executor, failure = failure_in_script(interpreters, script, path, jobs, terminal.say)
        else:
            executor, failure = failure_in(interpreters, name, case, path or path_of_entry(case), jobs)
        minimizer = Minimizer(
            executor, jobs=jobs, on_improvement=lambda source, step: progress.update(f"reducing: {step}")
        )
        entries = known(corpus, corpus.entries.values(), executor.build)
        triage = Triage(
            failure, minimizer, entries, users_source=script.whole_source if script else case.source
        )
        found = triage.run(ADD if minimize else ADD_NO_MINIMIZE)
        if not (isinstance(found, Found) and found.entry.minimized):
            raise BadInput(
                f"{name} does not fail on its own in a new process. An entry cannot use the files beside it."
            )
        entry = dataclasses.replace(found.entry, origin="added", upstream=upstream)
        if not minimize:
            # The case is the person's own, so it gets no digest.
            entry = dataclasses.replace(entry, generated={"title": entry.generated["title"]})
        failing = triage.known.failing_with(entry.own_keys)
        entry, is_new = _save(corpus, Found(entry, found.source), executor.build, failing)
    terminal.say(f"{'Added' if is_new else 'Already known as'} {corpus.case_file(entry)}: {entry.title}")
    if entry.private:
        terminal.say("It needs your own data or code, so it is private: git ignores it, and no values show.")
    if is_new:
        for other in similar(entry, corpus.entries.values()):
            how = "The same cause" if other.id == entry.same_cause_as else "Possibly the same"
            terminal.say(f"{how} as {other.id}: {other.title}")
    elif expects_pass(entry, executor.build):
        terminal.say("That entry is on record as fixed, so this is a regression.")
    require_whole(corpus)
    return 0


def _save(corpus: Corpus, found: Found, build: Build, failing: Entry | None) -> tuple[Entry, bool]:
    """If the bug is known, the person's case and link are kept with its entry."""
    entry, source = found.entry, found.source
    with corpus.writing():
        ours, is_new = save(corpus, found, build, failing=failing)
        if not is_new:
            folder, (joined, conflicts) = corpus.folder / ours.id, with_edits(ours, entry)
            if not same_program(source, corpus.source(ours)):
                _say_kept(corpus.keep_beside(folder, CASE, source.encode(errors="backslashreplace")))
            _say_kept(keep_fields(corpus, folder, conflicts))
            ours = corpus.update(joined)
    return ours, is_new


def _say_kept(file: Path | None) -> None:
    if file:
        terminal.say(f"The entry {file.parent.parent.name} keeps its own version. The other is in {file}.")


def mark(name: str, status: str, corpus_folder: Path, upstream: str | None) -> int:
    corpus = Corpus.existing(corpus_folder)
    with corpus.writing():
        entry = with_status(_current(corpus, name), Status(status))
        if upstream:
            former = (link for link in (*entry.former_upstream, entry.upstream) if link and link != upstream)
            entry = dataclasses.replace(entry, upstream=upstream, former_upstream=tuple(former))
        corpus.update(dataclasses.replace(entry, times_marked=entry.times_marked + 1))
    terminal.say(f"{entry.id} is now {status}.")
    return 0


def _current(corpus: Corpus, name: str) -> Entry:
    """It may have changed while the command waited for the lock."""
    return corpus.reread(corpus.find(name).id) or corpus.find(name)


def fold(name: str, into: str, corpus_folder: Path) -> int:
    corpus = Corpus.existing(corpus_folder)
    with corpus.writing():
        duplicate, kept = _current(corpus, name), _current(corpus, into)
        if duplicate.id == kept.id:
            raise BadInput(f"{name} and {into} are both the entry {kept.id}")
        for entry in (duplicate, kept):
            if not entry.minimized:
                raise BadInput(f"{entry.id} is not reduced, so what it needs is not known yet")
        if kept.status is Status.FIXED and duplicate.status is Status.OPEN:
            raise BadInput(f"{kept.id} is fixed, and would hide {duplicate.id}, which is open")
        if kept.flaky and not duplicate.flaky:
            raise BadInput(f"{kept.id} is flaky and {duplicate.id} is not. Fold them the other way.")
        if kept.private and not duplicate.private:
            raise BadInput(f"{kept.id} is private and {duplicate.id} is not. Fold them the other way.")
        moved = fold_entry(corpus, duplicate, kept)
    terminal.say(f"{duplicate.id} now counts as {kept.id}. Its files are in {moved}.")
    return 0


def merge(others: tuple[Path, ...], corpus_folder: Path) -> int:
    sources = [Corpus.existing(folder) for folder in others]
    corpus = Corpus.writable(corpus_folder)
    warn_about(corpus)
    pending = Pending(corpus)
    with corpus.writing():
        merged, waiting = Merge(corpus), set(pending.names())
        for other in sources:
            warn_about(other)
            merged.take(other)
            theirs = Pending(other)
            for raw in filter(None, map(theirs.load, theirs.names())):
                pending.save(raw)
    for file in merged.conflicts:
        _say_kept(file)
    for name in merged.folded:
        terminal.say(f"The entry {name} is now folded, as in the other corpus.")
    for name in merged.apart:
        terminal.say(f"The entry {name} stays on its own: it was set apart after the other corpus folded it.")
    entries = ", ".join(f"{merged.outcomes[word]} {word}" for word in ("added", "updated", "unchanged"))
    besides = (
        (merged.folded, "entry folded", "entries folded"),
        (merged.apart, "fold not repeated", "folds not repeated"),
        (merged.conflicts, "conflict kept in others/", "conflicts kept in others/"),
        (merged.copied, "other file copied", "other files copied"),
        (set(pending.names()) - waiting, "unreduced failure copied", "unreduced failures copied"),
    )
    rest = ", ".join(count(len(items), *nouns) for items, *nouns in besides if items)
    terminal.say(f"{entries}; {rest}." if rest else f"{entries}.")
    require_whole(corpus, *sources)
    return 0
