"""Hands out tasks until the budget is spent. Only this thread touches the corpus and the tally."""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

import psutil

from torchtrip.harness import reducer
from torchtrip.harness.campaign.checkpoint import Checkpoint
from torchtrip.harness.campaign.fuzzing import FuzzTask
from torchtrip.harness.campaign.ledger import Ledger
from torchtrip.harness.campaign.pools import Pool, Task
from torchtrip.harness.campaign.schedule import Schedule, family
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.survey import AimTask, Plan, PlanTask, ProbeTask
from torchtrip.harness.campaign.tally import PathTally, Tally
from torchtrip.harness.campaign.triage import TriageTask
from torchtrip.harness.corpus.entry import Entry, Environment
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.problems import Problem
from torchtrip.harness.signature import Symptom
from torchtrip.harness.workers.writer import FIRST_RUN_NOTE

_TICK_SECONDS = 0.2
_CHECKPOINT_SECONDS = 5.0
_SAMPLE_SECONDS = 10.0
# The timeline is thinned beyond this, so that memory stays flat all night.
_MOST_SAMPLES = 720
# Before the end, tasks get this long to hand in what they have. It keeps Ctrl-C well under 10 s.
_GRACE_SECONDS = 4.0
# An operator is made rarer once its known bug has been met this often.
_HITS_TO_AVOID = 3


class Listener(Protocol):
    def progress(self, campaign: Campaign) -> None: ...
    def finding(self, entry: Entry, status: str) -> None: ...
    def note(self, line: str) -> None: ...


class _Interrupted(Exception):
    pass


