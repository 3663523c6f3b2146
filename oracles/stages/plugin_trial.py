"""Imports plug-ins in forks first, since one that crashes or hangs would take this process with it."""

from __future__ import annotations

import contextlib
import faulthandler
import mmap
import os
import signal
from collections.abc import Sequence
from importlib.metadata import EntryPoint

# A plug-in only declares its stage. Its backend is imported later, through `Stage.imports`.
_SECONDS = 10
_SECONDS_VARIABLE = "TORCHTRIP_PLUGIN_SECONDS"


def fatal_imports(entries: Sequence[EntryPoint]) -> dict[EntryPoint, str]:
    """The entries whose import ends the process or does not finish, each with the reason."""
    given = os.environ.get(_SECONDS_VARIABLE, "")
    seconds = max(1, int(given)) if given.isdecimal() else _SECONDS
    # All start before any is awaited, so that several hangs cost one wait.
    trials = {entry: _start(entry, seconds) for entry in entries}
    reasons = {}
    for entry, (pid, survived) in trials.items():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if survived[0]:
            continue
        if code == -signal.SIGALRM:
            ending = f"did not finish in {seconds} s. Set {_SECONDS_VARIABLE} to wait longer."
        elif code < 0:
            ending = f"crashed: {signal.strsignal(-code)}"
        else:
            ending = f"exited with status {code}"
        reasons[entry] = f"importing {entry.value} {ending}"
    return reasons


def _start(entry: EntryPoint, seconds: int) -> tuple[int, mmap.mmap]:
    """The child's pid, and a shared byte that it sets if it survives: a plug-in may itself exit with 0."""
    survived = mmap.mmap(-1, 1)
    if pid := os.fork():
        return pid, survived
    try:
        # The default action also ends a loop in native code, which a Python handler would not.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(seconds)
        faulthandler.disable()
        for descriptor in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        with contextlib.suppress(Exception, SystemExit):
            entry.load()
        survived[0] = 1
    finally:
        os._exit(1)
