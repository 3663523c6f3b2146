"""What the user says about agreement: tolerances, metrics and waivers, from flags or from a case file."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

# The names that a case file may set, besides its model and its calls. `Settings.of` takes the first.
GATE_SETTINGS = (
    "ATOL",
    "RTOL",
    "METRIC",
    "ALLOW",
    "IGNORE_OUTPUTS",
    "GENERATE",
    "PROVIDERS",
    "SESSION_OPTIONS",
)
SETTINGS = ("TRAINING", "NO_GRAD", "DYNAMIC_DIMS", "COMPILER_SETTINGS", "FILE_NAMES", *GATE_SETTINGS)
HOOKS = ("before_call", "compare")

# Stands for every floating-point output.
EVERY = ""
# By an input's name, the least and the most of its integers: one pair, or one for each column.
Ranges = dict[str, list[tuple[int, int]]]

_METRIC = re.compile(r"(?:(.+):)?\s*(top[1-9]\d{0,8}|cosine|sqnr)\s*(?:>=\s*(\S+))?", re.IGNORECASE)
# The rule of a result with an output that was not compared. Only ignoring that output waives it.
NOT_COMPARED = "output-not-compared"
WORST_SAMPLES = 5
_PROVIDER = re.compile(r"\w+(:\w+=[^:]*)*")


class SettingError(ValueError):
    """A tolerance, a metric or a waiver is not well formed."""


@dataclass(frozen=True)
class Metric:
    # "cosine", "sqnr", or "top" and a number.
    name: str
    least: float
    output: str = EVERY


@dataclass(frozen=True)
class Sample:
    """One row of an output."""

    row: int
    # Its own score. For top-k, how far below its best eager puts the class that was chosen, as a negative.
    value: float | None
    # The call, batch or step.
    source: str = ""


@dataclass(frozen=True)
class Score:
    """What a metric came to on one output. None where that is not a finite number."""

    metric: str
    output: str
    value: float | None
    least: float
    is_met: bool
    samples: int = 0
    worst: tuple[Sample, ...] = ()

    @property
    def key(self) -> tuple[str, str, float]:
        return self.metric, self.output, self.least

    def height(self) -> float:
        return (math.inf if self.is_met else -math.inf) if self.value is None else self.value

    @property
    def is_share(self) -> bool:
        """Whether `value` is a share of the samples. Otherwise it is that of the worst one."""
        return self.metric.startswith("top")


@dataclass(frozen=True)
class Settings:
    # Pairs of an output's name and its tolerance.
    atol: tuple[tuple[str, float], ...] = ()
    rtol: tuple[tuple[str, float], ...] = ()
    metrics: tuple[Metric, ...] = ()
    # The rules under which `unsupported` and `inconclusive` do not fail.
    allow: tuple[str, ...] = ()
    ignore_outputs: tuple[str, ...] = ()
    # The steps for which a language model is fed its own cache.
    generate: int | None = None
    # For a runtime that has such: its providers as "NAME:KEY=VALUE", the preferred first, and its options.
    providers: tuple[str, ...] = ()
    session_options: tuple[tuple[str, str], ...] = ()

    @property
    def has_tolerance(self) -> bool:
        return bool(self.atol or self.rtol or self.metrics)

    @classmethod
    def of(
        cls,
        atol: Any = None,
        rtol: Any = None,
        metric: Any = None,
        allow: Any = None,
        ignore_outputs: Any = None,
        generate: Any = None,
        providers: Any = None,
        session_options: Any = None,
    ) -> Settings:
        """A tolerance is a number, or maps outputs to numbers. A metric is text such as "cosine>=0.999"."""
        rules = tuple(rule.strip().lower() for text in _texts(allow) for rule in text.split(","))
        if NOT_COMPARED in rules:
            raise SettingError(f"{NOT_COMPARED} cannot be allowed. Name the output with --ignore-output.")
        metrics = tuple(map(_metric, _texts(metric)))
        if not (generate is None or (type(generate) is int and generate >= 0)):
            raise SettingError(f"generate must be a number of steps, not {generate!r}")
        if bad := [text for text in _texts(providers) if not _PROVIDER.fullmatch(text)]:
            raise SettingError(f"{bad[0]!r} is not a provider such as CUDA or CUDA:device_id=1")
        if not isinstance(options := session_options or {}, Mapping) or not all(options):
            raise SettingError("each session option needs a name and a value, as in intra_op_num_threads=4")
        tolerances = _tolerances("atol", atol), _tolerances("rtol", rtol)
        pairs = tuple((str(name), str(value)) for name, value in options.items())
        return cls(*tolerances, metrics, rules, _texts(ignore_outputs), generate, _texts(providers), pairs)

    def over(self, other: Settings) -> Settings:
        """Each kind of tolerance that this one has replaces the other's. Waivers add up."""
        return Settings(
            self.atol or other.atol,
            self.rtol or other.rtol,
            self.metrics or other.metrics,
            (*self.allow, *other.allow),
            (*self.ignore_outputs, *other.ignore_outputs),
            other.generate if self.generate is None else self.generate,
            self.providers or other.providers,
            (*other.session_options, *self.session_options),
        )

    def arguments(self) -> dict[str, Any]:
        """All but the waivers, as `of` takes them."""
        metrics = [f"{m.output}:{m.name}>={m.least!r}".removeprefix(":") for m in self.metrics]
        runtime = {"providers": list(self.providers), "session_options": dict(self.session_options)}
        tolerances = {"atol": dict(self.atol), "rtol": dict(self.rtol), "metric": metrics}
        return {**tolerances, "generate": self.generate, **runtime}


