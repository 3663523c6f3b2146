"""Sums up a difference between live tensors as a Mismatch, which can leave the worker."""

from __future__ import annotations

import math
from typing import Any

import torch

from torchtrip.oracles.compare.differences import Difference, as_reals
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
    return Mismatch(
        difference.kind,
        stage,
        Phase.BACKWARD if difference.kind is Kind.GRADIENT else Phase.CALL,
        call,
        difference.key,
        difference.other,
        expected,
        actual,
        None if difference.wrong is None else _elements(difference, difference.wrong),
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
    wanted, given = as_reals(difference.expected)[wrong], as_reals(difference.actual)[wrong]
    distance = (wanted - given).abs().nan_to_num(math.inf, math.inf)
    worst = int(distance.argmax())
    pair = wanted[worst].item(), given[worst].item()
    expected, actual = map(_number if _number(pair[0]) != _number(pair[1]) else repr, pair)
    errors = (float(error.max()) for error in (distance, distance / wanted.abs()))
    absolute, relative = (error if math.isfinite(error) else None for error in errors)
    flat = wrong.flatten().nonzero()[worst, 0]
    index = tuple(map(int, torch.unravel_index(flat, wrong.shape))) if wrong.dim() else ()
    return Elements(len(wanted), wrong.numel(), index, expected, actual, absolute, relative)
