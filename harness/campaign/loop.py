"""Runs tasks until the budget is spent. Only this thread touches the corpus and the tally."""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import threading
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import psutil

from torchtrip.harness.campaign.checkpoint import Checkpoint
from torchtrip.harness.campaign.guide import Guide
from torchtrip.harness.campaign.pools import Assignment, Pool, Task
from torchtrip.harness.campaign.result_recorder import ResultRecorder
from torchtrip.harness.campaign.sources import Sources
from torchtrip.harness.campaign.survey import Plan, plan, validate
from torchtrip.harness.campaign.versus import Versus
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.problems import Problem
from torchtrip.harness.seeds import store
from torchtrip.harness.seeds.pool import Seed, SeedPool
from torchtrip.harness.workers.generator_client import FIRST_RUN_NOTE
from torchtrip.oracles.types import signal as signals

_TICK_SECONDS = 0.2
_CHECKPOINT_SECONDS = 5.0
_SAMPLE_SECONDS = 10.0
# A full pool takes a second to write. A kill loses the seeds of this long.
_POOL_SECONDS = 60.0
# The timeline is thinned beyond this, so that memory stays flat all night.
_MOST_SAMPLES = 720
# Before the end, tasks get this long to hand in what they have. It keeps Ctrl-C well under 10 s.
_GRACE_SECONDS = 4.0
# A cluster's first worker may be queued for a while, so even a short campaign waits this long for it.
_PATIENCE_SECONDS = 600.0


class Listener(Protocol):
    def progress(self, campaign: Campaign) -> None: ...
    def finding(self, entry: Entry, status: str) -> None: ...
    def note(self, line: str) -> None: ...


class _Interrupted(Exception):
    pass


