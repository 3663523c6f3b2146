"""The one source of every decision. Zero is always the simplest answer, which is what shrinking needs."""

from __future__ import annotations

import abc
import bisect
import itertools
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")


class Table(Generic[T]):
    """Items with weights. Those of weight zero are left out."""

    def __init__(self, pairs: Iterable[tuple[T, float]]) -> None:
        kept = [(item, weight) for item, weight in pairs if weight > 0]
        self.items = [item for item, _ in kept]
        self.bounds = list(itertools.accumulate(weight for _, weight in kept))

    def __bool__(self) -> bool:
        return bool(self.items)


class Chooser(abc.ABC):
    @abc.abstractmethod
    def below(self, limit: int) -> int:
        """An integer from 0 to `limit - 1`."""

    @abc.abstractmethod
    def fraction(self) -> float:
        """A number from 0 up to, but not including, 1."""

    def position(self) -> float:
        """A fraction that is fine enough to reach every item of a long table."""
        return self.fraction()

    def goes_on(self) -> bool:
        """Whether to write another statement. Only a chooser that shrinks ever says no."""
        return True

    def unit(self, build: Callable[[], T]) -> T:
        """Run `build`, whose decisions belong together: a shrinker may drop them all at once."""
        return build()

    def chance(self, odds: float) -> bool:
        return odds >= 1 or (odds > 0 and self.fraction() >= 1 - odds)

    def subset(self, odds: Mapping[T, float]) -> set[T]:
        """Each key, with its own odds."""
        return {key for key in odds if self.chance(odds[key])}

    def between(self, low: int, high: int) -> int:
        return low + self.below(high - low + 1)

    def pick(self, items: Sequence[T]) -> T:
        return items[self.below(len(items))]

    def weighted(self, table: Table[T]) -> T:
        return table.items[bisect.bisect_right(table.bounds, self.position() * table.bounds[-1])]

    def shuffled(self, items: Iterable[T]) -> list[T]:
        rest = list(items)
        return [rest.pop(self.below(len(rest))) for _ in range(len(rest))]


class SeededChooser(Chooser):
    def __init__(self, seed: int, index: int) -> None:
        # A string seed is hashed with SHA-512, and random() is the one method that Python keeps stable.
        self._random = random.Random(f"{seed}/{index}").random

    def below(self, limit: int) -> int:
        return int(self._random() * limit)

    def fraction(self) -> float:
        return self._random()


class StatementChooser(SeededChooser):
    """Each statement has a seed of its own, so one can be written anew and the others stay much the same."""

    def __init__(self, seed: int, statements: Sequence[int] = ()) -> None:
        super().__init__(seed, 0)
        fresh = SeededChooser(seed, 1)
        self._seeds = itertools.chain(statements, iter(lambda: fresh.below(2**32), None))
        self.statements: list[int] = []

    def unit(self, build: Callable[[], T]) -> T:
        self.statements.append(next(self._seeds))
        outer, self._random = self._random, random.Random(self.statements[-1]).random
        try:
            return build()
        finally:
            self._random = outer
