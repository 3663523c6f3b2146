"""A case as the generator hands it over. Free of torch, so the controlling process can import it."""

from __future__ import annotations

from dataclasses import dataclass

from torchtrip.generators.base.options import GeneratorOptions


@dataclass(frozen=True)
class Tape:
    """The seeds from which a program was written. With one statement's changed, most of the others stay."""

    options: GeneratorOptions
    seed: int
    statements: tuple[int, ...]


@dataclass(frozen=True)
class Generated:
    source: str
    # One name for each operator or layer call, and each feature that the case uses.
    operators: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    tape: Tape | None = None
    # The catalogue that wrote it just as it is, if one did.
    catalogue: str = ""
