"""The errors that end a command with one message and no traceback."""

from __future__ import annotations


class Problem(Exception):
    """torchtrip could not do the job."""

    exit_status = 3


class BadInput(Problem):
    """The user's arguments or files are at fault."""

    exit_status = 2
