"""Turns an exception from a path into a verdict."""

from __future__ import annotations

import contextlib
import logging
import re
from collections.abc import Iterable, Iterator

from torchtrip.oracles.stage import Flaw, Rule, Unloadable, Unsupported
from torchtrip.oracles.verdicts import Kind, Rank, Result, Verdict

_INTERNAL = re.compile(
    r"INTERNAL ASSERT|please report a bug|Check failed|INTERNAL: |InternalTorchDynamoError"
)
# Nobody raises these to tell a user that something is not supported.
_ACCIDENTS = (
    AssertionError,
    AttributeError,
    LookupError,
    NameError,
    RecursionError,
    TypeError,
    ZeroDivisionError,
)
# Dynamo and Inductor quote the error that stopped them, after a dump of the arguments or a name of their own.
_WRAPPED = re.compile(
    r"^(?:(?:Explanation: )?Dynamo failed to run FX node with fake tensors: .*?: got "
    r"|backend='\w+' raised:\n|Developer debug context: (?=TypeError ))"
    r"(?P<kind>\w+)(?:\([\"']|: |(?<=TypeError) .*?: )(?P<text>[^\n]*?)(?:[\"']\)|\\n.*?)?$",
    re.MULTILINE,
)
# torch_xla describes the node first, in the same words for any error, and gives the reason after it.
_LOWERING = re.compile(
    r"Error while lowering: [^\n]*?(?P<operator>\w+::\w+)[^\n]*\n"
    r"(?:XLA builder error|Error): (?:[A-Z_]+: )?(?P<reason>.*?):?\s*(?:\nFrames:|\n\*\*\* Begin stack|\Z)",
    re.DOTALL,
)
# Colours, the random mark in protobuf's dumps, and the names that the ONNX tools give to one model's nodes.
_NOISE = re.compile(
    r"\x1b\[[\d;]*m|goo\.gle/\w+|\[ONNXRuntimeError\] : \d+ : \w+ : |Name:'[^']*' Status Message: "
    r"|\s*\[Caused by the value .*"
    r"|(?<=[Nn]ode) \([^()\s]*\)|(?<=input parameter) \([^()\s]*\)|(?<=Node):\S+"
)
_MESSAGE_LIMIT = 4000


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, then each one that it was explicitly raised from."""
    current: BaseException | None = error
    for _ in range(8):
        if current is None:
            return
        if not isinstance(current, Unloadable):
            yield current
        current = current.__cause__


def text_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip()}"


def headline(message: str) -> str:
    """The line of an error that says what went wrong."""
    kind, _, text = message.partition(": ")
    lines = [line.strip() for line in _NOISE.sub("", text).split("\n") if line.strip()]
    if lines and lines[0].startswith("The following operation failed"):
        # TorchScript puts its own traceback first, and the error last.
        errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception): ", line)]
        return errors[-1] if errors else f"{kind}: {lines[-1]}"
    if lowering := _LOWERING.match("\n".join(lines)):
        return f"{kind}: {' '.join(lowering['reason'].split())} (lowering {lowering['operator']})"
    if lines and (inner := _WRAPPED.search("\n".join(lines[:3]))):
        return f"{inner['kind']}: {inner['text']}"
    if len(lines) > 1 and lines[1].startswith("Explanation: "):
        # Dynamo's first line names only a class of problems.
        return f"{kind}: {lines[0]}: {lines[1].removeprefix('Explanation: ')}"
    if len(lines) > 1 and lines[0].endswith(":"):
        return f"{kind}: {lines[0]} {lines[1]}"
    return f"{kind}: {lines[0]}" if lines else kind


def unsupported(path: str, rule: Rule, detail: str = "") -> Result:
    return Result(
        path, Verdict.UNSUPPORTED, f"{rule.reason} ({detail})" if detail else rule.reason, rule=rule.name
    )


def judge_error(path: str, error: Exception, rules: Iterable[Rule], step: str, converting: bool) -> Result:
    if isinstance(error, Unsupported):
        return unsupported(path, error.rule, str(error))
    if isinstance(error, Flaw):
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
        rank = Rank.REFUSAL if converting and not isinstance(chain[-1], _ACCIDENTS) else Rank.EXCEPTION
    line = headline(message)[:500]
    shown = message if len(message) <= _MESSAGE_LIMIT else message[:_MESSAGE_LIMIT] + " ..."
    return Result(
        path, Verdict.FINDING, f"{step} raised {line}", Kind.EXCEPTION, rank, message=line, actual=shown
    )


@contextlib.contextmanager
def logged_by_export() -> Iterator[list[BaseException]]:
    """Export's loader logs some errors, and raises a vague one that would make them all look like one bug."""
    logged: list[BaseException] = []

    def note(record: logging.LogRecord) -> bool:
        candidates = (*(record.args or ()), *(record.exc_info or ()))
        logged.extend(item for item in candidates if isinstance(item, BaseException))
        return True

    logger = logging.getLogger("torch.export")
    logger.addFilter(note)
    try:
        yield logged
    finally:
        logger.removeFilter(note)
