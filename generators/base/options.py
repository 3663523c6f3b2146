"""What a campaign asks of the generator. Free of torch, so the controlling process can import it."""

from __future__ import annotations

from dataclasses import dataclass

from torchtrip.oracles.types import own_operators

SWEEP = "sweep"


class OptionsError(ValueError):
    """The options name something unknown, or leave nothing to generate."""


@dataclass(frozen=True)
class GeneratorOptions:
    # The paths that the cases will be sent to. Empty means any.
    paths: tuple[str, ...] = ()
    # The number of operator calls in a program. None draws it for each case.
    ops: int | None = None
    # Features, operators or layers that are always on, and never on.
    enable: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()
    # The only operators and layers to call, apart from the casts and reshapes that feed them.
    only_ops: tuple[str, ...] = ()
    # These become rarer. It is a hint, in which unknown names are ignored.
    avoid: tuple[str, ...] = ()
    # For each changed function, its names, the most telling first. A catalogue keeps to the items so named.
    near: tuple[tuple[str, ...], ...] = ()
    # By a catalogue's items that have a seed, which is a case of their first round.
    rounds_skipped: int = 0
    # Whether a catalogue keeps to the items that a campaign visits before all else.
    is_tour: bool = False

    def __post_init__(self) -> None:
        # An operator's in-place form goes by the operator's name.
        for field in "enable", "disable", "only_ops":
            names = (n if own_operators.is_named_by(n) else n.removesuffix("_") for n in getattr(self, field))
            object.__setattr__(self, field, tuple(names))
        if self.aten_names and SWEEP not in self.enable:
            object.__setattr__(self, "enable", (*self.enable, SWEEP))

    @property
    def aten_names(self) -> tuple[str, ...]:
        """Those of `only_ops` such as aten.elu_backward. The sweep knows the calls that reach them."""
        return tuple(name for name in self.only_ops if name.startswith(("aten.", "prims.")))

    @property
    def has_own_operators(self) -> bool:
        return any(map(own_operators.is_named_by, self.only_ops))
