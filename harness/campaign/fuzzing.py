"""The task of writing some cases and running each on some paths."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field

from torchtrip.generators.base.generated import Generated
from torchtrip.harness.campaign import batches
from torchtrip.harness.campaign.feedback import Trial
from torchtrip.harness.campaign.tally import PathTally
from torchtrip.harness.triage.raw_failure import RawFailure, torch_label
from torchtrip.harness.workers.executor import Cached, Covered, Fresh, Patched
from torchtrip.harness.workers.generator_client import GeneratorClient, GeneratorFailure
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.harness.workers.process import cpu_seconds
from torchtrip.harness.workers.worker_executor import INTERNAL_ERROR
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.reach import ARGUMENTS, SEPARATOR
from torchtrip.oracles.types.request import Input, Request
from torchtrip.oracles.types.verdicts import Verdict

# A hundred times what a generated case takes on a quick path. Triage holds a hang to the whole limit.
_QUICK_SECONDS = 5.0


# A case, or what has the generator write one. It pickles.
Order = Generated | Callable[[GeneratorClient], Generated]


@dataclass(frozen=True)
class Run:
    """One conversion, of a case or of a batch."""

    path: str
    reached: dict[str, int]
    passed: tuple[Generated, ...]
    # Those that the path does not take, or that have no single right result.
    refused: tuple[Generated, ...] = ()
    is_joined: bool = False


@dataclass
class Fuzzed:
    cases: int = 0
    # The cases on which the generator itself died or raised, by the error.
    unwritten: Counter[str] = field(default_factory=Counter)
    paths: dict[str, PathTally] = field(default_factory=dict)
    raw_failures: list[RawFailure] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    # torchtrip's own failures to judge a case.
    faults: list[str] = field(default_factory=list)


def fuzz(
    orders: Sequence[Order],
    paths: Sequence[str],
    guided: Container[str],
    interpreters: Interpreters,
    should_stop: Callable[[], bool],
    joins: bool = True,
) -> Fuzzed:
    """Each case goes to all the paths. On the `guided` ones, its lines are measured."""
    fuzzed = Fuzzed(paths={path: PathTally() for path in paths})
    fastest = {Path(path): interpreters.fastest_for(path, path in guided) for path in paths}
    patched = [path for path in fastest if isinstance(fastest[path], Patched)]
    covered = {executor: Covered(executor, patched, guided) for executor in fastest.values()}
    # Paths with one executor share a cache, and so the runs of their prefixes.
    cached = {executor: Cached(wrapped) for executor, wrapped in covered.items()}
    executors = {path: cached[executor] for path, executor in fastest.items()}
    started, written = cpu_seconds(), []
    # All are written first: taking turns with another process costs each its place in the CPU's caches.
    for order in itertools.takewhile(lambda _: not should_stop(), orders):
        try:
            written.append(order(interpreters.generator) if callable(order) else order)
        except GeneratorFailure as error:
            fuzzed.unwritten[str(error)[:200]] += 1
            fuzzed.cases += 1
    share, failed = (cpu_seconds() - started) / len(executors), {}
    for path, executor in executors.items():
        started, tally = cpu_seconds(), fuzzed.paths[path]
        inputs = [Input(case.source) for case in written]
        note = covered[fastest[path]].note if joins else None
        failed[path] = batches.clear(executor, path, inputs, note, should_stop)
        tally.cpu.update(generate=share, run=cpu_seconds() - started)
    for case in written:
        for executor in cached.values() if should_stop() else ():
            executor.recall_findings()
        is_settled = all(executor.known(Input(case.source), path) for path, executor in executors.items())
        if is_settled or not should_stop():
            fuzzed.cases += 1
            _run_case(case, executors, fuzzed)
    for path, executor in executors.items():
        for whole in batches.unexplained(executor, path, failed[path]):
            if not should_stop():
                fuzzed.paths[path].counts["batches that failed only as a whole"] += 1
                _run_case(Generated(whole.source), {path: executor}, fuzzed)
    for path, inputs_run, reached in (run for each in covered.values() for run in each.reached):
        cases = [case for case in written if Input(case.source) in inputs_run]
        _note_run(fuzzed, executors[path], path, cases, reached)
    return fuzzed


def _note_run(
    fuzzed: Fuzzed, executor: Cached, path: Path, cases: list[Generated], reached: dict[str, int]
) -> None:
    results = {case: known.result for case in cases if (known := executor.known(Input(case.source), path))}
    if cases and not results:
        return
    passed = tuple(case for case, result in results.items() if result.verdict is Verdict.PASS)
    refused = tuple(
        case
        for case, result in results.items()
        if not (result.compared or result.is_over_a_limit or result.rule == INTERNAL_ERROR)
    )
    fuzzed.runs.append(Run(path, reached, passed, refused, is_joined=len(set(cases)) > 1))
    entries = (name for name in reached if SEPARATOR in name and not name.startswith(ARGUMENTS))
    fuzzed.paths[path].reached.update({name: reached[name] for name in entries})


def _run_case(written: Generated, executors: dict[Path, Cached], fuzzed: Fuzzed) -> None:
    case, words = Input(written.source), frozenset((*written.operators, *written.features))
    raw_failures: dict[str | None, RawFailure] = {}
    for path, executor in executors.items():
        started, tally = cpu_seconds(), fuzzed.paths[path]
        seconds = min(executor.limits.seconds, _QUICK_SECONDS) if executor.build.is_quick(path) else None
        result = executor.blame(case, path, seconds)
        if result.verdict is Verdict.INVALID and result.rule != INTERNAL_ERROR:
            # Eager ran it as it was written, so an earlier case may have spoiled this worker.
            tally.counts["invalid cases that were run again"] += 1
            result = Fresh(executor).blame(case, path, seconds)
        tally.count(result, written, cpu_seconds() - started)
        if result.rule == INTERNAL_ERROR:
            fuzzed.faults.append(f"{path}: {result.actual}\n{written.source}")
        name = None
        if result.verdict is Verdict.FINDING:
            # The cache has this run.
            history = executor.run(Request(case, Path(result.blamed or path))).history
            torch, build = torch_label(executor, path), executor.build.fingerprint
            raw = RawFailure(written.source, result, history, torch=torch, build=build)
            name = raw_failures.setdefault(result.blamed, raw).name
        fuzzed.trials.append(Trial(path, words, name))
    fuzzed.raw_failures += raw_failures.values()
