"""Takes each catalogue once through each compiler. Left to their paths' turns, slow ones would not finish."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from torchtrip.harness.campaign.schedule import Schedule
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.tally import SEEDS, TOUR, Tally
from torchtrip.oracles.stages import backends

# Of the time that the seeds leave to the paths that have a tour.
_SHARE = 0.6
# What a case is taken to cost until some have run. The first also warms its workers up.
_FIRST_SECONDS, _FIRST_CASES = 1.0, 10


class Tours:
    def __init__(
        self, settings: Settings, tally: Tally, schedule: Schedule, sizes: Mapping[str, Mapping[str, int]]
    ) -> None:
        """`sizes` has, by path, the number of items in each source of cases."""
        self._settings, self._tally, self._schedule, self._sizes = settings, tally, schedule, sizes

    def walk(self, path: str, source: str) -> str:
        """All the paths into one backend carry on one tour, whatever code they generate."""
        return f"{source} {backends.last_backend(path)} {self._sizes[path][source]}"

    def left(self, path: str, source: str) -> int:
        """How many cases this shard has yet to send."""
        upcoming = self._settings.case_number(self._tally.numbered[self.walk(path, source)])
        return len(range(upcoming, self._sizes[path][source], self._settings.shard[1]))

    def unfinished(self, path: str) -> list[str]:
        return [name for name in self._sizes.get(path, ()) if name.startswith(TOUR) and self.left(path, name)]

    def next(self, is_held: Callable[[str], bool]) -> tuple[str, str] | None:
        """A path and a source, unless the tours have had their share. Cheap tours finish first."""
        tallies = self._tally.paths.values()
        share = _SHARE * self._schedule.share_of([path for path in self._sizes if self._sizes[path]])
        if sum(t.spent_on_tours for t in tallies) > share * sum(t.spent - t.sources[SEEDS] for t in tallies):
            return None
        carriers: dict[tuple[str, str, int], list[str]] = defaultdict(list)
        for path, sizes in self._sizes.items():
            for source in self.unfinished(path):
                carriers[self.walk(path, source), source, sizes[source]].append(path)
        turns = (
            (self._lead(paths, source) / size, self._lead([path], source), path, source)
            for (_, source, size), paths in carriers.items()
            for path in paths
            if not is_held(path)
        )
        return turn[2:] if (turn := min(turns, default=None)) else None

    def _lead(self, paths: Iterable[str], source: str) -> float:
        """The time that they have had, by what a case costs there."""
        tallies = [self._tally.paths[path] for path in paths]
        seconds = sum(tally.sources.get(source, 0.0) for tally in tallies)
        cases = sum(tally.cases[source] for tally in tallies)
        return seconds * (seconds + _FIRST_SECONDS * _FIRST_CASES) / (cases + _FIRST_CASES)
