"""A corpus folder. Readers need no lock; writers take one, so that campaigns can share a corpus.

Each write is one rename, so a death leaves it whole or absent. Nothing here deletes or replaces a case.
"""

from __future__ import annotations

import contextlib
import dataclasses
import difflib
import errno
import itertools
import os
import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import filelock

from torchtrip.harness import files, privacy, syntax
from torchtrip.harness.corpus import format1
from torchtrip.harness.corpus.entry import Entry, Unreadable, read_fields
from torchtrip.harness.identity.key import Key, digest
from torchtrip.harness.problems import BadInput, Problem

CASE = "case.py"
FINDING = "finding.json"
HISTORY = "ran-before"
FOLDED = "folded"
OTHERS = "others"

_CONFLICT_MARKER = re.compile(r"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)


class Corpus:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # All that is not an entry: the lock, partial writes, unreduced findings and checkpoints.
        self.work = folder / ".work"
        self.entries: dict[str, Entry] = {}
        # The folders that cannot be read, with the reason. They are never changed.
        self.damaged: dict[str, str] = {}
        self._staging = self.work / "staging"
        self._lock = filelock.FileLock(self.work / "lock")
        self.refresh()

    @classmethod
    def existing(cls, folder: Path) -> Corpus:
        if not folder.is_dir():
            raise BadInput(
                f"there is no corpus at {folder}: {'it is a file' if folder.exists() else 'no such folder'}"
            )
        return cls(folder)

    @classmethod
    def writable(cls, folder: Path) -> Corpus:
        """Fails now, before any work is done, if the folder cannot take entries."""
        try:
            corpus = cls(folder)
            corpus._prepare()
            if not os.access(folder, os.W_OK):
                raise PermissionError(0, "Permission denied")
        except OSError as error:
            kind = Problem if error.errno in (errno.ENOSPC, errno.EDQUOT) else BadInput
            raise kind(f"cannot write to the corpus {folder}: {error.strerror}") from None
        return corpus

    def _prepare(self) -> None:
        self._staging.mkdir(parents=True, exist_ok=True)
        if not (self.work / ".gitignore").exists():
            files.replace(self.work / ".gitignore", "*\n")

    def refresh(self) -> None:
        """Pick up the entries that have come or gone."""
        with files.explaining(f"read the corpus {self.folder}"):
            listing = os.scandir(self.folder) if self.folder.is_dir() else ()
            names = {item.name for item in listing if item.is_dir() and item.name[0] not in "._"}
        for name in (self.entries.keys() | self.damaged.keys()) - names:
            self._forget(name)
        for name in sorted(names - self.entries.keys() - self.damaged.keys()):
            self.reread(name)

    def reread(self, name: str) -> Entry | None:
        """The entry as it is on disk now, where a person may have edited, renamed or removed it."""
        self._forget(name)
        try:
            entry = self.entries[name] = read_entry(self.folder / name)
        except Unreadable as error:
            if (self.folder / name).exists():
                self.damaged[name] = str(error)
            return None
        return entry

    def _forget(self, name: str) -> None:
        self.damaged.pop(name, None)
        self.entries.pop(name, None)

    def with_keys(self, keys: Iterable[Key]) -> list[str]:
        """The ids of the entries that have any of these keys, in the order of the keys."""
        found = (name for key in keys for name in sorted(self.entries) if key in self.entries[name].keys)
        return list(dict.fromkeys(found))

    def with_equal_keys(self) -> list[tuple[str, ...]]:
        """The groups of entries that are one bug in several folders, as joining git branches can leave."""
        groups: dict[tuple[Key, str | None], list[str]] = defaultdict(list)
        for name, entry in sorted(self.entries.items()):
            for key in entry.keys:
                groups[key, entry.since].append(name)
        return sorted({tuple(names) for names in groups.values() if len(names) > 1})

    def follow(self, name: str, signature: str) -> Entry | None:
        """An entry that was seen earlier, though its folder may have been renamed or folded since."""
        if entry := self.reread(name):
            return entry
        self.refresh()
        return next((e for e in self.entries.values() if signature in (e.signature, *e.aliases)), None)

    def find(self, name: str) -> Entry:
        """By its id, its folder, its case file, or a part of its id that no other has."""
        given = Path(name)
        name = given.parent.name if given.name in (CASE, FINDING) else given.name
        if name in self.damaged:
            raise BadInput(f"cannot read the entry {name}: {self.damaged[name]}")
        matches = [name] if name in self.entries else [other for other in self.entries if name in other]
        if len(matches) == 1:
            return self.entries[matches[0]]
        if matches:
            raise BadInput(f"{name!r} fits {len(matches)} entries: {', '.join(matches[:5])}")
        close = difflib.get_close_matches(name, self.entries, n=1)
        raise BadInput(
            f"{self.folder} has no entry {name!r}." + (f" Did you mean {close[0]!r}?" if close else "")
        )

    def case_file(self, entry: Entry) -> Path:
        return self.folder / entry.id / CASE

    def source(self, entry: Entry) -> str:
        return read_source(self.folder / entry.id)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        with files.explaining(f"write to the corpus {self.folder}"):
            self._prepare()
            with self._lock:
                if self._lock.lock_counter == 1:
                    # Only the lock's holder writes here, so what is left was cut short by a death.
                    for leftover in self._staging.iterdir():
                        shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
                    self.refresh()
                yield

    @contextlib.contextmanager
    def _staged(self, target: Path) -> Iterator[Path]:
        """A place to build what then becomes `target` at once."""
        with self.writing():
            partial = self._staging / uuid.uuid4().hex
            try:
                yield partial
                target.parent.mkdir(parents=True, exist_ok=True)
                partial.rename(target)
            finally:
                shutil.rmtree(partial, ignore_errors=True)

    def add(self, entry: Entry, source: str, history: Sequence[str] = ()) -> Entry:
        with self.writing():
            target = free_place(self.folder / entry.id)
            with self._staged(target) as partial:
                partial.mkdir()
                files.write_durably(partial / CASE, source)
                files.write_durably(partial / FINDING, entry.to_text())
                if entry.private:
                    files.write_durably(partial / ".gitignore", "*\n")
                # The process may have replayed a private entry.
                for position, earlier in enumerate(itertools.filterfalse(privacy.is_private, history)):
                    (partial / HISTORY).mkdir(exist_ok=True)
                    files.write_durably(partial / HISTORY / f"{position:02}.py", earlier)
            return self.reread(target.name) or entry

    def update(self, entry: Entry, folder: Path | None = None) -> Entry:
        """`folder` is for a folded entry. A file is left as it is, in any format, unless a field changes."""
        with self.writing():
            folder = folder or self.folder / entry.id
            if entry.to_json() != read_entry(folder).to_json():
                files.replace(folder / FINDING, entry.to_text(), self._staging)
            return (folder.parent == self.folder and self.reread(entry.id)) or entry

    def copy_in(self, source: Path, target: Path) -> None:
        """A file, or an entry's folder without its folded entries. `target` must not exist."""
        with self._staged(target) as partial:
            if source.is_dir() and not source.is_symlink():
                shutil.copytree(
                    source,
                    partial,
                    symlinks=True,
                    copy_function=shutil.copyfile,
                    ignore=lambda folder, _: [FOLDED] if Path(folder) == source else [],
                )
                # The source may be read-only.
                for folder, _, _ in os.walk(partial):
                    os.chmod(folder, os.stat(folder).st_mode | 0o700)
            else:
                shutil.copyfile(source, partial, follow_symlinks=False)

    def keep_beside(self, folder: Path, name: str, content: bytes) -> Path | None:
        """Keeps another version of one of an entry's files. None if it has that already."""
        target = folder / OTHERS / f"{Path(name).stem}-{digest(content)}{Path(name).suffix}"
        if target.exists():
            return None
        with self._staged(target) as partial:
            partial.write_bytes(content)
        return target

    def move_under(self, duplicate: Entry, kept: Path) -> Path:
        """It stops being an entry and keeps its files, and its keys become those of the entry in `kept`."""
        with self.writing():
            target = free_place(kept / FOLDED / duplicate.id)
            target.parent.mkdir(exist_ok=True)
            (self.folder / duplicate.id).rename(target)
            self._forget(duplicate.id)
            self.reread(kept.relative_to(self.folder).parts[0])
        return target


def free_place(wanted: Path) -> Path:
    others = (wanted.with_name(f"{wanted.name}-{number}") for number in itertools.count(2))
    return next(place for place in itertools.chain([wanted], others) if not os.path.lexists(place))


def folded_in(folder: Path) -> list[Path]:
    """The folders of the entries that were folded into this one."""
    found = (folder / FOLDED).iterdir() if (folder / FOLDED).is_dir() else ()
    return sorted(inner for inner in found if not inner.is_symlink() and (inner / FINDING).exists())


def read_entry(folder: Path) -> Entry:
    try:
        fields = read_fields((folder / FINDING).read_bytes())
        source = (folder / CASE).read_text(encoding="utf-8-sig", errors="replace")
        inner = folded_in(folder)
    except OSError as error:
        raise Unreadable(f"cannot read {Path(error.filename or folder).name}: {error.strerror}") from None
    if "get_" not in source:
        raise Unreadable(f"{CASE} has neither get_inputs() nor get_calls()")
    if _CONFLICT_MARKER.search(source):
        raise Unreadable(f"{CASE} has the markers of a merge conflict")
    try:
        syntax.parse(source)
    except (SyntaxError, ValueError) as error:
        raise Unreadable(f"{CASE} has a syntax error: {error}") from None
    entry = Entry.from_json(folder.name, format1.upgrade(fields, source) if fields["format"] < 2 else fields)
    keys: list[Key] = []
    for duplicate in inner:
        try:
            keys += read_entry(duplicate).keys
        except Unreadable as error:
            raise Unreadable(f"{FOLDED}/{duplicate.name}: {error}") from None
    return dataclasses.replace(entry, folded_keys=tuple(keys)) if keys else entry


def read_source(folder: Path) -> str:
    with files.explaining(f"read {folder / CASE}"):
        return (folder / CASE).read_text(encoding="utf-8-sig", errors="replace")
