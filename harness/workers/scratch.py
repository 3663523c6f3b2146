"""The temporary folder, in which workers and their compilers write."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile

from torchtrip.harness.problems import Problem

# Less than a compiler or an export needs. Failures in so little room say nothing about torch.
_LEAST_BYTES = 1 << 20


def require_room(error: str = "") -> None:
    """A writer that met a full disk may have removed its files since, so its error counts too."""
    folder = tempfile.gettempdir()
    if shutil.disk_usage(folder).free < _LEAST_BYTES or os.strerror(errno.ENOSPC) in error:
        raise Problem(f"the temporary folder {folder} is full. Make room, or name another in TMPDIR.")
