"""`assert_case`. It joins the running side to the reducer, and so belongs to neither."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterable

import hypothesis
import torch

from torchtrip.harness import reducer, syntax
from torchtrip.harness.triage.failure import Failure
from torchtrip.oracles.diagnose import recording
from torchtrip.oracles.run.judge import judge_source
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types import own_operators
from torchtrip.oracles.types.paths import expand
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.upstream import UPSTREAM_BUG
from torchtrip.oracles.types.verdicts import Verdict


class CaseFailure(AssertionError, hypothesis.errors.FailedHealthCheck):
    """The second base has Hypothesis store the example and stop, where it would shrink a reduced case."""


def assert_case(source: str, *, paths: Iterable[str] = ("default",), reduce_for: float = 60) -> list[Result]:
    """Compare a case file's source with eager on each path, and raise AssertionError on a finding.

    Only the faults of a path's own stage count: your plug-in or backend, or else the last one. What goes
    wrong in the same way without that stage is set aside with a warning. A failing case is reduced for up
    to `reduce_for` seconds. With 0, Hypothesis shrinks it instead. A case that calls a custom
    operator through `torch.ops` also gets the path `opcheck`.

    It also raises on a path that was named and is unavailable, and if no path was compared. Under `@given`
    such a case is discarded instead, and Hypothesis fails the test if most are. There is one result a path.

    This runs the source in the caller's process, and has no crash isolation.
    """
    __tracebackhide__ = True
    if not isinstance(source, str):
        raise TypeError(f"source must be the text of a case file, not {type(source).__name__}")
    asked = [name.strip() for name in (paths.split(",") if isinstance(paths, str) else paths)]
    if not (by_name := expand(asked, registry.all_stages())):
        raise ValueError("paths is empty, so nothing would be compared")
    named = set(by_name)
    # A fault of the user's operator shows in whichever stage first runs it.
    is_for_stage = not own_operators.CALL.search(source)
    if not is_for_stage:
        by_name.setdefault(own_operators.CHECK, False)
    for path in by_name:
        # Probing starts devices, which must come before eager's first backward.
        registry.why_unavailable(path)
    with torch.random.fork_rng(devices=()):
        results = [judge_source(source, path, owns_last=is_for_stage) for path in by_name]
        _report_set_aside(results)
        findings = [result for result in results if result.verdict is Verdict.FINDING]
        if findings and reduce_for > 0:
            worst = min(findings, key=lambda result: result.rank.order if result.rank else 0)
            small = _reduced(Failure(Input(source), worst), is_for_stage, reduce_for)
            heading = f"Reduced, it gives on {small.path}: {small.result.detail}"
            raise CaseFailure(_message(findings, results, f"{heading}\n\n{small.case.source}"))
    failed = findings + [r for r in results if r.verdict is Verdict.UNAVAILABLE and by_name[r.path]]
    if not failed and not any(result.compared for result in results if result.path in named):
        if hypothesis.currently_in_test_context():
            hypothesis.reject()
        # Where a run was compared and then set aside, the stage has done what it was given.
        if not any(result.rule == UPSTREAM_BUG and result.errors for result in results):
            failed = results
    if failed:
        raise AssertionError(_message(failed, results, source))
    return results


def _message(failed: list[Result], results: list[Result], ending: str) -> str:
    lines = (f"  {result.path}: {result.verdict}: {result.detail}" for result in failed)
    return "\n".join(
        (f"the case does not pass on {len(failed)} of {len(results)} paths:", *lines, "", ending)
    )


def _report_set_aside(results: list[Result]) -> None:
    for result in results:
        if result.rule == UPSTREAM_BUG:
            if hypothesis.currently_in_test_context():
                hypothesis.event(f"{result.path}: {', '.join(result.counts)}")
            # A filter that makes errors of warnings would fail the test for another's bug after all.
            with warnings.catch_warnings():
                warnings.simplefilter("always")
                warnings.warn(f"torchtrip: {result.path}: {result.detail}", stacklevel=3)


def _reduced(failure: Failure, owns_last: bool, seconds: float) -> Failure:
    """In this process, since only that has what the test has set up."""
    failures = {failure.case.source: failure}

    def still_fails(source: str) -> bool:
        result = judge_source(source, failure.path, owns_last=owns_last)
        if result.verdict is Verdict.FINDING and failure.is_repeated_by(result):
            failures[source] = Failure(Input(source), result)
        return source in failures

    if syntax.deepest(failure.case.source)[0] > reducer.DEEPEST:
        return failure
    deadline = time.monotonic() + seconds
    small = reducer.reduce(
        failure.case.source, still_fails, recording.record, should_stop=lambda: time.monotonic() > deadline
    )
    return failures.get(small.source, failure)
