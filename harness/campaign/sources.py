"""Where a campaign's work comes from. A free job goes to the first source that has a task."""

from __future__ import annotations

import contextlib
import copy
import random
import time
import zlib
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from torchtrip.harness.campaign import survey, versus
from torchtrip.harness.campaign.new_cases import NewCases
from torchtrip.harness.campaign.novelty import ANY, Novelty
from torchtrip.harness.campaign.pools import Assignment, Task
from torchtrip.harness.campaign.result_recorder import ResultRecorder
from torchtrip.harness.campaign.schedule import Schedule
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.triaging import Triaged, triage_raw
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.problems import Problem
from torchtrip.harness.triage.known_entries import known
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.triage.replaying import Replayed, replay
from torchtrip.harness.triage.suspecting import suspects
from torchtrip.harness.workers.baseline import BROKEN
from torchtrip.harness.workers.build import Build, release
from torchtrip.harness.workers.interpreters import Interpreters, Unavailable
from torchtrip.harness.workers.process import cpu_seconds
from torchtrip.oracles.stages.backends import covered
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.verdicts import Rank

# Replay may take this share of a night, and the leftovers of earlier ones this share of a path's time.
_CHORES_SHARE = 0.5
# A campaign of few cases is meant to be short, so it takes up no more leftovers than this, or its cases.
_FEW_LEFTOVERS = 20
# A path goes on fuzzing once triage has had this share of its time, until this many failures wait.
_MOST_TRIAGE, _LONGEST_BACKLOG = 0.65, 30
# For failures that are not pressing, on a path that is slow or has seeds or a tour to finish.
_MOST_FOR_THE_REST = 0.25
# A warm-up can use up a path's whole share. Until triage has had this much, a wrong result waits for no turn.
_OUT_OF_TURN_SHARES = {Novelty.LIKE_NONE: 0.5, Novelty.LIKE_AN_ENTRY: 0.25}
# Most reductions take a third of this, and a few many times as long. Once the run has failed anyway, those
# go on with the leftovers, and wait for the seeds and the tours.
_TRIAGE_SECONDS = 90.0
# Stands for a path in the count of the tasks under way.
_PROBING = ""


