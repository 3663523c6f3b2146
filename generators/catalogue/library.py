"""Every template, ours or from OpInfo, and the weighted tables of those that a target can take."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.generators.base import cache
from torchtrip.generators.base.chooser import Table
from torchtrip.generators.base.feature import without
from torchtrip.generators.catalogue import kernels, layer_table, operator_table
from torchtrip.generators.catalogue.op_template import MAX_RANK, OpTemplate

OPINFO = "opinfo"
# With this share, an operator from OpInfo comes up about a tenth as often as a written one.
_OPINFO_SHARE = 5
# That of a layer from ModuleInfo, beside those of layer_table.py.
_LAYER_WEIGHT = 0.3
# A template that one of the case's other paths refuses wastes that path's run.
NEARBY_PENALTY = 0.25


@dataclass(frozen=True)
class OpTable:
    """The templates for one target."""

    groups: dict[str, tuple[float, Table[OpTemplate]]]
    layers: Table[OpTemplate]
    # Those that have an in-place form.
    writers: Table[OpTemplate]


@functools.cache
def groups() -> dict[str, tuple[float, list[OpTemplate]]]:
    return {**operator_table.GROUPS, OPINFO: (_OPINFO_SHARE, [each for each in _read() if not each.call])}


@functools.cache
def _read() -> list[OpTemplate]:
    entries = cache.load("opinfo") or []
    forms = Counter(entry["name"] for entry in entries)
    return [
        _from_opinfo(each, (_LAYER_WEIGHT if each["call"] else 1) / forms[each["name"]]) for each in entries
    ]


def _from_opinfo(entry: dict[str, Any], weight: float) -> OpTemplate:
    shape = None if entry["shape"] is None else tuple(entry["shape"])
    ranks = (0, MAX_RANK) if entry["fits_any_rank"] or shape is None else (len(shape), len(shape))
    never = frozenset((*entry["never"], without(OPINFO), without(entry["name"])))
    return OpTemplate(
        entry["name"],
        # Any other probability of dropout would make the result random.
        entry["form"].replace("p=${near:0.0}", "p=0.0"),
        entry["takes"],
        ranks,
        weight,
        never,
        shape,
        entry["exact"],
        entry["scripts"],
        entry["call"],
    )


@functools.cache
def layers() -> list[OpTemplate]:
    # BCELoss takes only probabilities, which an operand hardly ever holds.
    known = (each for each in (*layer_table.LAYERS, *_read()) if each.name != "BCELoss")
    return [each for each in known if each.call and hasattr(torch.nn, each.name)]


@functools.cache
def by_name() -> dict[str, list[OpTemplate]]:
    found: dict[str, list[OpTemplate]] = {}
    for templates in (
        *(templates for _, templates in groups().values()),
        operator_table.IN_PLACE_ONLY,
        layers(),
    ):
        for template in templates:
            found.setdefault(template.name, []).append(template)
    return found


def layer_names() -> list[str]:
    return sorted({template.name for template in layers()})


def operator_names() -> list[str]:
    return sorted({*by_name(), *operator_table.SYNTAX} - {*layer_names()})


def suits(template: OpTemplate, tags: frozenset[str]) -> bool:
    never, is_taken = template.never, kernels.operators_taken(tags).get(template.name)
    if is_taken and without(OPINFO) in never:
        # opinfo.py knows only Core ATen, and the backend's own list has more.
        never -= {"portable"}
    return is_taken is not False and never.isdisjoint(tags)


@functools.cache
def op_table(tags: frozenset[str], nearby: frozenset[str]) -> OpTable:
    def table(templates: Iterable[OpTemplate], scale: float = 1) -> list[tuple[OpTemplate, float]]:
        return [
            (template, scale * template.weight * (NEARBY_PENALTY if template.never & nearby else 1))
            for template in templates
            if suits(template, tags)
        ]

    writers = [
        pair for _, templates in groups().values() for pair in table(filter(_has_in_place_form, templates))
    ]
    return OpTable(
        {name: (share, Table(table(templates))) for name, (share, templates) in groups().items()},
        Table(table(layers())),
        Table(
            (template, weight / 4 if template.shape is not None else weight) for template, weight in writers
        ),
    )


def _has_in_place_form(template: OpTemplate) -> bool:
    reshapes = template.name in ("t", "transpose", "squeeze", "unsqueeze", "detach", "as_strided", "swapaxes")
    return (
        "i" in template.scripts
        and not template.exact
        and not reshapes
        and hasattr(torch.Tensor, template.name + "_")
    )
