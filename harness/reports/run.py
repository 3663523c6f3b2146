"""A campaign as the JSON from which every other report is made. docs/commands.md describes the fields."""

from __future__ import annotations

import dataclasses
from typing import Any

from torchtrip.harness.campaign.loop import Campaign
from torchtrip.harness.campaign.tally import NEW, REGRESSED, STATUSES, PathTally, Seen
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.reports.issue import issue_text
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

Json = dict[str, Any]

FORMAT = 1
# A healthy path compares over 80% of its cases. Below half, with enough cases to tell, something is broken.
_COLLAPSED_SHARE, _ENOUGH_CASES = 0.5, 20


def has_collapsed(verdicts: dict[str, int]) -> bool:
    sent = sum(verdicts.values())
    return sent >= _ENOUGH_CASES and verdicts["pass"] + verdicts["finding"] < _COLLAPSED_SHARE * sent


def ranked(findings: list[Json]) -> list[Json]:
    return sorted(findings, key=lambda f: (STATUSES.index(f["status"]), Rank(f["rank"]).order, f["id"]))


def run_report(campaign: Campaign, fail_on: Rank) -> Json:
    tally, corpus, seen = campaign.tally, campaign.corpus, campaign.tally.findings
    corpus.refresh()
    entries = filter(None, map(corpus.entries.get, seen))
    verdicts = {
        path: {str(v): tally.paths[path].verdicts[v] for v in Verdict} for path in campaign.plan.paths
    }
    return {
        "format": FORMAT,
        "environment": next(iter(campaign.plan.environments), {}),
        "environments": campaign.plan.environments,
        "seed": tally.seed,
        "shard": "{}/{}".format(*campaign.settings.shard),
        "seconds": round(tally.seconds, 1),
        "stopped": campaign.stopped,
        "problem": campaign.problem and str(campaign.problem),
        "cases": tally.cases,
        "verdicts": verdicts,
        "paths": {path: _path(campaign, path, tally.paths[path], verdicts[path]) for path in verdicts},
        "findings": ranked([_finding(corpus, entry, seen[entry.id], fail_on) for entry in entries]),
        "unreduced": campaign.unreduced,
        "damaged": corpus.damaged,
        "replay": tally.replays,
        "unreplayed": len(campaign.dispatcher.unreplayed),
        "missing_shards": [],
        "timeline": tally.timeline,
        "generator_failures": dict(tally.unwritten),
        "passing_troubles": tally.passing_troubles,
        "internal_errors": tally.faults,
    }


def _path(campaign: Campaign, path: str, tally: PathTally, verdicts: dict[str, int]) -> Json:
    installation = campaign.dispatcher.installations.get(path)
    counters = ("rules", "counts", "operators", "features")
    return {
        "torch": installation and installation.environment["torch"],
        "unavailable": campaign.dispatcher.unavailable.get(path),
        "collapsed": has_collapsed(verdicts),
        "cpu": {part: round(tally.cpu[part], 2) for part in ("generate", "run", "triage")},
        **{name: dict(sorted(getattr(tally, name).items())) for name in counters},
    }


def _finding(corpus: Corpus, entry: Entry, seen: Seen, fail_on: Rank) -> Json:
    source = corpus.source(entry)
    if seen.differently:
        now = {
            **seen.differently,
            "kind": Kind(seen.differently["kind"]),
            "rank": Rank(seen.differently["rank"]),
        }
        entry = dataclasses.replace(entry, title=f"fails in a new way: {entry.title}", **now)
    # One that has never failed alone may be the machine's doing, so it is shown and fails nothing.
    counts = entry.rank.reaches(fail_on) and entry.reproduction_rate > 0
    copied = (
        "kind",
        "signature",
        "rank",
        "title",
        "detail",
        "expected",
        "actual",
        "flaky",
        "minimized",
        "upstream",
    )
    return {
        "id": entry.id,
        "file": str(corpus.case_file(entry)),
        "blamed": entry.path,
        "status": seen.status,
        "hits": seen.hits,
        "fails_run": seen.status in (NEW, REGRESSED) and counts,
        "first_seen": round(seen.first_seen, 1),
        **{name: getattr(entry, name) for name in copied},
        "operators": entry.operators,
        "code": source,
        "issue": issue_text(entry, source),
    }
