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
from collections.abc import Callable, Sequence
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

from torchtrip.harness import reducer
from torchtrip.harness.workers.interpreters import Interpreters, Setup

PATH = "trace+freeze+optimize"
PARTS = ("speed", "yield", "start-up", "detection", "properties", "lookalikes", "maintained", "culprits")
MAINTAINED_SECONDS = 180
TORCHTRIP = [sys.executable, "-m", "torchtrip"]
LIKE_THE_PEER = ["--paths", PATH, "--ops", "10"]
TEN = ("--ops", "10")
# Any option of the generator keeps the seed pool and the catalogues out, and this one changes no length.
ANY_LENGTH = ("--disable", "sweep")
# As NNSmith's programs are.
ONE_CALL = (*TEN, "--enable", "no-grad", "--disable", "gradients,later-calls,graph-breaks,value-branches")
# By NNSmith's backend, what is set beside it: a path, its programs in words, and their options.
RACES = {
    "compile": (
        ("compile", "10 operators", TEN),
        ("compile:codegen=triton", "10 operators", TEN),
        ("compile", "10 operators, one call, inference", ONE_CALL),
        ("compile", "a campaign's length", ANY_LENGTH),
    ),
    "torchjit": ((PATH, "10 operators", TEN),),
}


@dataclass(frozen=True)
class Size:
    seeds: tuple[int, ...]
    speed_seconds: int
    inductor_seconds: int
    yield_seconds: int
    detection_seconds: int


FULL, QUICK = Size((1, 2, 3), 60, 300, 120, 120), Size((1,), 45, 100, 45, 30)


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
    print("\nSpeed: programs and operators a CPU second, with start-up, and against NNSmith's programs")
    with Interpreters(Setup()) as interpreters:
        reasons = {
            p: interpreters.executors[0].why_unavailable(p) for rows in RACES.values() for p, *_ in rows
        }
    for path, reason in reasons.items():
        if reason:
            print(f"  {path} is left out: {reason}")
    for backend, rows in RACES.items():
        if rows := tuple(row for row in rows if not reasons[row[0]]):
            race(backend, rows, size, scratch / backend)
    if size is FULL and not reasons[PATH]:
        limits(size, scratch)


def race(backend: str, rows: Sequence[tuple[str, str, tuple[str, ...]]], size: Size, scratch: Path) -> None:
    seconds = size.inductor_seconds if backend == "compile" else size.speed_seconds
    peer.install(backend)
    # This builds Inductor's headers, which is not timed for NNSmith either.
    fuzz(scratch / "first", "--paths", rows[0][0], "--cases", 1, "--seed", 0, "--no-minimize")

    def theirs(seed: int) -> float:
        run = peer.run(backend, scratch / f"peer-{seed}", seed, seconds)
        print(f"  (NNSmith made {run.reports} reports on {run.programs} programs)", flush=True)
        return run.programs / run.usage.cpu

    def ours(number: int, seed: int) -> float:
        path, _, options = rows[number]
        flags = "--paths", path, *options, "--no-minimize", "--time", seconds, "--seed", seed, "--jobs", 1
        run, usage = fuzz(scratch / f"{number}-{seed}", *flags)
        return float(run["cases"] / usage.cpu)

    jobs: list[Callable[[int], float]] = [theirs, *(partial(ours, number) for number in range(len(rows)))]
    rates = side_by_side(*(partial(job, seed) for seed in size.seeds for job in jobs))
    other, *own = (statistics.mean(rates[at :: len(jobs)]) for at in range(len(jobs)))
    print(f"  {f'NNSmith, {backend}, {seconds} s':60}{other:6.2f}{10 * other:7.1f}")
    for number, ((path, programs, options), rate) in enumerate(zip(rows, own, strict=True)):
        length = mean_operators(scratch / f"cases-{number}", "--paths", path, *options)
        print(f"  {f'{path}, {programs}':60}{rate:6.2f}{length * rate:7.1f}{rate / other:6.2f}x", flush=True)


def mean_operators(folder: Path, *flags: str) -> float:
    """As the minimizer counts them, with the casts and reshapes that `--ops` leaves out."""
    measure([*TORCHTRIP, "generate", *flags, "--cases", 60, "--seed", 1, "--out", "."], folder)
    return statistics.mean(reducer.size(file.read_text()).operators for file in folder.glob("*.py"))


def limits(size: Size, scratch: Path) -> None:
    flags = [*LIKE_THE_PEER, "--no-minimize", "--time", size.speed_seconds]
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
    peer.install("torchjit")
    (run, usage), other = side_by_side(
        partial(fuzz, scratch / "yield", *flags, *LIKE_THE_PEER),
        partial(peer.run, "torchjit", scratch / "peer-yield", 1, budget),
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
