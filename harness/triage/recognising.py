"""Shortcuts from a failure to an entry that it may repeat. Only a run that fails makes a guess count."""

from __future__ import annotations

import functools

from torchtrip.harness import needs, reducer
from torchtrip.harness.identity.signature import Cause, Symptom
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.identifying import Identity, identify
from torchtrip.harness.triage.known_entries import KnownEntries
from torchtrip.harness.triage.minimizing import Minimizer
from torchtrip.harness.workers.executor import Cached, Executor
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.verdicts import Rank, Verdict

# Each wrong guess costs a run.
_MOST_GUESSES = 2


def narrowed(minimizer: Minimizer, failure: Failure, known: KnownEntries) -> tuple[Failure, Cause]:
    """Cut down to the operators of a known cause, with their own operands, if it still fails then.

    Where another bug is beside the known one, the result is the case without the known one's operators.
    """
    source = failure.case.source
    present = reducer.needs(source)
    causes = (
        c for c in known.causes_like(failure) if (own := needs.operators(c)) and present.issuperset(own)
    )
    # The more of a cause is there, the likelier it is.
    ranked = sorted(causes, key=lambda cause: (len(set(cause) - present), -len(cause), cause))
    for cause in ranked[:_MOST_GUESSES]:
        guess = reducer.smallest_with(source, present.intersection(cause), minimizer.recorder(failure), True)
        if not reducer.needs(guess).issuperset(cause):
            continue
        found = minimizer.moved(failure, failure.with_source(guess), failure.path)
        if not (found and found.path == failure.path and failure.is_repeated_by(found.result)):
            continue
        if failure.result.rank is not Rank.WRONG_RESULT or _wrong_values(found) == _wrong_values(failure):
            return found, cause
        rests = reducer.without_each(source, needs.operators(cause), minimizer.recorder(failure))
        verdicts = set()
        for rest in map(failure.with_source, rests):
            result = minimizer.executor.blame(rest, failure.path)
            if result.verdict is Verdict.FINDING and failure.is_repeated_by(result):
                return narrowed(minimizer, Failure(rest, result), known)
            verdicts.add(result.verdict)
        if verdicts == {Verdict.PASS}:
            return found, cause
    return failure, ()


def _wrong_values(failure: Failure) -> object:
    """Silent failures all have one symptom, so only these tell two of them apart."""
    return failure.mismatch.expected, failure.mismatch.actual, failure.mismatch.elements


def as_polished(executor: Executor, minimizer: Minimizer, failure: Failure, cause: Cause) -> Identity | None:
    """That of the case in which a whole reduction would end, if it fails. Most end in the same few."""
    source = reducer.smallest_with(failure.case.source, cause, minimizer.recorder(failure), False)
    return _identity(executor, failure.with_source(source), failure.path, failure.symptom)


@functools.lru_cache(maxsize=4096)
def _identity(executor: Executor, case: Input, path: Path, symptom: Symptom) -> Identity | None:
    minimizer = Minimizer(Cached(executor), is_patched=True)
    found = Failure.of(minimizer.executor, case, path)
    return identify(minimizer, minimizer.shorten_path(found)) if found and found.symptom == symptom else None
