"""What happens to a failure. Each step changes the `Triage`, or ends it. Their order is at the end."""

from __future__ import annotations

import dataclasses
import enum
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from torchtrip.harness import reducer
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.identity.key import digest, flaky_mark, unreduced_mark
from torchtrip.harness.triage import recognising, sharing
from torchtrip.harness.triage.describing import describe, with_source
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.identifying import Identity, identify, unreduced, with_aten_key
from torchtrip.harness.triage.known_entries import Known, KnownEntries
from torchtrip.harness.triage.minimizing import Minimizer
from torchtrip.harness.triage.reproducing import as_a_person_writes, reproducer
from torchtrip.harness.workers import crashes
from torchtrip.harness.workers.executor import Cached, Executor, Fresh
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

# Runs in new processes behind a reproduction rate: a few if it always fails, and more if not.
_STEADY_TRIALS, _FLAKY_TRIALS = 2, 5
# Times the usual limit, for a case whose search for an excuse has run out of time.
_PATIENCE = 5


@dataclass(frozen=True)
class Hit:
    """It has the key of this entry."""

    entry: str


@dataclass(frozen=True)
class Found:
    """It is ready for `saving.save`."""

    entry: Entry
    source: str


class Stopped(enum.Enum):
    POSTPONED = "only a finished reduction can tell whether it is new"
    TRANSIENT = "a timeout or a kill that did not happen again"
    INVALID = "eager itself now fails on it"
    NEEDS_PATCHES = "it fails in this way only with the speed patches"


Ending = Hit | Found | Stopped


class Triage:
    def __init__(
        self,
        failure: Failure,
        minimizer: Minimizer,
        known: Iterable[Known] = (),
        unpatched: Executor | None = None,
        users_source: str = "",
    ) -> None:
        """If the minimizer's executor has speed patches, an entry's claims are shown on `unpatched`."""
        self.original = self.failure = failure
        self.minimizer, self.users_source = minimizer, users_source
        self.unpatched = unpatched or minimizer.executor
        self.is_patched = self.unpatched is not minimizer.executor
        self.known = KnownEntries(self.unpatched, known)
        self.identity: Identity | None = None
        # What the case had in it when it was last looked up.
        self.looked_up: frozenset[str] | None = None
        self.rate = 1.0

    def run(self, steps: Sequence[Callable[[Triage], Ending | None]]) -> Ending | None:
        return next(filter(None, (step(self) for step in steps)), None)


def finish_judging(t: Triage) -> Ending | None:
    """Otherwise a reduction would keep whatever makes the case slow to judge, and not what is wrong."""
    if crashes.UNFINISHED not in t.failure.result.detail:
        return None
    if t.minimizer.should_stop():
        return Stopped.POSTPONED
    executor, path = t.minimizer.executor, t.failure.path
    result = executor.judge(t.failure.case, path, _PATIENCE * executor.seconds_for(path))
    if result.verdict not in (Verdict.PASS, Verdict.INCONCLUSIVE):
        return None
    # A difference that has not come again has not been excused either.
    is_excused = result.mismatch or _largest_error(result) >= _largest_error(t.failure.result) / 2 > 0
    return Stopped.TRANSIENT if is_excused else _keep_flaky(t, t.failure)


def _largest_error(result: Result) -> float:
    error = result.errors.absolute if result.errors else 0.0
    return math.inf if error is None else error


def drop_slow_stages(t: Triage) -> None:
    """A reduction runs its path a hundred times, so a slow path is shortened first."""
    if t.is_patched:
        t.failure = t.minimizer.cheapest_path(t.failure)


def go_to_first_wrong_statement(t: Triage) -> None:
    """On a quick path, a reduction costs no more than this."""
    if t.is_patched and not t.minimizer.should_stop():
        t.failure = t.minimizer.first_wrong_statement(t.failure)


