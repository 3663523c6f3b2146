"""Measures how much of torch/_inductor NNSmith or an older torchtrip runs, as a campaign counts its own."""

from __future__ import annotations

import argparse
import importlib.util
import sys
import time
from pathlib import Path

import peer
from metering import measure

from torchtrip.oracles.diagnose import lines


def run(python: Path, tool: str, folder: Path, seconds: int, jobs: int) -> float:
    """Returns its CPU seconds."""
    slipcover = importlib.util.find_spec("slipcover")
    assert slipcover and slipcover.origin
    (folder / "packages").mkdir(parents=True)
    (folder / "packages/slipcover").symlink_to(Path(slipcover.origin).parent)
    variables = {"INDUCTOR_LINES": str(folder), "PYTHONPATH": str(Path(__file__).absolute().parent / "lines")}
    if tool == "nnsmith":
        peer.install("compile", python)
        return peer.run("compile", folder, 1, seconds, python, variables).usage.cpu
    variables["PYTHONPATH"] += f":{tool}/src"
    options = "--paths", "maintained", "--corpus", f"{tool}/corpus", "--time", seconds, "--jobs", jobs
    command = [sys.executable, "-m", "torchtrip", "fuzz", "--python", python, "--seed", 1, *options]
    return measure(command, folder, variables=variables).cpu


def report(python: Path, folder: Path, started: float, seconds: int) -> None:
    files = next(python.parents[1].glob("lib/*/site-packages")).glob("torch/_inductor/**/*.py")
    places = {(str(file), line) for file in files for line in lines.index(str(file), file.name).places}
    rows = [row.split(" ", 2) for log in folder.glob("*.lines") for row in log.read_text().splitlines()]
    for part in (1 / 12, 1 / 4, 1 / 2, 1):
        seen = {(file, int(line)) for when, line, file in rows if int(when) <= started + part * seconds}
        print(f"After {part * seconds / 60:.0f} minutes: {len(seen & places)} of {len(places)} lines")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path, help="a virtual environment with the torch to measure")
    parser.add_argument("tool", help="nnsmith, or the absolute path of a checkout that may be written to")
    parser.add_argument("folder", type=Path, help="a new one, for the results")
    parser.add_argument("--seconds", type=int, default=3600)
    parser.add_argument("--jobs", type=int, default=2, help="NNSmith has only one")
    given = parser.parse_args()
    python, folder = given.environment.absolute() / "bin/python", given.folder.absolute()
    cpu = run(python, given.tool, folder, given.seconds, given.jobs)
    print(f"{cpu:.0f} CPU seconds")
    report(python, folder, time.time() - given.seconds, given.seconds)


if __name__ == "__main__":
    main()
