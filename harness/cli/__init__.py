"""The `torchtrip` command."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import sys
import traceback
from typing import NoReturn

import click

from torchtrip.harness.cli.commands import torchtrip
from torchtrip.harness.problems import Problem
from torchtrip.harness.reports.text import for_a_log

# Python's own status for an uncaught error is 1, which here means a finding.
_COULD_NOT = Problem.exit_status


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = _run()
    try:
        sys.stdout.flush()
    except OSError as error:
        status = _output_failed(error, status)
    # Only a command that has printed has imported this.
    for failure in getattr(sys.modules.get(f"{__name__}.terminal"), "failures", ()):
        status = _output_failed(failure, status)
    sys.exit(status)


def _run() -> int:
    try:
        return int(torchtrip.main(prog_name="torchtrip", standalone_mode=False) or 0)
    except click.ClickException as error:
        with contextlib.suppress(OSError):
            error.show()
        return 2
    except Problem as problem:
        _complain(str(problem))
        return problem.exit_status
    except (click.Abort, KeyboardInterrupt):
        _complain("interrupted")
    except SystemExit as error:
        # Click exits with 1 on a closed pipe, and with 0 after it has completed a word for the shell.
        return _COULD_NOT if error.code else 0
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            _complain(str(error))
        else:
            _complain("please report this error:\n" + "".join(traceback.format_exception(error)))
    return _COULD_NOT


def _output_failed(error: OSError, status: int) -> int:
    """A finding still matters more. A reader that has left wanted no more."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if isinstance(error, BrokenPipeError):
        return status
    _complain(f"cannot write the output: {error.strerror}")
    return status or _COULD_NOT


def _complain(text: str) -> None:
    try:
        print(for_a_log(f"torchtrip: {text}"), file=sys.stderr, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
