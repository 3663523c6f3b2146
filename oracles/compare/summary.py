"""Sums up a difference between live tensors as a Mismatch, which can leave the worker."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import torch

from torchtrip.oracles.compare.differences import Difference, as_reals, pieces
from torchtrip.oracles.eager.observe import Observation
from torchtrip.oracles.eager.trees import Branch
from torchtrip.oracles.types.mismatch import Elements, Mismatch, Phase, Value
from torchtrip.oracles.types.verdicts import Kind

_PREVIEWED = 8


def mismatch(difference: Difference, stage: str, call: int) -> Mismatch:
    expected, actual = (
        Value("tensor", shares_memory=side) if difference.kind is Kind.ALIASING else value(side)
        for side in (difference.expected, difference.actual)
    )
    elements = None if difference.wrong is None else _elements(difference, difference.wrong)
    if elements and elements.total == 1 and expected.preview == actual.preview:
        # The previews are all that is shown of one element, and seven digits do not tell these apart.
        expected = dataclasses.replace(expected, preview=(elements.expected,))
        actual = dataclasses.replace(actual, preview=(elements.actual,))
    return Mismatch(
        difference.kind,
        stage,
        Phase.BACKWARD if difference.kind is Kind.GRADIENT else Phase.CALL,
        call,
        difference.key,
        difference.other,
        expected,
        actual,
        elements,
    )


def value(node: Any) -> Value:
    if isinstance(node, Branch):
        keys = tuple(map(repr, node.keys)) if node.kind == "dict" else ()
        return Value(node.kind, keys, length=len(node.keys))
    if not isinstance(node, torch.Tensor):
        return Value(type(node).__name__, (repr(node),))
    is_strided = node.layout == torch.strided
    first = (node if is_strided else node.to_dense()).reshape(-1)[:_PREVIEWED].tolist()
    dtype = str(node.dtype).removeprefix("torch.")
    return Value(
        "tensor",
        tuple(map(_number, first)),
        dtype,
        tuple(node.shape),
        None if is_strided else str(node.layout),
    )


def first_output(observation: Observation) -> Value | None:
    return next((value(node) for node in observation.output.values() if not isinstance(node, Branch)), None)


def _number(number: Any) -> str:
    return f"{number:.7g}" if isinstance(number, float | complex) else str(number)


def _elements(difference: Difference, wrong: torch.Tensor) -> Elements:
    sides = [
        side if _is_dense_real(side) else as_reals(side) for side in (difference.expected, difference.actual)
    ]
    start, worst, largest, relative = 0, 0, -1.0, 0.0
    for flags, *pair in pieces(*(x.contiguous().view(-1) for x in (wrong, *sides))):
        if flags.any():
            wanted, given = map(as_reals, pair)
            distance = (wanted - given).abs_().nan_to_num_(math.inf, math.inf).masked_fill_(~flags, -1)
            if (most := float(distance.max())) > largest:
                worst, largest = start + int(distance.argmax()), most
            ratios = distance.div_(wanted.abs()).nan_to_num_(math.inf, math.inf).masked_fill_(~flags, 0)
            relative = max(relative, float(ratios.max()))
        start += len(flags)
    index = tuple(map(int, torch.unravel_index(torch.tensor(worst), wrong.shape))) if wrong.dim() else ()
    values = [float(side[index]) if side.is_floating_point() else int(side[index]) for side in sides]
    expected, actual = map(_number if _number(values[0]) != _number(values[1]) else repr, values)
    errors = [error if math.isfinite(error) else None for error in (largest, relative)]
    return Elements(int(wrong.count_nonzero()), wrong.numel(), index, expected, actual, errors[0], errors[1])


def _is_dense_real(node: Any) -> bool:
    return isinstance(node, torch.Tensor) and node.layout == torch.strided and not node.is_complex()
