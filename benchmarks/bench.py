"""Measures speed, yield and detection, against NNSmith where it can take part."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import detection
import maintained
import mutation
import peer
from metering import Usage, measure

from torchtrip.harness.workers.interpreters import Interpreters, Setup

PATH = "trace+freeze+optimize"
PARTS = ("speed", "yield", "start-up", "detection", "properties", "lookalikes", "maintained", "culprits")
MAINTAINED_SECONDS = 180
TORCHTRIP = [sys.executable, "-m", "torchtrip"]
LIKE_THE_PEER = ["--paths", PATH, "--ops", "10"]


@dataclass(frozen=True)
class Size:
    seeds: tuple[int, ...]
    speed_seconds: int
    yield_seconds: int
    detection_seconds: int


FULL, QUICK = Size((1, 2, 3), 60, 120, 120), Size((1,), 30, 45, 30)


def side_by_side(*jobs: Callable[[], Any]) -> list[Any]:
    """Two at a time, each on one core."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    # On Linux this pins the calling thread, and whatever it starts.
    with ThreadPoolExecutor(
        len(cores), initializer=lambda: os.sched_setaffinity(0, [cores.pop()])
    ) as threads:
        return list(threads.map(lambda job: job(), jobs))


def fuzz(folder: Path, *arguments: object, **options: Any) -> tuple[dict[str, Any], Usage]:
    usage = measure([*TORCHTRIP, "fuzz", "--json", "run.json", *arguments], folder, **options)
    return json.loads((folder / "run.json").read_text()), usage


def speed(size: Size, scratch: Path) -> None:
    nnsmith = peer.install()
    print(f"\nSpeed: programs per CPU second on {PATH}, 10 operators, {size.speed_seconds} s with start-up")
    flags = [*LIKE_THE_PEER, "--no-minimize", "--time", size.speed_seconds]
    ours, theirs = [], []
    for seed in size.seeds:
        (run, usage), other = side_by_side(
            partial(fuzz, scratch / f"speed-{seed}", *flags, "--seed", seed, "--jobs", 1),
            partial(peer.run, nnsmith, scratch / f"peer-speed-{seed}", seed, size.speed_seconds),
        )
        ours.append(run["cases"] / usage.cpu)
        theirs.append(other.programs / other.usage.cpu)
        print(f"  seed {seed}: torchtrip {ours[-1]:.1f}, NNSmith {theirs[-1]:.1f}")
    print(f"  ratio of the means: {statistics.mean(ours) / statistics.mean(theirs):.2f}")
    measure(
        [*TORCHTRIP, "generate", *LIKE_THE_PEER, "--cases", 400, "--seed", 1, "--out", "."], scratch / "bare"
    )
    measure([sys.executable, Path(__file__).with_name("bare_loop.py"), "."], scratch / "bare")
    print(f"  the same stages in a bare loop: {float((scratch / 'bare/log').read_text().split()[-1]):.1f}")
    one, two = (
        rate_once_started(fuzz(scratch / f"jobs-{jobs}", *flags, "--seed", 1, "--jobs", jobs)[0])
        for jobs in (1, 2)
    )
    print(f"  programs a second by the clock, once started: {one:.1f} with one job, {two:.1f} with two")
    print(f"  two jobs against one: {two / one:.2f}")


def rate_once_started(run: dict[str, Any]) -> float:
    samples = [sample for sample in run["timeline"] if sample["cases"]]
    first, last = samples[0], samples[-2]
    return float((last["cases"] - first["cases"]) / (last["seconds"] - first["seconds"]))


def yield_(size: Size, scratch: Path) -> None:
    budget = size.yield_seconds
    print(f"\nYield: distinct confirmed findings in {budget} CPU seconds, from an empty corpus")
    flags = ["--seed", 1, "--jobs", 1, "--time", budget]
    (run, usage), other = side_by_side(
        partial(fuzz, scratch / "yield", *flags, *LIKE_THE_PEER),
        partial(peer.run, peer.install(), scratch / "peer-yield", 1, budget),
    )
    print(f"  NNSmith: {other.reports} reports, not deduplicated, in {other.usage.cpu:.0f} s")
    print(f"  torchtrip on {PATH}: {confirmed(run)} in {usage.cpu:.0f} s")
    groups = ("default", "all")
    runs = side_by_side(*(partial(fuzz, scratch / group, *flags, "--paths", group) for group in groups))
    for group, (run, usage) in zip(groups, runs, strict=True):
        print(f"  torchtrip on {group} paths: {confirmed(run)} in {usage.cpu:.0f} s")


def confirmed(run: dict[str, Any]) -> int:
    return sum(finding["minimized"] and not finding["flaky"] for finding in run["findings"])


def start_up(size: Size, scratch: Path) -> None:
    print("\nStart-up and memory, with the default paths and two jobs")
    times = []
    for _ in range(5):
        started = time.monotonic()
        subprocess.run([*TORCHTRIP, "--help"], capture_output=True, check=True)
        times.append(time.monotonic() - started)
    print(f"  --help: {statistics.median(times):.2f} s")
    run, usage = fuzz(scratch / "start", "--seed", 1, "--jobs", 2, "--time", 60)
    first = min((f["first_seen"] for f in run["findings"] if f["minimized"]), default=float("inf"))
    print(f"  first minimized finding: {first:.0f} s\n  resident for each job: {usage.gigabytes / 2:.2f} GB")


