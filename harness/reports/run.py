"""Makes the JSON of a campaign."""

from __future__ import annotations

import dataclasses

from packaging.version import Version

from torchtrip.harness import privacy
from torchtrip.harness.campaign.loop import Campaign
from torchtrip.harness.campaign.tally import NEW, REGRESSED, STATUSES, PathTally, Seen
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.lookalikes import similar
from torchtrip.harness.corpus.priority import newest_release, priority
from torchtrip.harness.corpus.store import CASE, Corpus
from torchtrip.harness.reports.coverage import by_package
from torchtrip.harness.reports.issue import issue_text
from torchtrip.harness.reports.overview import has_collapsed
from torchtrip.harness.reports.reached import by_backend
from torchtrip.harness.reports.run_format import ChangedFunction, Finding, PathReport, Run
from torchtrip.harness.triage.describing import publishable
from torchtrip.oracles.types import records
from torchtrip.oracles.types.records import Json
from torchtrip.oracles.types.verdicts import Rank, Verdict

_FROM_THE_ENTRY = (
    *("id", "kind", "signature", "rank", "title", "detail", "expected", "actual", "mismatch", "culprit"),
    *("flaky", "minimized", "upstream", "operators", "suspects", "same_cause_as"),
)


def ranked(findings: list[Json]) -> list[Json]:
    def order(f: Json) -> tuple[int, int, int, str]:
        return STATUSES.index(f["status"]), f["priority"], Rank(f["rank"]).order, f["id"]

    return sorted(findings, key=order)


def run_report(campaign: Campaign, fail_on: Rank) -> Json:
    tally, corpus, baseline = campaign.tally, campaign.corpus, campaign.versus.baseline
    verdicts = {
        path: {str(v): tally.paths[path].verdicts[v] for v in Verdict} for path in campaign.plan.paths
    }
    run = Run(
        environment=next(iter(campaign.plan.environments), {}),
        environments=campaign.plan.environments,
        baseline=baseline.described if baseline else None,
        changed=[
            ChangedFunction(c.file, c.function, tally.change_runs[c.name], tally.changed_line_runs[c.name])
            for c in campaign.versus.changes
        ],
        seed=tally.seed,
        shard="{}/{}".format(*campaign.settings.shard),
        seconds=round(tally.seconds, 1),
        stopped=campaign.stopped,
        problem=str(campaign.problem) if campaign.problem else None,
        cases=tally.cases,
        verdicts=verdicts,
        paths={path: _path(campaign, path, tally.paths[path], verdicts[path]) for path in verdicts},
        reached=by_backend({path: tally.paths[path].reached for path in verdicts}),
        coverage=by_package(campaign.sources.sizes, tally.coverage),
        seeds_left=sum(map(len, campaign.guide.unreplayed.values())),
        findings=_findings(corpus, tally.findings, fail_on, bool(baseline)),
        unreduced=campaign.unreduced,
        damaged=corpus.damaged,
        equal_keys=corpus.with_equal_keys(),
        replay=tally.replays,
        unreplayed=len(campaign.sources.unreplayed),
        timeline=tally.timeline,
        generator_failures=dict(tally.unwritten),
        passing_troubles=tally.transient_failures,
        internal_errors=tally.faults,
    )
    fields = records.dump(run)
    for row in (*fields["findings"], *fields["replay"]):
        row["file"] = str(privacy.folder_seen_from(corpus.folder) / row["id"] / CASE)
    fields = privacy.json_without_paths(fields)
    return {**fields, "findings": ranked(fields["findings"])}


def _path(campaign: Campaign, path: str, tally: PathTally, verdicts: dict[str, int]) -> PathReport:
    build = campaign.sources.builds.get(path)
    counters = ("rules", "counts", "operators", "features", "seeds", "bugs")
    return PathReport(
        torch=build.name if build else None,
        unavailable=campaign.sources.unavailable.get(path),
        collapsed=has_collapsed(verdicts),
        cpu={part: round(tally.cpu[part], 2) for part in ("generate", "run", "triage")},
        sources={source: round(seconds, 2) for source, seconds in tally.sources.items() if seconds},
        **{name: dict(sorted(getattr(tally, name).items())) for name in counters},
    )


def _findings(corpus: Corpus, findings: dict[str, Seen], fail_on: Rank, has_baseline: bool) -> list[Finding]:
    corpus.refresh()
    met: dict[str, tuple[Entry, Seen]] = {}
    # Two names lead to one entry if it was renamed during the run. The more pressing status stands.
    for name, seen in sorted(findings.items(), key=lambda pair: STATUSES.index(pair[1].status)):
        if entry := corpus.follow(name, seen.signature):
            # To do worse than a baseline or the record is news, whatever the cause.
            if has_baseline or seen.change or seen.status == REGRESSED:
                entry = dataclasses.replace(entry, same_cause_as=None)
            met.setdefault(entry.id, (entry, seen))
    new = {name: entry for name, (entry, seen) in met.items() if seen.status == NEW and not seen.change}
    older = [entry for entry in corpus.entries.values() if entry.id not in new]
    alike = {name: [*similar(entry, older), *similar(entry, new.values())] for name, entry in new.items()}
    newest = newest_release(corpus.entries.values())
    return [_finding(corpus, e, seen, alike.get(e.id, []), fail_on, newest) for e, seen in met.values()]


def _finding(
    corpus: Corpus, entry: Entry, seen: Seen, alike: list[Entry], fail_on: Rank, newest: Version
) -> Finding:
    if seen.change:
        now = {field.name: getattr(seen.change, field.name) for field in dataclasses.fields(seen.change)}
        entry = dataclasses.replace(entry, **now)
    entry, source = publishable(entry, corpus.source(entry))
    if seen.change:
        entry = dataclasses.replace(entry, title=f"fails in a new way: {entry.title}")
    # One that has never failed alone may be the machine's doing, so it is shown and fails nothing.
    counts = entry.rank.reaches(fail_on) and entry.reproduction_rate > 0 and not entry.same_cause_as
    return Finding(
        **{name: getattr(entry, name) for name in _FROM_THE_ENTRY},
        file=str(corpus.case_file(entry)),
        blamed=entry.path,
        status=seen.status,
        hits=seen.hits,
        fails_run=seen.status in (NEW, REGRESSED) and counts,
        first_seen=round(seen.first_seen, 1),
        code=source,
        issue=issue_text(entry, source),
        similar=tuple({"id": other.id, "title": other.title or other.signature} for other in alike),
        examples=tuple(seen.examples),
        priority=priority(entry, newest).level,
    )
