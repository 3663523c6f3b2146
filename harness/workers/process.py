"""One worker process: ask it things, and survive its death."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import IO, Any

import psutil

import torchtrip
from torchtrip.harness.workers import lending
from torchtrip.harness.workers.allowance import Allowance
from torchtrip.harness.workers.output import Output
from torchtrip.harness.workers.scratch import headers
from torchtrip.oracles.worker.channel import Channel
from torchtrip.oracles.worker.steps import Steps

_SERVER = "torchtrip.oracles.worker.server"
# A process can touch a few hundred megabytes in this time, which bounds how far it overshoots its limit.
_POLL_SECONDS = 0.1

# Loads this one package by its path: the folder around it may hold another torch.
_BOOTSTRAP = f"""\
import sys
if sys.version_info < (3, 10):
    sys.exit("it is Python %d.%d, and torchtrip needs 3.10 or newer" % sys.version_info[:2])
sys.path[:] = filter(None, sys.path)
import importlib.util
spec = importlib.util.spec_from_file_location("torchtrip", sys.argv[1])
sys.modules["torchtrip"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["torchtrip"])
importlib.import_module("{_SERVER}").serve_root(int(sys.argv[2]), *sys.argv[3:])
"""
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")

_meter = threading.local()


def cpu_seconds() -> float:
    """The CPU time of this thread, and of all that workers have done for it."""
    return time.thread_time() + float(getattr(_meter, "seconds", 0.0))


def _charge(seconds: float) -> None:
    _meter.seconds = getattr(_meter, "seconds", 0.0) + seconds


def _shared_memory() -> IO[bytes]:
    """A mapped file on a full disk gives SIGBUS when it is written to, so on Linux this has no disk."""
    return open(os.memfd_create("steps"), "r+b") if sys.platform == "linux" else tempfile.TemporaryFile()


@dataclass(frozen=True)
class Limits:
    seconds: float = float("inf")
    gigabytes: float = float("inf")
    allowance: Allowance | None = None


class Lost(Exception):
    """The worker died, or was killed for passing a limit."""

    def __init__(self, limit: str | None, exit_code: int | None, output: str, steps: Steps | None) -> None:
        super().__init__(output.strip().rpartition("\n")[2] or f"exit code {exit_code}")
        # `limit` is "time", "memory" or None. `exit_code` is None if its parent has gone too.
        self.limit, self.exit_code, self.output = limit, exit_code, output
        self.step, self.left_eager = (steps.last, steps.left_eager) if steps else (None, False)
        self.seconds_in_step = steps.seconds_in_last if steps else 0.0
        # The finding for which it was looking for an excuse.
        self.standing = steps.standing if steps else None


class Raised(Exception):
    """The function that the worker ran raised."""

    def __init__(self, name: str, text: str, traceback: str) -> None:
        super().__init__(f"{name}: {text}")
        self.name, self.text, self.traceback = name, text, traceback


class Worker:
    def __init__(
        self,
        connection: socket.socket,
        errors: Output,
        pid: int,
        reap: Callable[[], int | None],
        steps: Steps | None = None,
    ):
        self._channel, self._errors, self._reap, self._steps = Channel(connection), errors, reap, steps
        self._lock = threading.RLock()
        self.pid = pid
        self.alive = True
        # Only a root has one. Its descendants' folders are inside.
        self.scratch = ""

    @classmethod
    def start(cls, python: str, variables: dict[str, str]) -> Worker:
        """A root worker. It has a session of its own, so that Ctrl-C reaches only the controller."""
        ours, theirs = socket.socketpair()
        errors = Output()
        scratch = os.path.join(tempfile.gettempdir(), f"torchtrip-{uuid.uuid4().hex[:12]}")
        arguments = [torchtrip.__file__, str(theirs.fileno()), scratch, headers(), *lending.locations()]
        with theirs, open(errors.descriptor, "wb") as writing:
            process = subprocess.Popen(
                [python, "-c", _BOOTSTRAP, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=writing,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env={**os.environ, **_ONE_THREAD, "PYTHONHASHSEED": "0", **variables},
            )

        def reap() -> int:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            code = process.wait()
            shutil.rmtree(scratch, ignore_errors=True)
            return code

        root = cls(ours, errors, process.pid, reap)
        root.scratch = scratch
        return root

    def fork(self) -> Worker:
        ours, theirs = socket.socketpair()
        errors = Output()
        with theirs, open(errors.descriptor, "wb") as writing, _shared_memory() as shared:
            steps = Steps(shared.fileno())
            pid = self.ask(
                f"{_SERVER}:fork", descriptors=[theirs.fileno(), writing.fileno(), shared.fileno()]
            )

        def reap() -> int | None:
            with contextlib.suppress(Lost):
                return int(self.ask(f"{_SERVER}:reap", pid=pid))
            return None

        return Worker(ours, errors, pid, reap, steps)

    def ask(
        self, function: str, limits: Limits = Limits(), descriptors: Sequence[int] = (), **arguments: Any
    ) -> Any:
        """Call `module:function` in the worker. Raises Lost or Raised."""
        with self._lock:
            if not self.alive:
                raise Lost(None, None, "", None)
            self._errors.clear()
            if self._steps:
                self._steps.clear()
            started = time.monotonic()
            with contextlib.suppress(OSError):
                # If it is dead, the wait below says how it died.
                self._channel.send({"function": function, "arguments": arguments}, descriptors)
            while True:
                try:
                    reply = self._channel.receive(_POLL_SECONDS)
                    break
                except TimeoutError:
                    if self.gigabytes() > limits.gigabytes:
                        raise self._lose("memory", started) from None
                    if (shared := limits.allowance) and self._steps:
                        shared.report(self._steps.progress)
                    if time.monotonic() > (shared.deadline if shared else started + limits.seconds):
                        raise self._lose("time", started) from None
                except (EOFError, OSError, ValueError):
                    raise self._lose(None, started) from None
            if reply["retires"]:
                self.close()
        _charge(reply["cpu"])
        if "error" in reply:
            raise Raised(reply["error"], reply["text"], reply["traceback"])
        return reply["value"]

    @functools.cached_property
    def _process(self) -> psutil.Process:
        return psutil.Process(self.pid)

    def gigabytes(self) -> float:
        try:
            return float(self._process.memory_info().rss / 1e9)
        except psutil.Error:
            return 0.0

    def _lose(self, limit: str | None, started: float) -> Lost:
        _charge(time.monotonic() - started)
        exit_code = self.close(with_children=True)
        return Lost(limit, exit_code, self._errors.last_words(), self._steps)

    def kill(self, with_children: bool = False) -> None:
        """End the process without waiting for a request that another thread has under way."""
        if not self.alive:
            return
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self.pid)
            # Finding children reads every process, so it is done only where a compiler may be left running.
            for victim in (process, *(process.children(recursive=True) if with_children else ())):
                victim.kill()

    def close(self, with_children: bool = False) -> int | None:
        self.kill(with_children)
        with self._lock:
            if not self.alive:
                return None
            self.alive = False
            self._channel.close()
            return self._reap()
