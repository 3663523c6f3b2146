"""Runs a campaign's tasks on Dask distributed. Tasks and results hold all they need: no file is shared."""

from __future__ import annotations

import concurrent.futures
import contextlib
import threading
import time
import uuid
from typing import Any

from torchtrip.harness.campaign.pools import Task
from torchtrip.harness.problems import Problem
from torchtrip.harness.workers.interpreters import Interpreters, Setup

_CONNECT_SECONDS = 20
_RECOUNT_SECONDS = 2.0
# If the controller is killed, nobody tells the Dask workers that the campaign is over.
_IDLE_SECONDS = 120.0


class _Lease:
    """One campaign's processes on one Dask worker."""

    def __init__(self, setup: Setup) -> None:
        self.interpreters = Interpreters(setup)
        self.stopping = threading.Event()
        self.tasks = 0
        self.last_used = time.monotonic()


_leases: dict[str, _Lease] = {}
_lock = threading.Lock()


def _run(campaign: str, setup: Setup, task: Task) -> Any:
    with _lock:
        if campaign not in _leases:
            _leases[campaign] = _Lease(setup)
            threading.Thread(target=_end_when_idle, args=(campaign, _leases[campaign]), daemon=True).start()
        lease = _leases[campaign]
        lease.tasks += 1
    try:
        return task(lease.interpreters, lease.stopping.is_set)
    finally:
        with _lock:
            lease.tasks -= 1
            lease.last_used = time.monotonic()


def _end_when_idle(campaign: str, lease: _Lease) -> None:
    while _leases.get(campaign) is lease:
        time.sleep(_IDLE_SECONDS / 10)
        with _lock:
            if not lease.tasks and time.monotonic() - lease.last_used > _IDLE_SECONDS:
                _end(campaign)


def _wind_down(campaign: str) -> None:
    if lease := _leases.get(campaign):
        lease.stopping.set()


def _end(campaign: str) -> None:
    if lease := _leases.pop(campaign, None):
        lease.stopping.set()
        lease.interpreters.close()


class ClusterPool:
    def __init__(self, address: str, setup: Setup) -> None:
        try:
            import distributed
        except ImportError:
            raise Problem("--scheduler needs Dask. Install torchtrip's `dask` extra.") from None
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise Problem(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._address, self._setup = address, setup
        self._campaign = uuid.uuid4().hex
        self._threads, self._counted = 0, 0.0
        self._executor = self._client.get_executor(pure=False)

    @property
    def slots(self) -> int:
        """Workers come and go. With none, one task waits at the scheduler for the first."""
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            if self._client.status != "running":
                raise Problem(f"lost the Dask scheduler at {self._address}")
            try:
                self._threads, self._counted = sum(self._client.nthreads().values()), time.monotonic()
            except OSError as error:
                raise Problem(f"lost the Dask scheduler at {self._address}: {error}") from None
        return max(1, self._threads)

    def submit(self, task: Task) -> concurrent.futures.Future[Any]:
        # The scheduler gives a lost worker's task to another. A closure, since Dask looks inside arguments.
        campaign, setup = self._campaign, self._setup
        future: concurrent.futures.Future[Any] = self._executor.submit(lambda: _run(campaign, setup, task))
        return future

    def wind_down(self) -> None:
        self._tell_workers(_wind_down)

    def close(self) -> None:
        if self._client.status == "closed":
            return
        self._tell_workers(_end)
        with contextlib.suppress(Exception):
            self._client.close(timeout=2)

    def _tell_workers(self, function: Any) -> None:
        # A worker that cannot be reached ends its processes when it has been idle for a while.
        def tell() -> None:
            with contextlib.suppress(Exception):
                self._client.run(function, self._campaign, on_error="ignore")

        messenger = threading.Thread(target=tell, daemon=True)
        messenger.start()
        messenger.join(2)
