"""Takes in another corpus, and folds one entry into another. What a person wrote is never lost."""

from __future__ import annotations

import ast
import dataclasses
import json
import os
from collections import Counter
from pathlib import Path

from torchtrip.harness import syntax
from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.corpus import store
from torchtrip.harness.corpus.entry import Entry, Environment, Status, Unreadable
from torchtrip.harness.corpus.store import CASE, FINDING, FOLDED, Corpus, read_entry, read_source
from torchtrip.harness.corpus.version_status import age, with_status
from torchtrip.harness.identity.key import digest
from torchtrip.harness.triage.admitting import admit
from torchtrip.oracles.types.records import Json

_DESCRIPTION = ("path", "rank", "detail", "expected", "actual")


def same_program(source: str, other: str) -> bool:
    """Whether two cases differ only in comments, layout and their `__main__` blocks."""
    try:
        trees = (syntax.parse(split_main_block(text)[0]) for text in (source, other))
        return source == other or len(set(map(ast.dump, trees))) == 1
    except (SyntaxError, ValueError):
        return False


def with_edits(ours: Entry, theirs: Entry) -> tuple[Entry, Json]:
    """Our entry with their title, link and added fields, and those of theirs that conflict with ours."""
    conflicts = {name: value for name, value in theirs.extra.items() if ours.extra.get(name, value) != value}
    conflicts = {name: theirs.to_json()[name] for name in conflicts}
    if theirs.has_written_title and ours.has_written_title and theirs.title != ours.title:
        conflicts["title"] = theirs.title
    if ours.upstream and theirs.upstream not in (None, "", ours.upstream):
        conflicts["upstream"] = theirs.upstream
    joined = dataclasses.replace(
        ours,
        title=theirs.title if theirs.has_written_title and not ours.has_written_title else ours.title,
        upstream=ours.upstream or theirs.upstream,
        extra={
            **ours.extra,
            **{name: value for name, value in theirs.extra.items() if name not in ours.extra},
        },
    )
    return joined, conflicts


def with_records(ours: Entry, theirs: Entry, same_case: bool) -> Entry:
    """Their passes count only if they are of our case, and were not overruled by a later `corpus mark`."""
    if theirs.times_marked > ours.times_marked and (same_case or theirs.status is not Status.FIXED):
        ours = dataclasses.replace(with_status(ours, theirs.status), times_marked=theirs.times_marked)
    is_current = theirs.times_marked == ours.times_marked
    failures = [record for record in theirs.fails_on if same_case or "symptom" not in record]
    passes_on = _union(ours.passes_on, list(theirs.passes_on) * (same_case and is_current), ours.fails_on)
    fails_on = _union(ours.fails_on, failures, passes_on)
    status = ours.status
    if status is Status.OPEN and is_current and theirs.status is Status.FIXED and same_case:
        # Their fix closes nothing that we have seen fail with the same versions, or with newer ones.
        newest = max(map(age, theirs.passes_on), default=None)
        is_news = passes_on != ours.passes_on if newest else not ours.times_marked
        status = Status.FIXED if is_news and all(not newest or age(r) < newest for r in fails_on) else status
    elif status is Status.OPEN and theirs.status is Status.WONTFIX and is_current and not ours.times_marked:
        status = Status.WONTFIX
    elif status is Status.FIXED and passes_on and max(map(age, fails_on), default=()) > age(passes_on[-1]):
        status = Status.OPEN
    return dataclasses.replace(
        ours,
        status=status,
        fails_on=fails_on,
        passes_on=passes_on,
        symptoms=tuple(dict.fromkeys((*ours.symptoms, *theirs.symptoms * same_case))),
        origin="fuzzer" if "fuzzer" in (ours.origin, theirs.origin) else ours.origin,
        needs_cpu=ours.needs_cpu or (theirs.needs_cpu if same_case else None),
    )


