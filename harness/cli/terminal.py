"""Prints. All text goes through here, so that no escape or markup in a case's text takes effect."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console, RenderableType
from rich.live import Live
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from torchtrip.harness import files
from torchtrip.harness.reports.text import for_a_log, one_line

_STYLES = {
    **dict.fromkeys(("pass", "passes", "fixed", "works"), "green"),
    **dict.fromkeys(("finding", "new", "regressed", "invalid", "fails"), "bold red"),
    **dict.fromkeys(("unsupported", "inconclusive", "known"), "yellow"),
    **dict.fromkeys(("unavailable", "skipped"), "dim"),
}
# A log gets a line this often at first, and then ever more rarely.
_LOG_SECONDS = 10.0

_output = Console(highlight=False, soft_wrap=True)
_errors = Console(stderr=True, highlight=False, soft_wrap=True)


# Why standard output could not be written, where the reader did not just leave.
failures: list[OSError] = []


def _print(console: Console, content: RenderableType, soft_wrap: bool = True) -> None:
    """Work goes on when the reader has gone, as `tee` does at Ctrl-C. Rich exits on a broken pipe."""
    try:
        console.print(content, soft_wrap=soft_wrap)
    except (OSError, SystemExit) as error:
        if isinstance(error, OSError) and not (console.stderr or isinstance(error, BrokenPipeError)):
            failures.append(error)
        console.quiet = True
        # What is still buffered would fail again when Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2 if console.stderr else 1)


def say(text: str = "", style: str = "") -> None:
    _print(_output, Text(for_a_log(text), style))


def verbatim(text: str) -> None:
    """With its tabs and trailing spaces."""
    _print(_output, Segments([Segment(for_a_log(text))]))


def warn(text: str) -> None:
    _print(_errors, Text(for_a_log(f"torchtrip: {text}"), "yellow"))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A terminal folds the last column. A pipe gets one line a row, for grep."""
    cells = [[for_a_log(one_line(str(cell))) for cell in row] for row in rows]
    if not _output.is_terminal or len(cells) > 200:
        widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in (headings, *cells))
        verbatim("\n".join(lines) + "\n")
        return
    grid = Table(box=None, pad_edge=False)
    for heading in headings:
        grid.add_column(Text(heading), overflow="fold")
    for row in cells:
        grid.add_row(*(Text(cell, _STYLES.get(cell.partition(" (")[0], "")) for cell in row))
    _print(_output, grid, soft_wrap=False)


class Progress:
    """A live line in a terminal, and plain periodic lines in a log."""

    def __init__(self) -> None:
        self._live = Live(Text(), console=_errors, transient=True, redirect_stdout=_output.is_terminal)
        self._started = self._logged = time.monotonic()

    def __enter__(self) -> Progress:
        if _errors.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if _errors.is_terminal:
            self._live.stop()

    def update(self, line: str) -> None:
        now = time.monotonic()
        if _errors.is_terminal:
            self._live.update(Text(one_line(line), "cyan"))
        elif now - self._logged >= max(_LOG_SECONDS, (now - self._started) / 20):
            self._logged = now
            self.note(line)

    def note(self, line: str) -> None:
        _print(_errors, Text(for_a_log(one_line(line))))


@contextlib.contextmanager
def catching_interrupts() -> Iterator[threading.Event]:
    """Ctrl-C, SIGTERM and SIGHUP set the event, so that the work can stop at a point of its choosing."""
    interrupted = threading.Event()
    # One that is ignored, as under nohup, stays so.
    signals = [
        s
        for s in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if s != signal.SIGHUP or not signal.getsignal(s)
    ]
    before = [signal.signal(number, lambda *_: interrupted.set()) for number in signals]
    try:
        yield interrupted
    finally:
        for number, handler in zip(signals, before, strict=True):
            signal.signal(number, handler)


def write_json(file: Path | None, fields: dict[str, Any]) -> None:
    if file:
        files.write_output(file, json.dumps({"format": 1, **fields}, indent=1) + "\n")
