"""Turns the signal of a campaign's runs into seeds, and chooses the seeds to replay and to mutate."""

from __future__ import annotations

import functools
import random
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from torchtrip.generators.base.generated import Generated
from torchtrip.harness.campaign.aim import RUNS_A_CALLER, Aim
from torchtrip.harness.campaign.fuzzing import Run
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.seeds.pool import MOST_CHARACTERS, Seed, SeedPool
from torchtrip.harness.workers.build import Build
from torchtrip.oracles.stages import backends
from torchtrip.oracles.types import signal as signals
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.reach import SEPARATOR
from torchtrip.oracles.types.signal import Signal

# By path. Those with the least new signal are dropped, and it comes up again if it is common.
_MOST_CANDIDATES = 64
# Added to each seed's worth, so that one whose signal was never measured here is mutated too.
_LEAST_WORTH = 1.0
# Its cases are short, and show more of the faults in their lines than other programs do.
_FOR_A_CATALOGUE = 3
# A seed that has only an argument of its own is worth less. After all others, a cheap one would never run.
_PACE_WITHOUT_LINES = 0.5
# What a path's first run costs beside its others.
_SEEDS_OF_A_WARM_UP = 15


@dataclass
class Candidate:
    """A run that reached something new. One of its cases is a seed if it does so again."""

    cases: list[Generated]
    new: Signal
    # The source of cases that it came from.
    source: str


class Guide:
    def __init__(self, pool: SeedPool, settings: Settings, aim: Aim | None = None) -> None:
        self.pool, self._settings, self.aim = pool, settings, aim
        self._random = random.Random(f"{settings.seed}/{settings.shard}")
        self._builds: dict[str, Build] = {}
        # By path, the seeds that have not run on its build, the next one last, and how many there were.
        self.unreplayed: dict[str, list[Seed]] = {}
        self._due: dict[str, int] = {}
        self._candidates: dict[str, list[Candidate]] = defaultdict(list)
        # What did not repeat, once and twice: the lines that fill a cache, or that only a batch runs.
        self._doubted: Signal = {}
        self._ignored: Signal = {}
        # The seeds that have been added or measured since the pool was saved.
        self.unsaved: list[Seed] = []

    def __contains__(self, path: object) -> bool:
        return path in self._builds

    def add_path(self, path: str, build: Build, paths: Collection[str], is_released: bool = False) -> None:
        """`paths` are all those of the campaign. What passed on any copy of a released build passes here."""
        self._builds[path] = build
        (number, shards), release = self._settings.shard, str(build.release)

        def near(seed: Seed) -> int:
            return self.aim.nearness(seed, path) if self.aim else 0

        def is_settled(source: str) -> bool:
            last = self.pool.find(release, path, source)
            return bool(last and (is_released or last.build == build.fingerprint))

        def is_borrowed(seed: Seed) -> bool:
            """A seed whose own path is in the campaign is likelier to run the change there."""
            return near(seed) >= RUNS_A_CALLER and seed.path not in paths

        own = (s for s in self.pool if _home(s.path, tuple(paths)) == path or is_borrowed(s))
        # One program may have been measured on several releases and paths. The most telling stands.
        ranked = sorted(own, key=lambda seed: (near(seed), seed.torch == release, seed.path == path))
        seeds = {seed.case.source: seed for seed in ranked}
        due = [
            seed
            for source, seed in seeds.items()
            if (self.aim or (self._settings.is_free and not is_settled(source)))
            and zlib.crc32(source.encode(errors="replace")) % shards == number - 1
        ]
        # The best first, but short campaigns must not all replay the same few.
        due.sort(key=lambda s: (near(s), _has_lines(s), self._random.random() ** (1 / _weight(s))))
        self.unreplayed[path], self._due[path] = due, len(due)

    def furthest_behind(self, seconds: Callable[[str], float]) -> str | None:
        """The path that has had the least time for each of its seeds, so that the cheap ones finish first."""

        def lead(path: str) -> tuple[int, float]:
            if self.aim:
                return -self.nearness_of_next(path), (seconds(path) + 1) / self._due[path]
            pace = 1 if _has_lines(self.unreplayed[path][-1]) else _PACE_WITHOUT_LINES
            return 0, (seconds(path) + 1) / (self._due[path] + _SEEDS_OF_A_WARM_UP) / pace

        return min((path for path, seeds in self.unreplayed.items() if seeds), key=lead, default=None)

    def nearness_of_next(self, path: str) -> int:
        return self.aim.nearness(self.unreplayed[path][-1], path) if self.aim else 0

    def awaits_seeds(self, path: str) -> bool:
        """Whether its compiler has seeds left to run. Under an aim, their mutants matter as much."""
        waiting = (other for other, seeds in self.unreplayed.items() if seeds)
        return not self.aim and _compiler(path) in map(_compiler, waiting)

    def take_seeds(self, path: str, count: int) -> list[Seed]:
        return [self.unreplayed[path].pop() for _ in range(min(count, len(self.unreplayed[path])))]

    def has_passed_here(self, seed: Seed, path: str) -> bool:
        """If it fails now, something has changed since, and it is no bug that the release always had."""
        return seed.has_passed and seed.path == path and seed.torch == str(self._builds[path].release)

    def entries(self, path: str, catalogue: str) -> tuple[str, ...]:
        """Those of its compiler's tables that have a seed from the catalogue."""
        known = self.pool.catalogued(str(self._builds[path].release), catalogue)
        start = f"{_compiler(path)}, "
        return tuple(name.partition(SEPARATOR)[2] for name in known if known[name] and name.startswith(start))

    def parents(self, path: str, count: int) -> list[Generated]:
        """Any that was kept for the same compiler, whatever its settings were."""
        if self.aim and (aimed := self.aim.parents(path, count, self._random)):
            return aimed
        seeds = [seed for seed in self.pool if _compiler(seed.path) == _compiler(path)]
        weights = list(map(_weight, seeds))
        return [seed.case for seed in self._random.choices(seeds, weights, k=count)] if seeds else []

    def note(self, run: Run, source: str) -> bool:
        """Whether it has given a seed at once. Lines may run only to fill a cache, but tables are steady."""
        cases, reached = [case for case in run.passed if len(case.source) <= MOST_CHARACTERS], _signal(run)
        new = claimed = self._new(run.path, reached)
        if cases and cases[0].catalogue and not run.is_joined:
            claimed = self._new(run.path, reached, cases[0].catalogue)
        if not (cases and claimed):
            return False
        if run.is_joined or claimed == signals.lines(new):
            self._candidates[run.path].append(Candidate(cases, new, source))
            return False
        self._admit(run.path, cases[0], claimed, reached)
        return True

    def remeasure(self, path: str, seeds: Sequence[Seed], runs: Sequence[Run]) -> None:
        """Each seed keeps as much of its signal as it has on this build."""
        release = str(self._builds[path].release)
        for run in runs:
            reached = _signal(run)
            for seed in (seed for seed in seeds if seed.case in (*run.passed, *run.refused)):
                is_own = seed.torch == release and seed.case in run.passed
                kept = signals.common(seed.signal, reached) if is_own else {}
                functions = [name for name in seed.functions if name in reached]
                self._put(path, seed.case, kept, functions, seed.case in run.passed)

    def note_fall(self, path: str, source: str) -> None:
        """A seed that has run into a known bug is news only once."""
        if path in self and (seed := self.pool.find(str(self._builds[path].release), path, source)):
            self._put(path, seed.case, {}, [], has_passed=False)

    def take_candidates(self, path: str, count: int) -> list[Candidate]:
        """Those that promise most for a run, each with its likeliest case first. No two promise one line."""
        taken, left, claimed = list[Candidate](), list[Candidate](), Signal()
        for candidate in self._candidates[path]:
            candidate.new = self._new(path, candidate.new)
        for candidate in sorted(
            filter(lambda each: each.new, self._candidates[path]), key=_promise, reverse=True
        ):
            if len(taken) < count and signals.without(candidate.new, claimed):
                signals.add(claimed, candidate.new)
                names = "".join(candidate.new)
                candidate.cases.sort(key=lambda case: -sum(name in names for name in case.operators))
                taken.append(candidate)
            else:
                left.append(candidate)
        self._candidates[path] = left[:_MOST_CANDIDATES]
        return taken

    def settle(self, path: str, candidate: Candidate, runs: Sequence[Run]) -> bool:
        """After its first case has run again. Whether that is now a seed."""
        case, *others = candidate.cases
        reached = next((_signal(run) for run in runs if case in run.passed), {})
        if repeated := self._new(path, signals.common(candidate.new, reached)):
            self._admit(path, case, repeated, reached)
        rest = self._new(path, candidate.new)
        if others:
            self._candidates[path].append(Candidate(others, rest, candidate.source))
        else:
            signals.add(self._ignored, signals.common(rest, self._doubted))
            signals.add(self._doubted, rest)
        return bool(repeated)

    def _admit(self, path: str, case: Generated, new: Signal, reached: Signal) -> None:
        release = str(self._builds[path].release)
        if before := self.pool.find(release, path, case.source):
            signals.add(new, before.signal)
        self._put(
            path, case, new, [name for name in self.pool.rare_functions(release, reached) if name not in new]
        )

    def _new(self, path: str, signal: Signal, catalogue: str = "") -> Signal:
        release = str(self._builds[path].release)
        known = self.pool.catalogued(release, catalogue) if catalogue else self.pool.known(release)
        return signals.without(signals.without(signal, known), self._ignored)

    def _put(
        self, path: str, case: Generated, signal: Signal, functions: list[str], has_passed: bool = True
    ) -> None:
        release, build = str(self._builds[path].release), self._builds[path].fingerprint
        seed = Seed(case, path, release, build, time.time(), signal, tuple(functions), has_passed)
        self.pool.put(seed)
        self.unsaved.append(seed)


