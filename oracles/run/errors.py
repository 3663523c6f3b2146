"""Turns an exception from a path into a verdict."""

from __future__ import annotations

import re
from collections.abc import Iterable

from torchtrip.oracles.types.error_text import causes, headline, text_of
from torchtrip.oracles.types.stage import AuditFailure, Rule, Unloadable, Unsupported
from torchtrip.oracles.types.verdicts import Kind, Rank, Result, Verdict

_INTERNAL = re.compile(
    r"INTERNAL ASSERT|please report a bug|Check failed|INTERNAL: |InternalTorchDynamoError"
)
# Nobody raises these to tell a user that something is not supported.
_PROGRAMMING_ERRORS = (
    AssertionError,
    AttributeError,
    LookupError,
    NameError,
    RecursionError,
    TypeError,
    ZeroDivisionError,
)
_MESSAGE_LIMIT = 4000


def unsupported(path: str, rule: Rule, detail: str = "") -> Result:
    return Result(
        path, Verdict.UNSUPPORTED, f"{rule.reason} ({detail})" if detail else rule.reason, rule=rule.name
    )


def judge_error(path: str, error: Exception, rules: Iterable[Rule], step: str, converting: bool) -> Result:
    if isinstance(error, Unsupported):
        return unsupported(path, error.rule, str(error))
    if isinstance(error, AuditFailure):
        return Result(
            path,
            Verdict.FINDING,
            str(error),
            error.kind,
            Rank.EXCEPTION,
            message=error.summary,
            operator=error.operator,
        )
    chain = list(causes(error))
    everything = "\n".join(map(text_of, chain))
    message = text_of(chain[-1])
    for rule in rules:
        if rule.matches(everything):
            return unsupported(path, rule, headline(message)[:200])
    if isinstance(error, Unloadable):
        rank, step = Rank.UNLOADABLE, "loading the saved file"
    elif _INTERNAL.search(everything):
        rank = Rank.INTERNAL_ASSERT
    else:
        rank = (
            Rank.REFUSAL if converting and not isinstance(chain[-1], _PROGRAMMING_ERRORS) else Rank.EXCEPTION
        )
    line = headline(message)[:500]
    shown = message if len(message) <= _MESSAGE_LIMIT else message[:_MESSAGE_LIMIT] + " ..."
    return Result(
        path, Verdict.FINDING, f"{step} raised {line}", Kind.EXCEPTION, rank, message=line, actual=shown
    )
