"""Fuzzes a build that has a set of mutants at once, and counts those that the campaign found.

A mutant is found when a new entry fails with it alone, and passes without it.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import json
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import mutate
from detection import SHIPPED, TORCHTRIP
from mutate import Mutant

from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.triage.raw_failure import Pending
from torchtrip.harness.workers.executor import Executor, Fresh
from torchtrip.harness.workers.interpreter import Interpreter
from torchtrip.harness.workers.process import Limits
from torchtrip.harness.workers.worker_executor import WorkerExecutor
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.verdicts import Verdict

# What a results folder needs beside the campaign's own files to be counted again.
RECORD = "mutation.json"
# Those of `torchtrip replay`.
LIMITS = Limits(seconds=60, gigabytes=4)

# Starts a build with just these mutants.
Start = Callable[[Sequence[Mutant]], contextlib.AbstractContextManager[Executor]]


@dataclass(frozen=True)
class Case:
    id: str
    path: str
    source: str
    # Into the campaign. None if its JSON does not say.
    seconds: float | None = None
    culprit: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()


def prepare(folder: Path, environment: Path, mutants: str) -> None:
    """Makes a results folder, with a fresh copy of the shipped corpus."""
    shutil.copytree(SHIPPED, folder / "corpus", ignore=shutil.ignore_patterns(".*"))
    shipped = sorted(Corpus(folder / "corpus").entries)
    record = {"environment": str(environment.resolve()), "set": mutants, "shipped": shipped}
    (folder / RECORD).write_text(json.dumps(record))


def fuzz(folder: Path, python: Path, arguments: Sequence[str]) -> None:
    outputs = ("--corpus", str(folder / "corpus"), "--json", str(folder / "run.json"))
    command = [*TORCHTRIP, "fuzz", "--paths", "maintained", "--python", str(python), *outputs, *arguments]
    with open(folder / "log", "w") as log:
        status = subprocess.run(command, stdout=log, stderr=subprocess.STDOUT).returncode
    if status not in (0, 1):
        raise SystemExit(f"{(folder / 'log').read_text()}The campaign ended with exit status {status}.")


def read_results(folder: Path, shipped: Sequence[str]) -> tuple[list[Case], list[Case]]:
    """The new entries, earliest first, and the failures that are unreduced or flaky."""
    corpus, run = Corpus.existing(folder / "corpus"), folder / "run.json"
    if corpus.damaged:
        raise SystemExit(f"cannot read these entries of {corpus.folder}: {', '.join(corpus.damaged)}")
    findings = json.loads(run.read_text())["findings"] if run.exists() else []
    seconds = {finding["id"]: finding["first_seen"] for finding in findings}
    new: list[Case] = []
    waiting: list[Case] = []
    for entry in corpus.entries.values():
        # One that is filed under a shipped cause fails no run, so nobody would read it.
        if entry.id not in shipped and entry.same_cause_as not in shipped:
            source, first_seen = corpus.source(entry), seconds.get(entry.id)
            case = Case(entry.id, entry.path, source, first_seen, entry.culprit, entry.suspects)
            (new if entry.minimized and not entry.flaky else waiting).append(case)
    pending = Pending(corpus)
    for name in pending.names():
        if (raw := pending.load(name)) and not raw.entry:
            waiting.append(Case(f".work/pending/{name}", raw.result.blamed or raw.result.path, raw.source))
    return sorted(new, key=lambda case: case.seconds or 0), waiting


@contextlib.contextmanager
def start_build(copy: Path, cache: str, mutants: Sequence[Mutant]) -> Iterator[Executor]:
    """All builds are one copy with other files, since Inductor precompiles headers anew for each folder.

    They share compiled kernels, which are keyed by their code. torchtrip takes no graph from a cache.
    """
    with mutate.applied(copy, mutants):
        interpreter = Interpreter(str(copy), {"TORCHINDUCTOR_CACHE_DIR": cache})
        with contextlib.closing(interpreter):
            yield WorkerExecutor(interpreter, LIMITS)


def _verdict(executor: Executor, case: Case) -> Verdict:
    return executor.judge(Input(case.source), case.path).verdict


def replay(start: Start, mutants: Sequence[Mutant], cases: Sequence[Case], jobs: int) -> dict[Case, Verdict]:
    if not cases:
        return {}
    with ThreadPoolExecutor(jobs) as threads, start(mutants) as executor:
        return dict(zip(cases, threads.map(functools.partial(_verdict, executor), cases), strict=True))


def _first_failing(start: Start, mutant: Mutant, cases: Sequence[Case]) -> Case | None:
    if not cases:
        return None
    with start([mutant]) as executor:
        for case in cases:
            # The second run rules out what an earlier case left in the process.
            if all(_verdict(runner, case) is Verdict.FINDING for runner in (executor, Fresh(executor))):
                return case
    return None


def _fits(mutant: Mutant, case: Case) -> bool:
    """Whether the case ends in the mutant's stage, with its backend and its options."""
    wanted, given = (paths.Path(path).parts[-1] for path in (mutant.path, case.path))
    has_backend = wanted.options.get("backend") == given.options.get("backend")
    return wanted.name == given.name and has_backend and set(wanted.settings) <= set(given.settings)


