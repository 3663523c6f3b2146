"""The register of features. A feature either writes statements, or is a trait that others consult."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchtrip.generators.program.scope import Scope

Build = Callable[["Scope"], None]


@dataclass(frozen=True)
class Feature:
    name: str
    summary: str
    # How often the swarm turns it on.
    odds: float
    # Target tags: it needs one of `only` and none of `never`, and is likelier with one of `boost`.
    only: frozenset[str]
    never: frozenset[str]
    boost: frozenset[str]
    build: Build | None = None
    # Its share of the statements while it is on, and the fewest operator calls that it writes.
    weight: float = 0
    size: int = 0


FEATURES: dict[str, Feature] = {}


def feature(
    name: str,
    odds: float,
    summary: str = "",
    *,
    weight: float = 1,
    size: int = 1,
    only: str = "",
    never: str = "",
    boost: str = "",
) -> Callable[[Build], Build]:
    """Register a function that writes statements. Users see `summary`, or else its docstring."""

    def register(build: Build) -> Build:
        trait(name, odds, summary or (build.__doc__ or name).strip(), only=only, never=never, boost=boost)
        FEATURES[name] = dataclasses.replace(FEATURES[name], build=build, weight=weight, size=size)
        return build

    return register


def trait(name: str, odds: float, summary: str, *, only: str = "", never: str = "", boost: str = "") -> None:
    if name in FEATURES:
        raise ValueError(f"there is already a feature named {name!r}")
    FEATURES[name] = Feature(name, summary, odds, tags(only), tags(never) | {without(name)}, tags(boost))


def tags(words: str) -> frozenset[str]:
    return frozenset(words.split())


def without(name: str) -> str:
    """The tag of a target whose stage avoids this feature, operator or layer."""
    return f"without:{name}"