def recognise(t: Triage) -> Hit | None:
    """Guess where a reduction to a known bug would end. The key is then found there, as for any other."""
    executor = t.minimizer.executor
    if not isinstance(executor, Cached) or t.failure.result.rank is Rank.CRASH or t.minimizer.should_stop():
        return None
    t.failure, cause = recognising.narrowed(t.minimizer, t.failure, t.known)
    if not cause:
        return None
    identity = recognising.as_polished(executor.inner, t.minimizer, t.failure, cause)
    if hit := identity and _hit(t, identity):
        return hit
    blame(t)
    return look_up_early(t)


def confirm(t: Triage) -> Ending | None:
    """Run it in a new process. If it fails in another way there, that is the failure to report."""
    if t.minimizer.should_stop():
        return Stopped.POSTPONED
    if again := Failure.of(Fresh(t.minimizer.executor), t.failure.case, t.failure.path):
        t.original = t.failure = again
        return None
    if t.failure.result.kind is Kind.HANG or t.failure.mismatch.message == crashes.KILLED:
        return Stopped.TRANSIENT
    return _keep_flaky(t, t.failure)


def reduce_roughly(t: Triage) -> None:
    """Remove statements only, and move to the first operator that goes wrong."""
    t.failure = t.minimizer.trace_back(t.minimizer.reduce(t.failure, rough=True))


def reduce(t: Triage) -> None:
    if t.minimizer.finished:
        t.failure = t.minimizer.reduce(t.failure)


def blame(t: Triage) -> None:
    """Find the plainest path that has the failure."""
    t.failure = t.minimizer.shorten_path(t.failure)


def drop_stages(t: Triage) -> None:
    """As `blame`, but only with stages that the user named."""
    t.failure = t.minimizer.shorten_path(t.failure, swap=False)


def hide_private_data(t: Triage) -> None:
    """Use made-up values where the failure survives them, or else mark the case as private."""
    t.failure = sharing.shareable(t.minimizer, t.failure, t.users_source)


def look_up_early(t: Triage) -> Hit | None:
    """Most hits have their key already, which saves the rest of the reduction."""
    present = reducer.needs(t.failure.case.source)
    if not t.minimizer.finished or present == t.looked_up or not t.known.may_have(t.failure, present):
        return None
    t.looked_up = present
    return _hit(t, identify(t.minimizer, t.failure))


def key(t: Triage) -> None:
    """Find the culprit, and what the failure needs."""
    t.identity = identify(t.minimizer, t.failure)


def key_as_aten(t: Triage) -> None:
    """Add a second key, by which a bug is known inside each operator that calls the faulty one."""
    assert t.identity
    t.identity = with_aten_key(t.minimizer, t.failure, t.identity)


def look_up(t: Triage) -> Hit | None:
    assert t.identity
    return _hit(t, t.identity)


def let_it_raise(t: Triage) -> Ending | None:
    """A message and a traceback say more than the name of a caught error, to a reader and in a key."""
    if not (raising := t.minimizer.uncaught(t.failure)):
        return None
    t.failure = raising
    return t.run((reduce, blame, stop_if_late, key, look_up))


def stop_if_late(t: Triage) -> Ending | None:
    """An experiment that was cut short gives another key than the whole one would."""
    if t.minimizer.finished and not t.minimizer.should_stop():
        return None
    # No time is left to verify it without the patches.
    return Stopped.POSTPONED if t.is_patched else t.run((key_unreduced, write_entry))


def postpone_if_familiar(t: Triage) -> Stopped | None:
    return Stopped.POSTPONED if t.known.looks_familiar(t.failure) else None


def key_unreduced(t: Triage) -> Stopped | None:
    """It is surely new if no entry looks like it. A later campaign reduces it."""
    t.identity = unreduced(t.unpatched, t.failure, unreduced_mark(t.failure.case.source))
    return postpone_if_familiar(t)


def restore_original(t: Triage) -> None:
    """Keep the case as it was given, under the key of its reduced form on the same stage."""
    if t.failure.symptom.stage != t.original.symptom.stage:
        reduced = sharing.shareable(t.minimizer, t.minimizer.reduce(t.original), t.users_source)
        t.identity = identify(t.minimizer, reduced)
    t.failure = sharing.as_given(t.minimizer, t.original)


