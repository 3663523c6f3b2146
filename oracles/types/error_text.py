"""Finds the line of an error that says what went wrong."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator

from torchtrip.oracles.types.mismatch import Error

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
_HEADLINE_LIMIT, _TEXT_LIMIT = 500, 4000
_FRAMES_SHOWN = 5
# Their frames say how we called the converter, and nothing of where it failed.
_NOT_THE_BACKEND = ("torchtrip", "contextlib", "__main__")


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, then each one that it was explicitly raised from."""
    current: BaseException | None = error
    for _ in range(8):
        if current is None:
            return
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


def describe(error: BaseException) -> Error:
    """The error's root cause."""
    *_, root = causes(error)
    text = text_of(root)
    kind, _, line = headline(text)[:_HEADLINE_LIMIT].partition(": ")
    shown = text if len(text) <= _TEXT_LIMIT else text[:_TEXT_LIMIT] + " ..."
    return Error(kind, line, shown, _innermost_frame(root))


def last_frames(error: BaseException) -> str:
    """The end of its root cause's traceback."""
    *_, root = causes(error)
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(root.__traceback__)
        if not str(frame.f_globals.get("__name__")).startswith(("torchtrip", "runpy"))
    ]
    shown = "".join(traceback.StackSummary.extract(iter(frames[-_FRAMES_SHOWN:])).format())
    return f"Traceback (most recent call last):\n  ...\n{shown}{describe(root).text}"


@contextlib.contextmanager
def standard_error() -> Iterator[Callable[[], str]]:
    """Gives a way to read what was written there meanwhile. Native code often gives its reason only so."""
    with tempfile.TemporaryFile("w+", errors="replace") as log, open(os.dup(2)) as before:

        def read() -> str:
            sys.stderr.flush()
            log.seek(0)
            return log.read()

        os.dup2(log.fileno(), 2)
        try:
            yield read
        finally:
            os.dup2(before.fileno(), 2)


def _innermost_frame(error: BaseException) -> str | None:
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        module = str(frame.f_globals.get("__name__", "__main__"))
        if not (module.startswith(_NOT_THE_BACKEND) or frame.f_code.co_filename.startswith("<")):
            return f"{module}:{frame.f_code.co_name}"
    return None
