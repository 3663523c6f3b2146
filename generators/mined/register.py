"""The register of catalogues: finite lists of things to try, which are read from the build under test."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from torchtrip.generators.base.chooser import Chooser, SeededChooser
from torchtrip.generators.base.generated import Generated
from torchtrip.generators.base.options import GeneratorOptions, OptionsError

# As `floordiv` is to `floor_divide`.
_CLOSE = 0.65


@dataclass(frozen=True)
class Catalogue:
    # `--enable` takes it, and then writes nothing else.
    name: str
    summary: str
    # What there is to try on the options' paths, in a steady order. Empty if it does not suit them.
    items: Callable[[GeneratorOptions], Sequence[Any]]
    # The case for an item, in a round that counts from 0. It may raise Reject.
    write: Callable[[Any, int, Chooser, GeneratorOptions], Generated]
    # What the compiler's own source may call an item.
    names: Callable[[Any], Iterable[str]] = lambda item: ()
    # The entries of the compiler's tables that an item's case is to reach.
    entries: Callable[[Any, GeneratorOptions], Set[str]] = lambda item, options: frozenset()
    # Whether a tour visits an item.
    is_toured: Callable[[Any, GeneratorOptions], bool] = lambda item, options: True

    def walked(self, options: GeneratorOptions) -> Sequence[Any]:
        items = self.items(options)
        if options.is_tour:
            # An item may be listed twice, to be likelier.
            return list({id(item): item for item in items if self.is_toured(item, options)}.values())
        if not options.near:
            return items
        names = tuple(tuple(map(_plain, self.names(item))) for item in items)
        return [items[at] for at in _nearest(names, options.near)]

    def case(
        self, seed: int, index: int, chooser: Chooser, options: GeneratorOptions, seeded: tuple[str, ...] = ()
    ) -> Generated:
        """Each round has every item once, in an order that the seed chooses.

        The first begins with those that have no entry in `seeded`, so that short campaigns complete a pool.
        """
        if not (items := self.walked(options)):
            raise OptionsError(f"{self.name} has nothing for these paths and operators")
        round_, place = divmod(index, len(items))
        order = SeededChooser(seed, -1 - round_).shuffled(items)
        known = set(seeded)
        if known and not round_:
            order.sort(key=lambda item: not (own := self.entries(item, options)) or not known.isdisjoint(own))
        if known and not known.isdisjoint(self.entries(order[place], options)):
            round_ += options.rounds_skipped
        return replace(self.write(order[place], round_, chooser, options), catalogue=self.name)


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


@functools.lru_cache(maxsize=64)
def _nearest(names: tuple[tuple[str, ...], ...], changes: tuple[tuple[str, ...], ...]) -> list[int]:
    """Compilers name their functions after what they handle. This finds code that no seed has run yet."""
    known, chosen = {name for each in names for name in each}, set[str]()
    for words in changes:
        own, *others = map(_plain, words)
        if own not in known:
            chosen.update(difflib.get_close_matches(own, known, cutoff=_CLOSE))
        chosen.add(next((word for word in (own, *others) if word in known), own))
    return [at for at, each in enumerate(names) if chosen.intersection(each)]


CATALOGUES: dict[str, Catalogue] = {}


def register(catalogue: Catalogue) -> None:
    CATALOGUES[catalogue.name] = catalogue


def enabled(options: GeneratorOptions) -> Catalogue | None:
    return next((CATALOGUES[name] for name in options.enable if name in CATALOGUES), None)
