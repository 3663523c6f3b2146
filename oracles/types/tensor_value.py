"""A recorded tensor, and how it is spelled in source. Free of torch, so the reducer can import it."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace

Number = bool | int | float | complex

# Up to this many elements, a literal reads better than a call that draws random integers.
_SHORT = 6
_LARGEST_NESTED = 12
# The literal of a strided tensor spells out the gaps too, so it may be at most this many times as long.
_SPARSEST = 8


@dataclass(frozen=True)
class TensorValue:
    dtype: str
    shape: tuple[int, ...]
    # OpTemplate-major. None where the tensor is too large to spell out, or where any values will do.
    values: tuple[Number, ...] | None = None
    # None where the tensor is contiguous.
    strides: tuple[int, ...] | None = None
    requires_grad: bool = False
    # Half-open range of an integer tensor, so that a random stand-in for indices stays valid.
    bounds: tuple[int, int] = (1, 4)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def inexact(self) -> bool:
        return "float" in self.dtype or "complex" in self.dtype

    @property
    def axis_order(self) -> tuple[int, ...] | None:
        """The axes from outermost to innermost in memory, if the tensor is only a permuted dense one."""
        strides = self.strides or ()
        order = tuple(sorted(range(len(strides)), key=lambda axis: -strides[axis]))
        pairs = zip(self.shape, strides, dense_strides(self.shape, order), strict=False)
        return order if order and all(n == 1 or given == dense for n, given, dense in pairs) else None

    def source(self) -> str:
        """An expression for this tensor: exact where the values are known, otherwise random."""
        if self.strides is None or not self.count:
            return self._dense(self.shape, self.values, self.requires_grad)
        return self._strided(self.strides) + ".requires_grad_()" * self.requires_grad

    def filled(self, value: Number) -> str:
        """An expression for a tensor of this shape and dtype that holds only `value`."""
        dtype = f", dtype=torch.{self.dtype}" * (self.dtype != "float32")
        if value in (0, 1) and repr(value) != "-0.0":
            return f"torch.{'ones' if value else 'zeros'}({self.shape}{dtype})"
        return f"torch.full({self.shape}, {number_source(value, single=self.dtype != 'float64')}{dtype})"

    def _strided(self, strides: tuple[int, ...]) -> str:
        order = self.axis_order
        if order == (0, 2, 3, 1):
            return (
                f"{self._dense(self.shape, self.values, False)}.contiguous(memory_format=torch.channels_last)"
            )
        extent = 1 + sum((n - 1) * step for n, step in zip(self.shape, strides, strict=True))
        storage = None
        if self.values is not None and extent <= _SPARSEST * len(self.values):
            storage = [type(self.values[0])(0)] * extent
            for index, value in zip(itertools.product(*map(range, self.shape)), self.values, strict=True):
                storage[sum(i * step for i, step in zip(index, strides, strict=True))] = value
        if order:
            permuted = "t()" if len(order) == 2 else f"permute{tuple(map(order.index, range(len(order))))}"
            return f"{self._dense(tuple(self.shape[axis] for axis in order), storage, False)}.{permuted}"
        flat = self._dense((extent,), storage, False)
        if extent == 1:
            return f"{flat}.expand({', '.join(map(str, self.shape))})"
        return (
            f"{flat}[::{strides[0]}]" if len(strides) == 1 else f"{flat}.as_strided({self.shape}, {strides})"
        )

    def _dense(self, shape: tuple[int, ...], values: Sequence[Number] | None, grad: bool) -> str:
        count = math.prod(shape)
        if values is None and not self.inexact and count <= _SHORT:
            cycle = (True, False, True) if self.dtype == "bool" else range(*self.bounds)[:_SHORT]
            values = list(itertools.islice(itertools.cycle(cycle), count))
        if values is not None and count > _SHORT:
            suffix = ".requires_grad_()" * grad
            if len(set(map(repr, values))) == 1:
                return replace(self, shape=shape).filled(values[0]) + suffix
            # Nested lists take a line for each row.
            if len(shape) > 1 and count > _LARGEST_NESTED:
                return f"{self._dense((count,), values, False)}.reshape{shape}{suffix}"
        implied: tuple[str, ...] = ("float32",)
        if values is not None and count:
            function, arguments = "tensor", [self._nest(shape, values)]
            implied = ("float32", "int64", "bool", "complex64")
        elif self.inexact or not count:
            function, arguments = "randn" if count else "zeros", [str(n) for n in shape] or ["()"]
        else:
            low, high = (0, 2) if self.dtype == "bool" else self.bounds
            function, arguments, implied = "randint", [str(low), str(high), str(shape)], ("int64",)
        if self.dtype not in implied:
            arguments.append(f"dtype=torch.{self.dtype}")
        if grad:
            arguments.append("requires_grad=True")
        return f"torch.{function}({', '.join(arguments)})"

    def _nest(self, shape: tuple[int, ...], values: Sequence[Number]) -> str:
        if not shape:
            return number_source(values[0], single=self.dtype not in ("float64", "complex128"))
        step = len(values) // shape[0]
        rows = (self._nest(shape[1:], values[i * step : (i + 1) * step]) for i in range(shape[0]))
        return f"[{', '.join(rows)}]"


def dense_strides(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    """The strides of a tensor with no gaps, whose axes lie in memory in this order."""
    return tuple(math.prod(shape[a] for a in order[order.index(axis) + 1 :]) for axis in range(len(order)))


def number_source(value: Number, single: bool = False) -> str:
    """The shortest expression for `value`. With `single` it only has to survive rounding to float32."""
    if isinstance(value, complex):
        return f"complex({number_source(value.real, single)}, {number_source(value.imag, single)})"
    if not isinstance(value, float):
        return repr(value)
    if not math.isfinite(value):
        return f'float("{_word(value)}")'
    if single and abs(value) < 3.4e38:
        exact = struct.pack("f", value)
        roundings = (float(f"{value:.{digits}g}") for digits in range(1, 10))
        # A double halfway between two floats may need all its digits to round to the same one.
        return repr(next((r for r in roundings if abs(r) < 3.4e38 and struct.pack("f", r) == exact), value))
    return repr(value)


def _word(value: Number) -> str:
    """`repr` drops the sign of a NaN, by which some backends sort it."""
    is_negative_nan = isinstance(value, float) and math.isnan(value) and math.copysign(1, value) < 0
    return "-nan" if is_negative_nan else repr(value)
