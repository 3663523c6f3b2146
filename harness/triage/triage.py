"""The task of turning a raw failure into a hit on a known entry, or into a candidate for a new one."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from torchtrip.harness import reducer
from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.identity.key import Key, flaky_mark, unreduced_mark
from torchtrip.harness.problems import Problem
from torchtrip.harness.triage import identifying
from torchtrip.harness.triage.admitting import lookup_keys
from torchtrip.harness.triage.describing import describe, with_source
from torchtrip.harness.triage.identifying import Identity
from torchtrip.harness.triage.known_entries import Known, KnownEntries
from torchtrip.harness.triage.minimizing import Failure, Minimizer
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.workers import crashes
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.harness.workers.process import cpu_seconds
from torchtrip.harness.workers.runner import Runner
from torchtrip.oracles.types.verdicts import Kind, Verdict

# Fresh runs behind a reproduction rate: a few for one that has always failed, more for one that has not.
_STEADY_TRIALS, _FLAKY_TRIALS = 2, 5
# Known bugs to take out of one program before it is reduced instead, and entries to try for each.
_LAYERS = _GUESSES = 4


@dataclass(frozen=True)
class Found:
    entry: Entry
    source: str
    history: tuple[str, ...] = ()


@dataclass(frozen=True)
class Hit:
    entry: str
    # The case as it was before any reduction.
    source: str
    # True where it rests on the shortcut alone, and False where a reduction gave the entry's key.
    guessed: bool


@dataclass
class Triaged:
    hits: list[Hit] = field(default_factory=list)
    # The entry that the shortcut named, where the case was reduced all the same.
    tested_guess: str | None = None
    found: Found | None = None
    # What is still to be reduced.
    unfinished: RawFailure | None = None
    # A timeout or a kill that did not happen again.
    transient: bool = False
    # A failure that torchtrip has caused itself.
    fault: str | None = None
    cpu: float = 0.0


@dataclass(frozen=True)
class TriageTask:
    raw: RawFailure
    # The entries of every stage that the raw failure could turn out to belong to.
    known: tuple[Known, ...]
    minimize: bool = True
    # The ids of the entries for which the shortcut is believed this time.
    trusted: frozenset[str] = frozenset()

    def run(self, interpreters: Interpreters, should_stop: Callable[[], bool]) -> Triaged:
        started = cpu_seconds()
        runner = interpreters.runner_for(self.raw.result.path)
        if isinstance(runner, str):
            raise Problem(f"the path {self.raw.result.path} is unavailable on this worker: {runner}")
        hurried = interpreters.hurried(runner, self.raw.result.path)
        triage = _Triage(self, runner, hurried, should_stop)
        triage.run()
        if hurried is not runner:
            # The next triage starts a new one anyway, and until then it would only hold memory.
            runner.refresh(self.raw.result.path)
        triage.outcome.cpu = cpu_seconds() - started
        return triage.outcome


class _Triage:
    def __init__(
        self, task: TriageTask, runner: Runner, hurried: Runner, should_stop: Callable[[], bool]
    ) -> None:
        """Experiments run on `hurried`. What an entry claims is shown on `runner`, which has no patch."""
        self._task, self._runner, self._hurried, self._should_stop = task, runner, hurried, should_stop
        self._plain = Minimizer(runner, should_stop=should_stop)
        self._minimizer = self._plain if hurried is runner else Minimizer(hurried, should_stop=should_stop)
        self._known = KnownEntries(runner, (k for k in task.known if k.entry.id != task.raw.entry))
        self.outcome = Triaged()

    def run(self) -> None:
        raw = self._task.raw
        failure: Failure | None = Failure(CaseFile(raw.source), raw.result)
        if raw.entry:
            # It is an entry already, so no guess may stand for it.
            failure = self._minimizer.failure(CaseFile(raw.source), raw.result.blamed or "")
        elif failure:
            failure = self._without_known_bugs(failure)
            failure = failure and self._on_cheapest_path(failure)
        if failure is None:
            return
        if self._should_stop() or (not self._task.minimize and self._looks_familiar(failure)):
            self._leave(failure)
            return
        # Should it fail in another way alone, that is the failure which a person will meet.
        # A reduced case is confirmed without the patches in the end, and a hit needs no such run.
        runner, minimizer = (
            (self._hurried, self._minimizer) if self._task.minimize else (self._runner, self._plain)
        )
        runner.refresh(failure.path)
        confirmed = minimizer.failure(failure.case, failure.path)
        if confirmed is None:
            self._keep_flaky(failure)
        elif self._task.minimize:
            self._reduce(confirmed)
        else:
            self._keep_unreduced(confirmed)

    def _on_cheapest_path(self, failure: Failure) -> Failure:
        """A reduction runs its path a hundred times, so a dear one is shortened before and not only after."""
        if self._hurried is self._runner:
            return failure
        _, *middle, last = None, *self._runner.interpreter.installation.resolve(failure.path)
        if (other := last.same_backend) and len(middle) == 1 and not self._runner.why_unavailable(other):
            found = self._minimizer.failure(failure.case, other)
            if found and failure.is_shown_by(found):
                self._hurried.interpreter.warm_up(other)
                failure = found
        return self._minimizer.shorten_path(failure, exactly=True)

    def _without_known_bugs(self, failure: Failure) -> Failure | None:
        """The shortcut: take out an entry's whole trigger, and see the failure go. None if it is a hit."""
        for _ in range(_LAYERS):
            guess = next(self._guesses(failure), None)
            if guess is None:
                break
            entry, left = guess
            is_trusted = entry.id in self._task.trusted
            if (is_trusted or not self._task.minimize) and not (left and left.mismatch == failure.mismatch):
                self.outcome.hits.append(Hit(entry.id, failure.case.source, guessed=True))
            if left is None:
                self.outcome.tested_guess = None if is_trusted else entry.id
                return None if is_trusted else failure
            failure = left
        return failure

    def _guesses(self, failure: Failure) -> Iterator[tuple[Entry, Failure | None]]:
        """Entries that may explain the failure, each with what still fails without its trigger."""
        for entry, key in self._suspects(failure)[:_GUESSES]:
            if self._should_stop() or not self._known.fails_here(entry):
                continue
            if not key.needs:
                yield entry, None
            elif rest := self._minimizer.without(failure, key.needs):
                yield entry, self._minimizer.failure(rest, failure.path)

    def _suspects(self, failure: Failure) -> list[tuple[Entry, Key]]:
        needs, symptom = reducer.needs(failure.case.source), failure.symptom
        fitting = [
            (entry, key)
            for entry in self._known.entries
            for key in entry.keys
            if not (key.unreduced or entry.flaky)
            and key.symptom.effect == symptom.effect
            and (key.needs or symptom.is_specific)
            and needs.issuperset(need for need in key.needs if not need.startswith(("data:", "any:")))
            and self._may_shorten_to(failure, key)
        ]
        # The most particular first: a general trigger would also take out what the other needs.
        return sorted(fitting, key=lambda pair: (-len(pair[1].needs), pair[1].stage != symptom.stage))

    def _may_shorten_to(self, failure: Failure, key: Key) -> bool:
        if bool(key.saved_with) != self._runner.crosses_versions(failure.path):
            return False
        stages = self._runner.interpreter.installation.resolve(failure.path)
        names = {name for stage in stages for name in (stage.name, *stage.simpler)}
        parts = {part for part in key.path.split("+") if part}
        ends_alike = key.stage in (failure.symptom.stage, *stages[-1].simpler)
        return ends_alike and parts <= names.union(failure.path.split("+"))

    def _recognize(self, failure: Failure, keys: Iterable[Key]) -> bool:
        if entry := self._known.failing_with(lookup_keys(keys)):
            self.outcome.hits.append(Hit(entry.id, failure.case.source, guessed=False))
        return entry is not None

    def _reduce(self, failure: Failure) -> None:
        minimizer, runner = self._minimizer, self._hurried
        rough = minimizer.shorten_path(minimizer.trace_back(minimizer.reduce(failure, rough=True)))
        may_be_known = minimizer.finished and self._looks_familiar(rough)
        if may_be_known and self._recognize(failure, [identifying.identify(runner, minimizer, rough).key]):
            return
        small = minimizer.shorten_path(minimizer.reduce(rough)) if minimizer.finished else rough
        if minimizer.finished:
            identity = identifying.identify(runner, minimizer, small)
            if self._recognize(failure, [identity.key]):
                return
            identity = identifying.with_aten_key(runner, minimizer, small, identity)
        # An experiment that was cut short gives another key than the whole one would.
        if not minimizer.finished or self._should_stop():
            # No time is left to run it without the patches.
            is_confirmed = self._hurried is self._runner
            self._keep_unreduced(small) if is_confirmed else self._leave(small)
        elif not (identity.aten_key and self._recognize(failure, [identity.aten_key])):
            self._keep_reduced(small, identity, failure)

    def _keep_reduced(self, failure: Failure, identity: Identity, unreduced: Failure) -> None:
        if rate := self._rate(failure):
            self._keep(failure, identity, rate)
            return
        if self._hurried is not self._runner and self._minimizer.confirm(failure):
            self._start_again_without_patches(unreduced)
            return
        # The reduction leaned on something that earlier candidates had left in the process.
        rate = min(self._rate(unreduced), 1 - 1 / _FLAKY_TRIALS)
        key = dataclasses.replace(identity.key, unreduced=flaky_mark(rate))
        self._keep(unreduced, Identity(key, identity.cause), rate)

    def _start_again_without_patches(self, failure: Failure) -> None:
        """They have changed how it fails, as when kernels that are built together give another error."""
        self._hurried, self._minimizer = self._runner, self._plain
        self._runner.refresh(failure.path)
        if confirmed := self._plain.failure(failure.case, failure.path):
            self._reduce(confirmed)
        else:
            self.outcome.fault = f"{failure.path} fails only with the savings:\n{failure.case.source}"

    def _rate(self, failure: Failure) -> float:
        # Each trial of a hang costs the whole time limit, and one with no patch several candidates.
        is_dear = failure.result.kind is Kind.HANG or self._hurried is not self._runner
        steady = 1 if is_dear else _STEADY_TRIALS
        outcomes = [bool(self._plain.confirm(failure)) for _ in range(steady)]
        if not all(outcomes):
            outcomes += [bool(self._plain.confirm(failure)) for _ in range(_FLAKY_TRIALS - steady)]
        return sum(outcomes) / len(outcomes)

    def _keep_unreduced(self, failure: Failure) -> None:
        """It is surely new if no entry looks like it. Otherwise only a reduction can tell."""
        if self._task.raw.entry or self._looks_familiar(failure):
            self._leave(failure)
        else:
            mark = unreduced_mark(failure.case.source)
            self._keep(failure, identifying.unreduced(self._runner, failure, mark))

    def _leave(self, failure: Failure) -> None:
        self.outcome.tested_guess = None
        self.outcome.unfinished = RawFailure(failure.case.source, failure.result, self._task.raw.history)

    def _looks_familiar(self, failure: Failure) -> bool:
        effect = failure.symptom.effect
        return any(key.symptom.effect == effect for entry in self._known.entries for key in entry.keys)

    def _keep_flaky(self, failure: Failure) -> None:
        if failure.result.kind is Kind.HANG or failure.mismatch.message == crashes.KILLED:
            self.outcome.transient = True
        # Eager may corrupt memory on this case, and have got away with it the first time.
        elif (first := self._runner.run(failure.case, failure.path)).verdict is not Verdict.INVALID:
            failed = failure.is_repeated_by(first) if first.kind else 0
            failed += sum(bool(self._plain.confirm(failure)) for _ in range(_FLAKY_TRIALS - 1))
            if not failed and self._is_from_the_patches(failure):
                self._start_again_without_patches(failure)
                return
            rate = failed / _FLAKY_TRIALS
            self._keep(failure, identifying.unreduced(self._runner, failure, flaky_mark(rate)), rate)

    def _is_from_the_patches(self, failure: Failure) -> bool:
        tries = range(_STEADY_TRIALS)
        return self._hurried is not self._runner and all(self._minimizer.confirm(failure) for _ in tries)

    def _keep(self, failure: Failure, identity: Identity, rate: float = 1.0) -> None:
        source, _ = self._plain.reproducer(failure)
        entry = with_source(describe(failure, identity, self._runner), source)
        entry = self._known.set_apart(dataclasses.replace(entry, reproduction_rate=rate))
        self.outcome.found = Found(entry, source, self._task.raw.history if rate < 1 else ())