def attribute(start: Start, mutants: Sequence[Mutant], cases: Sequence[Case], jobs: int) -> dict[str, Case]:
    """By mutant, a case that fails with it alone. All the cases must pass on the healthy build."""
    found: dict[str, Case] = {}
    tried: dict[str, list[Case]] = {}
    for mutant in mutants:
        tried[mutant.name] = [case for case in cases if _fits(mutant, case) and case not in found.values()]
        if case := _first_failing(start, mutant, tried[mutant.name]):
            found[mutant.name] = case
    # A mutant can show on another path, or in another's entry. One build with all the rest shows where.
    missed = [mutant for mutant in mutants if mutant.name not in found]
    untried = [case for case in cases if any(case not in tried[mutant.name] for mutant in missed)]
    verdicts = replay(start, missed, untried, jobs)
    suspects = [case for case in untried if verdicts[case] is Verdict.FINDING]
    for mutant in missed:
        if case := _first_failing(start, mutant, [c for c in suspects if c not in tried[mutant.name]]):
            found[mutant.name] = case
    return found


def _is_suspected(mutant: Mutant, case: Case) -> bool:
    """A function that is nested in the mutant's counts."""
    places = (re.fullmatch(r"(.*):\d+ in (.*)", suspect) for suspect in case.suspects)
    return any(at and at[1] == mutant.file and f"{at[2]}.".startswith(f"{mutant.function}.") for at in places)


def _passing(verdicts: dict[Case, Verdict]) -> list[Case]:
    return [case for case, verdict in verdicts.items() if verdict is Verdict.PASS]


def count(
    start: Start, mutants: Sequence[Mutant], new: Sequence[Case], waiting: Sequence[Case], jobs: int
) -> dict[str, Case]:
    """Prints the table, and returns the entry of each mutant that was found."""
    healthy = replay(start, [], new, jobs)
    found = attribute(start, mutants, _passing(healthy), jobs)
    print(f"  {'mutant':36}{'found':6}{'seconds':>7}  entry and culprit")
    for mutant in mutants:
        if case := found.get(mutant.name):
            seconds = "-" if case.seconds is None else f"{case.seconds:.0f}"
            print(f"  {mutant.name:36}{'yes':6}{seconds:>7}  {case.id}  {', '.join(case.culprit)}")
        else:
            print(f"  {mutant.name:36}no")
    verdicts = Counter(healthy.values())
    passing, failing = verdicts[Verdict.PASS], verdicts[Verdict.FINDING]
    print(f"  found {len(found)} of {len(mutants)}")
    unnamed = [m.name for m in mutants if m.name in found and not _is_suspected(m, found[m.name])]
    print(f"  among the suspects: {len(found) - len(unnamed)}. Not so: {', '.join(unnamed)}")
    print(
        f"  new entries: {len(new)}. On the healthy build {failing} fail too, {passing} pass, "
        f"and {len(new) - failing - passing} cannot be compared."
    )
    print(f"  not counted: {len(waiting)} unreduced or flaky failures")
    for path, number in Counter(case.path for case in waiting).most_common():
        print(f"    {number:4}  {path}")
    return found


def explain_waiting(start: Start, missed: Sequence[Mutant], waiting: Sequence[Case], jobs: int) -> None:
    """Tells the mutants that the search reached from those that it did not."""
    passing = _passing(replay(start, [], waiting if missed else [], jobs))
    reached = attribute(start, missed, passing, jobs)
    print(f"  not counted: {len(reached)} of the {len(missed)} missed mutants show in those failures")
    for name, case in reached.items():
        print(f"    {name:34}{case.id}  {case.path}")


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("mutants")
    group.add_argument("--environment", type=Path, help="a virtual environment that has the mutants' sources")
    group.add_argument("--set", choices=mutate.SETS, default="given")
    group.add_argument("--time", default="30m")
    group.add_argument("--seed", type=int, default=1)
    group.add_argument("--jobs", type=int, default=2)
    group.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for the results")
    group.add_argument(
        "--recount", type=Path, metavar="FOLDER", help="only count, from results that were kept"
    )
    group.add_argument("--waiting", action="store_true", help="seek missed mutants in unreduced failures too")
    group.add_argument("fuzz", nargs="*", metavar="-- ARGUMENT", help="passed on to `torchtrip fuzz`")


def run(options: argparse.Namespace, scratch: Path) -> None:
    folder = options.recount or options.keep or scratch / "mutation"
    if options.jobs < 1:
        raise SystemExit("--jobs must be at least 1")
    if options.recount and not (folder / RECORD).is_file():
        raise SystemExit(f"{folder} has no results of this benchmark")
    if not options.recount and folder.exists():
        raise SystemExit(f"{folder} exists already. --recount counts what it holds.")
    if not (options.recount or options.environment):
        raise SystemExit("the mutants need --environment")
    record = json.loads((folder / RECORD).read_text()) if options.recount else vars(options)
    environment, mutants = options.environment or Path(record["environment"]), mutate.load(record["set"])
    # Refuses mutants that do not fit, before the copy is made.
    mutate.edited_sources(environment, mutants)
    copy = scratch / "environment"
    python = mutate.make_copy(environment, copy)
    print(f"\nMutants: the set {record['set']}", flush=True)
    if not options.recount:
        with mutate.applied(copy, mutants):
            prepare(folder, environment, options.set)
            budget = ("--time", options.time, "--seed", str(options.seed), "--jobs", str(options.jobs))
            fuzz(folder, python, [*budget, *options.fuzz])
    new, waiting = read_results(folder, json.loads((folder / RECORD).read_text())["shipped"])
    start = functools.partial(start_build, copy, str(scratch / "kernels"))
    found = count(start, mutants, new, waiting, options.jobs)
    if options.waiting:
        explain_waiting(start, [m for m in mutants if m.name not in found], waiting, options.jobs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="torchtrip-mutants-") as scratch:
        run(options, Path(scratch))


if __name__ == "__main__":
    main()
