"""Reads a data set of calls, which may be longer than memory holds."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")

# These many calls of an iterator are kept. They show which sizes vary, and whether the model keeps state.
_KEPT = 8


class UsedUp(Exception):
    """The data set gave fewer calls than it did before."""


class DataSet(Generic[T]):
    """`read` starts a pass over the calls. It is called once for each pass, and not before the first."""

    def __init__(self, read: Callable[[], Iterable[T]]) -> None:
        self._read = read
        self._rest: Iterator[T] | None = None
        self._most_seen = 0
        self._is_streamed = False

    @functools.cached_property
    def head(self) -> Sequence[T]:
        """The whole of a list or of a short iterator, and the start of a longer one."""
        if isinstance(calls := self._read(), Sequence):
            return calls
        self._rest = iter(calls)
        head = list(itertools.islice(self._rest, _KEPT + 1))
        self._is_streamed = len(head) > _KEPT
        return head

    @property
    def is_streamed(self) -> bool:
        return bool(self.head) and self._is_streamed

    def __iter__(self) -> Iterator[T]:
        if not self.is_streamed:
            yield from self.head
            return
        rest, self._rest, count = self._rest, None, 0
        for count, call in enumerate(itertools.chain(self.head, rest) if rest else self._read(), 1):
            self._most_seen = max(self._most_seen, count)
            yield call
        if count < self._most_seen:
            raise UsedUp(
                f"the data gave {self._most_seen} calls at first, and {count} when it was read again"
            )
