"""NNSmith 0.1.0, in a folder of its own. It runs in our interpreter unless it is given another."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from metering import Usage, measure

from torchtrip.generators.base import cache

# The solver of its day. With z3 5, its probe of `reshape` fails an assertion.
_REQUIREMENTS = ("nnsmith==0.1.0", "z3-solver==4.12.6.0", "setuptools<81", "psutil")
_OURS = Path(sys.executable)


@dataclass(frozen=True)
class PeerRun:
    programs: int
    reports: int
    usage: Usage


def _home(python: Path) -> Path:
    ask = "import importlib.metadata as m, sys; print(m.version('torch'), sys.implementation.cache_tag)"
    versions = "-".join(subprocess.check_output([python, "-c", ask], text=True).split())
    return cache.folder().absolute() / "environments" / f"nnsmith-{versions}"


def install(backend: str, python: Path = _OURS) -> None:
    """`backend` is torchjit or compile."""
    home = _home(python)
    if not (home / "packages" / "nnsmith").exists():
        print(f"Installing NNSmith in {home}", file=sys.stderr)
        uv = shutil.which("uv")
        with_uv = [str(uv), "pip", "install", "--compile-bytecode", "--python", str(python)]
        installer = with_uv if uv else [str(python), "-m", "pip", "install"]
        subprocess.run([*installer, "-q", "--target", str(home / "packages"), *_REQUIREMENTS], check=True)
    if not (stamp := home / f"{backend}.ready").exists():
        # Its first run probes every operator's dtypes and builds Inductor's headers. That is not to be timed.
        shutil.rmtree(first := home / backend, ignore_errors=True)
        run(backend, first, seed=1000, seconds=2, python=python)
        stamp.touch()


def run(
    backend: str,
    folder: Path,
    seed: int,
    seconds: float,
    python: Path = _OURS,
    variables: Mapping[str, str] | None = None,
) -> PeerRun:
    home = _home(python)
    # Inductor's cache starts with its probe of the CPU, as in a campaign, and with no program of this seed.
    if (probed := home / backend / "inductor").exists():
        shutil.copytree(probed, folder / "inductor")
    variables = {
        **(variables or {}),
        "XDG_CACHE_HOME": str(home / "cache"),
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    command = [python, Path(__file__).with_name("peer_fuzz.py"), home / "packages", seconds]
    options = f"fuzz.root=reports fuzz.seed={seed} mgen.max_nodes=10 model.type=torch"
    usage = measure([*command, *options.split(), f"backend.type={backend}"], folder, variables=variables)
    log = (folder / "log").read_text()
    totals = re.search(r"Total (\d+) testcases generated.*Total (\d+) bugs found", log, re.DOTALL)
    if not totals:
        raise SystemExit(f"NNSmith did not finish:\n{log[-2000:]}")
    return PeerRun(int(totals[1]), int(totals[2]), usage)
