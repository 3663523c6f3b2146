"""NNSmith 0.1.0, in an environment of its own with the same torch as ours."""

from __future__ import annotations

import importlib.metadata
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from metering import Usage, measure

from torchtrip.generators.base import cache


@dataclass(frozen=True)
class PeerRun:
    programs: int
    reports: int
    usage: Usage


def install() -> Path:
    torch = importlib.metadata.version("torch").partition("+")[0]
    folder = cache.folder() / "environments" / f"nnsmith-torch-{torch}"
    python = str(folder / "bin" / "python")
    if not (folder / "installed").exists():
        print(f"Installing NNSmith and torch {torch} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", str(folder)], check=True)
        uv = shutil.which("uv")
        installer = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
        subprocess.run(
            [*installer, "-q", "nnsmith==0.1.0", f"torch=={torch}", "numpy", "setuptools"], check=True
        )
        # Its first run compiles bytecode and probes every operator's dtypes, and neither is to be timed.
        run(folder, folder / "first-run", seed=0, seconds=2)
        (folder / "installed").touch()
    return folder


def run(environment: Path, folder: Path, seed: int, seconds: float) -> PeerRun:
    options = (
        f"fuzz.time={seconds:.0f}s fuzz.root=reports fuzz.seed={seed} model.type=torch backend.type=torchjit"
    )
    usage = measure([environment / "bin" / "nnsmith.fuzz", *options.split(), "mgen.max_nodes=10"], folder)
    log = (folder / "log").read_text()
    totals = re.search(r"Total (\d+) testcases generated.*Total (\d+) bugs found", log, re.DOTALL)
    if not totals:
        raise SystemExit(f"NNSmith did not finish:\n{log[-2000:]}")
    return PeerRun(int(totals[1]), int(totals[2]), usage)
