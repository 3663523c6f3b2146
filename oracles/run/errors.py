"""Turns an exception from a path into a verdict. Only a rule makes it a refusal by design."""

from __future__ import annotations

import re
from collections.abc import Iterable

from torchtrip.oracles.types import words
from torchtrip.oracles.types.error_text import causes, describe, text_of
from torchtrip.oracles.types.mismatch import Mismatch, Phase, Step, Value
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import AuditFailure, Rule, Unloadable, Unsupported
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

_INTERNAL = re.compile(
    r"INTERNAL ASSERT|please report a bug|Check failed|INTERNAL: |InternalTorchDynamoError"
)


def unsupported(path: str, rule: Rule, detail: str = "") -> Result:
    return Result(
        path, Verdict.UNSUPPORTED, f"{rule.reason} ({detail})" if detail else rule.reason, rule=rule.name
    )


def judge_error(
    path: str, error: Exception, rules: Iterable[Rule], step: Step, expected: Value | None = None
) -> Result:
    if isinstance(error, Unsupported):
        return unsupported(path, error.rule, str(error))
    if isinstance(error, AuditFailure):
        mismatch = Mismatch(
            error.kind, step.stage, step.phase, error.call, audit=error.audit, operator=error.operator
        )
        return words.finding(path, mismatch, Rank.EXCEPTION)
    described = describe(error)
    everything = "\n".join(map(text_of, causes(error)))
    for rule in rules:
        if rule.matches(everything):
            return unsupported(path, rule, described.line[:200])
    if step.phase is Phase.LOAD or isinstance(error, Unloadable):
        rank = Rank.UNLOADABLE
    elif _INTERNAL.search(everything):
        rank = Rank.INTERNAL_ASSERT
    else:
        rank = Rank.EXCEPTION
    mismatch = Mismatch(Kind.EXCEPTION, step.stage, step.phase, step.call, expected=expected, error=described)
    return words.finding(path, mismatch, rank)
