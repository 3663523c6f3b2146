"""A speed patch: the quantizer exports the same patterns for each program, and this keeps them."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.compat import speed_patches


@functools.cache
def keep_quantizer_patterns() -> None:
    speed_patches.replace(
        "torchao.quantization.pt2e.utils", "_get_aten_graph_module_for_pattern", _by_pattern
    )


def _by_pattern(export: Callable[..., Any]) -> Callable[..., Any]:
    kept: dict[Any, Any] = {}

    def exported(pattern: Any, inputs: tuple[Any, ...], *args: Any, **kwargs: Any) -> Any:
        key = _identity(getattr(pattern, "fn", pattern)), _identity((inputs, args, tuple(kwargs.items())))
        if key not in kept:
            kept[key] = export(pattern, inputs, *args, **kwargs)
        return copy.deepcopy(kept[key])

    return exported


def _identity(value: Any) -> Any:
    """Patterns are closures that are made anew each time, and their inputs are random."""
    if isinstance(value, torch.Tensor):
        return value.shape, value.dtype
    if isinstance(value, tuple):
        return tuple(map(_identity, value))
    if hasattr(value, "__code__"):
        return value.__code__, tuple(_identity(cell.cell_contents) for cell in value.__closure__ or ())
    return value
