"""What differs between the Python sources of two builds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

# Stands for the statements of a file that are in no function.
MODULE = "<module>"
# As `rule`: it is no pass, and it is none on the baseline either.
AS_ON_BASELINE = "as-on-baseline"
# As a mismatch's stage: eager itself does not do what it did on the baseline.
EAGER = "eager"
# As an error's type: the new build declines a case that the baseline took.
REFUSED = "Regression"
# As `rule`: the case names a setting that this build lacks.
NO_SUCH_SETTING = "no-such-setting"


@dataclass(frozen=True)
class Hunk:
    """The lines from `start` up to `end` of the new file, counted from 0, and those that were there."""

    start: int
    end: int
    old: tuple[str, ...]


@dataclass(frozen=True)
class Changed:
    """A function, or an ATen operator that the user has named. An operator has no file."""

    file: str
    function: str
    # Where the new build has the file.
    place: str = ""
    hunks: tuple[Hunk, ...] = ()
    # The functions that count as running it, with the bits of the changed lines. It is itself, unless it is
    # a statement outside any function: then they are those that use its names.
    signal: tuple[tuple[str, int], ...] = ()
    # The ATen operators that its decorators and its changed lines name, as "aten.elu".
    operators: tuple[str, ...] = ()
    # The others that it names, the nearest to a changed line first.
    operators_nearby: tuple[str, ...] = ()
    # The functions that mention it. They lead to one that no seed has run yet.
    callers: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.file}:{self.function}" if self.file else self.function

    @property
    def words(self) -> tuple[str, ...]:
        """What it may be named after, the likeliest first. A name's first word is often `aten` or `call`."""
        stem = self.file.rpartition("/")[2].removesuffix(".py")
        *outer, own = self.function.partition("#")[0].split(".")
        callers = (name.partition("#")[0].rpartition(":")[2].rpartition(".")[2] for name in self.callers[:3])
        names = (own, *reversed(outer), *callers, stem)
        return tuple(word for name in names for word in (name, name.strip("_").partition("_")[2]) if word)

    def ran(self, reached: Mapping[str, int]) -> bool:
        if not self.file:
            return self.has_operator_in(name for name, used in reached.items() if used)
        return any(name in reached for name, _ in self.signal)

    def lines_ran(self, reached: Mapping[str, int]) -> bool:
        return (
            any(reached.get(name, 0) & bits for name, bits in self.signal) if self.file else self.ran(reached)
        )

    def has_operator_in(self, entries: Iterable[str]) -> bool:
        return any(f": {operator}." in f"{entry}." for entry in entries for operator in self.operators)
