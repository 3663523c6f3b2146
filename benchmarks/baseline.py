"""Takes each mutant as a change by itself, and times `fuzz --baseline` with no other aim."""

from __future__ import annotations

import argparse
import json
import random
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import mutate


def check(
    environment: Path, copy: Path, change: list[mutate.Mutant], folder: Path, flags: list[str]
) -> float | None:
    """Seconds to a finding that fails the run and names the first function of the change."""
    mutant = change[0]
    pythons = "--baseline", environment / "bin/python", "--python", copy / "bin/python"
    command = [sys.executable, "-m", "torchtrip", "fuzz", *map(str, pythons), "--json", "run.json", *flags]
    folder.mkdir()
    with (
        mutate.applied(copy, change),
        open(folder / "log", "w", buffering=1) as log,
        subprocess.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process,
    ):
        for line in process.stdout or ():
            log.write(line)
            # The rest of the budget would change no figure, unless the function has yet to be named.
            if line.startswith("new: ") and len(change) == 1:
                process.send_signal(signal.SIGINT)
    run = json.loads((folder / "run.json").read_text())
    failing = [finding for finding in run["findings"] if finding["fails_run"]]
    blamed = (f for f in failing if f["culprit"][-1].startswith(f"{mutant.file}:{mutant.function}"))
    seconds: float | None = min((finding["first_seen"] for finding in blamed), default=None)
    ran = sum(row["line_runs"] for row in run["changed"])
    outcome = f"{seconds:.0f} s" if seconds else "not named" if failing else "no finding"
    print(f"{mutant.name:36}exit {process.returncode}  {outcome:12}{ran} cases ran the line", flush=True)
    return seconds


def harmless(mutants: list[mutate.Mutant]) -> list[mutate.Mutant]:
    return [mutate.Harmless(**vars(each)) for each in mutants]


def among(mutant: mutate.Mutant, size: int) -> list[mutate.Mutant]:
    """It, and harmless changes to the functions of others."""
    others = {(each.file, each.function): each for each in mutate.load(*mutate.SETS)}
    del others[mutant.file, mutant.function]
    return [mutant, *harmless(random.Random(mutant.name).sample(list(others.values()), size - 1))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path)
    parser.add_argument("names", nargs="+", help=f"of mutants, or {', '.join(mutate.SETS)}")
    parser.add_argument("--time", default="5m")
    parser.add_argument("--jobs", default="2")
    parser.add_argument("--keep", type=Path, help="a new folder for each run's log, report and corpus")
    parser.add_argument("--harmless", action="store_true", help="change the functions, and not what they do")
    parser.add_argument("--among", type=int, default=1, help="how many functions each change has")
    options = parser.parse_args()
    mutants = mutate.load(*options.names)
    environment, flags = options.environment.absolute(), ["--time", options.time, "--jobs", options.jobs]
    with tempfile.TemporaryDirectory(prefix="torchtrip-bench-") as scratch:
        mutate.make_copy(environment, copy := Path(scratch, "changed"))
        (results := options.keep or Path(scratch, "results")).mkdir()
        times = [
            check(environment, copy, among(each, options.among), results / each.name, flags)
            for each in (harmless(mutants) if options.harmless else mutants)
        ]
    found = [seconds for seconds in times if seconds]
    median = f", in a median of {statistics.median(found):.0f} s" if found else ""
    print(f"found and named {len(found)} of {len(times)}{median}")


if __name__ == "__main__":
    main()
