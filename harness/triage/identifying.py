"""Makes the experiments on a reduced failure from which its key follows."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from torchtrip.harness import needs, reducer
from torchtrip.harness.identity.key import Key, key_of, unreduced_key
from torchtrip.harness.identity.signature import Cause
from torchtrip.harness.triage.explaining import culprit
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.minimizing import Minimizer
from torchtrip.harness.workers.executor import Executor
from torchtrip.oracles.types.verdicts import Kind

# These say already that ordinary numbers will not do.
_SPECIAL_VALUES = {needs.NAN, needs.INF}
# A failure that needs more operators is in how they combine, and not inside any one of them.
_MOST_TO_LOWER = 3


@dataclass(frozen=True)
class Identity:
    key: Key
    cause: Cause = ()
    aten_key: Key | None = None


def identify(minimizer: Minimizer, failure: Failure) -> Identity:
    executor, symptom, source = minimizer.executor, failure.symptom, failure.case.source

    def experiments(still_fails: reducer.Predicate) -> tuple[Cause, bool]:
        cause = reducer.cause(source, still_fails, recorder := minimizer.recorder(failure))
        has_numbers = symptom.effect[0] in (Kind.VALUE, Kind.GRADIENT) and _SPECIAL_VALUES.isdisjoint(cause)
        return cause, has_numbers and reducer.needs_its_values(source, still_fails, recorder)

    minimizer.run_ahead(failure, experiments)
    cause, rare_values = experiments(minimizer.same_failure(failure))
    passes = culprit(executor, failure)[1:]
    twice = reducer.repeats(source, cause)
    key = key_of(
        failure.path,
        symptom,
        failure.mismatch,
        cause,
        passes=passes,
        rare_values=rare_values,
        twice=twice,
        calls=reducer.unnamed_calls(source, cause),
        source=source,
    )
    return Identity(_with_saver(key, executor), cause)


def with_aten_key(minimizer: Minimizer, failure: Failure, identity: Identity) -> Identity:
    """Adds the key of the plainest rewriting as ATen calls that fails just as the case does."""
    if reducer.size(failure.case.source).operators > _MOST_TO_LOWER:
        return identity
    plainest = minimizer.lowered(failure)
    key = identify(minimizer, plainest).key if plainest else None
    # A rewriting that needs no operator of its own could stand for any.
    names_an_operator = key and needs.operators(key.needs)
    return dataclasses.replace(identity, aten_key=key if names_an_operator and key != identity.key else None)


def unreduced(executor: Executor, failure: Failure, mark: str) -> Identity:
    return Identity(_with_saver(unreduced_key(failure.path, failure.symptom, mark), executor))


def _with_saver(key: Key, executor: Executor) -> Key:
    saver = executor.saver(key.path)
    return dataclasses.replace(key, saved_with=str(saver.release)) if saver else key