def detect(size: Size, scratch: Path, only: list[str]) -> None:
    limit = size.detection_seconds
    print(f"\nDetection: CPU seconds to a new entry beside the shipped corpus, with start-up, up to {limit}")
    faults = {name: path for name, path in detection.list_faults().items() if not only or name in only}
    with Interpreters(Setup()) as healthy:

        def job(fault: str) -> bool:
            found = detection.detect(fault, faults[fault], healthy.executors[0], scratch / fault, limit)
            print(f"  {fault:28}{_seconds(found)}  {found.title or faults[fault]}", flush=True)
            return found.cpu is not None

        print(f"  found {sum(side_by_side(*(partial(job, fault) for fault in faults)))} of {len(faults)}")


def properties(size: Size, scratch: Path, only: list[str]) -> None:
    limit, seeds = size.detection_seconds, range(1, 6 if size is FULL else 2)
    print(f"\nThe five properties: CPU seconds to find a fault of each, by seed, up to {limit}")
    faults = {name: path for name, path in detection.list_properties().items() if not only or name in only}
    with Interpreters(Setup()) as healthy:
        for fault, path in faults.items():
            detect = partial(detection.detect, fault, path, healthy.executors[0], limit=limit)
            found = side_by_side(*(partial(detect, scratch / f"{fault}-{seed}", seed=seed) for seed in seeds))
            print(f"  {fault:28}{' '.join(map(_seconds, found))}", flush=True)


def _seconds(found: detection.Detection) -> str:
    return "missed" if found.cpu is None else f"{found.cpu:6.0f}"


def lookalikes(size: Size, scratch: Path, only: list[str]) -> None:
    limit = size.detection_seconds
    print(f"\nLookalikes: `corpus add`, and CPU seconds of an aimed campaign, with start-up, up to {limit}")
    faults = {name: fault for name, fault in detection.list_lookalikes().items() if not only or name in only}
    with Interpreters(Setup()) as healthy:

        def job(name: str) -> tuple[bool, bool]:
            fault, executor = faults[name], healthy.executors[0]
            if not any(detection.SHIPPED.glob(f"{fault.resembles}*")):
                raise SystemExit(f"{name} resembles no entry: none starts with {fault.resembles}")
            kept = detection.is_kept_by_add(name, fault.path, fault.case, executor, scratch / f"{name}-add")
            aim = ("--only-ops", fault.operators)
            found = detection.detect(name, fault.path, executor, scratch / name, limit, aim)
            print(f"  {name:28}{'kept' if kept else 'LOST'} {_seconds(found)}  {found.title}", flush=True)
            return kept, found.cpu is not None

        outcomes = side_by_side(*(partial(job, name) for name in faults))
    kept, reported = (sum(outcome[part] for outcome in outcomes) for part in (0, 1))
    print(f"  of {len(faults)}, `corpus add` kept {kept}, and a campaign reported {reported}")


def culprits(size: Size, scratch: Path, only: list[str]) -> None:
    limit = MAINTAINED_SECONDS
    print(f"\nCulprits: CPU seconds to a new entry on a maintained path, with start-up, up to {limit}")
    faults = {name: fault for name, fault in detection.list_maintained().items() if not only or name in only}
    found = named = 0
    with Interpreters(Setup()) as healthy:
        for name, fault in faults.items():
            seen = detection.detect(
                f"maintained_faults:{name}", fault.path, healthy.executors[0], scratch / name, limit
            )
            culprit = ", ".join(seen.culprit)
            is_right = all(word in culprit for word in fault.culprit)
            found, named = found + (seen.cpu is not None), named + is_right
            print(f"  {name:28}{_seconds(seen)}  {'right' if is_right else 'WRONG'}  {culprit}", flush=True)
    print(f"  of {len(faults)}, {found} were found, and {named} had the right culprit")


def maintained_speed(size: Size, scratch: Path, only: list[str]) -> None:
    with Interpreters(Setup()) as interpreters:
        maintained.report(interpreters, only, scratch, audit=size is FULL)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed and short budgets, for tuning")
    parser.add_argument(
        "--part", action="append", choices=(*PARTS, "mutants"), help="mutants runs only if named"
    )
    parser.add_argument("--path", action="append", default=[], help="time only this maintained path")
    parser.add_argument("--fault", action="append", default=[], help="plant only this fault")
    mutation.add_options(parser)
    arguments = parser.parse_args()
    parts: dict[str, Callable[[Size, Path], None]] = {
        "speed": speed,
        "yield": yield_,
        "start-up": start_up,
        "detection": partial(detect, only=arguments.fault),
        "properties": partial(properties, only=arguments.fault),
        "lookalikes": partial(lookalikes, only=arguments.fault),
        "maintained": partial(maintained_speed, only=arguments.path),
        "culprits": partial(culprits, only=arguments.fault),
        "mutants": lambda size, scratch: mutation.run(arguments, scratch),
    }
    with tempfile.TemporaryDirectory(prefix="torchtrip-bench-") as scratch:
        # The first run on a machine reads torch's operator database. As with NNSmith, that is not timed.
        measure(
            [*TORCHTRIP, "generate", "--cases", 1, "--seed", 0, "--out", "."], Path(scratch) / "first-run"
        )
        for name in arguments.part or PARTS:
            parts[name](QUICK if arguments.quick else FULL, Path(scratch))


if __name__ == "__main__":
    main()