def _is_status_overruled(ours: Entry, theirs: Entry) -> bool:
    """Whether a person gave theirs a status that ours has not taken, and that no later mark has replaced."""
    if ours.status is theirs.status or ours.times_marked > theirs.times_marked:
        return False
    # Where replay has recorded a pass, that and not a person has decided between open and fixed.
    by_replay = Status.WONTFIX not in (ours.status, theirs.status) and bool(
        ours.passes_on or theirs.passes_on
    )
    is_persons = theirs.times_marked > 0 or theirs.status is not Status.OPEN
    return theirs.times_marked > ours.times_marked or (is_persons and not by_replay)


def _union(
    ours: tuple[Environment, ...], theirs: list[Environment], unless: tuple[Environment, ...]
) -> tuple[Environment, ...]:
    taken = {age(record) for record in (*ours, *unless)}
    new = [record for record in theirs if age(record) not in taken]
    return tuple(sorted((*ours, *new), key=age)) if new else ours


def keep_fields(corpus: Corpus, folder: Path, conflicts: Json) -> Path | None:
    text = json.dumps(conflicts, indent=2, ensure_ascii=False) + "\n"
    return (
        corpus.keep_beside(folder, "fields.json", text.encode(errors="backslashreplace"))
        if conflicts
        else None
    )


def fold_entry(corpus: Corpus, duplicate: Entry, kept: Entry) -> Path:
    """Moves the duplicate into the other's folder, and says where to. If cut short, it can be repeated."""
    aliases = tuple(sorted({*kept.aliases, *duplicate.aliases, duplicate.signature}))
    corpus.update(dataclasses.replace(kept, aliases=aliases, upstream=kept.upstream or duplicate.upstream))
    return corpus.move_under(duplicate, corpus.folder / kept.id)