def _weight(seed: Seed) -> float:
    return (_LEAST_WORTH + seed.worth) * (_FOR_A_CATALOGUE if seed.case.catalogue else 1)


def _has_lines(seed: Seed) -> bool:
    """Without them it runs only code that other seeds run too."""
    return bool(signals.lines(seed.signal))


def _promise(candidate: Candidate) -> float:
    return signals.size(candidate.new) / sum(len(case.source) for case in candidate.cases)


@functools.lru_cache(maxsize=256)
def _compiler(path: str) -> str:
    """The last package that the path goes through."""
    return next((package.name for package in reversed(backends.covered(path))), "")


def _signal(run: Run) -> Signal:
    """A line is the same on any path, but one operator is a different matter to each compiler."""
    lines, compiler = signals.lines(run.reached), _compiler(run.path)
    return lines | {
        f"{compiler}, {name}": 1 for name, used in run.reached.items() if used and name not in lines
    }


@functools.lru_cache(maxsize=256)
def _home(path: str, paths: tuple[str, ...]) -> str | None:
    """Where a campaign replays the seeds of a path: there, or else on one that goes through its compiler."""
    if path in paths:
        return path
    through = (
        each for each in paths if _compiler(path) in (package.name for package in backends.covered(each))
    )
    return min(
        through,
        key=lambda each: (
            Path(each).family != Path(path).family,
            _compiler(each) != _compiler(path),
            len(each),
        ),
        default=None,
    )
