"""Writes that are whole or absent, whenever the process dies and however full the disk is."""

from __future__ import annotations

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from torchtrip.harness.problems import Problem


@contextlib.contextmanager
def explaining(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Problem(f"cannot {action}: {error.strerror or error}") from None


def write_durably(file: Path, text: str) -> None:
    with open(file, "w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        stream.write(text)
        stream.flush()
        os.fsync(stream.fileno())


def replace(file: Path, text: str, staging: Path | None = None) -> None:
    """The partial file lies in `staging`, on the same file system, or else beside `file`."""
    partial = (staging or file.parent) / f".{uuid.uuid4().hex[:12]}.partial"
    try:
        write_durably(partial, text)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def write_output(file: Path, text: str) -> None:
    """Write a file that the user named. It may be a pipe or a device, such as /dev/stdout."""
    with explaining(f"write {file}"):
        if file.is_symlink() or (file.exists() and not file.is_file()):
            file.write_text(text, encoding="utf-8", errors="backslashreplace")
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            replace(file, text)
