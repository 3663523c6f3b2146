"""The register of catalogues: finite lists of things to try, which are read from the build under test."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torchtrip.generators.base.chooser import Chooser, SeededChooser
from torchtrip.generators.base.generated import Generated
from torchtrip.generators.base.options import GeneratorOptions, OptionsError


@dataclass(frozen=True)
class Catalogue:
    # `--enable` takes it, and then writes nothing else.
    name: str
    summary: str
    # What there is to try on the options' paths, in a steady order. Empty if it does not suit them.
    items: Callable[[GeneratorOptions], Sequence[Any]]
    # The case for an item, in a round that counts from 0. It may raise Reject.
    write: Callable[[Any, int, Chooser, GeneratorOptions], Generated]

    def case(self, seed: int, index: int, chooser: Chooser, options: GeneratorOptions) -> Generated:
        """Each round has every item once, in an order that the seed chooses."""
        if not (items := self.items(options)):
            raise OptionsError(f"{self.name} has nothing for these paths and operators")
        round_, place = divmod(index, len(items))
        item = items[SeededChooser(seed, -1 - round_).shuffled(range(len(items)))[place]]
        return self.write(item, round_, chooser, options)


CATALOGUES: dict[str, Catalogue] = {}


def register(catalogue: Catalogue) -> None:
    CATALOGUES[catalogue.name] = catalogue


def enabled(options: GeneratorOptions) -> Catalogue | None:
    return next((CATALOGUES[name] for name in options.enable if name in CATALOGUES), None)
