"""Joins the runs of several shards into one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from torchtrip.harness.reports import coverage, reached
from torchtrip.harness.reports.overview import has_collapsed
from torchtrip.harness.reports.run import ranked
from torchtrip.oracles.types.records import Json


def join(runs: Sequence[Json]) -> Json:
    if len(runs) == 1:
        return runs[0]
    environments = [environment for run in runs for environment in run["environments"]]
    paths = dict.fromkeys(path for run in runs for path in run["verdicts"])
    verdicts = {path: _summed([run["verdicts"].get(path, {}) for run in runs]) for path in paths}
    return {
        **runs[0],
        "environments": [e for position, e in enumerate(environments) if e not in environments[:position]],
        "shard": ", ".join(dict.fromkeys(run["shard"] for run in runs)),
        "seconds": max(run["seconds"] for run in runs),
        "stopped": next(
            (r["stopped"] for r in runs if r["stopped"] in ("error", "interrupted")), runs[0]["stopped"]
        ),
        "problem": next(filter(None, (run["problem"] for run in runs)), None),
        **{
            name: sum(run[name] for run in runs)
            for name in ("cases", "unreduced", "unreplayed", "seeds_left", "passing_troubles")
        },
        "verdicts": verdicts,
        "paths": {
            p: _path([run["paths"][p] for run in runs if p in run["paths"]], verdicts[p]) for p in paths
        },
        "reached": reached.joined(runs),
        "coverage": coverage.joined(runs),
        "changed": _changed(runs),
        "findings": _findings(runs),
        "damaged": {name: reason for run in runs for name, reason in run["damaged"].items()},
        **{name: [item for run in runs for item in run[name]] for name in ("replay", "internal_errors")},
        "equal_keys": [
            list(ids) for ids in sorted({tuple(ids) for run in runs for ids in run["equal_keys"]})
        ],
        "timeline": [],
        "missing_shards": _missing_shards(runs),
        "generator_failures": _summed([run["generator_failures"] for run in runs]),
    }


def _changed(runs: Sequence[Json]) -> list[Json]:
    rows: dict[tuple[str, str], Json] = {}
    for row in (row for run in runs for row in run["changed"]):
        kept = rows.setdefault((row["file"], row["function"]), {**row, "runs": 0, "line_runs": 0})
        kept |= {name: kept[name] + row[name] for name in ("runs", "line_runs")}
    return list(rows.values())


def _missing_shards(runs: Sequence[Json]) -> list[str]:
    """A shard that died before its report would otherwise just not be there."""
    present = {(run["environment"].get("torch"), *run["shard"].partition("/")[::2]) for run in runs}
    splits = {(torch, shards) for torch, _, shards in present if shards.isdigit()}
    wanted = {(torch, str(n), shards) for torch, shards in splits for n in range(1, int(shards) + 1)}
    return sorted(f"{number}/{shards} on torch {torch}" for torch, number, shards in wanted - present)


def _summed(tables: Sequence[dict[str, Any]]) -> dict[str, Any]:
    total: Counter[str] = Counter()
    for table in tables:
        total.update(table)
    return dict(total)


def _path(shares: Sequence[Json], verdicts: dict[str, int]) -> Json:
    versions = dict.fromkeys(filter(None, (share["torch"] for share in shares)))
    return {
        "torch": ", ".join(versions) or None,
        "unavailable": None if versions else shares[0]["unavailable"],
        # One broken environment must not hide behind a healthy one.
        "collapsed": has_collapsed(verdicts) or any(share["collapsed"] for share in shares),
        **{
            name: _summed([share[name] for share in shares])
            for name in ("cpu", "rules", "counts", "operators", "features", "sources", "seeds", "bugs")
        },
    }


def _findings(runs: Sequence[Json]) -> list[Json]:
    """Of one finding's rows, the one with the most pressing status speaks for all."""
    joined: dict[str, Json] = {}
    for finding in ranked([finding for run in runs for finding in run["findings"]]):
        if kept := joined.get(finding["signature"]):
            for name in ("hits", "examples"):
                kept[name] = kept[name] + finding[name]
            kept["first_seen"] = min(kept["first_seen"], finding["first_seen"])
            kept["fails_run"] |= finding["fails_run"]
        else:
            joined[finding["signature"]] = dict(finding)
    return list(joined.values())