class Merge:
    """Use it under the corpus's lock. Each step can be repeated, so one that is cut short loses nothing."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        # "added", "updated" and "unchanged".
        self.outcomes: Counter[str] = Counter()
        # Where the other side of each conflict was kept.
        self.conflicts: list[Path] = []
        self._writes = 0
        self._folded: dict[str, list[Path]] = {}
        for name in corpus.entries:
            self._note_folded(corpus.folder / name)

    def _note_folded(self, folder: Path) -> None:
        for inner in store.folded_in(folder):
            self._folded.setdefault(inner.name, []).append(inner)
            self._note_folded(inner)

    def take(self, other: Corpus) -> None:
        for name, theirs in sorted(other.entries.items()):
            before = self._writes
            folder, is_new = self._place(other, theirs)
            if not is_new or store.folded_in(other.folder / name):
                self._join(other.folder / name, folder)
            self.outcomes["added" if is_new else "updated" if self._writes > before else "unchanged"] += 1
        for file in sorted(other.folder.iterdir()):
            if file.is_file() and not os.path.lexists(self._corpus.folder / file.name):
                self._corpus.copy_in(file, self._corpus.folder / file.name)

    def _place(self, other: Corpus, theirs: Entry) -> tuple[Path, bool]:
        corpus, source = self._corpus, other.folder / theirs.id
        if copy := self._copy_of(source):
            return copy, False

        def accepts(ours: Entry) -> bool:
            # Two entries that stand side by side in their corpus do so in ours.
            if ours.since != theirs.since or (ours.id != theirs.id and ours.id in other.entries):
                return False
            # Their case still fails where ours passes, so it is another bug.
            outlives = not set(map(age, theirs.fails_on)).isdisjoint(map(age, ours.passes_on))
            outlives |= ours.status is Status.FIXED and theirs.status is not Status.FIXED
            return not outlives or same_program(corpus.source(ours), read_source(source))

        def write(entry: Entry) -> Entry:
            corpus.copy_in(source, corpus.folder / entry.id)
            return corpus.reread(entry.id) or entry

        ours, is_new = admit(corpus, theirs, theirs.own_keys, accepts, write)
        return corpus.folder / ours.id, is_new

    def _copy_of(self, source: Path) -> Path | None:
        """Our folder of the same name and the same program, whether it is an entry or a folded one."""
        listed = [self._corpus.folder / source.name] * (source.name in self._corpus.entries)
        for folder in (*listed, *self._folded.get(source.name, ())):
            try:
                ours, theirs = read_entry(folder), read_entry(source)
            except Unreadable:
                continue
            is_folded_copy = folder not in listed and ours.key == theirs.key
            is_alike = ours.symptom == theirs.symptom and ours.since == theirs.since
            if is_alike and (is_folded_copy or same_program(read_source(folder), read_source(source))):
                return folder
        return None

    def _join(self, source: Path, folder: Path) -> None:
        corpus, ours, theirs = self._corpus, read_entry(folder), read_entry(source)
        their_case = read_source(source)
        same_case = same_program(read_source(folder), their_case)
        joined, conflicts = with_edits(ours, theirs)
        if same_case or ours.key == theirs.key:
            joined = with_records(joined, theirs, same_case)
        if same_case and ours.mismatch == theirs.mismatch:
            # One failure is always described alike, so a difference is a person's.
            described = ((name, getattr(theirs, name)) for name in _DESCRIPTION)
            conflicts |= {name: value for name, value in described if value != getattr(ours, name)}
        if _is_status_overruled(joined, theirs):
            conflicts["status"] = theirs.status
        self._note(keep_fields(corpus, folder, conflicts))
        is_generated = theirs.minimized and digest(their_case) == theirs.generated.get("case")
        self._join_files(source, folder, {FINDING, *[CASE] * is_generated})
        if inner := store.folded_in(source):
            joined = dataclasses.replace(
                joined, aliases=tuple(dict.fromkeys((*ours.aliases, *theirs.aliases)))
            )
        if joined != ours:
            corpus.update(joined, folder)
            self._writes += 1
        for duplicate in inner:
            self._repeat_fold(duplicate, folder)

    def _join_files(self, source: Path, folder: Path, skipped: set[str]) -> None:
        entries = {inner.relative_to(source) for inner in store.folded_in(source)}
        for file in sorted(source.rglob("*")):
            name = file.relative_to(source)
            is_folded = name.parts[0] == FOLDED and Path(*name.parts[:2]) in entries
            if is_folded or str(name) in skipped or "__pycache__" in name.parts:
                continue
            target = folder / name
            if not (file.is_file() or file.is_symlink()):
                continue
            if not os.path.lexists(target) and not any(parent.is_file() for parent in target.parents):
                self._corpus.copy_in(file, target)
                self._writes += 1
            elif file.is_file() and not (target.is_file() and target.read_bytes() == file.read_bytes()):
                self._note(self._corpus.keep_beside(folder, file.name, file.read_bytes()))

    def _note(self, kept: Path | None) -> None:
        if kept:
            self.conflicts.append(kept)
            self._writes += 1

    def _repeat_fold(self, source: Path, kept: Path) -> None:
        corpus = self._corpus
        try:
            theirs = read_entry(source)
        except Unreadable:
            if not os.path.lexists(kept / FOLDED / source.name):
                corpus.copy_in(source, kept / FOLDED / source.name)
            return
        ours = corpus.entries.get(source.name)
        is_ours = ours and (ours.key == theirs.key or self._copy_of(source) == corpus.folder / ours.id)
        if ours and is_ours and not kept.is_relative_to(corpus.folder / ours.id):
            folder = corpus.move_under(ours, kept)
            self._folded = {name: [f for f in found if f.exists()] for name, found in self._folded.items()}
            self._note_folded(folder)
        elif copy := self._copy_of(source):
            self._join(source, copy)
            return
        else:
            folder = store.free_place(kept / FOLDED / source.name)
            corpus.copy_in(source, folder)
        self._folded.setdefault(source.name, []).append(folder)
        self._writes += 1
        self._join(source, folder)
        corpus.reread(kept.relative_to(corpus.folder).parts[0])
