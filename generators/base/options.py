"""What a campaign asks of the generator. Free of torch, so the controlling process can import it."""

from __future__ import annotations

from dataclasses import dataclass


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

    def __post_init__(self) -> None:
        # An operator's in-place form goes by the operator's name.
        for field in "enable", "disable", "only_ops":
            object.__setattr__(self, field, tuple(name.removesuffix("_") for name in getattr(self, field)))
