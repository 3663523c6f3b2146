"""How much of each backend's own tables a campaign has reached."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

CORE_ATEN = "Core ATen operators"
DECOMPOSITIONS = "decompositions"
LOWERINGS = "Inductor lowerings"
PATTERNS = "Inductor patterns"
TRANSLATIONS = "ONNX translations"
REWRITES = "ONNX rewrite rules"
HANDLERS = "Dynamo handlers"

# Between a kind and a name, where the two are one key.
SEPARATOR = ": "

# The names of each kind.
Names = Mapping[str, Collection[str]]


@dataclass(frozen=True)
class Reach:
    reached: tuple[str, ...]
    missed: tuple[str, ...]

    @classmethod
    def of(cls, reached: Iterable[str], universe: Iterable[str]) -> Reach:
        met, known = set(reached), set(universe)
        return cls(tuple(sorted(met & known)), tuple(sorted(known - met)))


def by_kind(reached: Names, universe: Names) -> dict[str, Reach]:
    return {kind: Reach.of(reached.get(kind, ()), names) for kind, names in universe.items() if names}
