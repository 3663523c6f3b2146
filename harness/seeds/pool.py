"""The pool in memory. It is apart from the corpus: a seed is a case that passes."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from packaging.version import Version

from torchtrip.generators.base.generated import Generated
from torchtrip.oracles.types import signal as signals
from torchtrip.oracles.types.signal import Signal

# The size limit for each release: some MB on disk. One release needs some thousands of seeds.
MOST_SEEDS = 8000
# A longer program costs more to replay and to reduce than its lines are worth.
MOST_CHARACTERS = 8000
# Enough seeds to aim at one function with. To list them all would make the pool fifty times as large.
_SEEDS_A_FUNCTION = 5


@dataclass(frozen=True)
class Seed:
    case: Generated
    path: str
    # The release of torch and the fingerprint of the build on which it last ran, and when, in Unix time.
    torch: str
    build: str
    measured: float
    # What no seed of that release reached before it, or for a catalogue's case no other of that catalogue.
    # It is empty once a build has lost all of that.
    signal: Signal
    # Some other functions that it runs: those that few seeds do.
    functions: tuple[str, ...] = ()
    # False if that build refused it, or had a known bug in it.
    has_passed: bool = True

    @property
    def worth(self) -> float:
        """A seed's first new line is worth about as much as its next ten."""
        return math.log2(1 + signals.size(self.signal))

    def runs(self, function: str) -> bool:
        return function in self.signal or function in self.functions


class SeedPool:
    def __init__(self, seeds: Iterable[Seed] = ()) -> None:
        self._seeds: dict[tuple[str, str, str], Seed] = {}
        # By release, the signal of all its seeds and of each catalogue's, and how many list each function.
        self._known: dict[str, Signal] = {}
        self._catalogued: dict[str, dict[str, Signal]] = {}
        self._listed: dict[str, Counter[str]] = defaultdict(Counter)
        self.merge(seeds)

    def __iter__(self) -> Iterator[Seed]:
        return iter(self._seeds.values())

    def __len__(self) -> int:
        return len(self._seeds)

    def known(self, torch: str) -> Signal:
        if torch not in self._known:
            self._known[torch], self._catalogued[torch], self._listed[torch] = (
                {},
                defaultdict(dict),
                Counter(),
            )
            for seed in self:
                if seed.torch == torch:
                    self._count(seed)
        return self._known[torch]

    def catalogued(self, torch: str, catalogue: str) -> Signal:
        """A catalogue's case varies what another only passes through, so it is worth a seed of its own."""
        self.known(torch)
        return self._catalogued[torch][catalogue]

    def _count(self, seed: Seed) -> None:
        signals.add(self._known[seed.torch], seed.signal)
        signals.add(self._catalogued[seed.torch][seed.case.catalogue], seed.signal)
        self._listed[seed.torch].update({*signals.lines(seed.signal), *seed.functions})

    def rare_functions(self, torch: str, signal: Mapping[str, int]) -> tuple[str, ...]:
        self.known(torch)
        return tuple(name for name in signals.lines(signal) if self._listed[torch][name] < _SEEDS_A_FUNCTION)

    def find(self, torch: str, path: str, source: str) -> Seed | None:
        return self._seeds.get((torch, path, source))

    def put(self, seed: Seed) -> None:
        """In place of the same program on the same path and release, if there is one."""
        known, before = self.known(seed.torch), self.find(*_key(seed))
        self._seeds[_key(seed)] = seed
        if before:
            self._listed[seed.torch].subtract({*signals.lines(before.signal), *before.functions})
            for total in (known, self.catalogued(seed.torch, before.case.catalogue)):
                for name, bits in before.signal.items():
                    total[name] = total.get(name, 0) & ~bits
        self._count(seed)

    def merge(self, seeds: Iterable[Seed]) -> None:
        """Of two measurements of one seed, the later stands. Past the size limit, the least useful go."""
        for seed in seeds:
            before = self._seeds.get(_key(seed))
            if before is None or seed.measured > before.measured:
                self._seeds[_key(seed)] = seed
        for release, count in Counter(seed.torch for seed in self).items():
            if count > MOST_SEEDS:
                own = (seed for seed in self if seed.torch == release)
                for seed in sorted(own, key=lambda s: (s.worth, s.measured))[:-MOST_SEEDS]:
                    del self._seeds[_key(seed)]
        self._known.clear()

    def of_newest(self) -> SeedPool:
        newest = max({seed.torch for seed in self}, key=Version, default="")
        return SeedPool(seed for seed in self if seed.torch == newest)

    def packed(self) -> SeedPool:
        """Each line keeps one seed of each catalogue that runs it, or else one other. The rest go."""
        kept, known = [], defaultdict[tuple[str, str], Signal](dict)
        for seed in sorted(self, key=lambda s: (not s.case.catalogue, -s.worth, len(s.case.source))):
            if own := signals.without(seed.signal, known[seed.torch, seed.case.catalogue]):
                for catalogue in {seed.case.catalogue, ""}:
                    signals.add(known[seed.torch, catalogue], own)
                kept.append(replace(seed, signal=own))
        return SeedPool(kept)


def _key(seed: Seed) -> tuple[str, str, str]:
    return seed.torch, seed.path, seed.case.source
