"""Every row, written or harvested, and the weighted tables of those that a target can take."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.generators import cache, catalogue, layer_catalogue
from torchtrip.generators.chooser import Table
from torchtrip.generators.row import MAX_RANK, Row

HARVESTED = "harvested"
# With this share, a harvested operator comes up about a tenth as often as a written one.
_HARVESTED_SHARE = 5
# A row that one of the case's other paths refuses wastes that path's run.
NEARBY_PENALTY = 0.25
# A form with no dimension, size or index of its own fits an operand of any rank.
_SHAPELESS = re.compile(r"[\w.]*\(?\{x\}[\w.(]*(, \{(same\d|mask\d|near:[^}]*)\})*\)")


@dataclass(frozen=True)
class Shelf:
    """The rows for one target."""

    groups: dict[str, tuple[float, Table[Row]]]
    layers: Table[Row]
    # Those that have an in-place form.
    writers: Table[Row]


@functools.cache
def groups() -> dict[str, tuple[float, list[Row]]]:
    entries = cache.load("harvest") or []
    forms = Counter(entry["name"] for entry in entries)
    harvested = [_harvested(entry, 1 / forms[entry["name"]]) for entry in entries]
    return {**catalogue.GROUPS, HARVESTED: (_HARVESTED_SHARE, harvested)}


def _harvested(entry: dict[str, Any], weight: float) -> Row:
    shape = None if entry["shape"] is None else tuple(entry["shape"])
    anywhere = shape is None or (not entry["exact"] and _SHAPELESS.fullmatch(entry["form"]))
    ranks = (0, MAX_RANK) if anywhere or shape is None else (len(shape), len(shape))
    never = frozenset((*entry["never"], "onnx-legacy"))
    return Row(
        entry["name"],
        # Any other probability of dropout would make the result random.
        entry["form"].replace("p={near:0.0}", "p=0.0"),
        entry["takes"],
        ranks,
        weight,
        never,
        shape,
        entry["exact"],
        entry["scripts"],
    )


@functools.cache
def layers() -> list[Row]:
    return [row for row in layer_catalogue.LAYERS if hasattr(torch.nn, row.name)]


@functools.cache
def by_name() -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for rows in (*(rows for _, rows in groups().values()), catalogue.IN_PLACE_ONLY, layers()):
        for row in rows:
            found.setdefault(row.name, []).append(row)
    return found


def layer_names() -> list[str]:
    return sorted({row.name for row in layers()})


def operator_names() -> list[str]:
    return sorted({*by_name(), *catalogue.SYNTAX} - {*layer_names()})


def suits(row: Row, tags: frozenset[str]) -> bool:
    return not row.never & tags and not ("onnx-legacy" in tags and row.name in catalogue.NOT_IN_LEGACY_ONNX)


@functools.cache
def shelf(tags: frozenset[str], nearby: frozenset[str]) -> Shelf:
    def table(rows: Iterable[Row], scale: float = 1) -> list[tuple[Row, float]]:
        return [
            (row, scale * row.weight * (NEARBY_PENALTY if row.never & nearby else 1))
            for row in rows
            if suits(row, tags)
        ]

    writers = [pair for _, rows in groups().values() for pair in table(filter(_has_in_place_form, rows))]
    return Shelf(
        {name: (share, Table(table(rows))) for name, (share, rows) in groups().items()},
        Table(table(layers())),
        Table((row, weight / 4 if row.shape is not None else weight) for row, weight in writers),
    )


def _has_in_place_form(row: Row) -> bool:
    reshapes = row.name in ("t", "transpose", "squeeze", "unsqueeze", "detach", "as_strided", "swapaxes")
    return "i" in row.scripts and not row.exact and not reshapes and hasattr(torch.Tensor, row.name + "_")
