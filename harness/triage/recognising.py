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

# Each wrong guess costs a run.
_MOST_GUESSES = 2


def narrowed(minimizer: Minimizer, failure: Failure, known: KnownEntries) -> tuple[Failure, Cause]:
    """Cut down to the operators of a known cause, with their own operands, if it still fails then."""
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
        if found and found.path == failure.path and failure.is_repeated_by(found.result):
            return found, cause
    return failure, ()


def as_polished(executor: Executor, minimizer: Minimizer, failure: Failure, cause: Cause) -> Identity | None:
    """That of the case in which a whole reduction would end, if it fails. Most end in the same few."""
    source = reducer.smallest_with(failure.case.source, cause, minimizer.recorder(failure), False)
    return _identity(executor, failure.with_source(source), failure.path, failure.symptom)


@functools.lru_cache(maxsize=4096)
def _identity(executor: Executor, case: Input, path: Path, symptom: Symptom) -> Identity | None:
    minimizer = Minimizer(Cached(executor), is_patched=True)
    found = Failure.of(minimizer.executor, case, path)
    return identify(minimizer, minimizer.shorten_path(found)) if found and found.symptom == symptom else None
