"""Writes that are whole or absent, whenever the process dies and however full the disk is."""

from __future__ import annotations

import contextlib
import os
import re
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


def write_durably(file: Path, text: str | bytes) -> None:
    with open(file, "wb") as stream:
        stream.write(text.encode(errors="backslashreplace") if isinstance(text, str) else text)
        stream.flush()
        os.fsync(stream.fileno())


def replace(file: Path, text: str | bytes, staging: Path | None = None) -> None:
    """The partial file lies in `staging`, on the same file system, or else beside `file`."""
    partial = (staging or file.parent) / f".{uuid.uuid4().hex[:12]}.partial"
    try:
        write_durably(partial, text)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def _descriptor(file: Path) -> int | None:
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", str(file)):
        return int(numbered[1])
    return {"/dev/stdout": 1, "/dev/stderr": 2}.get(str(file))


def is_stream(file: Path) -> bool:
    """A pipe, a device or an open descriptor, where writing replaces nothing."""
    is_special = os.path.exists(file) and not (file.is_file() or file.is_dir())
    return is_special or _descriptor(file) is not None


def write_output(file: Path, text: str) -> None:
    """Write a file that the user named. `outputs.require` has checked it."""
    with explaining(f"write {file}"):
        if is_stream(file):
            # To open /dev/stdout anew would empty the log that it is redirected to.
            descriptor = _descriptor(file)
            target = file if descriptor is None else os.dup(descriptor)
            with open(target, "w", encoding="utf-8", errors="backslashreplace") as stream:
                stream.write(text)
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            replace(file.resolve(), text)
