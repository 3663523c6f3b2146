"""Finds where two observations differ by more than the last few bits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.eager.observe import Nodes, Observation
from torchtrip.oracles.eager.trees import Branch
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.stage import Aspect
from torchtrip.oracles.types.verdicts import Kind

# Two correct kernels differ by a few ulps. Anything more goes to the sensitivity analysis, which is
# slow but knows the program. Half types have so few bits that 16 ulps would hide real errors.
_ULPS = 16
_HALF_ULPS = 2


@dataclass(frozen=True)
class Difference:
    kind: Kind
    part: str  # the field of Observation that holds `key`
    key: Where
    expected: Any
    actual: Any
    # The elements that differ, where both sides are numbers of one shape. Complex parts count singly.
    wrong: torch.Tensor | None = None
    # For aliasing, whose two sides say whether `key` shares memory with this.
    other: Where = ()


def differences(expected: Observation, actual: Observation, lost: frozenset[Aspect]) -> Iterator[Difference]:
    """The differences between two runs that returned, outputs first."""
    if Aspect.STRUCTURE in lost:
        yield from _flat_outputs(expected.output, actual.output)
    else:
        yield from node_differences("output", expected.output, actual.output)
    if Aspect.MUTATION not in lost:
        yield from node_differences("inputs", expected.inputs, actual.inputs, Kind.MUTATION)
    if Aspect.STATE not in lost:
        # Freezing removes the buffers that it takes to be constant.
        kept = {key: node for key, node in expected.state.items() if key in actual.state}
        yield from node_differences("state", kept, actual.state, Kind.STATE)
    if Aspect.ALIASING not in lost and Aspect.STRUCTURE not in lost:
        for output, other in sorted(expected.aliases ^ actual.aliases, key=repr):
            shares = (output, other) in expected.aliases
            yield Difference(Kind.ALIASING, "aliases", output, shares, not shares, other=other)
    if Aspect.GRADIENT not in lost and expected.gradients and actual.gradients:
        yield from node_differences("gradients", expected.gradients, actual.gradients, Kind.GRADIENT)


def _flat_outputs(expected: Nodes, actual: Nodes) -> Iterator[Difference]:
    wanted = {key: node for key, node in expected.items() if isinstance(node, torch.Tensor)}
    given = [node for node in actual.values() if isinstance(node, torch.Tensor)]
    if len(wanted) != len(given):
        sides = (Branch("list", tuple(range(len(tensors)))) for tensors in (wanted, given))
        yield Difference(Kind.STRUCTURE, "output", ("output",), next(sides), next(sides))
    else:
        yield from node_differences("output", wanted, dict(zip(wanted, given, strict=True)))


def node_differences(
    part: str, expected: Nodes, actual: Nodes, kind: Kind | None = None
) -> Iterator[Difference]:
    for key, wanted in expected.items():
        # A missing key lies under a container that differs or cannot be read.
        if key in actual and (found := _compare(wanted, actual[key])):
            yield Difference(kind or found[0], part, key, wanted, actual[key], found[1])


def _compare(expected: Any, actual: Any) -> tuple[Kind, torch.Tensor | None] | None:
    if isinstance(expected, Branch) and isinstance(actual, Branch):
        return None if _same_branch(expected, actual) else (Kind.STRUCTURE, None)
    if isinstance(expected, torch.Tensor) and isinstance(actual, torch.Tensor):
        if (expected.dtype, expected.layout) != (actual.dtype, actual.layout):
            return Kind.DTYPE, None
        if expected.shape != actual.shape:
            return Kind.SHAPE, None
        if (
            expected.layout == torch.strided
            and expected.dtype in _HAS_EQUAL
            and torch.equal(expected, actual)
        ):
            return None
    elif type(expected) is not type(actual):
        return Kind.STRUCTURE, None
    elif expected == actual or isinstance(expected, torch.device):
        return None
    elif not isinstance(expected, bool | int | float | complex):
        return Kind.VALUE, None
    wrong = mismatched(expected, actual)
    return (Kind.VALUE, wrong) if wrong.any() else None


_HAS_EQUAL = {
    torch.bool,
    torch.int32,
    torch.int64,
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.float64,
}


def _same_branch(expected: Branch, actual: Branch) -> bool:
    if actual.kind == "opaque":
        return expected.kind in ("object", "opaque")
    # TorchScript has no tuple of varying length: x.shape and x.split(n) are lists there.
    return expected.keys == actual.keys and (
        expected.kind == actual.kind
        or (expected.kind, actual.kind) in {("size", "list"), ("size", "tuple"), ("tuple", "list")}
    )


def as_reals(value: Any) -> torch.Tensor:
    """A number or tensor as dense float64, with the parts of a complex number along a last dimension."""
    if not isinstance(value, torch.Tensor):
        number = value if isinstance(value, complex) else float(value)
        value = torch.tensor(number, dtype=torch.complex128 if isinstance(number, complex) else torch.float64)
    dense: torch.Tensor = value if value.layout == torch.strided else value.to_dense()
    if dense.is_complex():
        return torch.view_as_real(dense.to(torch.complex128).resolve_conj())
    return dense.to(torch.float64)


def tolerance(expected: Any) -> torch.Tensor:
    """How far each element may be from `expected` and still count as equal."""
    reals = as_reals(expected)
    if isinstance(expected, torch.Tensor):
        dtype, is_complex = expected.dtype, expected.is_complex()
    else:
        dtype = torch.int64 if isinstance(expected, int) else torch.float64
        is_complex = isinstance(expected, complex)
    if not (dtype.is_floating_point or dtype.is_complex) or not reals.numel():
        return torch.zeros_like(reals)
    info = torch.finfo(dtype)
    size = reals.abs().nan_to_num(0.0, 0.0, 0.0)
    if is_complex:
        size = size.amax(-1, keepdim=True).expand_as(reals)
    # A sum that cancels keeps the error of its terms, for which the typical element stands in.
    # The median and not the mean, so that one huge element does not excuse the rest.
    size = size.clamp(min=size.median().item())
    ulps = _ULPS if info.eps < 1e-4 else _HALF_ULPS
    # Backends may flush float32 denormals to zero.
    floor = info.tiny if info.tiny < 1e-30 else info.tiny * info.eps
    return size * (ulps * info.eps) + floor


def mismatched(expected: Any, actual: Any) -> torch.Tensor:
    if isinstance(expected, int):
        return torch.tensor(expected != actual)
    if (
        isinstance(expected, torch.Tensor)
        and expected.dtype == torch.int64
        and expected.layout == torch.strided
    ):
        # float64 cannot tell large integers apart.
        return torch.ne(expected, actual)
    wanted, given = as_reals(expected), as_reals(actual)
    same = (
        (wanted == given) | (wanted.isnan() & given.isnan()) | ((wanted - given).abs() <= tolerance(expected))
    )
    return ~same
