"""A running campaign's tally on disk, for `--resume`. Its lock tells a live campaign from a dead one."""

from __future__ import annotations

import json
import uuid
from pathlib import Path

import filelock

from torchtrip.harness.campaign.tally import Tally
from torchtrip.harness.corpus import files
from torchtrip.harness.corpus.store import Corpus

# Campaigns that were cut short and never resumed would otherwise pile up.
_ABANDONED_KEPT = 8


class Checkpoint:
    def __init__(self, corpus: Corpus, shard: tuple[int, int]) -> None:
        self._corpus = corpus
        self._folder = corpus.work / "campaigns"
        self._prefix = "shard-{}-of-{}-".format(*shard)
        self._file = self._folder / f"{self._prefix}{uuid.uuid4().hex[:12]}.json"
        self._lock = _lock_of(self._file)

    def begin(self, resume: bool) -> Tally | None:
        """With `resume`, take over the newest campaign that was cut short, and return its tally."""
        with self._corpus.writing():
            self._folder.mkdir(exist_ok=True)
            earlier = sorted(self._folder.glob(f"{self._prefix}*.json"), key=lambda f: -f.stat().st_mtime)
            for position, file in enumerate(earlier):
                lock = _lock_of(file)
                try:
                    lock.acquire(blocking=False)
                except filelock.Timeout:
                    continue
                if resume and (tally := _read(file)):
                    self._file, self._lock = file, lock
                    return tally
                if position >= _ABANDONED_KEPT:
                    _delete(file)
                lock.release()
            self._lock.acquire()
            return None

    def save(self, tally: Tally) -> None:
        with files.explaining(f"write to the corpus {self._corpus.folder}"):
            files.replace(self._file, json.dumps(tally.to_json()))

    def end(self, complete: bool) -> None:
        if complete:
            _delete(self._file)
        self._lock.release()


def _lock_of(file: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(file.with_suffix(".lock"))


def _delete(file: Path) -> None:
    file.unlink(missing_ok=True)
    file.with_suffix(".lock").unlink(missing_ok=True)


def _read(file: Path) -> Tally | None:
    try:
        return Tally.from_json(json.loads(file.read_bytes()))
    except (OSError, ValueError, KeyError, TypeError):
        return None
