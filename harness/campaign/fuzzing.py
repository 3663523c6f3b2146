"""The task of writing some cases and running each on some paths."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness.campaign import batches
from torchtrip.harness.campaign.feedback import Trial
from torchtrip.harness.campaign.tally import PathTally
from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.problems import Problem
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.workers.generator_client import GeneratedCase, GeneratorFailure
from torchtrip.harness.workers.hurried import HurriedRunner
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.harness.workers.process import cpu_seconds
from torchtrip.harness.workers.runner import INTERNAL_ERROR, Runner
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Verdict

# A hundred times what a generated case takes on a quick path. Triage holds a hang to the whole limit.
_QUICK_SECONDS = 5.0

# The results of one case so far, by path.
_Known = dict[Runner, dict[str, Result]]


@dataclass
class Fuzzed:
    cases: int = 0
    # The cases on which the generator itself died or raised, by the error.
    unwritten: Counter[str] = field(default_factory=Counter)
    paths: dict[str, PathTally] = field(default_factory=dict)
    raw_failures: list[RawFailure] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    # torchtrip's own failures to judge a case.
    faults: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FuzzTask:
    seed: int
    indices: tuple[int, ...]
    # Each case goes to all of its paths.
    generator_options: GeneratorOptions

    def run(self, interpreters: Interpreters, should_stop: Callable[[], bool]) -> Fuzzed:
        fuzzed = Fuzzed()
        runners: dict[str, Runner] = {}
        for path in self.generator_options.paths:
            found = interpreters.runner_for(path)
            if isinstance(found, str):
                raise Problem(f"the path {path} is unavailable on this worker: {found}")
            runners[path], fuzzed.paths[path] = interpreters.hurried(found, path), PathTally()
        started = cpu_seconds()
        # All are written first: taking turns with another process costs each its place in the CPU's caches.
        drawn = [self._write(interpreters, index) for index in self.indices if not should_stop()]
        for tally in fuzzed.paths.values():
            tally.cpu["generate"] += (cpu_seconds() - started) / len(runners)
        fuzzed.unwritten.update(str(error)[:200] for error in drawn if isinstance(error, GeneratorFailure))
        fuzzed.cases = fuzzed.unwritten.total()
        cases: list[tuple[GeneratedCase, _Known]] = [
            (written, defaultdict(dict)) for written in drawn if isinstance(written, GeneratedCase)
        ]
        hurried = {path: runner for path, runner in runners.items() if isinstance(runner, HurriedRunner)}
        with contextlib.ExitStack() as stack:
            for runner in set(hurried.values()):
                stack.enter_context(runner.reaching({path: fuzzed.paths[path].reached for path in hurried}))
            doubted = {}
            for path, runner in hurried.items():
                if runner.interpreter.installation.is_slow(path):
                    runner.interpreter.trim_cache()
                started = cpu_seconds()
                files = [CaseFile(written.source) for written, _ in cases]
                results = [known[runner] for _, known in cases]
                failed = batches.clear(runner, path, files, results, should_stop)
                doubted[path] = [[results[number] for number in batch] for batch in failed]
                fuzzed.paths[path].cpu["run"] += cpu_seconds() - started
            for written, known in cases:
                if should_stop():
                    break
                fuzzed.cases += 1
                _run_case(written, runners, known, fuzzed)
        for path, failed_batches in doubted.items():
            for batch in failed_batches:
                if all(path in alone and alone[path].verdict is Verdict.PASS for alone in batch):
                    fuzzed.paths[path].counts["batches that failed only as a whole"] += 1
        return fuzzed

    def _write(self, interpreters: Interpreters, index: int) -> GeneratedCase | GeneratorFailure:
        try:
            return interpreters.generator.write(self.seed, index, self.generator_options)
        except GeneratorFailure as error:
            return error


def _first_wait(runner: Runner, path: str) -> float | None:
    return (
        min(runner.limits.seconds, _QUICK_SECONDS) if runner.interpreter.installation.is_quick(path) else None
    )


def _run_case(written: GeneratedCase, runners: dict[str, Runner], known: _Known, fuzzed: Fuzzed) -> None:
    case = CaseFile(written.source)
    raw_failures: dict[str | None, RawFailure] = {}
    words = frozenset((*written.operators, *written.features))
    for path, runner in runners.items():
        started = cpu_seconds()
        history = runner.history(path, before=case)
        result = runner.blame(case, path, known[runner], _first_wait(runner, path))
        if result.verdict is Verdict.INVALID and result.rule != INTERNAL_ERROR:
            # Eager ran it as it was written, so an earlier case may have spoiled this worker.
            runner.refresh(path)
            fuzzed.paths[path].counts["invalid cases that were run again"] += 1
            history = []
            known[runner] = {p: r for p, r in known[runner].items() if r.verdict is not Verdict.INVALID}
            result = runner.blame(case, path, known[runner], _first_wait(runner, path))
        fuzzed.paths[path].count(result, written, cpu_seconds() - started)
        if result.rule == INTERNAL_ERROR:
            fuzzed.faults.append(f"{path}: {result.actual}\n{written.source}")
        name = None
        if result.verdict is Verdict.FINDING:
            raw = RawFailure(written.source, result, tuple(history), torch=runner.label)
            name = raw_failures.setdefault(result.blamed, raw).name
        fuzzed.trials.append(Trial(path, words, name))
    fuzzed.raw_failures += raw_failures.values()