class Campaign:
    def __init__(
        self,
        checkpoint: Checkpoint,
        corpus: Corpus,
        pool: Pool,
        listener: Listener,
        interrupted: threading.Event,
        seeds: Iterable[Seed],
        pool_file: Path,
        versus: Versus,
    ) -> None:
        """It starts from `seeds`, and adds what it finds to `pool_file`."""
        self.settings, self.tally, self.corpus = checkpoint.settings, checkpoint.tally, corpus
        self._checkpoint, self._pool = checkpoint, pool
        self._listener, self._interrupted = listener, interrupted
        self.guide, self.versus = Guide(SeedPool(seeds), self.settings, versus.aim), versus
        self._pool_file = None if versus.is_change else pool_file
        self._recorder = ResultRecorder(corpus, checkpoint, self.guide, versus, listener.finding)
        self._started = time.monotonic() - self.tally.seconds
        self._saved = self._sampled = self._pooled = self.tally.seconds
        self._running: dict[concurrent.futures.Future[Any], Assignment] = {}
        self.plan = Plan({}, {}, [])
        self.sources = Sources(self.settings, self.plan, self._recorder)
        # "time", "cases", "interrupted" or "error".
        self.stopped = ""
        self.problem: Problem | None = None

    @property
    def unreduced(self) -> int:
        return len(self._recorder.backlog.pending.names())

    @property
    def unconfirmed_regressions(self) -> int:
        builds = (
            {build.fingerprint for build in self.sources.builds.values()} if self.versus.baseline else set()
        )
        return len(self._recorder.backlog.regressions(builds))

    @property
    def fallen_seeds(self) -> int:
        builds = {build.fingerprint for build in self.sources.builds.values()}
        return sum(raw.has_passed for raw in self._recorder.backlog.waiting(builds))

    @property
    def is_resumable(self) -> bool:
        return self.stopped in ("interrupted", "error") and bool(self.tally.cases or self.tally.findings)

    def run(self) -> None:
        """Whatever ends it, the tally is left fit for a report."""
        try:
            self._prepare()
            self._work()
        except _Interrupted:
            self.stopped = "interrupted"
        except Problem as problem:
            self.stopped, self.problem = "error", problem
        finally:
            self._sample()
            self._pool.close()
            with contextlib.suppress(Problem):
                self._checkpoint.save()
            try:
                self._save_seeds()
            except Problem as problem:
                self.problem = self.problem or problem

    def _await(self, task: Task) -> Any:
        future = self._pool.submit(task)
        deadline = time.monotonic() + max(self.settings.seconds or 0, _PATIENCE_SECONDS)
        while not concurrent.futures.wait([future], _TICK_SECONDS).done:
            self._tick()
            if self._interrupted.is_set():
                raise _Interrupted
            if time.monotonic() > deadline:
                raise Problem("no worker became ready in time")
        if (error := future.exception()) and not isinstance(error, Problem):
            raise Problem(f"a worker cannot start: {type(error).__name__}: {error}")
        return future.result()

    def _prepare(self) -> None:
        before = time.monotonic()
        self.plan = self._await(partial(plan, self.settings.paths))
        self.sources = Sources(self.settings, self.plan, self._recorder)
        if self.plan.is_first_run:
            self._listener.note(FIRST_RUN_NOTE)
        for path, by_name in self.plan.paths.items():
            # Some paths are slow to load. Where the order of cases is free, the others start meanwhile.
            if by_name or self.settings.cases:
                probe = self.sources.probe(path)
                probe.record(self._await(probe.task))
        options = dataclasses.replace(self.settings.generator_options, paths=tuple(self.plan.paths))
        self._await(partial(validate, options))
        if self.plan.is_first_run:
            # It is part of installing, and would use up the whole of a short first campaign.
            self._started += time.monotonic() - before
            self._tick()

    def _work(self) -> None:
        end = self.settings.seconds or float("inf")
        grace = min(_GRACE_SECONDS, end / 10)
        while not self._interrupted.is_set() and self.tally.seconds < end - grace:
            slots = self._pool.slots
            while len(self._running) < slots and (assignment := self.sources.next(slots)):
                self.sources.schedule.running.update(assignment.paths)
                self._running[self._pool.submit(assignment.task)] = assignment
            if not self._running:
                self.stopped = "cases"
                return
            self._collect()
        self.stopped = "interrupted" if self._interrupted.is_set() else "time"
        self._pool.wind_down()
        deadline = self.tally.seconds + grace
        while self._running and self.tally.seconds < deadline:
            self._collect()

    def _collect(self) -> None:
        done, _ = concurrent.futures.wait(self._running, _TICK_SECONDS, concurrent.futures.FIRST_COMPLETED)
        for future in done:
            assignment = self._running.pop(future)
            self.sources.schedule.running.subtract(assignment.paths)
            if error := future.exception():
                self._recorder.record_fault(error)
                self.sources.note_lost(assignment, error)
            else:
                assignment.record(future.result())
        self._tick()
        if self.tally.seconds - self._saved > _CHECKPOINT_SECONDS:
            self._saved = self.tally.seconds
            self._checkpoint.save()
            # Another campaign may share the corpus.
            self.corpus.refresh()
        if self.tally.seconds - self._pooled > _POOL_SECONDS:
            self._save_seeds()

    def _save_seeds(self) -> None:
        self._pooled = self.tally.seconds
        if self._pool_file and self.guide.unsaved:
            store.add(self._pool_file, self.guide.unsaved)
            self.guide.unsaved.clear()

    def _tick(self) -> None:
        self.tally.seconds = time.monotonic() - self._started
        if self.tally.seconds - self._sampled > max(_SAMPLE_SECONDS, self.tally.seconds / _MOST_SAMPLES):
            self._sample()
        self._listener.progress(self)

    def _sample(self) -> None:
        self._sampled = self.tally.seconds
        sample = {
            "seconds": round(self.tally.seconds, 1),
            "cases": self.tally.cases,
            "findings": len(self.tally.findings),
            "lines": {
                package: signals.size({name: self.tally.coverage.get(name, 0) for name in functions})
                for package, functions in self.sources.sizes.items()
            },
            "megabytes": _resident_megabytes(),
        }
        timeline = self.tally.timeline
        self.tally.timeline = [*(timeline[::2] if len(timeline) >= _MOST_SAMPLES else timeline), sample]


def _resident_megabytes() -> int:
    """Of the whole process tree. Forked workers share most of their pages, which count once."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.uss)
    return round(total / 1e6)
