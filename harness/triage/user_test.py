"""A user's own predicate: a shell command that exits 0 while a candidate is still of interest."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class UserTest:
    command: str
    # The file under reduction. A candidate has its name, and can import its neighbours.
    original: Path
    # The file's own `__main__` block, which the command may rely on.
    main_block: str
    seconds: float
    should_stop: Callable[[], bool]

    def complete(self, source: str) -> str:
        return f"{source.rstrip()}\n\n\n{self.main_block}" if self.main_block else source

    def __call__(self, source: str) -> bool:
        return self.exit_status(source) == 0

    def exit_status(self, source: str) -> int | None:
        """None if it did not end in time."""
        with tempfile.TemporaryDirectory(prefix="torchtrip-") as scratch:
            file = Path(scratch, self.original.name)
            file.write_text(self.complete(source), encoding="utf-8")
            quoted = shlex.quote(str(file))
            search_path = filter(None, (os.environ.get("PYTHONPATH"), str(self.original.parent)))
            process = subprocess.Popen(
                self.command.replace("{}", quoted) if "{}" in self.command else f"{self.command} {quoted}",
                shell=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(search_path)},
            )
            try:
                return self._wait(process)
            finally:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def _wait(self, process: subprocess.Popen[bytes]) -> int | None:
        deadline = time.monotonic() + self.seconds
        while time.monotonic() < deadline and not self.should_stop():
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(0.2)
        return None