class Sources:
    def __init__(self, settings: Settings, plan: survey.Plan, recorder: ResultRecorder) -> None:
        self._settings, self._plan, self._recorder = settings, plan, recorder
        self._corpus, self._tally = recorder.corpus, recorder.tally
        self.schedule = Schedule(self._tally.paths, plan, is_aimed=bool(recorder.versus.aim))
        # What the probes have found, by path. The backlog's guesses need it too.
        self.builds: dict[str, Build] = recorder.backlog.builds
        self.unavailable: dict[str, str] = {}
        self._unprobed = list(plan.paths)
        self.unreplayed = self._due_for_replay() if settings.replay else []
        self._began = self._tally.seconds
        # The path whose probe went out last, and those whose probe has been lost once.
        self._probed, self._retried = "", set[str]()
        self._leftovers_taken = 0
        self._spent_on_leftovers: dict[str, float] = defaultdict(float)
        self._cases = NewCases(settings, recorder, self.schedule, self.builds)
        # By package, the lines in each function.
        self.sizes: dict[str, dict[str, int]] = {}

    def next(self, slots: int) -> Assignment | None:
        """None when there is nothing to do until a task comes back."""
        order = (
            self._replays,
            partial(self._probes, slots),
            self._culprits,
            self._failures,
            self._leftovers,
            self._cases.seeds,
            self._cases.tours,
            self._cases.others,
        )
        return next(filter(None, (source() for source in order)), None)

    def note_lost(self, assignment: Assignment, error: BaseException) -> None:
        """Without its probe, a path would be left out in silence."""
        if _PROBING not in assignment.paths:
            return
        if self._probed in self._retried:
            raise Problem(f"the path {self._probed} cannot start: {type(error).__name__}: {error}")
        self._retried.add(self._probed)
        self._unprobed.append(self._probed)

    def _due_for_replay(self) -> list[Entry]:
        """This shard's, in an order that changes with the seed, so that short nights drop different ones."""
        (number, shards), done = self._settings.shard, {row["id"] for row in self._tally.replays}
        stages = self._plan.stages.values()
        due = [
            entry
            for name, entry in sorted(self._corpus.entries.items())
            if zlib.crc32(name.encode(errors="replace")) % shards == number - 1
            and (not self._settings.paths or any(s.issuperset(Path(entry.path).names) for s in stages))
        ]
        random.Random(self._settings.seed).shuffle(due)
        return [entry for entry in due if entry.id not in done]

    def _replays(self) -> Assignment | None:
        allowed = _CHORES_SHARE * ((self._settings.seconds or float("inf")) - self._began)
        while self.unreplayed and self._tally.seconds - self._began < allowed:
            due = self.unreplayed.pop()
            # It may have been removed or damaged since the night began.
            with contextlib.suppress(Problem):
                if entry := self._corpus.follow(due.id, due.signature):
                    task = partial(_replay, entry, self._corpus.source(entry))
                    return Assignment(task, (), self._recorder.record_replays)
        return None

    def _probes(self, slots: int) -> Assignment | None:
        """One at a time, and with a single job only once the paths so far have had a turn."""
        has_idle_path = any(not self._tally.paths[path].spent for path in self.builds)
        if not self._unprobed or self.schedule.running[_PROBING] or (slots == 1 and has_idle_path):
            return None
        return self.probe(self._unprobed[0])

    def probe(self, path: str) -> Assignment:
        def record(probed: survey.Probed | Unavailable) -> None:
            if isinstance(probed, Unavailable):
                self.unavailable[path] = probed.reason
                if self._plan.paths[path] or probed.reason.startswith(BROKEN):
                    raise probed
                return
            self.builds[path], self._cases.catalogues[path] = probed.build, probed.catalogues
            self.schedule.add(path)
            if probed.sizes is not None:
                # Builds number their lines differently, so only the newest has its coverage reported.
                if probed.build.release == max(map(release, self._plan.environments)):
                    self.sizes |= probed.sizes
                    self._recorder.counted.add(path)
                is_released = self._recorder.versus.is_between_releases
                self._recorder.guide.add_path(path, probed.build, self._plan.paths, is_released)
            backlog = self._recorder.backlog
            if self._recorder.versus.baseline:
                # The other failures that an earlier campaign left have not been compared with a baseline.
                for raw in backlog.regressions([probed.build.fingerprint]):
                    if raw.result.path == path:
                        backlog.put_first(raw, path)
            elif self._settings.minimize:
                backlog.inherit(path, self._plan.stages[path], probed.torch)

        self._unprobed.remove(path)
        self._probed = path
        return Assignment(partial(survey.probe, path, self._settings, list(self.sizes)), (_PROBING,), record)

    def _culprits(self) -> Assignment | None:
        recorder = self._recorder
        while recorder.unblamed:
            name, path = recorder.unblamed.pop(0)
            if not (entry := self._corpus.entries.get(name)):
                continue
            source, changes = self._corpus.source(entry), recorder.versus.changes
            if recorder.versus.baseline and changes:
                task = partial(versus.blame, changes, source, entry.path)
                return Assignment(task, (), partial(recorder.record_blame, name))
            # A crash leaves no signal.
            if covered(entry.path) and entry.rank is not Rank.CRASH:
                search = partial(_suspects, entry, source, copy.deepcopy(recorder.passing_runs))
                return Assignment(search, (path,), partial(recorder.record_suspects, name, path))
        return None

    def _served(self) -> list[str]:
        """The paths whose failures may be triaged now."""
        if self._settings.cases:
            return self.schedule.paths

        def is_idle(path: str) -> bool:
            return self._cases.is_held(path) and not self._recorder.backlog.length(path, self._worst(path))

        return [path] if (path := self.schedule.neediest(is_idle)) else []

    def _failures(self) -> Assignment | None:
        backlog = self._recorder.backlog
        if raw := backlog.take_urgent(self._recorder.has_news):
            return self._triage(raw, is_leftover=False)
        tallies = self._tally.paths.values()
        for worst, share in _OUT_OF_TURN_SHARES.items():
            if sum(t.cpu["triage"] for t in tallies) < share * sum(t.spent for t in tallies):
                for path in sorted(backlog.paths_with_wrong_results(worst), key=self.schedule.usage):
                    if raw := backlog.take(path, inherited=False, worst=worst):
                        return self._triage(raw, is_leftover=False)
        for path in self._served():
            tally = self._tally.paths[path]
            # Where a reduction costs as much as fifty cases, it pays to have a choice of what to reduce.
            looks_ahead = (
                not self._settings.cases
                and self.builds[path].has_speed_patches(path)
                and tally.cpu["triage"] > _MOST_TRIAGE * (tally.spent - tally.spent_on_tours)
                and backlog.length(path, self._recorder.pressing) < _LONGEST_BACKLOG
            )
            if not looks_ahead and (raw := backlog.take(path, inherited=False, worst=self._worst(path))):
                return self._triage(raw, is_leftover=False)
        return None

    def _worst(self, path: str) -> Novelty:
        """Of the failures that the path has time for."""
        tally = self._tally.paths[path]
        is_short_of_time = self.builds[path].has_speed_patches(path) or self._cases.has_work_due(path)
        has_had_enough = tally.cpu["triage"] > _MOST_FOR_THE_REST * (tally.spent - tally.spent_on_tours)
        is_rationed = is_short_of_time and has_had_enough and not self._settings.cases
        return self._recorder.pressing if is_rationed else ANY

    def _leftovers(self) -> Assignment | None:
        """The failures that earlier campaigns did not get to reduce."""
        for path in self._served():
            tally = self._tally.paths[path]
            if cases := self._settings.cases:
                has_room = self._settings.resume or self._leftovers_taken < max(cases, _FEW_LEFTOVERS)
            else:
                has_room = tally.sent > 0 and self._spent_on_leftovers[path] <= _CHORES_SHARE * tally.spent
            backlog = self._recorder.backlog
            if has_room and (raw := backlog.take(path, inherited=True, worst=self._worst(path))):
                self._leftovers_taken += 1
                return self._triage(raw, is_leftover=True)
        return None

    def _triage(self, raw: RawFailure, is_leftover: bool) -> Assignment:
        path = raw.result.path
        build, stages = self.builds[path], self._plan.stages[path]
        others = (entry for entry in self._corpus.entries.values() if entry.id != raw.entry)
        near = known(self._corpus, (e for e in others if any(key.stage in stages for key in e.keys)), build)

        def record(triaged: Triaged) -> None:
            if is_leftover:
                self._spent_on_leftovers[path] += triaged.cpu
            self._recorder.record_triage(raw, triaged, build)

        if self._recorder.awaits_a_regression and not raw.entry:
            # A reduction may outlast the campaign, so the first is saved before it is reduced.
            return Assignment(partial(triage_raw, raw, (), False), (path,), record)
        task: Task = partial(triage_raw, raw, near, self._settings.minimize)
        may_wait = self._cases.has_work_due(path) or not (is_leftover or self._settings.cases)
        if build.has_speed_patches(path) and self._recorder.has_news and may_wait:
            task = partial(_within, _TRIAGE_SECONDS, task)
        return Assignment(task, (path,), record)


def _within(seconds: float, task: Task, interpreters: Interpreters, should_stop: Callable[[], bool]) -> Any:
    deadline = time.monotonic() + seconds
    return task(interpreters, lambda: should_stop() or time.monotonic() > deadline)


def _suspects(*arguments: Any) -> tuple[list[str], float]:
    started = cpu_seconds()
    return suspects(*arguments), cpu_seconds() - started


def _replay(entry: Entry, source: str, interpreters: Interpreters, _: object) -> list[Replayed]:
    return [replay(executor, entry, source) for executor in interpreters.executors]
