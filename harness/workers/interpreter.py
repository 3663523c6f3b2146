"""A Python with torch in it: which paths it has, and the parents from which its workers fork."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import shutil
import signal
import sys
import threading
from collections.abc import Mapping
from typing import Any

from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.workers import scratch
from torchtrip.harness.workers.build import Build
from torchtrip.harness.workers.process import Limits, Lost, Raised, Worker
from torchtrip.oracles.types import paths, records

SERVICES = "torchtrip.oracles.worker.services"
# A first import of torch, with nothing compiled or cached yet, can take minutes on a network disk.
_STARTING = Limits(seconds=600)
_NO_GPU = "no GPU"


class Closed(Exception):
    """The interpreter was closed while this thread was using it."""


class _Parent:
    """A worker that has imported what one family of paths needs, and only ever forks."""

    def __init__(self, sees_gpu: bool) -> None:
        self.lock = threading.Lock()
        self.worker: Worker | None = None
        # In order, each preparation with its arguments.
        self.prepared: dict[str, tuple[str, dict[str, Any]]] = {}
        if not sees_gpu:
            self.prepared[_NO_GPU] = f"{SERVICES}:hide_gpu", {}


class Interpreter:
    def __init__(self, python: str | None = None, variables: dict[str, str] | None = None) -> None:
        """Starts importing torch, and returns at once. None is torchtrip's own interpreter."""
        self.python = _locate(python) if python else sys.executable
        self._name = python or self.python
        self._variables = variables or {}
        self.closed = False
        self._lock = threading.RLock()
        self._parents: dict[tuple[str, ...], _Parent] = {}
        self._reasons: dict[tuple[str, bool], str | None] = {}
        # The paths for which new workers start with torch's lazy tables filled.
        self.warm: frozenset[str] = frozenset()
        # Those for which they can measure lines too.
        self.probed: frozenset[str] = frozenset()
        self._build: Build | None = None
        self._root = self._start()

    def _start(self) -> Worker:
        try:
            return Worker.start(self.python, self._variables)
        except OSError as error:
            raise Problem(f"cannot start {self._name}: {error.strerror}") from None

    @property
    def build(self) -> Build:
        """The first use waits for the import of torch."""
        with self._lock:
            if self._build is None:
                self._build = self._import_torch()
                for reason in self._build.ignored_plugins:
                    logging.getLogger("torchtrip").warning("torchtrip: %s", reason)
            return self._build

    def _import_torch(self) -> Build:
        try:
            return records.load(Build, self._root.ask(f"{SERVICES}:describe", _STARTING))
        except Raised as error:
            if error.text == "No module named 'torch'":
                raise BadInput(f"{self._name} has no torch. Install torch 2.3 or newer there.") from None
            raise Problem(f"{self._name} cannot load torch, or has one older than 2.3: {error}") from None
        except Lost as error:
            self.check_open()
            scratch.require_room(error.output)
            raise BadInput(f"{self._name} does not start as a Python with torch: {error}") from None

    def why_unavailable(self, path: str, loads_only: bool = False) -> str | None:
        if (path, loads_only) not in self._reasons:
            self._reasons[path, loads_only] = self._probe(path, loads_only)
        return self._reasons[path, loads_only]

    def _probe(self, path: str, loads_only: bool) -> str | None:
        try:
            # This worker is thrown away, since a probe may start threads.
            with contextlib.closing(self.fork_for(path)) as worker:
                reason: str | None = worker.ask(
                    f"{SERVICES}:probe", _STARTING, path=path, loads_only=loads_only
                )
                return reason
        except paths.PathError as error:
            return f"{error} The stage's package may be missing from this interpreter."
        except (Lost, Raised) as error:
            self.check_open()
            if isinstance(error, Lost) and error.exit_code == -signal.SIGKILL:
                raise Problem(f"the worker that was loading {path} was killed") from None
            scratch.require_room(str(error))
            return f"loading it fails: {error}"

    @functools.cached_property
    def _has_gpu(self) -> bool:
        # This worker is thrown away, since to ask is to start the driver.
        with contextlib.closing(self._fork_root()) as worker:
            return bool(worker.ask(f"{SERVICES}:has_gpu", _STARTING))

    def family(self, path: str, warm: bool = False) -> tuple[str, ...]:
        """Paths of one family share workers. XLA stays apart, so that its patches reach no other path.

        A warm-up starts CUDA if it sees a GPU, even for a model on the CPU, and then no fork can use it or
        compile at all. So a parent that is warmed up sees none, unless its paths are on the GPU.
        """
        is_blind = warm and not paths.Path(path).parts[0].options.get("device") and self._has_gpu
        return (*self.build.resolve(path)[0].imports[:1], *[_NO_GPU] * is_blind)

    def fork_for(self, path: str, warm: bool = False) -> Worker:
        return self.fork(self.family(path, warm), f"{SERVICES}:preload", path=path)

    def warm_up(self, path: str, probes: bool = False, watched: Mapping[str, str] = {}) -> None:
        """With `probes`, it readies the path for measuring lines, in the `watched` files too."""
        if path in self.warm and (not probes or path in self.probed):
            return
        family = self.family(path, warm=True)
        # A backend that cannot convert even the tiny model shows it on the first case.
        with contextlib.suppress(Lost, Raised):
            self.fork(family, f"{SERVICES}:preload", path=path, warm=True).close()
        if probes:
            try:
                self.fork(family, f"{SERVICES}:prepare_probes", path=path, watched=watched).close()
            except (Lost, Raised) as error:
                self.check_open()
                raise Problem(
                    f"cannot measure coverage on {path}, which --no-guide leaves out: {error}"
                ) from None
        with self._lock:
            self.warm |= {path}
            self.probed |= frozenset([path] if probes else [])

    def trim_cache(self) -> None:
        scratch.trim_cache(self._root.scratch)

    def fork(self, family: tuple[str, ...], preparation: str, **arguments: Any) -> Worker:
        """A new worker, whose parent has called `preparation` once."""
        parent = self._parents.setdefault(family, _Parent(sees_gpu=_NO_GPU not in family))
        with parent.lock:
            try:
                return self._fork_from(parent, preparation, arguments)
            except Lost:
                # Something outside, such as the OOM killer, has ended a parent. One new start is worth a try.
                return self._fork_from(parent, preparation, arguments)

    def _fork_from(self, parent: _Parent, preparation: str, arguments: dict[str, Any]) -> Worker:
        if parent.worker is None or not parent.worker.alive:
            parent.worker, earlier, parent.prepared = self._fork_root(), parent.prepared, {}
            # Its workers are still taken to be warm, and to have probes.
            for name, given in earlier.values():
                self._fork_from(parent, name, given).close()
        if (key := repr((preparation, arguments))) not in parent.prepared:
            parent.worker.ask(preparation, _STARTING, **arguments)
            parent.prepared[key] = preparation, arguments
        return parent.worker.fork()

    def _fork_root(self) -> Worker:
        with self._lock:
            self.check_open()
            _ = self.build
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