def polish(t: Triage) -> None:
    def keeps_key(changed: Failure) -> bool:
        assert t.identity
        return identify(t.minimizer, changed).key == t.identity.key

    t.failure = as_a_person_writes(t.minimizer.executor, t.failure, keeps_key)


def verify_unpatched(t: Triage) -> Ending | None:
    # A trial is slow for a hang, and on a path that has speed patches.
    steady = 1 if t.is_patched or t.failure.result.kind is Kind.HANG else _STEADY_TRIALS
    t.rate = _rate(t.unpatched, t.failure, steady)
    if t.rate:
        return None
    if t.is_patched and t.failure.again(t.minimizer.executor):
        return Stopped.NEEDS_PATCHES
    # The reduction relied on something that earlier candidates had left in the process.
    return _keep_flaky(t, t.original)


def verify_if_patched(t: Triage) -> Ending | None:
    """Otherwise `confirm` has run this very case in a new process."""
    return verify_unpatched(t) if t.is_patched else None


def write_entry(t: Triage) -> Found:
    assert t.identity
    source = reproducer(t.unpatched, t.failure)
    entry = with_source(describe(t.failure, t.identity, t.unpatched.build), source)
    entry = dataclasses.replace(entry, reproduction_rate=t.rate, same_cause_as=t.known.cause_of(entry))
    return Found(t.known.set_apart(entry), source)


def _hit(t: Triage, identity: Identity) -> Hit | None:
    entry = t.known.failing_with(filter(None, (identity.key, identity.aten_key)))
    return Hit(entry.id) if entry else None


def _rate(executor: Executor, failure: Failure, steady: int) -> float:
    """The share of new processes in which it fails, without the files beside it."""
    alone = Failure(Input(failure.case.source), failure.result)
    failed = sum(bool(alone.again(executor)) for _ in range(steady))
    if failed == steady:
        return 1.0
    return (failed + sum(bool(alone.again(executor)) for _ in range(_FLAKY_TRIALS - steady))) / _FLAKY_TRIALS


def _keep_flaky(t: Triage, failure: Failure) -> Ending:
    # Eager may corrupt memory on this case, and have got away with it the first time.
    if t.unpatched.judge(Input(failure.case.source), failure.path).verdict is Verdict.INVALID:
        return Stopped.INVALID
    t.failure, t.rate = failure, min(_rate(t.unpatched, failure, _STEADY_TRIALS), 1 - 1 / _FLAKY_TRIALS)
    known = t.identity or unreduced(t.unpatched, failure, "")
    mark = flaky_mark(t.rate)
    if t.rate and not (known.key.needs or known.key.symptom.is_specific):
        # Without its case, the first race on a path would stand for all the others.
        mark += f" {digest(failure.case.source)}"
    t.identity = Identity(dataclasses.replace(known.key, unreduced=mark), known.cause)
    return write_entry(t)


CAMPAIGN = (
    finish_judging,
    drop_slow_stages,
    go_to_first_wrong_statement,
    recognise,
    confirm,
    reduce_roughly,
    blame,
    look_up_early,
    reduce,
    blame,
    stop_if_late,
    key,
    look_up,
    let_it_raise,
    key_as_aten,
    stop_if_late,
    look_up,
    polish,
    verify_unpatched,
    write_entry,
)
CAMPAIGN_NO_MINIMIZE = (
    finish_judging,
    drop_slow_stages,
    postpone_if_familiar,
    confirm,
    key_unreduced,
    verify_if_patched,
    write_entry,
)
# A person's failure stays the one that they gave. It is looked up as it is saved, so that their case is kept.
ADD = (reduce, blame, hide_private_data, key, key_as_aten, verify_unpatched, write_entry)
ADD_NO_MINIMIZE = (*ADD[:-2], restore_original, verify_unpatched, write_entry)
MINIMIZE = (drop_stages, reduce, drop_stages, hide_private_data)
