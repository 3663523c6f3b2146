"""Steers a campaign to changed code: its paths, the seeds to run first, and the cases to mutate."""

from __future__ import annotations

import random
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from torchtrip.generators.base.generated import Generated
from torchtrip.harness.campaign.fuzzing import Run
from torchtrip.harness.seeds.pool import Seed
from torchtrip.harness.workers.build import Build
from torchtrip.oracles.stages import backends
from torchtrip.oracles.types import paths
from torchtrip.oracles.types import signal as signals
from torchtrip.oracles.types.backend import Package
from torchtrip.oracles.types.change import Changed
from torchtrip.oracles.types.stage import package_name

# How near a seed is to a change.
IN_ITS_FILE, RUNS_A_CALLER, RUNS_IT, OWNS_IT, OWNS_A_CHANGED_LINE = range(1, 6)
# Each path costs a warm-up on both builds.
_PATHS_A_CHANGE = 2
_PARENTS_KEPT = 200
# A case that runs a changed line is this many times as likely a parent as one that only runs its function.
_FOR_A_CHANGED_LINE = 8


@dataclass(frozen=True)
class _Parent:
    case: Generated
    weight: float
    # Those that it ran of the changed function, each as a name and a bit.
    lines: tuple[tuple[str, int], ...]


class Aim:
    def __init__(self, changes: Sequence[Changed]) -> None:
        self.changes = changes
        # By path and then by change, the last cases that passed and ran it.
        self._parents: dict[str, dict[str, deque[_Parent]]] = defaultdict(dict)

    def nearness(self, seed: Seed, path: str) -> int:
        """To the changes that the path can run."""
        return max((_nearness(each, seed) for each in self.changes if _can_run(path, each)), default=0)

    def paths(self, seeds: Sequence[Seed], build: Build) -> tuple[str, ...]:
        """Those that run the changes. Empty if nothing says which they are."""
        maintained = paths.groups(build.stages).get("maintained", [])
        chosen = dict[str, None]()
        for change in self.changes:
            own = [path for path in maintained if _is_in(backends.covered(path)[-1:], change)]
            votes = Counter[str]()
            for seed in seeds:
                if (near := _nearness(change, seed)) and seed.path in maintained:
                    # Any number of seeds that are only in its file count for less than one that is nearer.
                    votes[seed.path] += len(seeds) ** near
            ranked = [path for path, _ in votes.most_common()]
            # A seed that was kept for a later compiler may only pass through this code on its way.
            first = next((path for path in ranked if path in own), own[0] if own else None)
            found = list(dict.fromkeys(filter(None, (first, *ranked))))[:_PATHS_A_CHANGE]
            chosen |= dict.fromkeys(found or _of_package(change, build))
        return tuple(chosen)

    def note(self, run: Run) -> tuple[list[Changed], list[Changed]]:
        """The changes whose function it ran, and those whose changed lines it ran."""
        ran = [each for each in self.changes if each.ran(run.reached)]
        exactly = [each for each in ran if each.lines_ran(run.reached)]
        for each in ran:
            kept = self._parents[run.path].setdefault(each.name, deque(maxlen=_PARENTS_KEPT))
            weight = _FOR_A_CHANGED_LINE if each in exactly else 1
            lines = tuple((n, bit) for n, _ in each.signal for bit in signals.bits(run.reached.get(n, 0)))
            # Mutants grow, and a short case is quicker to run and to reduce.
            kept.extend(_Parent(case, weight / len(case.source), lines) for case in run.passed)
        return ran, exactly

    def has_run(self, path: str) -> bool:
        return any(self._parents[path].values())

    def parents(self, path: str, count: int, chooser: random.Random) -> list[Generated]:
        """Each change gets the same share, however seldom it runs."""
        groups = [kept for kept in self._parents[path].values() if kept]
        picked = chooser.choices(groups, k=count) if groups else []
        return [chooser.choices(kept, _weights(kept))[0].case for kept in picked]

    @property
    def words(self) -> tuple[tuple[str, ...], ...]:
        """By these a catalogue finds its items for each change."""
        named = (name for each in self.changes for name in (*each.operators, *each.operators_nearby))
        operators = ((name.split(".")[1],) for name in named)
        return tuple(dict.fromkeys((*operators, *(each.words for each in self.changes if each.file))))


def _weights(parents: Collection[_Parent]) -> list[float]:
    """Most cases run some functions. A fault there shows on the branches that few of them take."""
    runs = Counter(line for parent in parents for line in parent.lines)
    return [parent.weight / min(map(runs.__getitem__, parent.lines), default=1) for parent in parents]


def _nearness(change: Changed, seed: Seed) -> int:
    if change.lines_ran(seed.signal):
        return OWNS_A_CHANGED_LINE
    if change.ran(seed.signal) or change.has_operator_in(seed.signal):
        return OWNS_IT
    if any(seed.runs(name) for name, _ in change.signal):
        return RUNS_IT
    if any(map(seed.runs, change.callers)):
        return RUNS_A_CALLER
    return (
        IN_ITS_FILE if change.file and any(name.startswith(f"{change.file}:") for name in seed.signal) else 0
    )


def _is_in(packages: Sequence[Package], change: Changed) -> bool:
    return any(f"{change.file}/".startswith(f"{source}/") for each in packages for source in each.sources)


def _can_run(path: str, change: Changed) -> bool:
    """A file of no package that we know may be run by any path."""
    everything = [
        each for backend in backends.by_package().values() for own in backend.covers.values() for each in own
    ]
    return _is_in(backends.covered(path), change) or not _is_in(everything, change)


def _of_package(change: Changed, build: Build) -> list[str]:
    """A path to each stage that this file's package provides, or that needs it."""
    top = change.file.partition("/")[0].removesuffix(".py")
    own = (s for s in build.stages if top in (build.plugins.get(s.name), *map(package_name, s.packages)))
    return list(filter(None, (paths.shortest_to(stage, build.stages) for stage in own)))
