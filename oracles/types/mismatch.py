"""How a path differs from eager, as data. words.py turns it into sentences, and nothing reads those back."""

from __future__ import annotations

from dataclasses import dataclass

from torchtrip.oracles.types.verdicts import Kind, Word

# "output", "input", "buffer", "parameter", "attribute" or "gradient", and then the steps into it:
# ("output", 0, "logits").
Where = tuple[str | int, ...]


class Phase(Word):
    CONVERT = "convert"
    LOAD = "load"
    CALL = "call"
    BACKWARD = "backward"
    # A stage's own checks, made once the results have proved equal.
    AUDIT = "audit"


@dataclass(frozen=True)
class Step:
    """One part of a path's run."""

    # The stage's label.
    stage: str
    phase: Phase
    call: int | None = None


@dataclass(frozen=True)
class Value:
    """One side of a mismatch."""

    # "tensor", a Python type such as "int", or a container: "tuple", "list", "size", "dict", "object".
    type: str
    # A tensor's first elements, a Python value's repr, or a container's keys.
    preview: tuple[str, ...] = ()
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    # Only where it is not strided.
    layout: str | None = None
    # The number of a container's items.
    length: int | None = None
    # Only for wrong aliasing: whether it shares memory with `Mismatch.other`.
    shares_memory: bool | None = None


@dataclass(frozen=True)
class Elements:
    """The elements that differ. The two parts of a complex number count singly."""

    wrong: int
    total: int
    # The worst element, and its two values. They are text since JSON has no NaN.
    index: tuple[int, ...]
    expected: str
    actual: str
    # The largest errors among the wrong elements. None where one is not finite.
    absolute: float | None
    relative: float | None


@dataclass(frozen=True)
class Error:
    """An exception, or the end of the process."""

    # The exception's class. Empty for a crash or a hang.
    type: str
    # The line that says what went wrong.
    headline: str
    # The exception's whole message, or what the process printed as it aborted.
    text: str = ""
    # The innermost frame of torch or of the path's own package, as "torch.nn.functional:relu".
    frame: str | None = None
    signal: str | None = None
    exit_status: int | None = None
    # The limit that was passed, in seconds or in gigabytes.
    seconds: float | None = None
    gigabytes: float | None = None

    @property
    def line(self) -> str:
        return ": ".join(filter(None, (self.type, self.headline)))


@dataclass(frozen=True)
class Audit:
    """What a stage's own check objects to."""

    # Free of the case's names and numbers, so that it is the same for each case of one bug.
    summary: str
    detail: str = ""
    # Lines that show it in a reproducer, with an assert. They have the converted `model`, and `run(model)`.
    code: str = ""


@dataclass(frozen=True)
class Mismatch:
    kind: Kind
    stage: str
    phase: Phase
    call: int | None = None
    where: Where = ()
    other: Where = ()
    # Where one side raises, the other holds the first value that it returned.
    expected: Value | None = None
    actual: Value | None = None
    elements: Elements | None = None
    # The path's error, or eager's for a missing exception.
    error: Error | None = None
    audit: Audit | None = None
    # The qualified name of the submodule at fault, and the operator, where they are known.
    module: str | None = None
    operator: str | None = None
    # How many runs of the same call were right before this one.
    right_runs: int = 0

    @property
    def message(self) -> str:
        """What the error or the audit says. A silent failure says nothing."""
        return self.audit.summary if self.audit else self.error.line if self.error else ""
