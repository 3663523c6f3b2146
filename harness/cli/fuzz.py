"""`torchtrip fuzz` and `torchtrip nightly`."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from pathlib import Path
from typing import Any

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness.campaign.checkpoint import Checkpoint
from torchtrip.harness.campaign.cluster import ClusterPool
from torchtrip.harness.campaign.loop import Campaign
from torchtrip.harness.campaign.pools import LocalPool, Pool
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.versus import Versus
from torchtrip.harness.cli import change, summary, terminal
from torchtrip.harness.cli.setup import require_whole, setup_from, warn_about
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.reports.bundle import write_bundle
from torchtrip.harness.reports.run import run_report
from torchtrip.harness.reports.text import clock, count
from torchtrip.harness.seeds import store
from torchtrip.harness.seeds.pool import Seed
from torchtrip.harness.workers.interpreters import Interpreters, usable_cores
from torchtrip.oracles.types import own_operators
from torchtrip.oracles.types.verdicts import Rank


class _Listener:
    def __init__(self, progress: terminal.Progress) -> None:
        self._progress = progress

    def progress(self, campaign: Campaign) -> None:
        tally, budget = campaign.tally, campaign.settings.seconds
        statuses = Counter(seen.status for seen in tally.findings.values())
        elapsed = clock(tally.seconds) + (f" of {clock(budget)}" if budget else "")
        compared = sum(path.compared for path in tally.paths.values())
        found = f"{statuses['new']} new, {statuses['known']} known"
        doing = f"{tally.cases:,} cases, {compared:,} comparisons; findings: {found}"
        if not tally.cases:
            doing = f"replayed {len(tally.replays):,}" if tally.replays else "loading torch"
        self._progress.update(f"[{elapsed}] {doing}")

    def note(self, line: str) -> None:
        self._progress.note(line)

    def finding(self, entry: Entry, status: str) -> None:
        self._progress.note(f"{status}: {entry.title}")


def fuzz(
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
    guide: bool,
    pool_file: Path | None,
    shipped_pool: bool,
    changed: tuple[str, ...],
    reports: Path | None = None,
    **workers: Any,
) -> int:
    """With `reports` it is a night, which begins by replaying the corpus."""
    setup = setup_from(**workers)
    options = GeneratorOptions(ops=ops, enable=enable, disable=disable, only_ops=only_ops)
    if options.has_own_operators:
        paths = (*paths, own_operators.CHECK) if paths else (own_operators.GROUP,)
    settings = Settings(
        seed=seed,
        paths=paths,
        generator_options=options,
        seconds=seconds,
        cases=cases,
        minimize=minimize,
        replay=reports is not None,
        shard=shard,
        pythons=setup.pythons,
        versus=tuple(filter(None, (setup.baseline, *changed))),
        resume=resume,
        guide=guide,
        has_pool=bool(pool_file),
    )
    corpus = Corpus.writable(corpus_folder)
    warn_about(corpus)
    with terminal.catching_interrupts() as interrupted, contextlib.ExitStack() as cleanup:
        started, versus, pool_file = time.monotonic(), Versus(), pool_file or corpus.work / store.NAME
        if scheduler:
            pool: Pool = ClusterPool(scheduler, setup)
        else:
            pool = LocalPool(interpreters := Interpreters(setup), jobs or usable_cores())
        cleanup.callback(pool.close)
        seeds = _seeds(pool_file, shipped_pool) if settings.keeps_seeds else []
        if changed or setup.baseline:
            versus = change.examine(interpreters, changed, paths)
            settings = change.aimed(settings, versus, seeds or _seeds(pool_file, shipped_pool), interpreters)
            corpus = change.corpus_for(corpus, versus, interpreters, settings)
        checkpoint = Checkpoint(corpus, settings)
        cleanup.callback(checkpoint.release)
        if not checkpoint.settings.keeps_seeds:
            # It carries on a campaign that had options.
            seeds = []
        if changed or setup.baseline:
            # Comparing the builds is part of the budget.
            checkpoint.tally.seconds += time.monotonic() - started
        with terminal.Progress() as progress:
            if resume:
                earlier = (
                    f"carrying on seed {checkpoint.tally.seed} after {count(checkpoint.tally.cases, 'case')}"
                )
                progress.note(earlier if checkpoint.resumed else "nothing to resume: starting anew")
            campaign = Campaign(
                checkpoint, corpus, pool, _Listener(progress), interrupted, seeds, pool_file, versus
            )
            campaign.run()
        run = run_report(campaign, fail_on)
        if not isinstance(campaign.problem, BadInput):
            _report(run, corpus.folder, json_file, reports, campaign.problem)
        # Only now: until it is in a report, a new finding is new only in the checkpoint.
        if not campaign.is_resumable:
            checkpoint.discard()
    return _exit_status(campaign, run)


def _seeds(pool_file: Path, shipped: bool) -> list[Seed]:
    return [*(store.read_if_there(store.SHIPPED) if shipped else ()), *store.read_if_there(pool_file)]


def _report(
    run: dict[str, Any], corpus: Path, json_file: Path | None, reports: Path | None, earlier: Problem | None
) -> None:
    """The files come first, since whatever reads the terminal may have gone."""
    page = None
    try:
        terminal.write_json(json_file, run)
        page = reports and write_bundle(run, reports)
    except Problem as problem:
        if not earlier:
            raise
        terminal.warn(str(problem))
    finally:
        if not earlier or run["cases"]:
            summary.print_run(run, corpus)
    if page:
        terminal.say(f"Report: {page}")


def _exit_status(campaign: Campaign, run: dict[str, Any]) -> int:
    if campaign.problem:
        raise campaign.problem
    if any(finding["fails_run"] for finding in run["findings"]):
        return 1
    require_whole(campaign.corpus)
    if waiting := campaign.unconfirmed_regressions:
        raise Problem(
            f"{count(waiting, 'case')} did worse than on the baseline, with no time left to confirm it"
        )
    is_cut_short = campaign.settings.minimize and campaign.stopped != "cases"
    if is_cut_short and (fallen := campaign.fallen_seeds):
        raise Problem(
            f"{count(fallen, 'seed')} failed here and not on another build of this release, "
            "with no time left to reduce it. Run it again."
        )
    if not any(tally.compared for tally in campaign.tally.paths.values()):
        reason = "" if campaign.sources.builds else next(iter(campaign.sources.unavailable.values()), "")
        late = "It stopped before a case was done." if not campaign.tally.cases else "No path took any case."
        raise Problem(f"nothing was compared. {reason or late}")
    passed, failed = (sum(each[name] for each in run["verdicts"].values()) for name in ("pass", "finding"))
    if is_cut_short and min(failed, run["unreduced"]) > passed:
        raise Problem("most cases failed, and it stopped before they were reduced. Run it for longer.")
    if run["changed"] and not any(row["line_runs"] for row in run["changed"]):
        raise Problem("no compared case ran a changed line, so nothing is known of the change")
    return 0
