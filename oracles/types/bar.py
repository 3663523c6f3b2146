"""The user's own bar for outputs: tolerances and metrics. It replaces the search for an excuse."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

# Stands for every floating-point output.
EVERY = ""

_METRIC = re.compile(r"(?:(.+):)?\s*(top[1-9]\d{0,8}|cosine|sqnr)\s*(?:>=\s*(\S+))?")


class BarError(ValueError):
    """A tolerance or a metric is not well formed."""


@dataclass(frozen=True)
class Metric:
    # "cosine", "sqnr", or "top" and a number.
    name: str
    least: float
    output: str = EVERY


@dataclass(frozen=True)
class Score:
    """What a metric came to on one output. None where that is not a finite number."""

    metric: str
    output: str
    value: float | None
    least: float
    is_met: bool


@dataclass(frozen=True)
class Bar:
    # Pairs of an output's name and its tolerance.
    atol: tuple[tuple[str, float], ...] = ()
    rtol: tuple[tuple[str, float], ...] = ()
    metrics: tuple[Metric, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.atol or self.rtol or self.metrics)

    @classmethod
    def of(cls, atol: Any = None, rtol: Any = None, metric: str | Iterable[str] | None = None) -> Bar:
        """A tolerance is a number, or maps outputs to numbers. A metric is text such as "cosine>=0.999"."""
        texts = [metric] if isinstance(metric, str) or not isinstance(metric, Iterable | None) else metric
        return cls(_tolerances("atol", atol), _tolerances("rtol", rtol), tuple(map(_metric, texts or ())))

    def over(self, other: Bar) -> Bar:
        """Each of the three parts that this one has takes the place of the other's."""
        return Bar(self.atol or other.atol, self.rtol or other.rtol, self.metrics or other.metrics)

    def arguments(self) -> dict[str, Any]:
        """For `of`, as JSON."""
        metrics = [f"{m.output}{':' * bool(m.output)}{m.name}>={m.least!r}" for m in self.metrics]
        return {"atol": dict(self.atol), "rtol": dict(self.rtol), "metric": metrics}


def _tolerances(name: str, given: Any) -> tuple[tuple[str, float], ...]:
    pairs = () if given is None else given.items() if isinstance(given, Mapping) else [(EVERY, given)]
    found = []
    for output, value in pairs:
        if not 0 <= (number := _number(value)) < math.inf:
            raise BarError(f"{name} must be a number that is 0 or more, not {value!r}")
        found.append((EVERY if output == "*" else str(output), number))
    return tuple(found)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def _metric(text: Any) -> Metric:
    if not (parts := _METRIC.fullmatch(str(text).strip())):
        raise BarError(f"{text!r} is not a metric such as top1, top5>=0.99, cosine>=0.999 or logits:sqnr>=40")
    output, name, bound = parts.groups()
    if bound is None and not name.startswith("top"):
        example = f"{name}>={0.999 if name == 'cosine' else 40}"
        raise BarError(f"{name} needs a bound, as in '{example}'. Quote it for a shell.")
    least = _number(bound or 1)
    if not (math.isfinite(least) if name == "sqnr" else 0 < least <= 1):
        limit = "a number of decibels" if name == "sqnr" else "above 0 and at most 1"
        raise BarError(f"the bound of {name} must be {limit}, not {bound!r}")
    return Metric(name, least, (output or EVERY).strip())
