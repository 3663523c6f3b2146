"""How much of each compiler's Python a campaign ran."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from torchtrip.harness.reports.run_format import Coverage
from torchtrip.harness.reports.text import count
from torchtrip.harness.seeds.store import to_hex
from torchtrip.oracles.types import records
from torchtrip.oracles.types import signal as signals
from torchtrip.oracles.types.records import Json
from torchtrip.oracles.types.signal import Signal

# Enough to be left with some after the shards' lists are joined.
_NEVER_RUN_KEPT = 40


def by_package(sizes: Mapping[str, Mapping[str, int]], seen: Signal) -> dict[str, Coverage]:
    """`sizes` has the lines in each function of each package."""
    return {
        package: _coverage(sum(functions.values()), functions, {f: seen[f] for f in functions if f in seen})
        for package, functions in sizes.items()
    }


def _coverage(lines: int, sizes: Mapping[str, int], seen: Signal) -> Coverage:
    never = sorted((name for name in sizes if name not in seen), key=lambda name: (-sizes[name], name))
    return Coverage(
        lines, signals.size(seen), {name: sizes[name] for name in never[:_NEVER_RUN_KEPT]}, to_hex(seen)
    )


def joined(runs: Iterable[Json]) -> Json:
    """Builds number their lines differently, so of each package only the largest build counts."""
    shares: dict[str, list[Json]] = {}
    for run in runs:
        for package, share in run["coverage"].items():
            shares.setdefault(package, []).append(share)
    found = {}
    for package, each in shares.items():
        lines, seen, sizes = max(share["lines"] for share in each), Signal(), dict[str, int]()
        for share in (share for share in each if share["lines"] == lines):
            signals.add(seen, {name: int(bits, 16) for name, bits in share["functions"].items()})
            sizes |= share["never_run"]
        found[package] = records.dump(_coverage(lines, sizes, seen))
    return found


def rows(run: Json) -> list[Json]:
    # Rounded down, so that 100 means all.
    return [
        {"package": package, "percent": 100 * share["run"] // max(share["lines"], 1), **share}
        for package, share in run["coverage"].items()
    ]


def summary(run: Json) -> str:
    """One line, or none where nothing was measured."""
    if not (shares := ", ".join(f"{row['package']} {row['percent']}%" for row in rows(run))):
        return ""
    seeds = count(sum(sum(facts["seeds"].values()) for facts in run["paths"].values()), "new seed")
    left = f", and no time for {count(run['seeds_left'], 'older one')}" if run["seeds_left"] else ""
    return f"Lines run: {shares}. {seeds}{left}."


def plot(run: Json) -> dict[str, str]:
    """By package, a line in a box of 100 by 100: the share of it that had run, over time."""
    samples, end = [sample for sample in run["timeline"] if "lines" in sample], max(run["seconds"], 1)

    def point(sample: Json, package: str, lines: int) -> str:
        return (
            f"L{100 * sample['seconds'] / end:.2f} {100 - 100 * sample['lines'].get(package, 0) / lines:.2f}"
        )

    return {
        package: "M0 100" + "".join(point(sample, package, share["lines"]) for sample in samples)
        for package, share in run["coverage"].items()
        if samples and share["lines"]
    }
