"""Runs a command, and measures the CPU time and memory of its whole process tree."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

_POLL_SECONDS = 0.25
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass
class Usage:
    cpu: float = 0.0
    wall: float = 0.0
    # The peak, with pages that processes share counted once.
    gigabytes: float = 0.0
    exit_status: int | None = None


def measure(
    command: Sequence[object],
    folder: Path,
    *,
    until: Callable[[Usage], bool] = lambda usage: False,
    variables: dict[str, str] | None = None,
    weighs_every: float = 5,
) -> Usage:
    """Runs it to its end, or interrupts it once `until` holds. Its output goes to `folder/log`."""
    folder.mkdir(parents=True, exist_ok=True)
    usage, started, weighed = Usage(), time.monotonic(), 0.0
    with open(folder / "log", "w") as log:
        environment = {**os.environ, **_ONE_THREAD, **(variables or {})}
        process = psutil.Popen(
            list(map(str, command)), cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT
        )
        try:
            while process.poll() is None and not until(usage):
                time.sleep(_POLL_SECONDS)
                usage.wall = time.monotonic() - started
                weighed = usage.wall if usage.wall - weighed >= weighs_every else weighed
                _sample(process, usage, weighs=weighed == usage.wall)
        finally:
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal.SIGTERM)
            usage.exit_status = process.wait()
    return usage


def _sample(root: psutil.Process, usage: Usage, weighs: bool) -> None:
    """A process that has ended is in its parent's times, so the living tree holds all the time spent."""
    cpu = memory = 0.0
    with contextlib.suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                cpu += sum(process.cpu_times()[:4])
                memory += process.memory_full_info().pss if weighs else 0
    usage.cpu, usage.gigabytes = max(usage.cpu, cpu), max(usage.gigabytes, memory / 1e9)
