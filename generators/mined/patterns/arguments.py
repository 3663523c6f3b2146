"""Guesses an argument of an operator from its name and type in the schema. Eager says if it fits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.base.journal import Reject

Shape = tuple[int, ...]
SIZES = (2, 3, 4, 5, 6)
FLOATS = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
# None is a default or neutral, so a replacement that drops or swaps one is wrong.
REALS = (0.7, 1.5, 2.5, -0.6, 0.35)
_BY_NAME: dict[str, Sequence[Any]] = {
    "groups": (1, 1, 1, 2),
    "stride": (1, 2, 2),
    "padding": (0, 1, 1),
    "dilation": (1, 1, 2),
    "output_padding": (0, 0, 1),
    "kernel_size": (2, 3),
    "start": (0, 0, 1),
    "step": (1, 1, 2),
    "low": (0, -3),
    "high": (5, 9),
    "min": (-0.4, -0.7, 0.3),
    "max": (0.9, 1.3, 0.6),
    "value": (*REALS, 0.0, 0.0, 0.0),
    "scale": (0.7, 0.35),
    "zero_point": (3, 1),
    "quant_min": (0,),
    "quant_max": (255,),
    "beta": (1, 0.7, 0),
    "alpha": (1, 1.5),
    "correction": (0, 2),
    "eps": (0.1, 0.01),
    "momentum": (0.1,),
    "dropout_p": (0.0,),
    "p": (0.0, 0.5),
    "train": (False,),
    "training": (False,),
    "transposed": (False, False, False, True),
    "cudnn_enabled": (False,),
}


@dataclass(frozen=True)
class Context:
    """What an argument may have to agree with."""

    operator: str
    # The shapes of the call's tensors so far, and those of the whole program.
    operands: Sequence[Shape]
    shapes: Sequence[Shape]
    # The call's own `dim`, and the value that an argument of this name last had.
    dim: int
    earlier: Any
    dtypes: Sequence[torch.dtype]
    # Some rewrites take only a single row, thousands of elements, a scalar or an identity.
    is_extreme: bool
    threshold: int


def new_shape(chooser: Chooser, rank: int, context: Context) -> Shape:
    """Unequal sizes, unless they are taken from another tensor."""
    sizes = chooser.shuffled(SIZES)[:rank]
    if context.shapes and chooser.chance(0.4):
        other = chooser.pick(context.shapes)
        return other if len(other) == rank and chooser.chance(0.5) else (*sizes[:-1], *other[-1:])
    if context.is_extreme:
        sizes[0] = context.threshold // math.prod(sizes[1:]) + 1
    return tuple(sizes)


def operand_shape(chooser: Chooser, name: str, context: Context) -> Shape:
    """One that goes with the call's other tensors."""
    first, last = context.operands[0] or (1,), context.operands[-1] or (1,)
    size = chooser.pick([each for each in SIZES if each not in first[1:]] or SIZES)
    channels, kernel = first[:2][-1], (chooser.between(1, 3),) * (len(first) - 2)
    right, left = (*last[:-2], last[-1], size), (*last[:-2], size, last[-2:][0])
    by_name = {
        "index": [tuple(1 if at == context.dim % len(first) else each for at, each in enumerate(first))],
        "weight": [(size, channels, *kernel), (channels, size, *kernel), (size, first[-1]), (channels,)],
        "mat2": [right],
        **{each: [last] for each in ("key", "value")},
        **{each: [last[:1], last[:2][-1:], (channels,)] for each in ("bias", "running_mean", "running_var")},
    }
    if name == "weight" and kernel and channels % 2 == 0:
        by_name[name].append((4, channels // 2, *kernel))
    if name in by_name:
        return chooser.pick(by_name[name])
    if context.operator.endswith(("mm", "matmul")):
        return chooser.pick([right, left, last[-1:], last[-1:]])
    if context.is_extreme and chooser.chance(0.6):
        return ()
    return chooser.pick([last, last, last[-1:], last[-1:], (channels, *(1 for _ in kernel)), (*last[:-1], 1)])


def draw(chooser: Chooser, name: str, kind: str, context: Context) -> Any:
    """An argument that is no tensor. Conditions often ask that two are equal, so it may be as before."""
    first = context.operands[0] if context.operands else ()
    if context.operator == "permute":
        return (
            list(range(len(first)))
            if context.is_extreme
            else _permutation(chooser, len(first), context.earlier)
        )
    if kind == "List[int]" and name not in _BY_NAME and name != "dim":
        return _integers(chooser, name, first, context)
    if kind == "ScalarType":
        return chooser.pick(context.dtypes)
    if name == "dim" and kind == "int" and context.is_extreme and chooser.chance(0.5):
        # The default, in a spelling that stays in the graph.
        return -len(first)
    if context.earlier is not None and chooser.chance(0.8 if name in ("dim", "scale", "zero_point") else 0.2):
        return context.earlier
    if name in _BY_NAME:
        if kind == "List[int]":
            return [chooser.pick(_BY_NAME[name]) for _ in first[2:]]
        return chooser.pick(_BY_NAME[name])
    if "dim" in name and kind != "bool":
        dim = chooser.below(len(first) or 2) - len(first) * chooser.chance(0.25)
        return dim if kind == "int" else [dim]
    if kind == "int":
        return chooser.pick([1, 2, *first, *first[context.dim :][:1], *itertools.chain(*context.shapes[:1])])
    if kind in ("float", "number", "bool"):
        return chooser.chance(0.5) if kind == "bool" else chooser.pick(REALS)
    raise Reject


def _permutation(chooser: Chooser, rank: int, earlier: Any) -> list[int]:
    if earlier and len(earlier) == rank and chooser.chance(0.8):
        return [earlier.index(at) for at in range(rank)]
    # A rotation is not its own inverse.
    return [*range(1, rank), 0] if chooser.chance(0.7) else chooser.shuffled(range(rank))


def _integers(chooser: Chooser, name: str, first: Shape, context: Context) -> list[int]:
    if name == "pad":
        return [chooser.below(3) for _ in range(4)]
    if not context.operands:
        return list(new_shape(chooser, chooser.between(2, 3), context))
    if not first or not -len(first) <= context.dim < len(first):
        raise Reject
    if name.startswith("split"):
        size = first[context.dim]
        parts = [each[context.dim] for each in context.shapes if len(each) == len(first) and each != first]
        if sum(parts) == size:
            return parts
        return chooser.pick(
            [[1] * min(size, 6), [1] * min(size, 6), [1, size - 1], [size // 2] * 2, [2, 1, size - 3], [size]]
        )
    if context.is_extreme and chooser.chance(0.5):
        return list(first)
    earlier = [each for each in context.shapes if math.prod(each) == math.prod(first) and each != first]
    split = [(each, -1, *first[1:]) for each in (2, 3, *first[:1])]
    rows = [(-1, *each[1:-1], first[-1]) for each in context.shapes if len(each) > len(first)]
    merged = [(-1, first[-1]), (-1, first[-1]), (first[0], -1), (2, *first)]
    return list(chooser.pick([*earlier, *earlier, *rows, *rows, *merged, *split, *split, first, first[::-1]]))
