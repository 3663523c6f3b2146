"""Chooses the paths of the next cases. Costs span 10,000x, so what is shared out is CPU time."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Container, Sequence

from torchtrip.harness.campaign.survey import Plan
from torchtrip.harness.campaign.tally import SEEDS, PathTally
from torchtrip.oracles.types.verdicts import Rank

# Long enough that handing out a task costs little, and short enough that little is lost with it.
_TASK_SECONDS = 0.5
_MOST_CASES = 16
# A path joins in another's cases, and shares their eager runs, unless it is this many seconds ahead.
_LEAD_ALLOWED = 1.0
# Each new bug, and each new seed or run of changed code, earns its path and its source this much time.
_BUG_SECONDS, _SEED_SECONDS = 30.0, 3.0
# A converter has no end of operators and dtypes on which it raises, and those must not starve the others.
_GRAVE, _FOR_AN_ERROR = (Rank.WRONG_RESULT, Rank.CRASH), 0.2
# Up to this many times the share of one that yields nothing. Cheap paths yield the most, and with more they
# would leave a slow compiler no time to show what it has.
_MOST_FOR_A_PATH, _MOST_FOR_A_SOURCE = 3, 6
# A check has minutes, and a case that does not run the change tells nothing. This is for both.
_MOST_UNDER_AN_AIM = 15
# What a source that is unlikely to yield is taken to be worth, beside others, until it has been tried.
_UNLIKELY = 0.15


class Schedule:
    def __init__(self, tallies: dict[str, PathTally], plan: Plan, is_aimed: bool = False) -> None:
        self._tallies, self._plan = tallies, plan
        self._is_aimed = is_aimed
        self._most_for_a_source = _MOST_UNDER_AN_AIM if is_aimed else _MOST_FOR_A_SOURCE
        for path in plan.paths:
            tallies.setdefault(path, PathTally())
        # Those that are known to be available, in the order of the plan.
        self.paths: list[str] = []
        # The tasks under way, whose cost is not yet in the tallies.
        self.running: Counter[str] = Counter()

    def add(self, path: str) -> None:
        self.paths = [other for other in self._plan.paths if other in (*self.paths, path)]

    def _sharing(self, path: str) -> tuple[str, ...]:
        return tuple(other for other in self.paths if self._plan.sharing[other] == self._plan.sharing[path])

    def share_of(self, paths: Container[str]) -> float:
        weights = self._plan.weights
        return sum(weights[path] for path in self.paths if path in paths) / sum(
            map(weights.__getitem__, self.paths)
        )

    def usage(self, path: str) -> float:
        """Seeds and tours have shares of their own. Under an aim, time goes by runs of the change."""
        tally = self._tallies[path]
        if self._is_aimed:
            rate = max(self._on_target(path), max(map(self._on_target, self.paths)) / _MOST_UNDER_AN_AIM)
            return (tally.spent + _SEED_SECONDS * (1 + self.running[path])) / rate
        spent = tally.spent - tally.sources[SEEDS] - tally.spent_on_tours
        bugs = sum(count * (1 if rank in _GRAVE else _FOR_AN_ERROR) for rank, count in tally.news.items())
        charged = max(spent - _earned(bugs, tally.seeds.total()), spent / _MOST_FOR_A_PATH)
        return (charged + self.running[path] * _TASK_SECONDS) / self._plan.weights[path]

    def _on_target(self, path: str) -> float:
        tally = self._tallies[path]
        return (tally.on_target.total() + 1) / (tally.spent_on_cases + _SEED_SECONDS)

    def neediest(self, is_held: Callable[[str], bool] = lambda path: False) -> str | None:
        return min(itertools.filterfalse(is_held, self.paths), key=self.usage, default=None)

    def neediest_source(
        self, paths: Sequence[str], sources: Sequence[str], unlikely: Container[str] = ()
    ) -> str:
        """Time goes by what a second has yielded on these paths, so that each need not try every source."""
        tallies = [self._tallies[path] for path in paths]
        spent = {s: sum(t.sources[s] for t in tallies) + _SEED_SECONDS for s in sources}
        earned = {s: sum(_earned(t.bugs[s], t.seeds[s] + t.on_target[s]) for t in tallies) for s in sources}
        # One that has not been tried is taken to be good.
        credit = {s: _SEED_SECONDS * (_UNLIKELY if s in unlikely else 1) for s in sources}
        rates = {s: (earned[s] + credit[s]) / spent[s] for s in sources}
        least = max(rates.values()) / self._most_for_a_source
        return min(sources, key=lambda s: spent[s] / max(rates[s], least))

    def sharing_with(self, lead: str, backlogged: Container[str] = ()) -> tuple[str, ...]:
        """The paths that join in the cases of this one. A path with a backlog saves its time for that."""
        return tuple(
            path
            for path in self._sharing(lead)
            if path not in backlogged and self.usage(path) <= self.usage(lead) + _LEAD_ALLOWED
        )

    def count(self, paths: tuple[str, ...]) -> int:
        """How many cases make a task."""
        tallies = [self._tallies[path] for path in paths]
        if not all(tally.sent for tally in tallies):
            return 1
        cost = sum((tally.cpu["generate"] + tally.cpu["run"]) / tally.sent for tally in tallies)
        return max(1, min(_MOST_CASES, round(_TASK_SECONDS / max(cost, 1e-3))))

    def by_number(self, index: int) -> tuple[str, ...]:
        """The paths of a case by its number alone, so that a seed means the same cases each time."""
        groups = list(dict.fromkeys(map(self._sharing, self.paths)))
        return groups[index % len(groups)]


def _earned(bugs: float, seeds: int) -> float:
    return bugs * _BUG_SECONDS + seeds * _SEED_SECONDS
