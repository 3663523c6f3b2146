"""The task of deciding what a raw failure is: a known bug, a new one, or both."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from torchtrip.harness import reducer
from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.identity.signature import Cause, Symptom, operators_named
from torchtrip.harness.problems import Problem
from torchtrip.harness.triage import merging
from torchtrip.harness.triage.describing import describe
from torchtrip.harness.triage.likeness import same_bug
from torchtrip.harness.triage.minimizing import Failure, Minimizer
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.workers import crashes
from torchtrip.harness.workers.installation import release
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.harness.workers.process import cpu_seconds
from torchtrip.harness.workers.runner import Runner
from torchtrip.oracles.types.verdicts import Kind, Verdict

# Fresh runs behind a reproduction rate: a few for one that has always failed, more for one that has not.
_STEADY_TRIALS, _FLAKY_TRIALS = 2, 5
# Known bugs to take out of one program before it is reduced instead.
_LAYERS = 4
_GUESSES = 4


@dataclass(frozen=True)
class Known:
    entry: Entry
    # Given only where the entry is not on record as failing on this torch, and so must be tried.
    source: str | None = None


@dataclass(frozen=True)
class Found:
    entry: Entry
    source: str
    history: tuple[str, ...] = ()


@dataclass
class Triaged:
    hits: list[str] = field(default_factory=list)
    # Known entries, each with a further cause, operator or alias.
    lessons: list[Entry] = field(default_factory=list)
    found: Found | None = None
    # What is still to be reduced, when time ran out.
    unfinished: RawFailure | None = None
    passing_trouble: bool = False
    cpu: float = 0.0


@dataclass(frozen=True)
class TriageTask:
    raw: RawFailure
    # The entries of every stage that the raw failure could turn out to belong to.
    known: tuple[Known, ...]
    minimize: bool = True
    # Whether to reduce a case whose message is known, to learn another operator that gives it.
    curious: bool = True

    def run(self, interpreters: Interpreters, should_stop: Callable[[], bool]) -> Triaged:
        started = cpu_seconds()
        runner = interpreters.runner_for(self.raw.result.path)
        if isinstance(runner, str):
            raise Problem(f"the path {self.raw.result.path} is unavailable on this worker: {runner}")
        triage = _Triage(self, runner, should_stop)
        triage.run()
        triage.outcome.cpu = cpu_seconds() - started
        return triage.outcome


class _Triage:
    def __init__(self, task: TriageTask, runner: Runner, should_stop: Callable[[], bool]) -> None:
        self._task, self._runner, self._should_stop = task, runner, should_stop
        self._minimizer = Minimizer(runner, should_stop=should_stop)
        self._entries = [known.entry for known in task.known if known.entry.id != task.raw.entry]
        self._sources = {known.entry.id: known.source for known in task.known}
        self._alive: dict[str, bool] = {}
        self.outcome = Triaged()

    def run(self) -> None:
        raw = self._task.raw
        failure: Failure | None = Failure(CaseFile(raw.source), raw.result)
        if raw.entry:
            failure = self._minimizer.failure(CaseFile(raw.source), raw.result.blamed or "")
        if failure is None or (failure := self._remove_known_causes(failure)) is None:
            return
        if self._should_stop():
            self.outcome.unfinished = RawFailure(failure.case.source, failure.result, raw.history)
            return
        told = self._told_by_message(failure.symptom)
        if told and not (self._task.curious and self._task.minimize):
            self._hit(told, failure)
            return
        if not self._task.minimize and self._looks_familiar(failure):
            self._keep_unreduced(failure)
            return
        # Should it fail in another way alone, that is the failure which a person will meet.
        self._runner.refresh(failure.path)
        confirmed = self._minimizer.failure(failure.case, failure.path)
        if confirmed is None:
            self._keep_flaky(failure)
        elif self._task.minimize:
            self._reduce(confirmed)
        else:
            self._keep_unreduced(confirmed)

    def _remove_known_causes(self, failure: Failure) -> Failure | None:
        """Take known bugs out of the program. What still fails then may be a new one."""
        for _ in range(_LAYERS):
            for entry, cause in list(self._suspects(failure))[:_GUESSES]:
                rest = self._minimizer.without(failure, cause)
                if rest is None or self._should_stop():
                    continue
                left = self._minimizer.failure(rest, failure.path)
                if left is None or left.result.detail != failure.result.detail:
                    self._hit(entry, failure)
                if left is None:
                    return None
                failure = left
                break
            else:
                break
        return failure

    def _suspects(self, failure: Failure) -> Iterator[tuple[Entry, Cause]]:
        needs, look = reducer.needs(failure.case.source), failure.symptom.look
        fitting = [
            (entry, cause)
            for entry in self._entries
            if any(symptom.look == look for symptom in entry.symptoms)
            for cause in entry.causes
            if needs.issuperset(need for need in cause if not need.startswith(("data:", "any:")))
        ]
        # The most particular cause first: a general one would also take out what the other needs.
        return (pair for pair in sorted(fitting, key=lambda pair: -len(pair[1])) if self._is_alive(pair[0]))

    def _told_by_message(self, symptom: Symptom) -> Entry | None:
        alike = (e for e in self._entries if symptom.tells_the_bug and symptom in e.symptoms and not e.flaky)
        return next(filter(self._is_alive, alike), None)

    def _is_alive(self, entry: Entry) -> bool:
        """An entry that passes on this torch explains nothing that fails on it."""
        source = self._sources[entry.id]
        if source is None:
            return True
        if entry.id not in self._alive:
            usable = not self._runner.why_unavailable(entry.path)
            self._alive[entry.id] = (
                usable and self._minimizer.failure(CaseFile(source), entry.path) is not None
            )
        return self._alive[entry.id]

    def _hit(self, entry: Entry, failure: Failure) -> None:
        if entry.id not in self.outcome.hits:
            self.outcome.hits.append(entry.id)
        named = operators_named(failure.mismatch.message) if failure.symptom in entry.symptoms else []
        if set(named) - set(entry.operators):
            self.outcome.lessons.append(dataclasses.replace(entry, operators=tuple(named)))

    def _recognize(self, failure: Failure, cause: Cause, form: Entry | None = None) -> bool:
        """`form` describes another form of the failure, by which it may be known."""
        seen = describe(failure, cause, self._runner)
        others = [entry for entry in self._entries if not entry.flaky]
        while (match := same_bug(form or seen, others)) and not self._is_alive(match):
            others.remove(match)
        if match is None or not match.minimized:
            return False
        self._hit(match, failure)
        self.outcome.lessons += (merging.learn(match, lesson) for lesson in (seen, form) if lesson)
        return True

    def _reduce(self, failure: Failure) -> None:
        minimizer = self._minimizer
        rough = minimizer.shorten_path(minimizer.trace_back(minimizer.reduce(failure, rough=True)))
        if minimizer.finished and self._entries and self._recognize(rough, minimizer.cause(rough)):
            return
        small = minimizer.shorten_path(minimizer.reduce(rough)) if minimizer.finished else rough
        if not minimizer.finished:
            self._keep_unreduced(small)
            return
        cause = minimizer.cause(small)
        if self._recognize(small, cause):
            return
        forms = []
        for lowered in minimizer.lowered(small):
            forms.append(describe(lowered, minimizer.cause(lowered), self._runner))
            if self._recognize(small, cause, forms[-1]):
                return
        self._keep(small, cause, failure, forms)

    def _keep(self, failure: Failure, cause: Cause, unreduced: Failure, forms: list[Entry]) -> None:
        rate = self._rate(failure)
        if not rate:
            # The reduction leaned on something that earlier candidates had left in the process.
            if told := self._told_by_message(unreduced.symptom):
                self._hit(told, unreduced)
                return
            failure, rate = unreduced, min(self._rate(unreduced), 1 - 1 / _FLAKY_TRIALS)
        entry = describe(failure, cause, self._runner)
        twin = same_bug(entry, self._entries)
        if twin and twin.minimized and not twin.flaky:
            suffix = f" | on torch {release(self._runner.interpreter.environment)}"
            entry = describe(failure, cause, self._runner, suffix=suffix)
        entry = functools.reduce(merging.learn, forms, entry)
        source, _ = self._minimizer.reproducer(failure)
        self.outcome.found = Found(dataclasses.replace(entry, reproduction_rate=rate), source)

    def _rate(self, failure: Failure) -> float:
        # Each trial of a hang costs the whole time limit.
        steady = 1 if failure.result.kind is Kind.HANG else _STEADY_TRIALS
        outcomes = [bool(self._minimizer.confirm(failure)) for _ in range(steady)]
        if not all(outcomes):
            outcomes += [bool(self._minimizer.confirm(failure)) for _ in range(_FLAKY_TRIALS - steady)]
        return sum(outcomes) / len(outcomes)

    def _keep_unreduced(self, failure: Failure) -> None:
        """It is surely new if no entry looks like it. Otherwise only a reduction can tell."""
        symptom = failure.symptom
        if told := self._told_by_message(symptom):
            self._hit(told, failure)
        elif self._task.raw.entry or self._looks_familiar(failure):
            self.outcome.unfinished = RawFailure(failure.case.source, failure.result)
        else:
            entry = describe(
                failure, (), self._runner, suffix="" if symptom.tells_the_bug else " | unreduced"
            )
            source, _ = self._minimizer.reproducer(failure)
            self.outcome.found = Found(dataclasses.replace(entry, minimized=False), source)

    def _looks_familiar(self, failure: Failure) -> bool:
        return any(seen.look == failure.symptom.look for entry in self._entries for seen in entry.symptoms)

    def _keep_flaky(self, failure: Failure) -> None:
        if failure.result.kind is Kind.HANG or failure.mismatch.message == crashes.KILLED:
            self.outcome.passing_trouble = True
            return
        if self._runner.run(failure.case, failure.path).verdict is Verdict.INVALID:
            # Eager corrupts memory on this case, and got away with it the first time.
            return
        failed = sum(bool(self._minimizer.confirm(failure)) for _ in range(_FLAKY_TRIALS - 1))
        entry = describe(failure, (), self._runner, suffix=" | flaky")
        entry = dataclasses.replace(entry, reproduction_rate=failed / _FLAKY_TRIALS, minimized=False)
        source, _ = self._minimizer.reproducer(failure)
        self.outcome.found = Found(entry, source, self._task.raw.history)
