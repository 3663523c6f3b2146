"""What a campaign reached of each backend's tables, and what it missed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from torchtrip.oracles.stages.backends import last_backend
from torchtrip.oracles.types.reach import SEPARATOR
from torchtrip.oracles.types.records import Json


def _gathered(names: Iterable[tuple[str, str, str, bool]]) -> Json:
    """From the backend, kind and name of each entry, and whether it was reached."""
    found = set(names)
    tables: Json = defaultdict(lambda: defaultdict(lambda: {"reached": [], "missed": []}))
    for backend, kind, name in sorted({item[:3] for item in found}):
        tables[backend][kind]["reached" if (backend, kind, name, True) in found else "missed"].append(name)
    return {backend: dict(kinds) for backend, kinds in tables.items()}


def by_backend(counts: Mapping[str, Mapping[str, int]]) -> Json:
    """From each path's sum of `reach.counts`."""
    return _gathered(
        (last_backend(path), *key.partition(SEPARATOR)[::2], cases > 0)
        for path, table in counts.items()
        for key, cases in table.items()
    )


def joined(runs: Iterable[Json]) -> Json:
    return _gathered(
        (row["backend"], row["kind"], name, part == "reached")
        for run in runs
        for row in rows(run)
        for part in ("reached", "missed")
        for name in row[part]
    )


def rows(run: Json) -> list[Json]:
    found = []
    for backend, kinds in run["reached"].items():
        for kind, names in kinds.items():
            total = len(names["reached"]) + len(names["missed"])
            # Rounded down, so that 100 means all.
            percent = 100 * len(names["reached"]) // max(total, 1)
            found.append({"backend": backend, "kind": kind, "total": total, "percent": percent, **names})
    return found
