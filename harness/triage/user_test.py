"""A user's own predicate: a shell command that exits 0 while a candidate is still of interest."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

_FILE = "TORCHTRIP_CASE"
# A command may hand the name to a further shell, where these would be code.
_SPECIAL = re.compile(r"""[$`"'\\;&|<>(){}\n]""")
# Runs $1. When our end of its input closes, however we end, it removes $2 and kills its own process group.
_TIED_TO_US = 'exec 3<&0; (read _ <&3; rm -rf -- "$2"; kill -KILL 0) & exec /bin/sh -c "$1" </dev/null 3<&-'
_PARTS = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|\{\}""", re.DOTALL)


def with_file(command: str) -> str:
    """Each {} becomes a variable, so that the file's path is one word in whatever quotes it stands."""
    variables = {"{": f'"${_FILE}"', '"': f"${{{_FILE}}}", "'": f"""'"${_FILE}"'""", "\\": "{}"}
    if "{}" not in command:
        command += " {}"
    return _PARTS.sub(lambda part: part[0].replace("{}", variables[part[0][0]]), command)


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
            file = Path(scratch, _SPECIAL.sub("_", self.original.name))
            file.write_text(self.complete(source), encoding="utf-8")
            search_path = filter(None, (os.environ.get("PYTHONPATH"), str(self.original.parent)))
            with subprocess.Popen(
                ["/bin/sh", "-c", _TIED_TO_US, "sh", with_file(self.command), scratch],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(search_path), _FILE: str(file)},
            ) as process:
                try:
                    return self._wait(process)
                finally:
                    with contextlib.suppress(OSError):
                        os.killpg(process.pid, signal.SIGKILL)

    def _wait(self, process: subprocess.Popen[bytes]) -> int | None:
        deadline = time.monotonic() + self.seconds
        while time.monotonic() < deadline and not self.should_stop():
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(0.2)
        return None
