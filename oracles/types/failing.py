"""The one rule for whether a check fails. The command, its reports and `assert_roundtrip` follow it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from torchtrip.oracles.types.change import AS_ON_BASELINE
from torchtrip.oracles.types.result import PROVIDER_FALLBACK, SESSIONS, Result
from torchtrip.oracles.types.settings import Settings
from torchtrip.oracles.types.verdicts import Rank, Verdict


def fails(
    result: Result,
    beside: Sequence[Result],
    named: Mapping[str, bool],
    strict: bool = False,
    fail_on: Rank = Rank.EXCEPTION,
) -> bool:
    """`beside` has all the results of this model, and `named` says which paths were asked for by name."""
    if result.verdict is Verdict.PASS or result.is_allowed:
        return False
    if result.rank:
        return strict or result.rank.reaches(fail_on)
    is_absent = (
        result.is_refusal and result.rule != PROVIDER_FALLBACK
    ) or result.verdict is Verdict.UNAVAILABLE
    others_pass = any(other.verdict is Verdict.PASS for other in beside)
    return strict or named[result.path] or not (is_absent and others_pass)


def has_compared(results: Sequence[Result]) -> bool:
    """Waivers alone do not make a check pass."""
    return any(
        result.compared or result.calls or result.verdict is Verdict.INCONCLUSIVE for result in results
    )


def unused_runtime(settings: Settings, results: Sequence[Result]) -> str | None:
    """A check that passes without ever using the provider that it was given says nothing of that one."""
    if (settings.providers or settings.session_options) and not any(SESSIONS in r.counts for r in results):
        return "providers or session options are given, and no path or file ran with them"
    return None


def waivers(result: Result, is_failing: bool) -> list[str]:
    """What would have failed, and the flag that waives it."""
    found = ["--baseline" if rule == AS_ON_BASELINE else f"--allow {rule}" for rule in result.allowed]
    found += [f"--ignore-output: {place}" for place in result.ignored_outputs]
    return (
        [*found, f"--fail-on: a finding of rank {result.rank}"] if result.rank and not is_failing else found
    )
