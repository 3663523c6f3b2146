"""Sizes and layouts that reach the vectorized, tiled and split loops of generated kernels."""

from __future__ import annotations

import torch

from torchtrip.generators.base.feature import feature, trait
from torchtrip.generators.base.journal import require
from torchtrip.generators.emit import operands, operators
from torchtrip.generators.program import recipes
from torchtrip.generators.program.scope import Scope, Variable

trait(
    "vector-sizes",
    0.15,
    "Sizes around 8, 16, 32 and 64, which fill vector registers and leave a tail.",
    boost="fuser",
)

# Around the lengths at which sums are split into chunks, and past what half precision can count.
_LONG = (257, 1024, 1031, 2049, 4096, 4099, 8193)
_KEEP = "{||, keepdim=True}"
_ANY_DTYPE = (
    *((name, f"$x.{name}($axes{_KEEP})") for name in ("sum", "amax", "amin")),
    *((name, f"$x.{name}({{|$dim}})") for name in ("max", "min", "sum", "argmax", "argmin")),
    ("any", "($x > 2).any($dim)"),
    ("all", "($x < 3).all($dim)"),
    ("cumsum", "$x.cumsum($dim)"),
)
_FLOATS_ONLY = (
    *((name, f"$x.{name}($axes{_KEEP})") for name in ("mean", "var", "logsumexp")),
    *((name, f"$x.{name}($dim)") for name in ("softmax", "log_softmax")),
    ("vector_norm", "torch.linalg.vector_norm($x, dim=$axes)"),
    ("layer_norm", "F.layer_norm($x, [$L])"),
)
_POINTWISE = (
    *((name, f"$x {symbol} $other") for name, symbol in (("add", "+"), ("mul", "*"), ("sub", "-"))),
    ("maximum", "torch.maximum($x, $other)"),
    ("where", "torch.where($x > $other, $x, $other)"),
    ("lt", "$x < $other"),
    ("cat", "torch.cat([$x, $other], $dim)"),
)


def _new(scope: Scope, shape: tuple[int, ...], dtype: torch.dtype) -> Variable:
    require(operands.has_room_for_input(scope))
    # A wrong first value or a wrong tail shows only where all elements lie on one side of it.
    values = scope.chooser.pick(("", "", "positive", "negative", "wide"))
    return operands.new_input(scope, shape, dtype, values)


def _dtype(scope: Scope) -> torch.dtype:
    return recipes.draw_dtype(scope.program, "if")


def _reduce(scope: Scope, x: Variable, **given: str) -> None:
    forms = _ANY_DTYPE + _FLOATS_ONLY if x.value.is_floating_point() else _ANY_DTYPE
    name, form = scope.chooser.pick(forms)
    axes = "$dim" if given else "$dims"
    scope.bind(operators.call(scope, name, form.replace("$axes", axes), x, **given))


@feature("vector-reductions", 0.06, weight=4, never="jit")
def vector_reduction(scope: Scope) -> None:
    """Reductions over inner and outer dimensions that are a few vectors long, in each dtype."""
    sizes = [scope.chooser.pick(recipes.VECTOR_SIZES), scope.chooser.pick((3, *recipes.VECTOR_SIZES[:6]))]
    shape = [2] * scope.chooser.below(2) + scope.chooser.shuffled(sizes[: scope.chooser.between(1, 2)])
    _reduce(scope, _new(scope, tuple(shape), _dtype(scope)))


@feature("long-reductions", 0.025, weight=4, never="jit")
def long_reduction(scope: Scope) -> None:
    """Reductions over hundreds or thousands of elements, which kernels accumulate in chunks."""
    length = scope.chooser.pick(_LONG)
    shape = scope.chooser.pick(((length,), (2, length), (length, 2)))
    _reduce(scope, _new(scope, shape, _dtype(scope)), dim=str(shape.index(length)))


@feature("tiles", 0.06, weight=4, size=2, never="jit")
def tile(scope: Scope) -> None:
    """Operands whose innermost dimensions differ, as after a transpose, which kernels load in tiles."""
    chooser, dtype = scope.chooser, _dtype(scope)
    sides = [chooser.pick(recipes.VECTOR_SIZES) for _ in range(2)]
    shape = chooser.pick((sides, [2, *sides], [sides[0], 3, sides[1]], [2, sides[0], 3, 6]))
    order = chooser.shuffled(range(len(shape)))
    require(order[-1] != len(shape) - 1)
    turned = f"{_new(scope, tuple(shape), dtype).name}.permute({order})"
    if chooser.chance(0.2):
        scope.program.spend("contiguous")
        result = scope.bind(f"{turned}.contiguous()")
    else:
        x = _new(scope, tuple(shape[dim] for dim in order), dtype)
        result = scope.bind(operators.call(scope, *chooser.pick(_POINTWISE), x, other=turned))
    if chooser.chance(0.6):
        _reduce(scope, result)
