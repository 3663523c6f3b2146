"""Keeps what opinfo.py and fragments.py write, once for each set of installed versions."""

from __future__ import annotations

import functools
import hashlib
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import filelock

# Reading OpInfo takes a minute of CPU, and the machine may be very busy.
_TIMEOUT = 900
_READS = {"opinfo": ("torch",), "fragments": ("hypothesmith", "hypothesis", "libcst")}


def folder() -> Path:
    if chosen := os.environ.get("TORCHTRIP_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "torchtrip"


def is_filled() -> bool:
    return all(_file(job).exists() for job in _READS)


def _script(job: str) -> Path:
    return Path(__file__).parents[1] / "catalogue" / f"{job}.py"


def _file(job: str) -> Path:
    return folder() / f"{job}-{_key(_script(job), _READS[job])}.json"


@functools.cache
def load(job: str) -> Any:
    """The output of a job, or None if it cannot be had. A failure is never stored, so it is tried again."""
    script, file = _script(job), _file(job)
    if (stored := _read(file)) is not None:
        return stored
    made = None
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(file.with_suffix(".lock")):
            if (stored := _read(file)) is not None:
                return stored
            if (made := _run(script)) is not None:
                partial = file.with_suffix(".partial")
                partial.write_text(json.dumps(made), encoding="utf-8")
                partial.replace(file)
            return made
    except OSError:
        return made or _run(script)


def _key(script: Path, packages: tuple[str, ...]) -> str:
    versions = [_version(package) for package in packages]
    digest = hashlib.sha256(script.read_bytes() + repr((versions, sys.version_info[:2])).encode())
    return f"{versions[0]}-{digest.hexdigest()[:12]}"


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "absent"


def _read(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None


def _run(script: Path) -> Any:
    # By path and in an empty folder: Hypothesis mines constants from every local module that is imported.
    launch = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    environment = {
        **os.environ,
        "PYTHONHASHSEED": "0",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path if entry),
    }
    try:
        with tempfile.TemporaryDirectory(prefix="torchtrip-") as scratch:
            output = Path(scratch, "output.json")
            command = [sys.executable, "-c", launch, str(script), str(output)]
            done = subprocess.run(
                command, cwd=scratch, env=environment, capture_output=True, timeout=_TIMEOUT
            )
            if done.returncode == 0:
                return _read(output)
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    warnings.warn(
        f"torchtrip's {script.stem} step failed, so programs are less varied: {cause}", stacklevel=2
    )
    return None
