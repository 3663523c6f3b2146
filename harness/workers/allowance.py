"""One time limit for all that a thread asks of its workers, however many requests that takes."""

from __future__ import annotations

import contextlib
import contextvars
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Allowance:
    seconds: float
    deadline: float
    # Is told how far the worker says that it has come.
    report: Callable[[str], None]


current: contextvars.ContextVar[Allowance | None] = contextvars.ContextVar("allowance", default=None)


@contextlib.contextmanager
def of(seconds: float, report: Callable[[str], None]) -> Iterator[None]:
    token = current.set(Allowance(seconds, time.monotonic() + seconds, report))
    try:
        yield
    finally:
        current.reset(token)
