"""Chooses what a path runs next: seeds, their mutants, a catalogue's cases, or generated programs."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import methodcaller

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness import needs
from torchtrip.harness.campaign import batches
from torchtrip.harness.campaign.aim import RUNS_IT
from torchtrip.harness.campaign.fuzzing import Fuzzed, Order, fuzz
from torchtrip.harness.campaign.pools import Assignment
from torchtrip.harness.campaign.result_recorder import ResultRecorder
from torchtrip.harness.campaign.schedule import Schedule
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.tally import AIMED, GENERATED, MUTANTS, REPEATS, SEEDS, TOUR
from torchtrip.harness.campaign.tours import Tours
from torchtrip.harness.workers.build import Build
from torchtrip.oracles.stages import backends
from torchtrip.oracles.types.paths import Path

# An operator is made rarer once its known bug has been met this often.
_HITS_TO_AVOID = 3
# Until they have all run on this build, seeds get this share of the time for cases on the paths they serve.
_SEEDS_SHARE = 0.9
# Under an aim, that share goes by how many of them run the change, down to this part of it.
_LEAST_AIMED_SHARE = 0.1
# Of a path's own time, the most that goes to finding out which cases are seeds.
_REPEATS_SHARE = 0.5
# A catalogue's second round differs from the later ones, so some nights must begin with it.
_MOST_ROUNDS_SKIPPED = 3
# A path takes no part in a tour while this many of its failures wait.
_BACKLOG_OF_A_TOUR = 20


class NewCases:
    def __init__(
        self, settings: Settings, recorder: ResultRecorder, schedule: Schedule, builds: Mapping[str, Build]
    ) -> None:
        self._settings, self._recorder, self._schedule, self._builds = settings, recorder, schedule, builds
        self._tally, self._guide = recorder.tally, recorder.guide
        # By path, the number of items in each catalogue that suits it.
        self.catalogues: dict[str, dict[str, int]] = {}
        self._tours = Tours(settings, self._tally, schedule, self.catalogues)
        self._replayed = 0
        # By walk, the entries that had a seed when it began. They set its order.
        self._seeded: dict[str, tuple[str, ...]] = {}
        # Cases that were under way when it was cut short never came back, so their numbers do not count.
        self._lost = self._tally.drawn - self._tally.cases

    def seeds(self) -> Assignment | None:
        """They reach more for their time than anything else does."""
        if not (path := self._furthest_behind()):
            return None
        if self._guide.nearness_of_next(path) >= RUNS_IT:
            return self._replay(path)
        tallies = self._tally.paths.values()
        share = _SEEDS_SHARE * self._schedule.share_of(self._guide)
        if self._guide.aim and self._replayed:
            share *= max(sum(t.on_target[SEEDS] for t in tallies) / self._replayed, _LEAST_AIMED_SHARE)
        if sum(t.sources[SEEDS] for t in tallies) > share * sum(t.spent_on_cases for t in tallies):
            return None
        return self._replay(path)

    def is_held(self, path: str) -> bool:
        """A new case may meet an old bug, whose reduction would cost a hundred seeds their run."""
        has_turns = self._tally.paths[path].sent or self._guide.unreplayed.get(path)
        return bool(has_turns) and self._guide.awaits_seeds(path)

    def has_work_due(self, path: str) -> bool:
        is_touring = not self._guide.aim and bool(self._tours.unfinished(path))
        return is_touring or self._guide.awaits_seeds(path)

    def _furthest_behind(self) -> str | None:
        return self._guide.furthest_behind(lambda path: self._tally.paths[path].sources[SEEDS])

    def _replay(self, path: str) -> Assignment:
        seeds = self._guide.take_seeds(path, self._count(path, SEEDS))

        def record(fuzzed: Fuzzed) -> None:
            self._replayed += len(seeds)
            self._guide.remeasure(path, seeds, fuzzed.runs)
            trusted = {seed.case.source for seed in seeds if self._guide.has_passed_here(seed, path)}
            self._recorder.record_cases(fuzzed, SEEDS, urgent=trusted)

        self._tally.drawn += len(seeds)
        return self._assign([seed.case for seed in seeds], (path,), record)

    def tours(self) -> Assignment | None:
        def is_held(path: str) -> bool:
            waiting = self._recorder.backlog.length(path, self._recorder.pressing)
            return self._guide.awaits_seeds(path) or waiting >= _BACKLOG_OF_A_TOUR

        if self._guide.aim or not self._builds or not (turn := self._tours.next(is_held)):
            return None
        return self._walked(*turn, min(self._count(*turn), self._tours.left(*turn)))

    def others(self) -> Assignment | None:
        settings, tally = self._settings, self._tally
        if not self._builds or (settings.cases and tally.drawn - self._lost >= settings.cases):
            return None
        if settings.cases:
            return self._generated(self._schedule.by_number(tally.drawn), 1)
        if not (path := self._schedule.neediest(self.is_held)):
            behind = self._furthest_behind()
            return self._replay(behind) if behind else None
        if repeat := self._repeat(path):
            return repeat
        mutates = settings.is_free and settings.guide and path in self._guide and self._guide.parents(path, 1)
        sources = (*self._walks(path), GENERATED, *([MUTANTS] if mutates else []))
        aim = self._guide.aim
        likely = (AIMED, MUTANTS) if aim and aim.has_run(path) else (AIMED,)
        unlikely = [name for name in sources if aim and not name.startswith(likely)]
        source = self._schedule.neediest_source(self._alike(path), sources, unlikely)
        count = self._count(path, source)
        if source == GENERATED:
            paths = self._schedule.sharing_with(path, self._recorder.backlog.paths_behind() - {path})
            return self._generated(paths, count if paths == (path,) else self._schedule.count(paths))
        if source != MUTANTS:
            return self._walked(path, source, count)
        options = dataclasses.replace(self._options((path,)), near=settings.near)
        parents = self._guide.parents(path, 2 * count)
        pairs = zip(self._numbers(count), parents[::2], parents[1::2], strict=True)
        orders: list[Order] = [methodcaller("mutate", tally.seed, *pair, options) for pair in pairs]
        return self._assign(orders, (path,), partial(self._recorder.record_cases, source=source))

    def _walks(self, path: str) -> list[str]:
        """The catalogues that take turns in the path's own time."""
        return [name for name in self.catalogues.get(path, ()) if not name.startswith(TOUR)]

    def _walked(self, path: str, source: str, count: int) -> Assignment:
        options = dataclasses.replace(
            self._options((path,)),
            enable=(source.removeprefix(AIMED).removeprefix(TOUR),),
            near=self._settings.near if source.startswith(AIMED) else (),
            rounds_skipped=0 if self._guide.aim else 1 + self._tally.seed % _MOST_ROUNDS_SKIPPED,
            is_tour=source.startswith(TOUR),
        )
        walk = self._tours.walk(path, source) if options.is_tour else self._walk(path, source)
        orders = self._written(self._tally.seed + zlib.crc32(walk.encode()), count, options, walk)
        return self._assign(
            orders, (path,), partial(self._recorder.record_cases, source=source), is_walk=True
        )

    def _walk(self, path: str, source: str) -> str:
        """Paths into one compiler carry on one walk, and each compiler has an order of its own."""
        return f"{source} {self._kind(path)} {self.catalogues[path][source]}"

    def _written(self, seed: int, count: int, options: GeneratorOptions, walk: str) -> list[Order]:
        if options.enable and options.paths[0] in self._guide and walk not in self._seeded:
            self._seeded[walk] = self._guide.entries(options.paths[0], options.enable[0])
        seeded = self._seeded.get(walk, ())
        return [methodcaller("write", seed, number, options, seeded) for number in self._numbers(count, walk)]

    def _repeat(self, path: str) -> Assignment | None:
        tally = self._tally.paths[path]
        if path not in self._guide or tally.sources[REPEATS] > _REPEATS_SHARE * tally.spent_on_cases:
            return None
        if not (candidates := self._guide.take_candidates(path, self._count(path, REPEATS))):
            return None
        task = partial(fuzz, [each.cases[0] for each in candidates], (path,), (path,), joins=False)
        return Assignment(task, (path,), partial(self._recorder.record_repeats, path, candidates))

    def _generated(self, paths: tuple[str, ...], count: int) -> Assignment:
        options = self._options(paths)
        # A catalogue that has its own turns takes no share of these.
        options = dataclasses.replace(options, disable=(*options.disable, *self._walks(paths[0])))
        orders = self._written(self._tally.seed, count, options, backends.swept(paths))
        record = partial(self._recorder.record_cases, source=GENERATED)
        return self._assign(orders, paths, record, is_walk=bool(options.enable))

    def _assign(
        self,
        orders: Sequence[Order],
        paths: tuple[str, ...],
        record: Callable[[Fuzzed], None],
        is_walk: bool = False,
    ) -> Assignment:
        measured = tuple(path for path in paths if path in self._guide)
        # A joined batch has one verdict and one signal for all its cases.
        versus = self._recorder.versus
        joins = not ((versus.baseline and versus.is_change) or self._guide.aim or (measured and is_walk))
        return Assignment(partial(fuzz, orders, paths, measured, joins=joins), paths, record)

    def _count(self, path: str, source: str) -> int:
        if (batch := self._builds[path].batch(path)) == 1:
            return self._schedule.count((path,))
        left = (self._settings.seconds or 0) - self._tally.seconds
        return batches.size(batch, self._tally.paths[path], source, left, is_aimed=bool(self._guide.aim))

    def _kind(self, path: str) -> str:
        return f"{backends.last_backend(path)} {Path(path).parts[-1].options.get('codegen', '')}"

    def _alike(self, path: str) -> list[str]:
        """The paths that share its walks. A setting may bring patterns of its own."""
        same = (other for other in self._schedule.paths if self._kind(other) == self._kind(path))
        return [other for other in same if self.catalogues.get(other) == self.catalogues.get(path)]

    def _numbers(self, count: int, walk: str = "") -> list[int]:
        """A walk goes by the numbers of its cases, so they must have no gaps."""
        first = self._tally.numbered[walk] if walk else self._tally.drawn
        self._tally.numbered.update({walk: count} if walk else {})
        self._tally.drawn += count
        return [self._settings.case_number(first + offset) for offset in range(count)]

    def _options(self, paths: tuple[str, ...]) -> GeneratorOptions:
        avoid = () if self._settings.cases else self._exhausted(paths)
        return dataclasses.replace(self._settings.generator_options, paths=paths, avoid=avoid)

    def _exhausted(self, paths: tuple[str, ...]) -> tuple[str, ...]:
        """The operators and features that keep leading these paths to bugs that are already known."""
        common = (name for name, seen in self._tally.findings.items() if seen.hits >= _HITS_TO_AVOID)
        family, known = Path(paths[0]).family, self._recorder.corpus.entries
        entries = (e for e in map(known.get, common) if e and Path(e.path).family == family)
        operators = {name for entry in entries for name in needs.operators(entry.key.needs)}
        return tuple(sorted(operators | self._recorder.feedback.exhausted(paths)))
