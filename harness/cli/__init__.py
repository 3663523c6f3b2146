"""The `torchtrip` command."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn

import click

from torchtrip.harness.cli.commands import torchtrip
from torchtrip.harness.problems import Problem
from torchtrip.harness.reports.text import plain

# Python's own status for an uncaught error is 1, which here means a finding.
_COULD_NOT = Problem.exit_status


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = torchtrip.main(prog_name="torchtrip", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        status = 2
    except Problem as problem:
        print(f"torchtrip: {plain(str(problem))}", file=sys.stderr)
        status = problem.exit_status
    except (click.Abort, KeyboardInterrupt):
        print("torchtrip: interrupted", file=sys.stderr)
        status = _COULD_NOT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = _COULD_NOT
    except Exception:
        sys.excepthook(*sys.exc_info())
        status = _COULD_NOT
    sys.exit(status)
