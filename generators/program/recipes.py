"""The source that makes a new tensor: its shape, dtype, values and layout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.catalogue.op_template import MAX_RANK
from torchtrip.generators.program.policy import DTYPES
from torchtrip.generators.program.program import Program

Shape = tuple[int, ...]

_RANKS = (1, 2, 2, 2, 3, 3, 4, 1)
_IMAGE_SIDES = (4, 3, 6, 7)
_MAX_ELEMENTS = 200
# Whole vectors of 8, 16, 32 and 64 elements, and those with a tail. None is a multiple of the batch's size.
VECTOR_SIZES = (8, 17, 16, 9, 19, 33, 32, 24, 31, 37, 64, 67)
_MAX_VECTOR_ELEMENTS = 2500
_MAX_LISTED = 6
_SPECIAL_FLOATS = (
    *("0.0", "-0.0", "1.0", "-1.0", "0.5", "2.5", "-1.5", "0.1", "1e-20", "1e4", "-1e30", "100.0"),
    *('float("inf")', 'float("-inf")', 'float("nan")'),
)
# Never the least integer: dividing it by -1 kills the process.
_SPECIAL_INTEGERS = (0, 1, -1, 2, 127, -127, 255, 2**15 - 1, 2**24 + 1, 2**31 - 1, -(2**31) - 1, 2**53 + 1)
_SIGNED = {"plain": (-4, 6), "positive": (1, 6), "negative": (-6, 0), "wide": (-127, 128)}
_UNSIGNED = {"plain": (0, 6), "positive": (1, 6), "wide": (1, 256)}
_DEFAULT_DTYPES = (torch.float32, torch.int64, torch.bool)
_FEATURE_OF = {dtype: name for name, dtypes in DTYPES.items() for dtype in dtypes}


@dataclass(frozen=True)
class Recipe:
    shape: Shape
    dtype: torch.dtype
    # "plain", "positive", "negative", "wide", "steps" (with ties and exact multiples) or "special".
    values: str = "plain"
    # "dense", "transposed", "sliced", "offset", "expanded" or "channels-last".
    layout: str = "dense"
    requires_grad: bool = False


def kind(dtype: torch.dtype) -> str:
    return (
        "b" if dtype == torch.bool else "f" if dtype.is_floating_point else "c" if dtype.is_complex else "i"
    )


def draw_dtype(program: Program, kinds: str = "bifc") -> torch.dtype:
    fitting = [dtype for dtype in program.policy.dtypes if kind(dtype) in kinds]
    spare = [dtype for dtype in (*_DEFAULT_DTYPES, torch.complex64) if kind(dtype) in kinds]
    # The case turned the other dtypes on in order to use them.
    dtype = program.chooser.pick(fitting + fitting[1:] or spare[:1])
    if dtype in _FEATURE_OF:
        program.uses(_FEATURE_OF[dtype])
    program.uses("ordinary")
    return dtype


def draw_shape(program: Program, ranks: tuple[int, int] = (0, MAX_RANK)) -> Shape:
    chooser, (low, high) = program.chooser, ranks
    if low == 0 and program.uses("zero-dim", 0.5):
        return ()
    rank = chooser.pick([rank for rank in _RANKS if low <= rank <= high] or [low])
    shape = [chooser.pick(program.policy.sizes) for _ in range(rank)]
    if low >= 3 and not program.uses("coinciding-sizes", 0.5):
        # Only convolutions and pools ask for such ranks, and their windows need room.
        shape[2:] = [chooser.pick(_IMAGE_SIDES) for _ in shape[2:]]
    program.uses("coinciding-sizes")
    for dim in (0, 1, 2, 0, 1, 3):
        if math.prod(shape) > _MAX_ELEMENTS:
            shape[dim % rank] = max(shape[dim % rank] // 2, 1)
    if rank and program.uses("vector-sizes", 0.9):
        # The channels of an image, or else the last dimension, and often one more.
        for dim in (1 if low >= 3 else -1, *[chooser.below(rank)] * chooser.below(2)):
            size = chooser.pick(VECTOR_SIZES)
            if math.prod(shape) // shape[dim] * size <= _MAX_VECTOR_ELEMENTS:
                shape[dim] = size
    if rank and program.uses("empty", 0.4):
        shape[chooser.below(rank)] = 0
    return tuple(shape)


def draw_values(program: Program, dtype: torch.dtype) -> str:
    if kind(dtype) in "if" and program.uses("special-values", 0.6):
        return "special"
    if kind(dtype) in "if" and program.uses("large-values", 0.7):
        return "wide"
    if kind(dtype) == "i":
        return program.chooser.pick(("plain", "positive"))
    return program.chooser.pick(("plain", "plain", "plain", "steps", "positive"))


def draw_layout(program: Program, shape: Shape) -> str:
    if len(shape) == 4 and program.uses("channels-last"):
        return "channels-last"
    if shape and program.uses("strided", 0.7):
        of_matrices = ("transposed", "transposed") if len(shape) > 1 else ()
        return program.chooser.pick(("sliced", "offset", "expanded", *of_matrices))
    return "dense"


def source(recipe: Recipe, chooser: Chooser) -> str:
    shape, suffix = _storage(recipe)
    text = _values(recipe, shape, chooser)
    suffix += ".requires_grad_()" if recipe.requires_grad else ""
    return f"({text}){suffix}" if suffix and not text.endswith((")", "]")) else text + suffix


def _storage(recipe: Recipe) -> tuple[Shape, str]:
    """The shape to make, and the view of it that has the recipe's shape."""
    shape = recipe.shape
    match recipe.layout:
        case "transposed":
            return (*shape[:-2], shape[-1], shape[-2]), ".transpose(-1, -2)"
        case "sliced":
            return (*shape[:-1], shape[-1] * 2), "[..., ::2]"
        case "offset":
            return (shape[0] + 1, *shape[1:]), "[1:]"
        case "expanded":
            return (1, *shape[1:]), f".expand({_listed(shape)})"
        case "channels-last":
            return shape, ".contiguous(memory_format=torch.channels_last)"
    return shape, ""


