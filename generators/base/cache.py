"""Keeps what the scripts in catalogue/ write, for as long as what they read stays the same."""

from __future__ import annotations

import hashlib
import importlib.metadata
import importlib.util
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
# The build's operators and their gradients. Its version is left out, since each commit has another.
_ATEN = ("torchgen/packaged/ATen/native/*.yaml", "torchgen/packaged/autograd/derivatives.yaml")
_SAMPLES = (
    *_ATEN,
    *(f"torch/testing/_internal/common_{name}.py" for name in ("methods_invocations", "modules")),
    *("torch/testing/_internal/opinfo/**/*.py", "torch/nn/functional.py", "torch/nn/modules/*.py"),
    "torchtrip/generators/catalogue/aten_call.py",
)
# For each job: packages, which count by their version, and patterns of a package's files.
_READS = {
    "opinfo": _SAMPLES,
    "aten_samples": _SAMPLES,
    "fragments": ("hypothesmith", "hypothesis", "libcst"),
    "python_values": ("hypothesis",),
    "expression_forms": ("hypothesmith", "hypothesis", "lark"),
}

_loaded: dict[str, Any] = {}
_failures: list[str] = []


def folder() -> Path:
    if chosen := os.environ.get("TORCHTRIP_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "torchtrip"


def is_filled() -> bool:
    return all(_file(job).exists() for job, reads in _READS.items() if reads is _SAMPLES)


def drawn() -> dict[str, Any]:
    """The outputs of the jobs that need Hypothesis, which the build under test may lack."""
    return {job: load(job) for job, reads in _READS.items() if "hypothesis" in reads}


def accept(outputs: dict[str, Any]) -> None:
    _loaded.update(outputs)


def failures() -> list[str]:
    """For the controller to show, since nobody sees a worker's warnings."""
    return _failures


def _script(job: str) -> Path:
    return Path(__file__).parents[1] / "catalogue" / f"{job}.py"


def _file(job: str) -> Path:
    return folder() / f"{job}-{_key(_script(job), _READS[job])}.json"


def load(job: str) -> Any:
    """The output of a job, or None if it cannot be had. A failure is never stored, so it is tried again."""
    if job not in _loaded:
        _loaded[job] = _stored_or_made(job)
    return _loaded[job]


def _stored_or_made(job: str) -> Any:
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


def _key(script: Path, reads: tuple[str, ...]) -> str:
    digest = hashlib.sha256(script.read_bytes())
    for package, _, pattern in (each.partition("/") for each in reads):
        files = sorted(file for root in _folders(package) for file in root.glob(pattern)) if pattern else []
        digest.update(b"".join(map(Path.read_bytes, files)) or _version(package).encode())
    return digest.hexdigest()[:12]


def _folders(package: str) -> list[Path]:
    spec = importlib.util.find_spec(package)
    return [Path(each).absolute() for each in (spec and spec.submodule_search_locations) or ()]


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
            # The build under test need not have torchtrip installed.
            Path(scratch, "torchtrip").symlink_to(_folders("torchtrip")[0])
            command = [sys.executable, "-c", launch, str(script), str(output)]
            done = subprocess.run(
                command, cwd=scratch, env=environment, capture_output=True, timeout=_TIMEOUT
            )
            if done.returncode == 0:
                return _read(output)
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    _failures.append(f"the {script.stem} step failed, so programs are much less varied: {cause}")
    warnings.warn(f"torchtrip: {_failures[-1]}", stacklevel=2)
    return None
