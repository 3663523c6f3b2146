"""A recorded tensor, and how it is spelled in source. Free of torch, so the reducer can import it."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Number = bool | int | float | complex

# Up to this many elements, a literal reads better than a call that draws random integers.
_SHORT = 6


@dataclass(frozen=True)
class TensorValue:
    dtype: str
    shape: tuple[int, ...]
    # Row-major. None where the tensor is too large to spell out, or where any values will do.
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

    def to_json(self) -> dict[str, Any]:
        # JSON has no NaN, infinity or complex number.
        values = None if self.values is None else " ".join(map(repr, self.values))
        return {**vars(self), "values": values}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> TensorValue:
        dtype, words, strides = fields["dtype"], fields["values"], fields["strides"]
        return cls(
            dtype,
            tuple(fields["shape"]),
            None if words is None else tuple(_read(word, dtype) for word in words.split()),
            None if strides is None else tuple(strides),
            fields["requires_grad"],
            (fields["bounds"][0], fields["bounds"][1]),
        )

    def source(self) -> str:
        """An expression for this tensor: exact where the values are known, otherwise random."""
        if self.strides is None:
            return self._dense(self.shape, self.values, self.requires_grad)
        extent = 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        storage = None
        if self.values is not None and extent <= 4 * len(self.values):
            storage = [type(self.values[0])(0)] * extent
            for index, value in zip(itertools.product(*map(range, self.shape)), self.values, strict=True):
                storage[sum(i * step for i, step in zip(index, self.strides, strict=True))] = value
        text = f"{self._dense((extent,), storage, False)}.as_strided({self.shape}, {self.strides})"
        return text + ".requires_grad_()" * self.requires_grad

    def _dense(self, shape: tuple[int, ...], values: Sequence[Number] | None, grad: bool) -> str:
        count = math.prod(shape)
        if values is None and not self.inexact and count <= _SHORT:
            cycle = (True, False, True) if self.dtype == "bool" else range(*self.bounds)[:_SHORT]
            values = list(itertools.islice(itertools.cycle(cycle), count))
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


def number_source(value: Number, single: bool = False) -> str:
    """The shortest expression for `value`. With `single` it only has to survive rounding to float32."""
    if isinstance(value, complex):
        return f"complex({number_source(value.real, single)}, {number_source(value.imag, single)})"
    if not isinstance(value, float):
        return repr(value)
    if not math.isfinite(value):
        return f'float("{value}")'
    if single and abs(value) < 3.4e38:
        exact = struct.pack("f", value)
        roundings = (float(f"{value:.{digits}g}") for digits in range(1, 10))
        return repr(next(r for r in roundings if abs(r) < 3.4e38 and struct.pack("f", r) == exact))
    return repr(value)


def _read(word: str, dtype: str) -> Number:
    if dtype == "bool":
        return word == "True"
    if "complex" in dtype:
        return complex(word)
    return float(word) if "float" in dtype else int(word)
