"""The task of writing some cases and running each on some paths."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from torchtrip.generators.aim import Aim
from torchtrip.harness.campaign.feedback import Trial
from torchtrip.harness.campaign.sighting import Sighting
from torchtrip.harness.campaign.tally import PathTally
from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.problems import Problem
from torchtrip.harness.workers.fleet import Fleet
from torchtrip.harness.workers.process import cpu_seconds
from torchtrip.harness.workers.runner import INTERNAL_ERROR, Runner
from torchtrip.harness.workers.writer import Unwritten, Written
from torchtrip.oracles import paths
from torchtrip.oracles.verdicts import Result, Verdict

# A hundred times what a generated case takes on a quick path. Triage holds a hang to the whole limit.
_QUICK_SECONDS = 5.0


@dataclass
class Fuzzed:
    cases: int = 0
    # The cases on which the generator itself died or raised, by the error.
    unwritten: Counter[str] = field(default_factory=Counter)
    paths: dict[str, PathTally] = field(default_factory=dict)
    sightings: list[Sighting] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    # torchtrip's own failures to judge a case.
    faults: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FuzzTask:
    seed: int
    indices: tuple[int, ...]
    # Each case goes to all of the aim's paths.
    aim: Aim

    def run(self, fleet: Fleet, should_stop: Callable[[], bool]) -> Fuzzed:
        fuzzed = Fuzzed()
        runners: dict[str, Runner] = {}
        for path in self.aim.paths:
            found = fleet.runner_for(path)
            if isinstance(found, str):
                raise Problem(f"the path {path} is unavailable on this worker: {found}")
            runners[path], fuzzed.paths[path] = found, PathTally()
        started = cpu_seconds()
        # All are written first: taking turns with another process costs each its place in the CPU's caches.
        cases = [self._write(fleet, index) for index in self.indices if not should_stop()]
        for tally in fuzzed.paths.values():
            tally.cpu["generate"] += (cpu_seconds() - started) / len(runners)
        for written in cases:
            if should_stop():
                break
            fuzzed.cases += 1
            if isinstance(written, Unwritten):
                fuzzed.unwritten[str(written)[:200]] += 1
            else:
                _run_case(written, runners, fuzzed)
        return fuzzed

    def _write(self, fleet: Fleet, index: int) -> Written | Unwritten:
        try:
            return fleet.writer.write(self.seed, index, self.aim)
        except Unwritten as error:
            return error


def _first_wait(runner: Runner, path: str) -> float | None:
    return min(runner.limits.seconds, _QUICK_SECONDS) if paths.is_quick(path) else None


def _run_case(written: Written, runners: dict[str, Runner], fuzzed: Fuzzed) -> None:
    case = CaseFile(written.source)
    known: dict[Runner, dict[str, Result]] = {}
    sightings: dict[str | None, Sighting] = {}
    words = frozenset((*written.operators, *written.features))
    for path, runner in runners.items():
        started = cpu_seconds()
        history = runner.history(path, before=case)
        result = runner.blame(case, path, known.setdefault(runner, {}), _first_wait(runner, path))
        fuzzed.paths[path].count(result, written, cpu_seconds() - started)
        if result.rule == INTERNAL_ERROR:
            fuzzed.faults.append(f"{path}: {result.actual}\n{written.source}")
        name = None
        if result.verdict is Verdict.FINDING:
            sighting = Sighting(written.source, result, tuple(history), torch=runner.label)
            name = sightings.setdefault(result.blamed, sighting).name
        fuzzed.trials.append(Trial(path, words, name))
    fuzzed.sightings += sightings.values()