class Campaign:
    def __init__(
        self,
        settings: Settings,
        corpus: Corpus,
        pool: Pool,
        listener: Listener,
        interrupted: threading.Event,
        spent: float = 0.0,
    ) -> None:
        """`spent` is the seconds of the budget that have gone before it starts."""
        self.settings, self.corpus = settings, corpus
        self._pool, self._listener, self._interrupted = pool, listener, interrupted
        self._checkpoint = Checkpoint(corpus, settings.shard)
        earlier = self._checkpoint.begin(settings.resume)
        self.resumed = earlier is not None
        self.tally = earlier or Tally(settings.seed)
        # Cases that were under way when it was cut short never came back, so their numbers do not count.
        self._lost = self.tally.drawn - self.tally.cases
        self._ledger = Ledger(corpus, self.tally, self._checkpoint, listener.finding)
        self._started = time.monotonic() - self.tally.seconds - spent
        self._saved = self._sampled = 0.0
        self._running: dict[concurrent.futures.Future[Any], Callable[[Any], None]] = {}
        self._curiosity: Counter[Symptom] = Counter()
        self._unprobed: list[str] = []
        self._usable: list[str] = []
        self._schedule = Schedule(self.tally.paths, [])
        self.plan = Plan({}, {}, [])
        self.environments: dict[str, Environment] = {}
        self.unavailable: dict[str, str] = {}
        # "time", "cases", "interrupted" or "error".
        self.stopped = ""
        self.problem: Problem | None = None

    @property
    def unreduced(self) -> int:
        return len(self._ledger.pending.names())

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
            complete = self.stopped in ("time", "cases") or not (self.tally.cases or self.tally.findings)
            if not complete:
                with contextlib.suppress(Problem):
                    self._checkpoint.save(self.tally)
            self._checkpoint.end(complete)

    def _await(self, task: Task) -> Any:
        future = self._pool.submit(task)
        while not concurrent.futures.wait([future], _TICK_SECONDS).done:
            self._tick()
            if self._interrupted.is_set():
                raise _Interrupted
            if self.settings.seconds and self.tally.seconds > max(self.settings.seconds, 600):
                raise Problem("no worker became ready in time")
        return future.result()

    def _prepare(self) -> None:
        self.plan = self._await(PlanTask(self.settings.paths))
        for path in self.plan.paths:
            self.tally.paths.setdefault(path, PathTally())
        # Some paths take many seconds to load. Where the order of cases is free, the others start meanwhile.
        self._unprobed = [
            p for p, by_name in self.plan.paths.items() if not by_name and not self.settings.cases
        ]
        for path in self.plan.paths:
            if path not in self._unprobed:
                self._book_probe(path, self._await(ProbeTask(path)))
        self._start_generator()

    def _start_generator(self) -> None:
        before = time.monotonic()
        if self.plan.is_first_run:
            self._listener.note(FIRST_RUN_NOTE)
        self._await(AimTask(self.settings.aim, tuple(self.plan.paths)))
        if self.plan.is_first_run:
            # It is part of installing, and would use up the whole of a short first campaign.
            self._started += time.monotonic() - before
            self._tick()

    def _book_probe(self, path: str, answer: Environment | str) -> None:
        if isinstance(answer, str):
            self.unavailable[path] = answer
            if self.plan.paths[path]:
                raise Problem(f"the path {path} is unavailable: {answer}")
            return
        self.environments[path] = answer
        self._usable = [other for other in self.plan.paths if other in self.environments]
        running, self._schedule = self._schedule.running, Schedule(self.tally.paths, self._usable)
        self._schedule.running = running
        if self.settings.minimize:
            self._ledger.take_up_leftovers(path, self.plan.stages[path])

    def _work(self) -> None:
        end = self.settings.seconds or float("inf")
        grace = min(_GRACE_SECONDS, end / 10)
        while not self._interrupted.is_set() and self.tally.seconds < end - grace:
            while len(self._running) < self._pool.slots and self._submit_next():
                pass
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
            self._running.pop(future)(future)
        self._tick()
        if self.tally.seconds - self._saved > _CHECKPOINT_SECONDS:
            self._saved = self.tally.seconds
            self._checkpoint.save(self.tally)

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
            "megabytes": _resident_megabytes(),
        }
        timeline = self.tally.timeline
        self.tally.timeline = [*(timeline[::2] if len(timeline) >= _MOST_SAMPLES else timeline), sample]

    def _submit(self, task: Task, paths: tuple[str, ...], book: Callable[[Any], None]) -> bool:
        running = self._schedule.running

        def finish(future: concurrent.futures.Future[Any]) -> None:
            running.subtract(paths)
            error = future.exception()
            if error is None or isinstance(error, Problem):
                book(future.result())
            else:
                self._ledger.book_fault(error)

        running.update(paths)
        self._running[self._pool.submit(task)] = finish
        return True

    def _submit_next(self) -> bool:
        # One probe at a time, and with a single job only once the paths so far have had a turn.
        idle = [path for path in self._usable if not self.tally.paths[path].sent]
        if self._unprobed and not self._schedule.running[""] and (self._pool.slots > 1 or not idle):
            path = self._unprobed.pop(0)
            return self._submit(ProbeTask(path), ("",), lambda answer: self._book_probe(path, answer))
        if not self._usable:
            return False
        if self.settings.cases is None:
            lead = self._schedule.neediest()
            if self._submit_triage(lead):
                return True
            backlogged = {path for path, queue in self._ledger.waiting.items() if queue}
            return self._submit_cases(*self._schedule.by_time(lead, backlogged))
        if any(map(self._submit_triage, self._usable)):
            return True
        number = self.settings.case_number(self.tally.drawn)
        left = self.settings.cases - (self.tally.drawn - self._lost)
        return left > 0 and self._submit_cases(self._schedule.by_number(number // self.settings.shard[1]), 1)

    def _submit_cases(self, paths: tuple[str, ...], count: int) -> bool:
        indices = tuple(self.settings.case_number(self.tally.drawn + offset) for offset in range(count))
        self.tally.drawn += count
        avoid = self._worn_operators(paths[0]) if self.settings.cases is None else ()
        aim = dataclasses.replace(self.settings.aim, paths=paths, avoid=avoid)
        return self._submit(FuzzTask(self.tally.seed, indices, aim), paths, self._ledger.book_cases)

    def _worn_operators(self, path: str) -> tuple[str, ...]:
        """What keeps leading this family of paths to bugs that are already known."""
        entries = (
            self.corpus.entries.get(n)
            for n, seen in self.tally.findings.items()
            if seen.hits >= _HITS_TO_AVOID
        )
        causes = (
            cause
            for entry in entries
            if entry and family(entry.path) == family(path)
            for cause in entry.causes
        )
        return tuple(sorted({name for cause in causes for name in reducer.operators_of(cause)}))

    def _submit_triage(self, path: str) -> bool:
        if not (sighting := self._ledger.next_sighting(path)):
            return False
        symptom, environment = Symptom.of(sighting.result), self.environments[path]
        self._curiosity[symptom] += 1
        # The first few hits of a message are reduced to list its operators, then ever fewer.
        met = self._curiosity[symptom]
        curious = met <= 4 or met & (met - 1) == 0
        task = TriageTask(
            sighting, self._ledger.known(self.plan.stages[path], environment), self.settings.minimize, curious
        )
        return self._submit(
            task, (path,), lambda triaged: self._ledger.book_triage(sighting, triaged, environment)
        )


def _resident_megabytes() -> int:
    """Of the whole process tree. Forked workers share most of their pages, which count once."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.uss)
    return round(total / 1e6)
