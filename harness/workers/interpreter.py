"""A Python with torch in it: which paths it has, and the parents from which its workers fork."""

from __future__ import annotations

import contextlib
import logging
import os
import shutil
import signal
import sys
import threading
from typing import Any

from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.workers import scratch
from torchtrip.harness.workers.installation import Installation
from torchtrip.harness.workers.process import Limits, Lost, Raised, Worker
from torchtrip.oracles.types import paths, records

SERVICES = "torchtrip.oracles.worker.services"
HURRIED = "torchtrip.oracles.worker.hurried"
# A first import of torch, with nothing compiled or cached yet, can take minutes on a network disk.
_STARTING = Limits(seconds=600)


class Closed(Exception):
    """The interpreter was closed while this thread was using it."""


class _Parent:
    """A worker that has imported what one family of paths needs, and only ever forks."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.worker: Worker | None = None
        self.prepared: set[str] = set()


class Interpreter:
    def __init__(self, python: str | None = None, variables: dict[str, str] | None = None) -> None:
        """Starts importing torch, and returns at once. None is torchtrip's own interpreter."""
        self.python = _locate(python) if python else sys.executable
        self._name = python or self.python
        self._variables = variables or {}
        self.closed = False
        self._lock = threading.RLock()
        self._parents: dict[tuple[str, ...], _Parent] = {}
        self._reasons: dict[tuple[str, str], str | None] = {}
        self._warm: set[str] = set()
        self._installation: Installation | None = None
        self._root = self._start()

    def _start(self) -> Worker:
        try:
            return Worker.start(self.python, self._variables)
        except OSError as error:
            raise Problem(f"cannot start {self._name}: {error.strerror}") from None

    @property
    def installation(self) -> Installation:
        if self._installation is None:
            with self._lock:
                if self._installation is None:
                    self._installation = self._import_torch()
                    for reason in self._installation.ignored_plugins:
                        logging.getLogger("torchtrip").warning("torchtrip: %s", reason)
        return self._installation

    def _import_torch(self) -> Installation:
        try:
            return records.load(Installation, self._root.ask(f"{SERVICES}:describe", _STARTING))
        except Raised as error:
            if error.text == "No module named 'torch'":
                raise BadInput(f"{self._name} has no torch. Install torch 2.3 or newer there.") from None
            raise Problem(f"{self._name} cannot load torch, or has one older than 2.3: {error}") from None
        except Lost as error:
            self.check_open()
            scratch.require_room(error.output)
            raise BadInput(f"{self._name} does not start as a Python with torch: {error}") from None

    @property
    def environment(self) -> dict[str, str]:
        return dict(self.installation.environment)

    def why_unavailable(self, path: str, probe: str = "probe") -> str | None:
        if (path, probe) not in self._reasons:
            try:
                reason = self.ask_about(probe, path)
            except paths.PathError as error:
                reason = f"{error} The stage's package may be missing from this interpreter."
            except (Lost, Raised) as error:
                self.check_open()
                if isinstance(error, Lost) and error.exit_code == -signal.SIGKILL:
                    raise Problem(f"the worker that was loading {path} was killed") from None
                scratch.require_room(str(error))
                reason = f"loading it fails: {error}"
            self._reasons[path, probe] = reason
        return self._reasons[path, probe]

    def ask_about(self, service: str, path: str) -> Any:
        """Ask about a path in a worker that is then thrown away, since a probe may start threads."""
        worker = self.fork_for(path)
        try:
            return worker.ask(f"{SERVICES}:{service}", _STARTING, path=path)
        finally:
            worker.close()

    def family(self, path: str) -> tuple[str, ...]:
        """Paths of one family share workers. XLA stays apart, so that its patches reach no other path."""
        return tuple(self.installation.resolve(path)[0].imports[:1])

    def fork_for(self, path: str) -> Worker:
        return self.fork(self.family(path), f"{SERVICES}:preload", path=path)

    def warm_up(self, path: str) -> None:
        """From now on, new workers for the path start with torch's lazy tables filled."""
        if path not in self._warm:
            # A backend that cannot convert even that model shows it on the first case.
            with contextlib.suppress(Lost, Raised):
                self.fork(self.family(path), f"{HURRIED}:warm_up", path=path).close()
            self._warm.add(path)

    def trim_cache(self) -> None:
        scratch.trim_cache(self._root.scratch)

    def fork(self, family: tuple[str, ...], preparation: str, **arguments: Any) -> Worker:
        """A new worker, whose parent has called `preparation` once."""
        parent = self._parents.setdefault(family, _Parent())
        with parent.lock:
            try:
                return self._fork_from(parent, preparation, arguments)
            except Lost:
                # Something outside, such as the OOM killer, has ended a parent. One new start is worth a try.
                return self._fork_from(parent, preparation, arguments)

    def _fork_from(self, parent: _Parent, preparation: str, arguments: dict[str, Any]) -> Worker:
        if parent.worker is None or not parent.worker.alive:
            parent.worker, parent.prepared = self._fork_root(), set()
        if (key := repr((preparation, arguments))) not in parent.prepared:
            parent.worker.ask(preparation, _STARTING, **arguments)
            parent.prepared.add(key)
        return parent.worker.fork()

    def _fork_root(self) -> Worker:
        with self._lock:
            self.check_open()
            _ = self.installation
            try:
                return self._root.fork()
            except Lost:
                self.check_open()
                self._root = self._start()
                self._import_torch()
                return self._root.fork()

    def check_open(self) -> None:
        if self.closed:
            raise Closed

    def close(self) -> None:
        """Ends every worker at once, also those that other threads are waiting for."""
        self.closed = True
        self._root.close()


def _locate(python: str) -> str:
    """Links are not resolved: a virtual environment's python is one."""
    candidate = os.path.expanduser(python)
    if os.path.isdir(candidate):
        candidate = os.path.join(candidate, "bin", "python")
    if not (found := shutil.which(candidate)):
        raise BadInput(f"cannot run {python}: there is no such executable")
    return os.path.abspath(found)
