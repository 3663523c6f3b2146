"""Calls that eager takes only because it does not check them. What a backend makes of one is no bug."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable

from torchtrip.generators.catalogue import aten_call
from torchtrip.generators.catalogue.aten_call import Arguments, Call


def _scales_contradict_size(given: Arguments) -> bool:
    """`interpolate` works the size out from the scales."""
    scales = [value for name, value in given.items() if name.startswith("scales")]
    if not any(scales):
        return False
    sizes = given["input_size"] if "input_size" in given else given["self"].shape
    triples = zip(sizes[2:], scales, given["output_size"], strict=False)
    return any(scale and math.floor(size * scale) != wanted for size, scale, wanted in triples)


def _attends_outside_its_tensors(given: Arguments) -> bool:
    """The public function gives a kernel only what it can read."""
    has_gaps = any(given[name].stride(-1) != 1 for name in ("query", "key", "value"))
    return has_gaps or bool(given["key"].size(-2) != given["value"].size(-2))


def _has_statistics_of_another_rank(given: Arguments) -> bool:
    others = [given.get(name) for name in ("weight", "bias", "running_mean", "running_var")]
    return any(tensor.dim() != 1 for tensor in aten_call.tensors(others))


# By a part of the operator's name.
_CHECKS: dict[str, Callable[[Arguments], bool]] = {
    "upsample": _scales_contradict_size,
    "scaled_dot_product": _attends_outside_its_tensors,
    "batch_norm": _has_statistics_of_another_rank,
    "dropout": lambda given: not 0 <= (given.get("p") or 0) <= 1,
}


def may_be_in(source: str) -> bool:
    return bool(re.search("|".join(_CHECKS), source))


def is_among(calls: Iterable[Call]) -> bool:
    for func, args, kwargs in calls:
        for name, check in _CHECKS.items():
            if name in str(func):
                defaults = {key: each.default_value for key, each in aten_call.parameters(func).items()}
                if check(defaults | aten_call.named(func, args, kwargs)):
                    return True
    return False
