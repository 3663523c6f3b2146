"""Makes the reduced form of a user's case fit to publish, or marks it as private."""

from __future__ import annotations

from torchtrip.harness import privacy
from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.reducer import made_up
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.minimizing import Minimizer


def shareable(minimizer: Minimizer, failure: Failure, original: str) -> Failure:
    """`failure` was reduced from `original`, and the reducer may have written that one's data into it."""
    if not privacy.is_private(original):
        return as_given(minimizer, failure)
    fails, recorder = minimizer.same_failure(failure), minimizer.recorder(failure)
    source = made_up.written_out(failure.case.source, fails, recorder)
    if source != failure.case.source:
        failure = minimizer.reduce(_with_source(minimizer, failure, source) or failure)
    if privacy.is_private(failure.case.source):
        return _marked(failure)
    # The literals of a marked case are its private data.
    written = "" if privacy.is_marked(original) else split_main_block(original)[0]
    public = made_up.with_made_up_values(failure.case.source, written, fails, recorder)
    found = _with_source(minimizer, failure, public) if public else None
    return as_given(minimizer, minimizer.reduce(found)) if found else _marked(failure)


def as_given(minimizer: Minimizer, failure: Failure) -> Failure:
    """For a case whose values stay: only its absolute paths go."""
    if privacy.is_private(failure.case.source):
        return _marked(failure)
    source = privacy.without_paths(failure.case.source)
    if source == failure.case.source:
        return failure
    return _with_source(minimizer, failure, source) or _marked(failure)


def _with_source(minimizer: Minimizer, failure: Failure, source: str) -> Failure | None:
    found = Failure.of(minimizer.executor, failure.with_source(source), failure.path)
    return found if found and failure.is_repeated_by(found.result) else None


def _marked(failure: Failure) -> Failure:
    return Failure(failure.with_source(privacy.marked(failure.case.source)), failure.result)
