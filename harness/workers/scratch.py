"""The folders in which workers and their compilers write."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from torchtrip.generators.base import cache
from torchtrip.harness.problems import Problem

# Less than a compiler or an export needs. Failures in so little room say nothing about torch.
_LEAST_BYTES = 1 << 20

# Inductor's cache gains about a megabyte a program. Its newest files serve the reduction under way.
_MOST_CACHED_BYTES = 512 << 20
INDUCTOR = "inductor"
# One torch has up to seven headers of 150 MB, and each takes 15 s to build.
_MOST_HEADER_BYTES, _STALE_SECONDS = 2 << 30, 120


def trim_cache(root: str, most_bytes: int = _MOST_CACHED_BYTES) -> None:
    """Of the cache in a root worker's folder. A user's own cache is elsewhere."""
    walk = os.walk(os.path.join(root, INDUCTOR))
    _remove_oldest((os.path.join(folder, name) for folder, _, names in walk for name in names), most_bytes)


def headers(most_bytes: int = _MOST_HEADER_BYTES) -> str:
    """The folder that keeps Inductor's precompiled headers between commands. Empty if none can be written."""
    folder = cache.folder().absolute() / "headers"
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        _remove_oldest(folder.glob("*.?ch"), most_bytes)
        for file in folder.glob("*.gch"):
            with open(file, "rb") as stream:
                # g++ marks it as whole last. torch would never build one again that a kill has cut short.
                if stream.read(4) != b"gpch" and time.time() - file.stat().st_mtime > _STALE_SECONDS:
                    file.unlink()
    return str(folder) if os.access(folder, os.W_OK) else ""


def _remove_oldest(candidates: Iterable[str | Path], most_bytes: int) -> None:
    files, kept = [], 0
    for file in map(str, candidates):
        with contextlib.suppress(OSError):
            status = os.stat(file)
            files.append((status.st_mtime, status.st_size, file))
    for _, size, file in sorted(files, reverse=True):
        if (kept := kept + size) > most_bytes:
            with contextlib.suppress(OSError):
                os.unlink(file)


def require_room(error: str = "") -> None:
    """A writer that met a full disk may have removed its files since, so its error counts too."""
    folder = tempfile.gettempdir()
    if shutil.disk_usage(folder).free < _LEAST_BYTES or os.strerror(errno.ENOSPC) in error:
        raise Problem(f"the temporary folder {folder} is full. Make room, or name another in TMPDIR.")
