"""A corpus folder. Readers need no lock; writers take one, so that campaigns can share a corpus."""

from __future__ import annotations

import contextlib
import dataclasses
import difflib
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from torchtrip.harness import files
from torchtrip.harness.corpus.entry import Entry, Unreadable
from torchtrip.harness.problems import BadInput

CASE = "case.py"
FINDING = "finding.json"
HISTORY = "ran-before"
FOLDED = "folded"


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
            raise BadInput(f"cannot write to the corpus {folder}: {error.strerror}") from None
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
            self.entries.pop(name, None)
            self.damaged.pop(name, None)
        for name in sorted(names - self.entries.keys() - self.damaged.keys()):
            self.reread(name)

    def reread(self, name: str) -> Entry | None:
        try:
            self.entries[name] = read_entry(self.folder / name)
        except Unreadable as error:
            self.entries.pop(name, None)
            self.damaged[name] = str(error)
        return self.entries.get(name)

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

    def history(self, entry: Entry) -> list[str]:
        earlier = sorted((self.folder / entry.id / HISTORY).glob("*.py"))
        return [file.read_text(encoding="utf-8", errors="replace") for file in earlier]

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

    def free_id(self, wanted: str) -> str:
        names = (wanted if number == 1 else f"{wanted}-{number}" for number in range(1, 10_000))
        return next(name for name in names if not (self.folder / name).exists())

    def add(self, entry: Entry, source: str, history: Sequence[str] = ()) -> Entry:
        with self.writing():
            entry = dataclasses.replace(entry, id=self.free_id(entry.id))
            partial = self._staging / uuid.uuid4().hex
            try:
                partial.mkdir()
                files.write_durably(partial / CASE, source)
                files.write_durably(partial / FINDING, entry.to_text())
                for position, earlier in enumerate(history):
                    (partial / HISTORY).mkdir(exist_ok=True)
                    files.write_durably(partial / HISTORY / f"{position:02}.py", earlier)
                partial.rename(self.folder / entry.id)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
            self.entries[entry.id] = entry
            return entry

    def update(self, entry: Entry, source: str | None = None) -> Entry:
        with self.writing():
            if source is not None and source != self.source(entry):
                files.replace(self.case_file(entry), source, self._staging)
            if entry != self.entries.get(entry.id):
                files.replace(self.folder / entry.id / FINDING, entry.to_text(), self._staging)
            self.entries[entry.id] = entry
            return entry

    def folded(self, entry: Entry) -> dict[str, Path]:
        """The folders of the entries that were folded into this one, or into those, by id."""
        found = (self.folder / entry.id / FOLDED).rglob(FINDING)
        return {file.parent.name: file.parent for file in sorted(found)}

    def copy_under(self, folded: Path, kept: Entry) -> None:
        with self.writing():
            partial, target = self._staging / uuid.uuid4().hex, self.folder / kept.id / FOLDED
            shutil.copytree(folded, partial)
            target.mkdir(exist_ok=True)
            partial.rename(target / folded.name)

    def move_under(self, duplicate: Entry, kept: Entry) -> Path:
        """It stops being an entry, and keeps its files."""
        with self.writing():
            target = self.folder / kept.id / FOLDED / duplicate.id
            if target.exists():
                raise BadInput(f"{target} exists already")
            target.parent.mkdir(exist_ok=True)
            (self.folder / duplicate.id).rename(target)
            del self.entries[duplicate.id]
        return target

    def remove(self, entry: Entry) -> None:
        """For an unreduced entry, once its reduced form is in the corpus."""
        with self.writing():
            gone = self._staging / uuid.uuid4().hex
            (self.folder / entry.id).rename(gone)
            shutil.rmtree(gone)
            del self.entries[entry.id]


def read_entry(folder: Path) -> Entry:
    try:
        entry = Entry.from_text(folder.name, (folder / FINDING).read_bytes())
        if b"get_" not in (folder / CASE).read_bytes():
            raise Unreadable(f"{CASE} has neither get_inputs() nor get_calls()")
    except OSError as error:
        raise Unreadable(f"cannot read {Path(error.filename or folder).name}: {error.strerror}") from None
    return entry


def read_source(folder: Path) -> str:
    with files.explaining(f"read {folder / CASE}"):
        return (folder / CASE).read_text(encoding="utf-8-sig", errors="replace")