@dataclass(frozen=True)
class Variation:
    """How a further call differs from the example."""

    # By an input's name, or "*" for all: same, fresh, zeros, ones, normal, positive, flipped,
    # negated, large or small.
    values: dict[str, str] = field(default_factory=dict)
    # One for each free size. None keeps the example's.
    sizes: tuple[int | None, ...] = ()
    seed: int = 0
    # A factor for all floats.
    scale: float = 1.0
    ranges: Ranges = field(default_factory=dict)
    # The arguments whose values stay as they are, whatever the fields above say.
    kept: tuple[str, ...] = ()
    # Dimensions, by name, that are one longer than the others of their size.
    apart: tuple[str, ...] = ()


@dataclass(frozen=True)
class GateOptions:
    """What `check` asks of a worker, beside the case."""

    settings: Settings = Settings()
    # The further calls to make. None stands for the usual ones.
    variations: tuple[Variation, ...] | None = None
    # The memory that one call may take. None stands for half of the machine's.
    gigabytes: float | None = None


def _texts(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    return tuple(map(str, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))


def _tolerances(name: str, given: Any) -> tuple[tuple[str, float], ...]:
    pairs = () if given is None else given.items() if isinstance(given, Mapping) else [(EVERY, given)]
    found = []
    for output, value in pairs:
        if not 0 <= (number := _number(value)) < math.inf:
            raise SettingError(f"{name} must be a number that is 0 or more, not {value!r}")
        found.append((EVERY if output == "*" else str(output), number))
    return tuple(found)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def _metric(text: str) -> Metric:
    if not (parts := _METRIC.fullmatch(text.strip())):
        raise SettingError(
            f"{text!r} is not a metric such as top1, top5>=0.99, cosine>=0.999 or logits:sqnr>=40"
        )
    output, name, bound = parts[1], parts[2].lower(), parts[3]
    if bound is None and not name.startswith("top"):
        example = f"{name}>={0.999 if name == 'cosine' else 40}"
        raise SettingError(f"{name} needs a bound, as in '{example}'. Quote it for a shell.")
    least = _number(bound or 1)
    if not (math.isfinite(least) if name == "sqnr" else 0 < least <= 1):
        limit = "a number of decibels" if name == "sqnr" else "above 0 and at most 1"
        raise SettingError(f"the bound of {name} must be {limit}, not {bound!r}")
    return Metric(name, least, (output or EVERY).strip())
