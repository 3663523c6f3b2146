"""The temporary folder, in which workers and their compilers write."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile

from torchtrip.harness.problems import Problem

# Less than a compiler or an export needs. Failures in so little room say nothing about torch.
_LEAST_BYTES = 1 << 20

# Inductor's cache gains about a megabyte a program. Its newest files serve the reduction under way.
_MOST_CACHED_BYTES = 512 << 20
INDUCTOR = "inductor"


def trim_cache(root: str, most_bytes: int = _MOST_CACHED_BYTES) -> None:
    """Removes the oldest files of the cache in a root worker's folder. A user's own cache is elsewhere."""
    files = []
    for folder, _, names in os.walk(os.path.join(root, INDUCTOR)):
        for file in (os.path.join(folder, name) for name in names):
            with contextlib.suppress(OSError):
                status = os.stat(file)
                files.append((status.st_mtime, status.st_size, file))
    kept = 0
    for _, size, file in sorted(files, reverse=True):
        if (kept := kept + size) > most_bytes:
            with contextlib.suppress(OSError):
                os.unlink(file)


def require_room(error: str = "") -> None:
    """A writer that met a full disk may have removed its files since, so its error counts too."""
    folder = tempfile.gettempdir()
    if shutil.disk_usage(folder).free < _LEAST_BYTES or os.strerror(errno.ENOSPC) in error:
        raise Problem(f"the temporary folder {folder} is full. Make room, or name another in TMPDIR.")
