"""A running campaign's tally on disk, for `--resume`. Its lock tells a live campaign from a dead one."""

from __future__ import annotations

import json
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import filelock

from torchtrip.harness import files
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.tally import Tally
from torchtrip.harness.corpus import format1
from torchtrip.harness.corpus.store import Corpus
from torchtrip.oracles.types import records
from torchtrip.oracles.types.records import Json

# Campaigns that were cut short and never resumed would otherwise pile up. Each shard of a night has its own.
_ABANDONED_KEPT, _SECONDS_KEPT = 8, 7 * 24 * 3600


@dataclass(frozen=True)
class _Saved:
    settings: Settings
    tally: Tally
    extra: Json = field(default_factory=dict)


class Checkpoint:
    def __init__(self, corpus: Corpus, settings: Settings) -> None:
        """With `settings.resume`, this takes over the newest such campaign that was cut short."""
        self._corpus, folder = corpus, corpus.work / "campaigns"
        self.settings, self.resumed = settings.with_defaults(), False
        self.tally = Tally(self.settings.seed or 0)
        self._extra: Json = {}
        self._file = folder / f"{uuid.uuid4().hex[:12]}.json"
        self._lock = _lock_of(self._file)
        with corpus.writing():
            folder.mkdir(exist_ok=True)
            for position, file in enumerate(sorted(folder.glob("*.json"), key=_age)):
                too_old = position >= _ABANDONED_KEPT and _age(file) > _SECONDS_KEPT
                if self._take_over(file, settings, too_old):
                    return
            self._lock.acquire()

    def _take_over(self, file: Path, settings: Settings, too_old: bool) -> bool:
        lock = _lock_of(file)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            return False
        if settings.resume and (saved := _read(file)) and settings.continues(saved.settings):
            self.settings = settings.continuing(saved.settings, saved.tally.seconds)
            self.tally, self._extra = saved.tally, saved.extra
            if settings.seconds:
                # This is another night, perhaps with another torch.
                self.tally.replays.clear()
            self._file, self._lock, self.resumed = file, lock, True
            return True
        if too_old:
            _delete(file)
        lock.release()
        return False

    def save(self) -> None:
        fields = records.dump(_Saved(self.settings, self.tally, self._extra))
        with files.explaining(f"write to the corpus {self._corpus.folder}"):
            files.replace(self._file, json.dumps(fields))

    def discard(self) -> None:
        _delete(self._file)

    def release(self) -> None:
        self._lock.release()


def _age(file: Path) -> float:
    try:
        return time.time() - file.stat().st_mtime
    except FileNotFoundError:
        return 0.0


def _lock_of(file: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(file.with_suffix(".lock"))


def _delete(file: Path) -> None:
    file.unlink(missing_ok=True)
    file.with_suffix(".lock").unlink(missing_ok=True)


def _read(file: Path) -> _Saved | None:
    try:
        fields = json.loads(file.read_bytes())
        return records.load(
            _Saved, format1.upgrade_checkpoint(fields) if "aim" in fields["settings"] else fields
        )
    except (OSError, ValueError, KeyError, TypeError):
        return None
