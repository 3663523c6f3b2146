"""Learns which operators and features keep leading a path to known bugs, so that they can be made rarer."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

# A word is exhausted once this many of its cases have met only known bugs, and as many more for each new one.
_REPEATS = 3
# They must also be this share of its cases, and twice the path's own share: a bystander has the path's.
_SHARE, _LIFT = 0.25, 2
_EVERY_CASE = ""


@dataclass(frozen=True)
class Trial:
    """One case on one path."""

    path: str
    # The case's operators and features.
    words: frozenset[str]
    # The name of its raw failure, if it failed.
    raw: str | None = None


@dataclass
class _Record:
    """Numbers of cases, by word."""

    tried: Counter[str] = field(default_factory=Counter)
    repeats: Counter[str] = field(default_factory=Counter)
    news: Counter[str] = field(default_factory=Counter)

    def share(self, word: str) -> float:
        return self.repeats[word] / self.tried[word]

    def is_exhausted(self, word: str) -> bool:
        stands_out = self.share(word) >= max(_SHARE, _LIFT * self.share(_EVERY_CASE))
        return stands_out and self.repeats[word] >= _REPEATS * (1 + self.news[word])


class Feedback:
    def __init__(self) -> None:
        self._records: dict[str, _Record] = defaultdict(_Record)
        self._awaiting_triage: dict[str, list[Trial]] = defaultdict(list)

    def note(self, trial: Trial) -> None:
        self._records[trial.path].tried.update((*trial.words, _EVERY_CASE))
        if trial.raw:
            self._awaiting_triage[trial.raw].append(trial)

    def settle(self, raw: str, is_new: bool) -> None:
        for trial in self._awaiting_triage.pop(raw, ()):
            record = self._records[trial.path]
            (record.news if is_new else record.repeats).update((*trial.words, _EVERY_CASE))

    def exhausted(self, paths: Iterable[str]) -> set[str]:
        records = (self._records[path] for path in paths)
        return {word for record in records for word in record.repeats if record.is_exhausted(word)}
