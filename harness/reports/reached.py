"""What a campaign reached of each backend's tables, and what it missed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from torchtrip.oracles.stages.backends import last_backend
from torchtrip.oracles.types.reach import SEPARATOR, Reach
from torchtrip.oracles.types.records import Json


def _gathered(names: Iterable[tuple[str, str, str, bool]]) -> dict[str, dict[str, Reach]]:
    """From the backend, kind and name of each entry, and whether it was reached."""
    tables: dict[str, dict[str, dict[str, bool]]] = defaultdict(lambda: defaultdict(dict))
    for where, kind, name, is_reached in names:
        tables[where][kind][name] = is_reached or tables[where][kind].get(name, False)
    return {
        where: {kind: Reach.of(filter(table.get, table), table) for kind, table in sorted(kinds.items())}
        for where, kinds in tables.items()
    }


def by_backend(counts: Mapping[str, Mapping[str, int]]) -> dict[str, dict[str, Reach]]:
    """From each path's sum of `reach.counts`."""
    return _gathered(
        (last_backend(path), *key.partition(SEPARATOR)[::2], cases > 0)
        for path, table in counts.items()
        for key, cases in table.items()
    )


def joined(runs: Iterable[Json]) -> Json:
    gathered = _gathered(
        (where, kind, name, part == "reached")
        for run in runs
        for where, kinds in run["reached"].items()
        for kind, reach in kinds.items()
        for part in ("reached", "missed")
        for name in reach[part]
    )
    return {
        where: {kind: {"reached": [*r.reached], "missed": [*r.missed]} for kind, r in kinds.items()}
        for where, kinds in gathered.items()
    }


@dataclass(frozen=True)
class Row:
    backend: str
    kind: str
    reached: int
    missed: list[str]

    @property
    def total(self) -> int:
        return self.reached + len(self.missed)

    @property
    def percent(self) -> int:
        """Rounded down, so that 100 means all."""
        return 100 * self.reached // max(self.total, 1)


def rows(run: Json) -> list[Row]:
    return [
        Row(where, kind, len(reach["reached"]), reach["missed"])
        for where, kinds in run["reached"].items()
        for kind, reach in kinds.items()
    ]
