"""Makes a half-written statement easy to take back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Reject(Exception):
    """The statement being written does not fit here. Whoever attempted it tries another."""


def require(condition: object) -> None:
    if not condition:
        raise Reject


class Journal:
    """Every change to a program goes through here."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def append(self, items: list[T], item: T) -> None:
        items.append(item)
        self._undo.append(items.pop)

    def assign(self, holder: Any, field: str, value: Any) -> None:
        before = getattr(holder, field)
        setattr(holder, field, value)
        self._undo.append(lambda: setattr(holder, field, before))

    def on_rejection(self, undo: Callable[[], object]) -> None:
        self._undo.append(undo)

    def first_of(self, tries: int, build: Callable[[], T]) -> T:
        """What the first accepted try of `build` returns. Rejected tries leave no trace."""
        mark = len(self._undo)
        for _ in range(tries):
            try:
                return build()
            except Reject:
                while len(self._undo) > mark:
                    self._undo.pop()()
        raise Reject

    def attempt(self, build: Callable[[], object], tries: int = 1) -> bool:
        try:
            self.first_of(tries, build)
        except Reject:
            return False
        return True
