"""`torchtrip fuzz` and `torchtrip nightly`."""

from __future__ import annotations

import dataclasses
import secrets
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

from torchtrip.generators.aim import Aim
from torchtrip.harness.campaign.cluster import ClusterPool
from torchtrip.harness.campaign.loop import Campaign
from torchtrip.harness.campaign.pools import LocalPool, Pool
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.cli import summary, terminal
from torchtrip.harness.cli.replay import replay_all
from torchtrip.harness.cli.setup import name_damaged, setup_from
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.replaying import Outcome, Replayed, record
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.reports.bundle import RUN, write_bundle
from torchtrip.harness.reports.run import run_report
from torchtrip.harness.reports.text import clock, count
from torchtrip.harness.workers.fleet import Fleet, Setup, usable_cores
from torchtrip.oracles.verdicts import Rank

_FUZZ_SECONDS, _NIGHT_SECONDS = 600.0, 3600.0
# Replay may take this share of a night, so that a large corpus cannot leave nothing for fuzzing.
_REPLAY_SHARE = 0.5


class _Listener:
    def __init__(self, progress: terminal.Progress) -> None:
        self._progress = progress

    def progress(self, campaign: Campaign) -> None:
        tally, budget = campaign.tally, campaign.settings.seconds
        statuses = Counter(seen.status for seen in tally.findings.values())
        elapsed = clock(tally.seconds) + (f" of {clock(budget)}" if budget else "")
        compared = sum(path.compared for path in tally.paths.values())
        found = f"{statuses['new']} new, {statuses['known']} known"
        doing = (
            f"{tally.cases:,} cases, {compared:,} comparisons; findings: {found}"
            if tally.cases
            else "loading torch"
        )
        self._progress.update(f"[{elapsed}] {doing}")

    def note(self, line: str) -> None:
        self._progress.note(line)

    def finding(self, entry: Entry, status: str) -> None:
        self._progress.note(f"{status}: {entry.title}")


def fuzz(**arguments: Any) -> int:
    return _campaign(None, **arguments)


def nightly(reports: Path, **arguments: Any) -> int:
    return _campaign(reports, **arguments)


def _campaign(
    reports: Path | None,
    seconds: float | None,
    cases: int | None,
    seed: int | None,
    jobs: int | None,
    corpus_folder: Path,
    paths: tuple[str, ...],
    ops: int | None,
    enable: tuple[str, ...],
    disable: tuple[str, ...],
    only_ops: tuple[str, ...],
    minimize: bool,
    fail_on: Rank,
    shard: tuple[int, int],
    resume: bool,
    scheduler: str | None,
    json_file: Path | None,
    **workers: Any,
) -> int:
    started = time.monotonic()
    settings = Settings(
        seed=secrets.randbelow(2**32) if seed is None else seed,
        paths=paths,
        aim=Aim(ops=ops, enable=enable, disable=disable, only_ops=only_ops),
        seconds=seconds or (None if cases else _NIGHT_SECONDS if reports else _FUZZ_SECONDS),
        cases=cases,
        minimize=minimize,
        shard=shard,
        resume=resume,
    )
    terminal.require_writable(json_file, reports and reports / RUN)
    setup, jobs = setup_from(**workers), jobs or usable_cores()
    corpus = Corpus.writable(corpus_folder)
    name_damaged(corpus)
    with terminal.catching_interrupts() as interrupted:
        with terminal.Progress() as progress:
            replays = _replay(corpus, setup, settings, jobs, progress, interrupted) if reports else []
            pool: Pool = ClusterPool(scheduler, setup) if scheduler else LocalPool(Fleet(setup), jobs)
            campaign = Campaign(
                settings, corpus, pool, _Listener(progress), interrupted, time.monotonic() - started
            )
            if resume:
                progress.note(
                    "carrying on where it stopped" if campaign.resumed else "nothing to resume: starting anew"
                )
            campaign.run()
        if isinstance(campaign.problem, BadInput):
            raise campaign.problem
        run = run_report(campaign, replays, fail_on)
        if not campaign.problem or campaign.tally.cases:
            summary.print_run(run)
        _write_reports(run, json_file, reports, campaign.problem)
    return _exit_status(campaign, run)


def _replay(
    corpus: Corpus,
    setup: Setup,
    settings: Settings,
    jobs: int,
    progress: terminal.Progress,
    interrupted: threading.Event,
) -> list[Replayed]:
    """Shards share out the entries. A fix is recorded, so that its undoing shows as a regression."""
    entries = [entry for _, entry in sorted(corpus.entries.items())][
        settings.shard[0] - 1 :: settings.shard[1]
    ]
    if not entries:
        return []
    deadline = time.monotonic() + _REPLAY_SHARE * (settings.seconds or float("inf"))
    with Fleet(dataclasses.replace(setup, save_python=None)) as fleet:
        replays = replay_all(
            fleet,
            corpus,
            entries,
            jobs,
            progress,
            lambda: interrupted.is_set() or time.monotonic() > deadline,
        )
    if left := len(entries) * len(fleet.runners) - len(replays):
        terminal.warn(f"{count(left, 'entry was', 'entries were')} not replayed for lack of time")
    for replayed in replays:
        if replayed.outcome is Outcome.FIXED:
            record(corpus, replayed)
    return replays


def _write_reports(
    run: dict[str, Any], json_file: Path | None, reports: Path | None, earlier: Problem | None
) -> None:
    try:
        terminal.write_json(json_file, run)
        if reports:
            terminal.say(f"Report: {write_bundle(run, reports)}")
    except Problem as problem:
        if not earlier:
            raise
        terminal.warn(str(problem))


def _exit_status(campaign: Campaign, run: dict[str, Any]) -> int:
    if campaign.problem:
        raise campaign.problem
    if any(finding["fails_run"] for finding in run["findings"]):
        return 1
    if not any(tally.compared for tally in campaign.tally.paths.values()):
        reason = next(iter(campaign.unavailable.values()), "") if not campaign.environments else ""
        late = "It stopped before a case was done." if not campaign.tally.cases else "No path took any case."
        raise Problem(f"nothing was compared. {reason or late}")
    return 0
