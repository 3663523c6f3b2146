"""Where tasks run."""

from __future__ import annotations

import concurrent.futures
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from torchtrip.harness.workers.interpreters import Interpreters

# Given the interpreters, and a function that says when to stop. It holds all else that it needs, and pickles.
Task = Callable[[Interpreters, Callable[[], bool]], Any]


@dataclass(frozen=True)
class Assignment:
    task: Task
    # The paths whose time it costs.
    paths: tuple[str, ...]
    record: Callable[[Any], None]


class Pool(Protocol):
    @property
    def slots(self) -> int:
        """How many tasks to keep under way."""

    def submit(self, task: Task) -> concurrent.futures.Future[Any]: ...

    def wind_down(self) -> None:
        """Ask the tasks under way to return what they have."""

    def close(self) -> None:
        """End the tasks under way at once."""


class LocalPool:
    """One thread for each job. The threads only wait: worker processes do the work."""

    def __init__(self, interpreters: Interpreters, jobs: int) -> None:
        self.slots = jobs
        self._interpreters = interpreters
        self._stopping = threading.Event()
        self._threads = concurrent.futures.ThreadPoolExecutor(jobs)

    def submit(self, task: Task) -> concurrent.futures.Future[Any]:
        return self._threads.submit(task, self._interpreters, self._stopping.is_set)

    def wind_down(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        self._stopping.set()
        self._interpreters.close()
        self._threads.shutdown(cancel_futures=True)
