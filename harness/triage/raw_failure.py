"""A finding as it was first seen, and the folder that keeps it until it has been dealt with."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from torchtrip.harness import files
from torchtrip.harness.corpus import format1
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.workers.executor import Executor
from torchtrip.oracles.types import records
from torchtrip.oracles.types.records import Json
from torchtrip.oracles.types.result import Result


def torch_label(executor: Executor, path: str) -> str:
    """The release of torch, and that of the one that saves."""
    saver, release = executor.saver(path), executor.build.release
    return f"{release} after {saver.release}" if saver else str(release)


@dataclass(frozen=True)
class RawFailure:
    source: str
    result: Result
    # The cases that the same process had run before.
    history: tuple[str, ...] = ()
    # The unreduced entry that holds this case.
    entry: str | None = None
    # The `torch_label` and the fingerprint of the build that it was seen on.
    torch: str = ""
    build: str = ""
    # The operators and features of its case, and its count of operators, once a campaign has read them.
    present: tuple[str, ...] | None = None
    size: int = 0
    # Whether it is a seed that has passed on another build of this release.
    has_passed: bool = False
    extra: Json = field(default_factory=dict)

    @property
    def name(self) -> str:
        return hashlib.sha256(ascii((self.source, self.result.blamed, self.torch)).encode()).hexdigest()[:16]


class Pending:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self.folder = corpus.work / "pending"

    def _file(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def save(self, raw: RawFailure) -> None:
        with files.explaining(f"write to the corpus {self._corpus.folder}"):
            self.folder.mkdir(exist_ok=True)
            files.replace(self._file(raw.name), json.dumps(records.dump(raw)))

    def names(self) -> list[str]:
        return sorted(file.stem for file in self.folder.glob("*.json"))

    def load(self, name: str) -> RawFailure | None:
        """None if another campaign has dealt with it, or if it cannot be read."""
        try:
            fields = json.loads(self._file(name).read_bytes())
            if "mismatch" not in fields["result"]:
                fields["result"] = format1.upgrade_result(fields["result"])
            raw = records.load(RawFailure, fields)
            return raw if raw.result.mismatch else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def discard(self, name: str) -> None:
        self._file(name).unlink(missing_ok=True)
