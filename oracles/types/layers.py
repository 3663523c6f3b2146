"""Where along a model the converted one parts from eager."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchtrip.oracles.types.verdicts import Word


class Standing(Word):
    AGREES = "agrees"
    # Right for the inputs that it was given, which were wrong already.
    INHERITS = "inherits"
    WRONG = "wrong"


@dataclass(frozen=True)
class Layer:
    """One tensor that a module made. Errors are relative to its size, and None where they are not finite."""

    # The qualified name, which is empty for the model itself.
    module: str
    type: str
    # As "file:line".
    source: str
    standing: Standing
    # Against eager's run.
    error: float | None
    # Against eager's module, given the converted model's own inputs to it.
    own_error: float | None
    # Where the tensor is not the module's result: the submodule that it is made for.
    before: str | None = None
    # The modules that ran since the last row, whose results the converted model does not hold.
    merged: tuple[str, ...] = ()
    # Under a user's tolerance: its part of the output's error.
    share: float | None = None


def ranked(layers: Sequence[Layer]) -> list[Layer]:
    """Those that add to the output's error, the worst first. Empty unless the user has set a tolerance."""
    return sorted(
        (layer for layer in layers if (layer.share or 0) > 0), key=lambda layer: -(layer.share or 0)
    )


def at_fault(layers: Sequence[Layer]) -> Layer | None:
    """Where many layers are meant to differ, the first of them says nothing."""
    return next(iter(ranked(layers) or [layer for layer in layers if layer.standing is Standing.WRONG]), None)
