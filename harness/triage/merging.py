"""Takes in another corpus, and folds one entry into another.

The other corpus may be an older copy of ours. What a person wrote is never lost, nor is later work undone.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from torchtrip.harness import syntax
from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.corpus import format1, store
from torchtrip.harness.corpus.entry import Entry, Environment, Status
from torchtrip.harness.corpus.store import CASE, FINDING, FOLDED, Corpus, read_entry, read_source
from torchtrip.harness.corpus.version_status import FAILURE_FIELDS, age, versions, with_status
from torchtrip.harness.identity.key import digest
from torchtrip.oracles.types.records import Json

_DESCRIPTION = ("path", "rank", "detail", "expected", "actual")
# torchtrip names a folder after the key that the entry began with, which a later release may have changed.
_NAMED_AFTER_A_KEY = re.compile(r"-[0-9a-f]{4,6}$")


def same_program(source: str, other: str) -> bool:
    """Whether two cases differ only in comments, layout and their `__main__` blocks."""
    return source == other or _program(source) == _program(other)


@functools.lru_cache(4096)
def _program(source: str) -> str:
    try:
        return ast.dump(syntax.parse(split_main_block(source)[0]))
    except (SyntaxError, ValueError, RecursionError):
        return source


def with_edits(ours: Entry, theirs: Entry) -> tuple[Entry, Json]:
    """Our entry with their title, link and added fields, and those of theirs that conflict with ours."""
    conflicts = {name: value for name, value in theirs.extra.items() if ours.extra.get(name, value) != value}
    conflicts = {name: theirs.to_json()[name] for name in conflicts}
    if theirs.has_written_title and ours.has_written_title and theirs.title != ours.title:
        conflicts["title"] = theirs.title
    upstream = None if theirs.upstream in ours.former_upstream else theirs.upstream
    if ours.upstream and upstream and upstream != ours.upstream:
        conflicts["upstream"] = upstream
    joined = dataclasses.replace(
        ours,
        title=theirs.title if theirs.has_written_title and not ours.has_written_title else ours.title,
        upstream=ours.upstream or upstream,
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
    passes = theirs.passes_on if same_case and is_current else ()
    passes_on = _union(ours.passes_on, passes, ours.fails_on)
    fails_on = _union(ours.fails_on, failures, passes_on)
    # Only those of the records that we take, since replay accepts each symptom.
    taken = [record.get("symptom") for record in fails_on if age(record) not in map(age, ours.fails_on)]
    symptoms = (symptom for symptom in theirs.symptoms if symptom.signature() in taken)
    status = ours.status
    if status is Status.OPEN and is_current and theirs.status is Status.FIXED and same_case:
        # Their fix closes nothing that we have seen fail with the same versions, or with newer ones.
        newest = max(map(age, theirs.passes_on), default=None)
        is_news = len(passes_on) > len(ours.passes_on) if newest else not ours.times_marked
        status = Status.FIXED if is_news and all(not newest or age(r) < newest for r in fails_on) else status
    elif status is Status.OPEN and theirs.status is Status.WONTFIX and is_current and not ours.times_marked:
        status = Status.WONTFIX
    elif status is Status.FIXED and passes_on and any(age(r) > age(passes_on[-1]) for r in fails_on):
        status = Status.OPEN
    return dataclasses.replace(
        ours,
        status=status,
        fails_on=fails_on,
        passes_on=passes_on,
        symptoms=tuple(dict.fromkeys((*ours.symptoms, *symptoms))),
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
    ours: Sequence[Environment], theirs: Sequence[Environment], unless: Sequence[Environment]
) -> tuple[Environment, ...]:
    joined = [dict(record) for record in ours]
    for record in theirs:
        if same := next((own for own in joined if age(own) == age(record)), None):
            same |= {name: value for name, value in record.items() if name not in (*same, *FAILURE_FIELDS)}
        elif age(record) not in map(age, unless):
            joined = sorted((*joined, dict(record)), key=age)
    return tuple(joined)


def _notes(records: Sequence[Environment]) -> list[tuple[str, object]]:
    """What people have added to records of versions."""
    return [
        (name, value)
        for record in records
        for name, value in record.items()
        if name not in (*versions(record), *FAILURE_FIELDS)
    ]


def _conflicts_of_records(joined: Entry, theirs: Entry) -> Json:
    """Their status and their records with notes, where the joined entry has not taken them."""
    kept = _notes((*joined.fails_on, *joined.passes_on))
    conflicts: Json = {"status": theirs.status} if _is_status_overruled(joined, theirs) else {}
    for name, records in (("fails_on", theirs.fails_on), ("passes_on", theirs.passes_on)):
        if any(note not in kept for note in _notes(records)):
            conflicts[name] = records
    return conflicts


def _adds_nothing(theirs: Entry, their_case: str, our_case: str) -> bool:
    """Whether torchtrip wrote their case, or ours has all of it."""
    if theirs.minimized and digest(their_case) == theirs.generated.get("case"):
        return True
    known = {*map(str.strip, our_case.split("\n")), *format1.MAIN_BLOCK_LINES, ""}
    return known.issuperset(map(str.strip, their_case.split("\n"))) and same_program(our_case, their_case)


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
    for way in [entry for entry in corpus.entries.values() if entry.same_cause_as == duplicate.id]:
        corpus.update(dataclasses.replace(way, same_cause_as=None if way.id == kept.id else kept.id))
    return corpus.move_under(duplicate, corpus.folder / kept.id)


def _with_folded(folder: Path) -> dict[Path, Entry]:
    found = {folder: read_entry(folder)}
    for inner in store.folded_in(folder):
        found |= _with_folded(inner)
    return found


def _is_one_bug(ours: Entry, theirs: Entry) -> bool:
    if ours.id == theirs.id and _NAMED_AFTER_A_KEY.search(ours.id):
        return True
    keys = ours.own_keys if theirs.key.path else [key.in_format_1() for key in ours.own_keys]
    return ours.since == theirs.since and any(key in keys for key in theirs.own_keys)


def _fail_alike(ours: Entry, theirs: Entry) -> bool:
    """If their programs are the same too, they are one run, whatever words and keys it was given."""
    same_way = (ours.path, ours.kind) == (theirs.path, theirs.kind)
    return same_way and any(age(record) in map(age, ours.fails_on) for record in theirs.fails_on)


def _outlives(theirs: Entry, ours: Entry) -> bool:
    """Whether theirs still fails where ours passes, or only sometimes fails."""
    if ours.flaky and not theirs.flaky:
        return True
    if ours.status is Status.FIXED and theirs.status is not Status.FIXED:
        return True
    return any(age(record) in map(age, ours.passes_on) for record in theirs.fails_on)


class Merge:
    """Use it under the corpus's lock. Each step can be repeated, so one that is cut short loses nothing."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        # Of their entries: "added", "updated" and "unchanged".
        self.outcomes: Counter[str] = Counter()
        # Where the other side of each conflict was kept, and the other files that were copied.
        self.conflicts: list[Path] = []
        self.copied: list[Path] = []
        # Our entries that were folded, and those that stay apart though the other corpus has folded them.
        self.folded: list[str] = []
        self.apart: list[str] = []
        self._writes = 0
        self._ours: dict[Path, Entry] = {}
        # The other corpus's folders, by where each would lie in ours, and their names.
        self._theirs: dict[Path, Path] = {}
        self._their_names: set[str] = set()
        for name in corpus.entries:
            self._ours |= _with_folded(corpus.folder / name)

    def take(self, other: Corpus) -> None:
        corpus = self._corpus
        sources = [source for name in other.entries for source in _with_folded(other.folder / name)]
        self._theirs = {corpus.folder / source.relative_to(other.folder): source for source in sources}
        self._their_names = {source.name for source in sources}
        for name, theirs in sorted(other.entries.items()):
            source, before = other.folder / name, self._writes
            known = self._find(source, theirs)
            folder = known or self._copy(source, corpus.folder)
            self._join(source, folder)
            corpus.reread(folder.relative_to(corpus.folder).parts[0])
            self.outcomes["added" if not known else "updated" if self._writes > before else "unchanged"] += 1
        for file in sorted(other.folder.iterdir()):
            if file.is_file() and not os.path.lexists(corpus.folder / file.name):
                corpus.copy_in(file, corpus.folder / file.name)
                self.copied.append(file)

    def _find(self, source: Path, theirs: Entry) -> Path | None:
        """Our folder of the same entry, which may since have been folded, renamed or given another key."""
        found = []
        for folder, ours in self._ours.items():
            # Two entries that stand side by side in their corpus do so in ours.
            is_namesake = ours.id == theirs.id and self._theirs.get(folder, source) == source
            if ours.id in self._their_names and not is_namesake:
                continue
            is_one_bug = _is_one_bug(ours, theirs)
            if is_one_bug or ours.id == theirs.id or _fail_alike(ours, theirs):
                same_case = same_program(read_source(folder), read_source(source))
                if same_case or (is_one_bug and not _outlives(theirs, ours)):
                    found.append((not same_case, ours.id != theirs.id, len(folder.parts), folder))
        return min(found)[-1] if found else None

    def _copy(self, source: Path, parent: Path) -> Path:
        folder = store.free_place(parent / source.name)
        self._corpus.copy_in(source, folder)
        self._ours[folder] = read_entry(folder)
        self._writes += 1
        return folder

    def _join(self, source: Path, folder: Path) -> None:
        aliases = [alias for inner in store.folded_in(source) for alias in self._repeat_fold(inner, folder)]
        corpus, ours, theirs = self._corpus, read_entry(folder), read_entry(source)
        our_case, their_case = read_source(folder), read_source(source)
        same_case = same_program(our_case, their_case)
        joined, conflicts = with_edits(ours, theirs)
        if (same_case and ours.path == theirs.path) or ours.key == theirs.key:
            joined = with_records(joined, theirs, same_case)
        if same_case and ours.mismatch == theirs.mismatch:
            # One failure is always described alike, so a difference is a person's.
            described = ((name, getattr(theirs, name)) for name in _DESCRIPTION)
            conflicts |= {name: value for name, value in described if value != getattr(ours, name)}
        self._note(keep_fields(corpus, folder, conflicts | _conflicts_of_records(joined, theirs)))
        is_known = _adds_nothing(theirs, their_case, our_case)
        self._join_files(source, folder, {FINDING, CASE} if is_known else {FINDING})
        new = (alias for alias in theirs.aliases if alias in aliases and alias not in ours.aliases)
        joined = dataclasses.replace(joined, aliases=(*ours.aliases, *new))
        if joined != ours:
            self._ours[folder] = corpus.update(joined, folder)
            self._writes += 1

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
                self.copied.append(file)
                self._writes += 1
            elif file.is_file() and not (target.is_file() and target.read_bytes() == file.read_bytes()):
                self._note(self._corpus.keep_beside(folder, file.name, file.read_bytes()))

    def _note(self, kept: Path | None) -> None:
        if kept:
            self.conflicts.append(kept)
            self._writes += 1

    def _repeat_fold(self, source: Path, kept: Path) -> tuple[str, ...]:
        """Returns the aliases that `kept` gains by it."""
        theirs = read_entry(source)
        folder = self._find(source, theirs) or self._copy(source, kept / FOLDED)
        if folder.parent == self._corpus.folder and not kept.is_relative_to(folder):
            ours = self._ours[folder]
            # A new key is a later judgement of the entry, and a fold that was undone leaves its alias.
            if ours.key != theirs.key or ours.signature in self._ours[kept].aliases:
                self.apart.append(ours.id)
            else:
                self._ours = {place: e for place, e in self._ours.items() if not place.is_relative_to(folder)}
                self._ours |= _with_folded(folder := self._corpus.move_under(ours, kept))
                self.folded.append(ours.id)
                self._writes += 1
        self._join(source, folder)
        is_repeated = folder.is_relative_to(kept) and self._ours[folder].key == theirs.key
        return (theirs.signature, *theirs.aliases) if is_repeated else ()
