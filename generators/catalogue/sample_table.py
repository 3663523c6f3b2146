"""Calls of single ATen operators on operands of their own, as aten_samples.py recorded them."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.generators.base import cache
from torchtrip.generators.catalogue import aten_call
from torchtrip.generators.catalogue.aten_call import Arguments

# What the forms of one operator have around its name: _log_softmax_backward_data, native_batch_norm.
_AFFIXES = re.compile(
    r"^_*(native_|special_)?|(?<=[^_])__$"
    r"|_(backward(_data)?|forward|functional|legit|no_training|with_indices|kernel|dense(?=_)|copy(?<!index_copy))"
)
_TAKES_ANY_VALUE = re.compile(r"aten\.(?!.*(backward|assert|bitwise|shift|local_scalar)).*")


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]
    # Empty for the dtype under test.
    dtype: str = ""
    # What `values` are: "listed", the ends of a "range", or those of a range of "distinct" integers.
    # The kinds "any" and "sorted" need none.
    kind: str = "any"
    values: Sequence[Any] = ()


@dataclass(frozen=True, eq=False)
class Sample:
    # Such as aten.add.Tensor, and the name that `--only-ops` knows it by.
    operator: str
    name: str
    # Of the dtype under test: bool, integer, float or complex.
    kind: str
    # Those that are off their default, as stored or as `arguments` has them.
    encoded: Arguments
    # Whether a public function makes this call itself.
    is_public: bool
    # The arguments that can have a gradient.
    differentiable: Sequence[str]
    # The operators that it reaches, and those that are left of `forward` after export's decompositions.
    forward: Sequence[str]
    backward: Sequence[str]
    leaves: Sequence[str]

    @functools.cached_property
    def arguments(self) -> Arguments:
        return {name: _unequal(name, _decoded(value)) for name, value in self.encoded.items()}

    @functools.cached_property
    def operands(self) -> list[Operand]:
        found: list[Operand] = []
        aten_call.replaced(self.arguments, Operand, found.append)
        return found

    @property
    def parameters(self) -> dict[str, Any]:
        return aten_call.parameters(aten_call.overload(self.operator))

    def with_arguments(self, changes: Arguments) -> Sample:
        given = (self.arguments | changes).items()
        kept = {
            name: value for name, value in given if not aten_call.is_default(self.parameters[name], value)
        }
        return dataclasses.replace(self, encoded=kept)


def _unequal(name: str, value: Any) -> Any:
    """A new layer's weights and statistics are all 0 or all 1, which would hide a mistake in their use."""
    is_neutral = isinstance(value, Operand) and value.kind == "range" and value.values[0] == value.values[1]
    if is_neutral and name in ("weight", "bias", "running_mean", "running_var"):
        return dataclasses.replace(value, values=(0.5, 2))
    return value


def _decoded(value: Any) -> Any:
    if isinstance(value, dict) and "operand" in value:
        shape, *rest = value["operand"]
        return Operand(tuple(shape), *rest)
    if isinstance(value, dict):
        return getattr(torch, value["torch"])
    return list(map(_decoded, value)) if isinstance(value, list) else value


@functools.cache
def family(operator: str) -> str:
    """One name for an operator's overloads, its backward, its private forms and its twin among the prims."""
    return _AFFIXES.sub("", aten_call.stem(operator))


def _widened(sample: Sample) -> Sample:
    """Inside another call, the range of a first operand is only what that call happened to compute."""
    if sample.is_public or sample.kind != "f" or not _TAKES_ANY_VALUE.fullmatch(sample.operator):
        return sample
    first = sample.arguments.get("self")
    if not isinstance(first, Operand) or (first.dtype and ".Scalar" not in sample.operator):
        return sample
    return sample.with_arguments({"self": Operand(first.shape)})


@functools.cache
def by_operator() -> dict[str, list[Sample]]:
    found: dict[str, list[Sample]] = {}
    for fields in cache.load("aten_samples") or []:
        found.setdefault(fields["operator"], []).append(_widened(Sample(**fields)))
    return found