def _values(recipe: Recipe, shape: Shape, chooser: Chooser) -> str:
    dtype = "" if recipe.dtype in _DEFAULT_DTYPES else f", dtype={recipe.dtype}"
    sizes = _listed(shape) or "()"
    if recipe.dtype == torch.bool:
        return f"torch.rand({sizes}) > 0.5"
    if recipe.values == "special" and 0 not in shape:
        return _special(recipe.dtype, shape, dtype, chooser)
    if kind(recipe.dtype) == "i":
        ranges = _SIGNED if recipe.dtype.is_signed else _UNSIGNED
        low, high = ranges.get(recipe.values, ranges["plain"])
        return f"torch.randint({low}, {high}, {shape}{dtype})"
    if recipe.values == "negative":
        return f"torch.rand({sizes}{dtype}) - 1.1"
    if recipe.values == "wide":
        return f"torch.randn({sizes}{dtype}) * {chooser.pick((10, 30, 100, 300))}"
    if recipe.values == "positive":
        return f"torch.rand({sizes}{dtype}) + 0.1"
    if recipe.values == "steps" and kind(recipe.dtype) == "f":
        return f"torch.randint(-8, 9, {shape}{dtype}) / {chooser.pick((2, 2, 10))}"
    return f"torch.randn({sizes}{dtype})"


def _special(dtype: torch.dtype, shape: Shape, option: str, chooser: Chooser) -> str:
    pool: Sequence[object] = _SPECIAL_FLOATS
    if kind(dtype) == "i":
        pool = [n for n in _SPECIAL_INTEGERS if torch.iinfo(dtype).min <= n <= torch.iinfo(dtype).max]
    count = math.prod(shape)
    drawn = [chooser.pick(pool) for _ in range(min(count, _MAX_LISTED))]
    if count <= _MAX_LISTED:
        return f"torch.tensor({nest(drawn, shape)}{option})"
    return f"torch.tensor([{_listed(drawn)}]{option})[torch.randint({len(drawn)}, {shape})]"


def nest(items: Sequence[object], shape: Sequence[int]) -> str:
    """A nested list literal of this shape."""
    if not shape:
        return str(items[0])
    step = len(items) // max(shape[0], 1)
    return "[" + ", ".join(nest(items[i * step : (i + 1) * step], shape[1:]) for i in range(shape[0])) + "]"


def _listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items))
