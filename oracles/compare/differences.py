"""Finds where two observations differ by more than the last few bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from torchtrip.oracles.eager.observe import Nodes, Observation
from torchtrip.oracles.eager.trees import Branch
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.result import Errors
from torchtrip.oracles.types.stage import Aspect
from torchtrip.oracles.types.verdicts import Kind

# Two correct kernels differ by a few ulps. Anything more goes to the sensitivity analysis, which is
# slow but knows the program. Half types have so few bits that 16 ulps would hide real errors.
_ULPS = 16
_HALF_ULPS = 2
# How much of its tensor's typical size a small element may borrow. Padding of -1e9 is typical too.
_BORROWED = 16
# The median of this many elements is as good as that of all.
_SAMPLE = 4096
# Above this size some sum always cancels, and asking the program about each tensor would be slow.
_LARGE = 65536
# Above this size, temporaries in float64 would be most of the memory of a check.
_HUGE = 2**20
# What hides a position from a softmax is at least this far below zero.
HIDING = -1e4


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


def differences(
    expected: Observation, actual: Observation, lost: frozenset[Aspect], settled: Collection[Where] = ()
) -> Iterator[Difference]:
    """The differences between two runs that returned, outputs first, but for the `settled` ones."""
    if Aspect.STRUCTURE in lost and len(wanted := _tensors(expected.output)) != len(
        given := _tensors(actual.output)
    ):
        sides = (Branch("list", tuple(range(len(tensors)))) for tensors in (wanted, given))
        yield Difference(Kind.STRUCTURE, "output", ("output",), next(sides), next(sides))
    *before, gradients = _counterparts(expected, actual, lost)
    for part, ours, theirs, kind in before:
        yield from node_differences(part, {k: v for k, v in ours.items() if k not in settled}, theirs, kind)
    if Aspect.ALIASING not in lost and Aspect.STRUCTURE not in lost:
        yield from _alias_differences(expected, actual)
    part, ours, theirs, kind = gradients
    yield from node_differences(part, {k: v for k, v in ours.items() if k not in settled}, theirs, kind)


def _alias_differences(expected: Observation, actual: Observation) -> Iterator[Difference]:
    """Two groupings differ just if some tensor and the first of its group are apart on the other side."""
    pairs = expected.aliases.items() ^ actual.aliases.items()
    for output, other in sorted((pair for pair in pairs if pair[0][0] == "output"), key=repr):
        if (shares := expected.shares_memory(output, other)) != actual.shares_memory(output, other):
            yield Difference(Kind.ALIASING, "aliases", output, shares, not shares, other=other)


def _counterparts(
    expected: Observation, actual: Observation, lost: frozenset[Aspect]
) -> Iterator[tuple[str, Nodes, Nodes, Kind | None]]:
    """The parts to compare, the gradients last. Only keys that both sides have count."""
    if Aspect.STRUCTURE not in lost:
        yield "output", expected.output, actual.output, None
    elif len(wanted := _tensors(expected.output)) == len(given := _tensors(actual.output)):
        yield "output", wanted, dict(zip(wanted, given.values(), strict=True)), None
    if Aspect.MUTATION not in lost:
        yield "inputs", expected.inputs, actual.inputs, Kind.MUTATION
    # Freezing removes the buffers that it takes to be constant.
    aspects = {"attribute": Aspect.ATTRIBUTES, "buffer": Aspect.STATE, "parameter": Aspect.STATE}
    kept = {key: node for key, node in expected.state.items() if aspects[str(key[0])] not in lost}
    yield "state", kept, actual.state, Kind.STATE
    yield "gradients", {} if Aspect.GRADIENT in lost else expected.gradients, actual.gradients, Kind.GRADIENT


def _tensors(nodes: Nodes) -> Nodes:
    return {key: node for key, node in nodes.items() if isinstance(node, torch.Tensor)}


def is_identical(expected: Observation, actual: Observation, lost: frozenset[Aspect]) -> bool:
    """The quick answer for most runs: nothing differs, by however little."""
    if Aspect.STRUCTURE in lost:
        if len(_tensors(expected.output)) != len(_tensors(actual.output)):
            return False
    elif Aspect.ALIASING not in lost and expected.aliases != actual.aliases:
        return False
    return all(are_identical(wanted, given) for _, wanted, given, _ in _counterparts(expected, actual, lost))


def are_identical(expected: Nodes, actual: Nodes) -> bool:
    """In the keys that both have."""
    for key, node in expected.items():
        if (other := actual.get(key, node)) is node:
            continue
        if not isinstance(node, torch.Tensor):
            if type(node) is not type(other) or node != other:
                return False
        elif not (
            isinstance(other, torch.Tensor) and form(node) == form(other) and _is_identical(node, other)
        ):
            return False
    return True


def outputs(expected: Observation, actual: Observation, lost: frozenset[Aspect]) -> Nodes:
    """The path's output under eager's keys."""
    return next(
        (given for part, _, given, _ in _counterparts(expected, actual, lost) if part == "output"), {}
    )


def errors(expected: Observation, actual: Observation, lost: frozenset[Aspect]) -> Errors:
    """The worst errors among the tensors of one dtype and shape, however small."""
    worst = Errors()
    for part, wanted, given, _ in _counterparts(expected, actual, lost):
        for key, node in _tensors(wanted).items():
            other: Any = given.get(key)
            is_alike = isinstance(other, torch.Tensor) and form(other) == form(node)
            if is_alike and node.numel() and not _is_identical(node, other):
                found = tensor_errors(node, other)
                worst = worst.join(found if part == "output" else replace(found, scaled=0.0))
    return worst


def tensor_errors(expected: torch.Tensor, actual: torch.Tensor) -> Errors:
    found, size = Errors(), 0.0
    for piece in pieces(expected.to_dense(), actual.to_dense()):
        wanted, given = (x if _is_huge(expected) else as_reals(x) for x in piece)
        found, size = found.join(_errors(wanted, given)), max(size, largest(wanted, wanted == given))
    return replace(found, scaled=found.absolute and found.absolute / (size or 1.0))


def largest(reals: torch.Tensor, may_mask: torch.Tensor | bool = True) -> float:
    """The size of the largest element, without those that only mask, such as -inf and -1e9."""
    sizes = reals.abs()
    masks = ~(sizes < 1e30) | ((reals <= HIDING) & may_mask)
    return float(sizes.masked_fill_(masks, 0).max()) if sizes.numel() else 0.0


def _errors(wanted: torch.Tensor, given: torch.Tensor) -> Errors:
    distance = (wanted - given).abs_()
    if not math.isfinite(absolute := float(distance.max())):
        absolute = float(distance.masked_fill_(same(wanted, given), 0).nan_to_num_(math.inf, math.inf).max())
    # No error is relative to zero.
    relative = float(distance.div_(wanted).nan_to_num_(0.0, 0.0, 0.0).abs_().max())
    return Errors(absolute, relative) if math.isfinite(absolute) else Errors(None, None)


def same(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    return (first == second) | (first.isnan() & second.isnan())


def form(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.dtype, tensor.layout, tensor.shape


def is_repeat(first: Difference, second: Difference) -> bool:
    pairs = (first.expected, second.expected), (first.actual, second.actual)
    return all(
        isinstance(a, torch.Tensor)
        and isinstance(b, torch.Tensor)
        and form(a) == form(b)
        and _is_identical(a, b)
        for a, b in pairs
    )


def _is_identical(expected: torch.Tensor, actual: Any) -> bool:
    return expected.layout == torch.strided and expected.dtype in _HAS_EQUAL and torch.equal(expected, actual)


def node_differences(
    part: str, expected: Nodes, actual: Nodes, kind: Kind | None = None
) -> Iterator[Difference]:
    for key, wanted in expected.items():
        # A missing key lies under a container that differs or cannot be read.
        if key in actual and (found := compare(wanted, actual[key])):
            yield Difference(kind or found[0], part, key, wanted, actual[key], found[1])


def compare(expected: Any, actual: Any) -> tuple[Kind, torch.Tensor | None] | None:
    """How two nodes differ, and in which elements if they are numbers of one shape."""
    if isinstance(expected, Branch) and isinstance(actual, Branch):
        return None if _same_branch(expected, actual) else (Kind.STRUCTURE, None)
    if isinstance(expected, torch.Tensor) and isinstance(actual, torch.Tensor):
        if (expected.dtype, expected.layout) != (actual.dtype, actual.layout):
            return Kind.DTYPE, None
        if expected.shape != actual.shape:
            return Kind.SHAPE, None
        if _is_identical(expected, actual):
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
    torch.uint8,
    torch.int8,
    torch.int16,
    torch.complex64,
    torch.complex128,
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


def pieces(*tensors: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
    """Matching views of tensors of one shape. Temporaries of a large one would not fit in the cache."""
    if tensors[0].numel() <= _LARGE or not all(tensor.is_contiguous() for tensor in tensors):
        return iter([tensors])
    return zip(*(tensor.view(-1).split(_LARGE) for tensor in tensors), strict=True)


def precision(value: Any) -> torch.finfo | None:
    """None for whole numbers and booleans."""
    if not isinstance(value, torch.Tensor):
        return None if isinstance(value, int) else torch.finfo(torch.float64)
    return torch.finfo(value.dtype) if value.is_floating_point() or value.is_complex() else None


def sample(tensor: torch.Tensor) -> torch.Tensor:
    # The step is odd, so that it does not keep to one column.
    return tensor.flatten()[:: tensor.numel() // _SAMPLE | 1]


def median(values: torch.Tensor, size: Callable[[torch.Tensor], torch.Tensor] = lambda x: x) -> float:
    return float(size(sample(values)).median()) if values.numel() else 0.0


def with_neighbours(sizes: torch.Tensor) -> torch.Tensor:
    """A sum that cancels keeps the error of its terms, for which the typical element stands in."""
    return torch.maximum(sizes, (sizes * _BORROWED).clamp_(max=median(sizes)))


def tolerance(expected: Any) -> torch.Tensor:
    """How far each element may be from `expected` and still count as equal."""
    reals = as_reals(expected)
    if (info := precision(expected)) is None:
        return torch.zeros_like(reals)
    size = reals.abs().nan_to_num_(0.0, 0.0, 0.0)
    if isinstance(expected, complex) or (isinstance(expected, torch.Tensor) and expected.is_complex()):
        size = size.amax(-1, keepdim=True).expand_as(reals)
    # Backends may flush float32 denormals to zero.
    floor = info.tiny if info.tiny < 1e-30 else info.tiny * info.eps
    if info.eps > 1e-4:
        return size * (_HALF_ULPS * info.eps) + floor
    return with_neighbours(size).mul_(_ULPS * info.eps).add_(floor)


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
    if _is_huge(expected):
        return _mismatched_in_pieces(expected.contiguous(), actual.contiguous())
    wanted, given = as_reals(expected), as_reals(actual)
    differs, distance = ~same(wanted, given), (wanted - given).abs_()
    wrong = differs & ~(distance <= tolerance(expected))
    info = precision(expected)
    if wanted.numel() > _LARGE and info and wrong.any():
        ulps = _ULPS if info.eps < 1e-4 else _HALF_ULPS
        wrong &= ~(distance <= _size_of_rounded_neighbours(wanted, differs).mul_(ulps * info.eps))
    return wrong


def _is_huge(value: Any) -> bool:
    is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return is_dense and value.dtype == torch.float32 and value.numel() > _HUGE


def _mismatched_in_pieces(wanted: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
    """As `mismatched`, with no temporary in float64, and none of the whole size unless it is needed."""
    info, wrong = torch.finfo(wanted.dtype), torch.empty(wanted.shape, dtype=torch.bool)
    usual = median(wanted, lambda x: x.abs().nan_to_num_(0.0, 0.0, 0.0))
    for flags, ours, theirs in pieces(wrong, wanted, given):
        size = ours.abs().nan_to_num_(0.0, 0.0, 0.0)
        room = (
            torch.maximum(size, (size * _BORROWED).clamp_(max=usual)).mul_(_ULPS * info.eps).add_(info.tiny)
        )
        if torch.le((ours - theirs).abs_(), room, out=flags).logical_not_().any():
            flags &= ~same(ours, theirs)
    if wrong.any():
        room = _size_of_rounded_neighbours(wanted, wanted != given).mul_(_ULPS * info.eps)
        for flags, ours, theirs, most in pieces(wrong, wanted, given, room):
            flags &= ~((ours - theirs).abs_() <= most)
    return wrong


def _size_of_rounded_neighbours(wanted: torch.Tensor, differs: torch.Tensor) -> torch.Tensor:
    """Padding is equal on both sides, and so does not count."""
    return typical(wanted.abs().nan_to_num_(0.0, 0.0, 0.0).mul_(differs), differs)


def typical(sizes: torch.Tensor, counted: torch.Tensor) -> torch.Tensor:
    """For each element, the typical size of those that count, along whichever dimension it is least.

    So a batch's other rows cannot raise it. The sizes that do not count must be zero.
    """
    some = sample(sizes)[sample(counted)] if sizes.numel() > _HUGE else sizes[counted]
    usual = median(some if len(some) >= _BORROWED else sizes[counted])
    least = counted.to(sizes.dtype)
    # The mean of a few cancelled sums says nothing.
    long = [dim for dim in range(sizes.dim()) if sizes.size(dim) >= _BORROWED]
    means = [sizes.sum(dim, keepdim=True).div_(least.sum(dim, keepdim=True).clamp_(min=1)) for dim in long]
    least.fill_(usual)
    for mean in means:
        torch.minimum(least, mean, out=least)
    return least
