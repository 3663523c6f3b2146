"""What a worker says of a plain script."""

from __future__ import annotations

from dataclasses import dataclass

from torchtrip.oracles.types.mismatch import Error

# The attribute under which a case's model has the script's module.
WRAPPED = "net"


@dataclass(frozen=True)
class Ending:
    """The error that ended a script, and the script's innermost line in its traceback."""

    error: Error
    line: int | None = None


@dataclass(frozen=True)
class Conversion:
    """One function or module that the script converts in one way."""

    line: int
    # Of the function, or of the module's class.
    name: str
    path: str
    # The case with the script's own values, and with random ones, which reads better.
    exact: str = ""
    plain: str = ""
    # Where the exact case still differs from the script: in how it is converted, and in its values.
    gaps: tuple[str, ...] = ()
    value_gaps: tuple[str, ...] = ()
    # Why there is no case.
    problem: str | None = None

    @property
    def label(self) -> str:
        return f"{self.name} (line {self.line})"


@dataclass(frozen=True)
class Captured:
    conversions: tuple[Conversion, ...]
    ending: Ending | None
