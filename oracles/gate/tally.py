"""Adds up the user's metrics over many calls, and keeps the worst samples."""

from __future__ import annotations

import dataclasses
import enum
import math
from collections.abc import Iterable

from torchtrip.oracles.types.settings import WORST_SAMPLES, Score

Key = tuple[str, str, float]


class Pool(enum.Enum):
    OWN = enum.auto()
    FURTHER = enum.auto()
    GENERATED = enum.auto()


class Tally:
    def __init__(self) -> None:
        self._pools: dict[Pool, dict[Key, Score]] = {pool: {} for pool in Pool}
        # A call that is run several times counts once, by its worst run.
        self._last: tuple[Pool, str] = Pool.OWN, ""
        self._pending: dict[Key, Score] = {}

    def add(self, pool: Pool, source: str, scores: Iterable[Score]) -> None:
        """`source` names the call."""
        if (pool, source) != self._last:
            self._flush()
            self._last = pool, source
        for score in scores:
            worst = tuple(dataclasses.replace(sample, source=source) for sample in score.worst)
            named = dataclasses.replace(score, worst=worst)
            self._pending[score.key] = min(self._pending.get(score.key, named), named, key=Score.height)

    def _flush(self) -> None:
        _add_to(self._pools[self._last[0]], self._pending.values())
        self._pending = {}

    def scores(self) -> list[Score]:
        """The user's own calls must meet a bound by themselves, so that made-up ones cannot outvote them."""
        self._flush()
        own, further, generated = (self._pools[pool] for pool in Pool)
        _add_to(together := dict(own), further.values())
        found = sorted((*own.values(), *together.values(), *generated.values()), key=Score.height)
        lowest: dict[Key, Score] = {}
        for score in found:
            lowest.setdefault(score.key, score)
        return list(lowest.values())


def _add_to(pool: dict[Key, Score], scores: Iterable[Score]) -> None:
    for score in scores:
        pool[score.key] = _joined(pool[score.key], score) if score.key in pool else score


def _joined(first: Score, second: Score) -> Score:
    samples = first.samples + second.samples
    worst = sorted((*first.worst, *second.worst), key=lambda x: -math.inf if x.value is None else x.value)
    both = dataclasses.replace(
        min(first, second, key=Score.height), samples=samples, worst=tuple(worst[:WORST_SAMPLES])
    )
    if not first.is_share:
        return both
    share = sum(round((score.value or 0) * score.samples) for score in (first, second)) / samples
    return dataclasses.replace(both, value=share, is_met=share >= both.least)
