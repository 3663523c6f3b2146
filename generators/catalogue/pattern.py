"""A few statements in a row, of a kind that a compiler pass looks for or that models are built from."""

from __future__ import annotations

from dataclasses import dataclass

from torchtrip.generators.base.feature import tags


@dataclass(frozen=True)
class Pattern:
    # Each is a form with one counted call, and all share their holes. In a step:
    #   $1, $2...         the result of that step, and $_ that of the step before
    #   target! text      a statement that writes to `target`, which is also the step's result
    # A step that expands to nothing is left out, and its result is that of the step before.
    steps: tuple[str, ...]
    takes: str
    ranks: tuple[int, int]
    # Forms that are expanded once, in order, and are then holes of their name.
    let: tuple[tuple[str, str], ...]
    # The sizes after the batch, where $x has to be a new tensor.
    shape: str
    weight: float
    never: frozenset[str]

    @property
    def writes_operand(self) -> bool:
        return any(step.startswith("$x!") for step in self.steps)


def pattern(
    *steps: str,
    takes: str = "f",
    ranks: int | tuple[int, int] = (1, 4),
    shape: str = "",
    weight: float = 1,
    never: str = "",
    **let: str,
) -> Pattern:
    span = (ranks, ranks) if isinstance(ranks, int) else ranks
    return Pattern(steps, takes, span, tuple(let.items()), shape, weight, tags(never))
