"""The task of taking one raw failure through triage."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from torchtrip.harness.triage import triage
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.known_entries import Known
from torchtrip.harness.triage.minimizing import Minimizer
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.triage.triage import Ending, Stopped, Triage
from torchtrip.harness.workers.executor import Cached, Fresh
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.harness.workers.process import cpu_seconds
from torchtrip.oracles.types.request import Input


@dataclass(frozen=True)
class Triaged:
    ending: Ending | None
    # The failure, as far as it was reduced.
    rest: RawFailure
    cpu: float
    is_cut_short: bool = False


def triage_raw(
    raw: RawFailure,
    known: tuple[Known, ...],
    minimize: bool,
    interpreters: Interpreters,
    should_stop: Callable[[], bool],
) -> Triaged:
    """`known` has the entries of every stage that the failure could turn out to belong to."""
    started, path = cpu_seconds(), raw.result.path
    unpatched, fastest = interpreters.executor_for(path), interpreters.fastest_for(path)
    failure = Failure(Input(raw.source), raw.result)
    if raw.entry or raw.build not in ("", unpatched.build.fingerprint):
        # It may have been seen on another build. If it passes here, it waits for that one and is not flaky.
        if not (here := Failure.of(fastest, failure.case, failure.path)):
            return Triaged(Stopped.POSTPONED, raw, cpu_seconds() - started)
        failure = here
    steps = triage.CAMPAIGN if minimize else triage.CAMPAIGN_NO_MINIMIZE
    minimizer = Minimizer(fastest, should_stop=should_stop)
    if fastest is not unpatched:
        minimizer = Minimizer(Cached(fastest), should_stop=should_stop, is_patched=True)
        other = fastest.build.stand_in(failure.path) if minimize else None
        if other and not fastest.why_unavailable(other):
            # This warms its workers up.
            interpreters.fastest_for(other)
    attempt = Triage(failure, minimizer, known, unpatched)
    ending = attempt.run(steps)
    # The patches can change how it fails, as when kernels that are built together give another error.
    if ending is Stopped.NEEDS_PATCHES and (
        again := Failure.of(Fresh(unpatched), failure.case, failure.path)
    ):
        attempt = Triage(again, Minimizer(unpatched, should_stop=should_stop), known)
        ending = attempt.run(steps)
    result = dataclasses.replace(attempt.failure.result, path=path, blamed=attempt.failure.path)
    rest = dataclasses.replace(raw, source=attempt.failure.case.source, result=result, present=None)
    return Triaged(ending, rest, cpu_seconds() - started, should_stop())
