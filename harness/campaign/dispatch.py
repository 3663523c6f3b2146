"""Decides which task comes next."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness import reducer
from torchtrip.harness.campaign import batches
from torchtrip.harness.campaign.fuzzing import FuzzTask
from torchtrip.harness.campaign.pools import Task
from torchtrip.harness.campaign.rerunning import ReplayTask, entries_to_replay
from torchtrip.harness.campaign.result_recorder import ResultRecorder
from torchtrip.harness.campaign.schedule import Schedule
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.survey import Plan, Probed, ProbeTask
from torchtrip.harness.campaign.tally import PathTally, Tally
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.problems import Problem
from torchtrip.harness.triage.known_entries import known
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.triage.triage import Triaged, TriageTask
from torchtrip.harness.workers.installation import Installation
from torchtrip.oracles.stages.backends import swept
from torchtrip.oracles.types.paths import family

# Replay may take this share of a night, and the leftovers of earlier ones this share of a path's time.
_CHORES_SHARE = 0.5
# A campaign of few cases is meant to be short, so it takes up no more leftovers than this, or its cases.
_FEW_LEFTOVERS = 20
# An operator is made rarer once its known bug has been met this often.
_HITS_TO_AVOID = 3
# A path goes on fuzzing once triage has had this share of its time, until this many failures wait.
_MOST_TRIAGE, _LONGEST_BACKLOG = 0.75, 30
_PROBING = ("",)


@dataclass(frozen=True)
class Assignment:
    task: Task
    # The paths whose time it costs.
    paths: tuple[str, ...]
    record: Callable[[Any], None]


class Dispatcher:
    def __init__(
        self, settings: Settings, plan: Plan, corpus: Corpus, tally: Tally, recorder: ResultRecorder
    ) -> None:
        self._settings, self._plan, self._corpus, self._tally, self._recorder = (
            settings,
            plan,
            corpus,
            tally,
            recorder,
        )
        for path in plan.paths:
            tally.paths.setdefault(path, PathTally())
        self.installations: dict[str, Installation] = {}
        self.unavailable: dict[str, str] = {}
        self.unprobed = list(plan.paths)
        self.running: Counter[str] = Counter()
        self._schedule = self._schedule_of([])
        replayed = {row["id"] for row in tally.replays}
        due = entries_to_replay(corpus.entries.values(), settings, plan) if settings.replay else []
        self.unreplayed = [entry for entry in due if entry.id not in replayed]
        # Cases that were under way when it was cut short never came back, so their numbers do not count.
        self._lost = tally.drawn - tally.cases
        self._inherited = 0
        self._spent_on_leftovers: dict[str, float] = defaultdict(float)
        self._turns: Counter[str] = Counter()

    def _schedule_of(self, paths: list[str]) -> Schedule:
        return Schedule(self._tally.paths, paths, self.running, self._plan.sharing, self._plan.weights)

    def probe(self, path: str) -> Assignment:
        self.unprobed.remove(path)
        return Assignment(ProbeTask(path), _PROBING, lambda probed: self._record_probe(path, probed))

    def _record_probe(self, path: str, probed: Probed | str) -> None:
        if isinstance(probed, str):
            self.unavailable[path] = probed
            if self._plan.paths[path]:
                raise Problem(f"the path {path} is unavailable: {probed}")
            return
        self.installations[path] = probed.installation
        usable = [other for other in self._plan.paths if other in self.installations]
        self._schedule = self._schedule_of(usable)
        if self._settings.minimize:
            self._recorder.backlog.inherit(path, self._plan.stages[path], probed.torch)

    def next(self, slots: int) -> Assignment | None:
        """None when there is nothing to do until a task comes back."""
        settings, usable = self._settings, self._schedule.paths
        may_replay = self._tally.seconds < _CHORES_SHARE * (settings.seconds or float("inf"))
        if may_replay and (replay := self._replay()):
            return replay
        # One probe at a time, and with a single job only once the paths so far have had a turn.
        idle = any(not self._tally.paths[path].spent for path in usable)
        if self.unprobed and not self.running[""] and (slots > 1 or not idle):
            return self.probe(self.unprobed[0])
        if not usable:
            return None
        return self._by_time() if settings.cases is None else self._by_number(settings.cases)

    def _replay(self) -> Assignment | None:
        """None if the entries that were due have all been removed or damaged since the night began."""
        while self.unreplayed:
            due = self.unreplayed.pop()
            with contextlib.suppress(Problem):
                if entry := self._corpus.follow(due.id, due.signature):
                    task = ReplayTask(entry, self._corpus.source(entry))
                    return Assignment(task, (), self._recorder.record_replays)
        return None

    def _by_time(self) -> Assignment:
        lead, backlog = self._schedule.neediest(), self._recorder.backlog
        tally = self._tally.paths[lead]
        may_inherit = tally.sent > 0 and self._spent_on_leftovers[lead] <= _CHORES_SHARE * tally.spent
        installation = self.installations[lead]
        # Where a reduction costs as much as fifty cases, it pays to have a choice of what to reduce.
        looks_ahead = (
            installation.has_savings(lead)
            and tally.cpu["triage"] > _MOST_TRIAGE * tally.spent
            and backlog.length(lead) < _LONGEST_BACKLOG
        )
        if not looks_ahead and (raw := backlog.take(lead, inherited=False)):
            return self._triage(raw)
        if may_inherit and (raw := backlog.take(lead, inherited=True)):
            return self._triage(raw, is_leftover=True)
        paths, count = self._schedule.by_time(lead, backlog.paths_behind() - {lead})
        options = self._settings.generator_options
        if (batch := installation.batch(lead)) > 1:
            options, most = batches.next_cases(options, batch, self._turns[lead])
            # A first result should come soon.
            count = most if tally.sent else min(most, 2)
            self._turns[lead] += 1
        return self._cases(paths, count, options)

    def _by_number(self, cases: int) -> Assignment | None:
        settings, backlog = self._settings, self._recorder.backlog
        may_inherit = settings.resume or self._inherited < max(cases, _FEW_LEFTOVERS)
        for inherited in (False, True)[: 1 + may_inherit]:
            for path in self._schedule.paths:
                if raw := backlog.take(path, inherited):
                    self._inherited += inherited
                    return self._triage(raw)
        if self._tally.drawn - self._lost >= cases:
            return None
        return self._cases(self._schedule.by_number(self._tally.drawn), 1, settings.generator_options)

    def _cases(self, paths: tuple[str, ...], count: int, options: GeneratorOptions) -> Assignment:
        first = self._tally.drawn
        if backend := swept(paths):
            first = self._tally.numbered[backend]
            self._tally.numbered[backend] += count
        indices = tuple(self._settings.case_number(first + offset) for offset in range(count))
        self._tally.drawn += count
        avoid: tuple[str, ...] = ()
        if self._settings.cases is None:
            avoid = tuple(
                sorted(self._exhausted_operators(paths[0]) | self._recorder.feedback.exhausted(paths))
            )
        generator_options = dataclasses.replace(options, paths=paths, avoid=avoid)
        return Assignment(
            FuzzTask(self._tally.seed, indices, generator_options), paths, self._recorder.record_cases
        )

    def _exhausted_operators(self, path: str) -> set[str]:
        """What keeps leading this family of paths to bugs that are already known."""
        common = (name for name, seen in self._tally.findings.items() if seen.hits >= _HITS_TO_AVOID)
        entries = (e for e in map(self._corpus.entries.get, common) if e and family(e.path) == family(path))
        return {name for entry in entries for name in reducer.operators_of(entry.key.needs)}

    def _triage(self, raw: RawFailure, is_leftover: bool = False) -> Assignment:
        path = raw.result.path
        installation, stages = self.installations[path], self._plan.stages[path]
        near = (e for e in self._corpus.entries.values() if any(key.stage in stages for key in e.keys))
        entries, trusted = known(self._corpus, near, installation), self._recorder.guesses.trusted()
        task = TriageTask(raw, entries, self._settings.minimize, trusted)

        def record(triaged: Triaged) -> None:
            self._spent_on_leftovers[path] += triaged.cpu * is_leftover
            self._recorder.record_triage(raw, triaged, installation)

        return Assignment(task, (path,), record)
