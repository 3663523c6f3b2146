"""Finds the range of each integer input that eager takes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

import torch

from torchtrip.oracles.types.settings import Ranges

# An integer that is no index may be a size or a count, so it stays this small unless the example is larger.
_MODEST = 100
# More columns than this are positions in a sequence, and no features with a table each.
_MOST_COLUMNS = 64


def widest(
    inputs: Mapping[str, torch.Tensor], tables: Mapping[str, Collection[int]], takes: Callable[[Ranges], bool]
) -> Ranges:
    """Those that are wider than the example's. `tables` has the lengths of what each input indexes."""
    given = {name: (int(x.min()), int(x.max())) for name, x in inputs.items()}
    wanted = {name: _wanted(x, *given[name], tables.get(name)) for name, x in inputs.items()}

    def by_bisection(name: str) -> tuple[int, int]:
        (low, high), (least, most) = given[name], wanted[name]
        most = _furthest(high, most, lambda end: takes({name: [(high, end)]}))
        return _furthest(low, least, lambda end: takes({name: [(end, low)]})), most

    if wanted and not takes({name: [ends] for name, ends in wanted.items()}):
        wanted = {name: by_bisection(name) for name in wanted}
    found = {name: [ends] for name, ends in wanted.items()}
    for name, x in inputs.items():
        if len(tables.get(name, ())) > 1 and x.dim() and x.size(-1) <= _MOST_COLUMNS:
            found[name] = _by_column(name, found[name] * x.size(-1), tables[name], takes)
    return {name: ranges for name, ranges in found.items() if set(ranges) != {given[name]}}


def _wanted(x: torch.Tensor, low: int, high: int, tables: Collection[int] | None) -> tuple[int, int]:
    info, far = torch.iinfo(x.dtype), max(4 * high, -4 * low, _MODEST)
    least, most = (0, min(tables) - 1) if tables else (info.min, info.max) if info.bits == 8 else (-far, far)
    return min(low, max(least, info.min)), max(high, min(most, info.max))


def _furthest(taken: int, wanted: int, takes: Callable[[int], bool]) -> int:
    """The integer nearest to `wanted` that is taken."""
    if wanted == taken or takes(wanted):
        return wanted
    while abs(wanted - taken) > 1:
        middle = (wanted + taken) // 2
        taken, wanted = (middle, wanted) if takes(middle) else (taken, middle)
    return taken


def _by_column(
    name: str, columns: list[tuple[int, int]], tables: Collection[int], takes: Callable[[Ranges], bool]
) -> list[tuple[int, int]]:
    """Each column may be looked up in a table of its own."""
    for column, (least, most) in enumerate(columns):
        for rows in sorted((rows for rows in tables if rows - 1 > most), reverse=True):
            if takes({name: [*columns[:column], (rows - 1, rows - 1), *columns[column + 1 :]]}):
                columns[column] = least, rows - 1
                break
    return columns
