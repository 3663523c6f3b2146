"""Chooses the paths of the next cases. Costs span 10,000x, so what is shared out is CPU time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Mapping, Sequence

from torchtrip.harness.campaign.tally import PathTally

# Long enough that handing out a task costs little, and short enough that little is lost with it.
_TASK_SECONDS = 0.5
_MOST_CASES = 16
# A path joins in another's cases, and shares their eager runs, unless it is this many seconds ahead.
_LEAD_ALLOWED = 1.0
# Each new bug earns its path this much time, up to this many times the share of a path that finds none.
_REWARD_SECONDS, _MOST_GAIN = 30.0, 6


class Schedule:
    def __init__(
        self,
        tallies: dict[str, PathTally],
        paths: Sequence[str],
        running: Counter[str],
        sharing: Mapping[str, str],
        weights: Mapping[str, float],
    ) -> None:
        """`running` counts the tasks under way, whose cost is not yet in the tallies."""
        self._tallies, self.paths, self._running = tallies, paths, running
        self._weights = weights
        self._sharing = {
            path: tuple(other for other in paths if sharing[other] == sharing[path]) for path in paths
        }
        self._batches = list(dict.fromkeys(self._sharing.values()))

    def usage(self, path: str) -> float:
        tally = self._tallies[path]
        bugs = tally.news.total()
        charged = max(tally.spent - bugs * _REWARD_SECONDS, tally.spent / _MOST_GAIN)
        return (charged + self._running[path] * _TASK_SECONDS) / self._weights[path]

    def neediest(self) -> str:
        return min(self.paths, key=self.usage)

    def by_time(self, lead: str, backlogged: Container[str] = ()) -> tuple[tuple[str, ...], int]:
        """The paths to run, and the number of cases. A path with a backlog saves its time for that."""
        paths = tuple(
            path
            for path in self._sharing[lead]
            if path not in backlogged and self.usage(path) <= self.usage(lead) + _LEAD_ALLOWED
        )
        tallies = [self._tallies[path] for path in paths]
        if not all(tally.sent for tally in tallies):
            return paths, 1
        cost = sum((tally.cpu["generate"] + tally.cpu["run"]) / tally.sent for tally in tallies)
        return paths, max(1, min(_MOST_CASES, round(_TASK_SECONDS / max(cost, 1e-3))))

    def by_number(self, index: int) -> tuple[str, ...]:
        """The paths of a case by its number alone, so that a seed means the same cases each time."""
        return self._batches[index % len(self._batches)]
