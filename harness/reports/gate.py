"""The results of `check` as one HTML page that needs nothing beside it, and its table of layers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from torchtrip.harness.check.checking import Checked
from torchtrip.harness.reports.page import render
from torchtrip.oracles.types import words
from torchtrip.oracles.types.layers import Layer, Standing, at_fault, ranked
from torchtrip.oracles.types.records import Json
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.settings import Score

HEADINGS = ("#", "layer", "type", "error", "own error", "share", "")
# The plot's lowest power of ten, which is below the rounding of float32.
_FLOOR = -8
# A short table has these many rows on each side of the first wrong one, and these many other wrong ones.
_AROUND, _WORST = 2, 3
_RANKED = 10


def row(depth: int, layer: Layer) -> tuple[str, ...]:
    name = " > ".join((layer.module or "(model)", *([] if layer.before is None else [layer.before])))
    name += f" and {len(layer.merged)} more" if layer.merged else ""
    share = "" if layer.share is None else f"{layer.share:.1%}"
    return str(depth), name, layer.type, _error(layer.error), _error(layer.own_error), share, layer.standing


def _error(value: float | None) -> str:
    return "not finite" if value is None else f"{value:.1e}" if value else "0"


def short_table(layers: Sequence[Layer]) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    """The headings, and the rows that matter most."""
    if by_share := ranked(layers):
        return HEADINGS[:-1], [row(layers.index(layer) + 1, layer)[:-1] for layer in by_share[:_RANKED]]
    wrong = [depth for depth, layer in enumerate(layers) if layer.standing is Standing.WRONG]
    worst = sorted(wrong[1:], key=lambda depth: -(layers[depth].own_error or math.inf))[:_WORST]
    chosen = {*range(wrong[0] - _AROUND, wrong[0] + _AROUND + 1), *worst, len(layers) - 1}
    rows = [HEADINGS, *(row(depth + 1, layer) for depth, layer in enumerate(layers) if depth in chosen)]
    headings, *rest = ((*cells[:-2], cells[-1]) for cells in rows)
    return headings, rest


def samples(result: Result) -> list[str]:
    """For each metric, the worst samples of the output that does worst."""
    lowest = {score.metric: score for score in sorted(result.scores, key=Score.height, reverse=True)}
    return [
        line
        for score in lowest.values()
        if score.worst
        for line in (words.score(score), *(f"  {words.sample(sample, score)}" for sample in score.worst))
    ]


def page(checked: Sequence[Checked], problem: str | None) -> str:
    return render(
        "gate.html",
        checked=checked,
        failing=[item for item in checked if item.fails],
        problem=problem,
        words=words,
        at_fault=at_fault,
        samples=samples,
        short_table=short_table,
        plot=_plot,
        row=row,
        headings=HEADINGS,
    )


def _plot(layers: Sequence[Layer]) -> Json:
    """Positions in percent, on a logarithmic scale."""
    finite = [error for layer in layers for error in (layer.error, layer.own_error) if error]
    top = max(math.ceil(math.log10(max(finite, default=1.0))), _FLOOR + 2)

    def height(error: float | None) -> float:
        power = top if error is None else math.log10(max(error, 10.0**_FLOOR))
        return round(100 * (top - power) / (top - _FLOOR), 2)

    marks = [
        {
            "x": round(100 * (depth + 0.5) / len(layers), 2),
            "error": height(layer.error),
            "own": height(layer.own_error),
            "layer": layer,
        }
        for depth, layer in enumerate(layers)
    ]
    powers = range(_FLOOR, top + 1, 1 + (top - _FLOOR) // 10)
    return {"marks": marks, "ticks": [(f"1e{power}", height(10.0**power)) for power in powers]}
