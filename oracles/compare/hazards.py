"""The operators that leave some of their results unspecified, and just which elements."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compare import overlap
from torchtrip.oracles.compare.operation import Mask, Operation, fitted, has_any, is_dense, non_finite
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees

EVERY = "*"


@dataclass(frozen=True)
class Hazard:
    reason: str
    # Their names, or EVERY.
    operators: str
    # The elements that this very call leaves open, judged before it runs.
    elements: Callable[[Operation], Mask]
    # The results that it touches; None for all.
    results: tuple[int, ...] | None = None
    # Set where the elements are those of this operand, and what depends on them is open.
    operand: str | None = None


def of(call: Operation, others: tuple[Hazard, ...] = ()) -> Iterator[tuple[Hazard, Mask]]:
    """Among those of torch itself, and `others` of a backend."""
    table = _by_operator(others)
    for hazard in (*table.get(call.name, ()), *(() if dispatch.is_view(call.func) else table[EVERY])):
        try:
            mask = hazard.elements(call)
        except (RuntimeError, LookupError, TypeError):
            # The operands are of a kind, such as sparse, that no hazard is known for.
            continue
        if has_any(mask):
            yield hazard, mask


def _union(masks: Iterable[Mask]) -> Mask:
    return functools.reduce(operator.or_, masks, False)


def _ranks(values: torch.Tensor) -> torch.Tensor:
    """Whole numbers in the order of the values, equal where those are. NaN comes last."""
    is_nan = values.isnan()
    wide = values.double() if values.is_floating_point() else values.long()
    ranks: torch.Tensor = wide.masked_fill(is_nan, 0).unique(return_inverse=True)[1]
    return ranks.masked_fill(is_nan, values.numel())


def _picks_among_equals(call: Operation) -> Mask:
    """Each index whose element has an equal in its line."""
    values, dim = call["self"], call.get("dim")
    if call.get("stable") or dim is None or not values.dim() or not values.numel():
        return False
    ranks = _ranks(values).movedim(dim, -1).contiguous()
    ordered = ranks.sort().values
    equals = torch.searchsorted(ordered, ranks, right=True) - torch.searchsorted(ordered, ranks)
    indices = call.try_with({})[1]
    indices = indices if indices.dim() == values.dim() else indices.unsqueeze(dim)
    return (equals > 1).movedim(-1, dim).gather(dim, indices)


def indices_with_ties_broken(call: Operation, priorities: torch.Tensor) -> torch.Tensor:
    """What the operator picks if equal elements are ordered by `priorities`, which lie from 0 to 1."""
    values = call["self"]
    ranks = _ranks(values).double()
    if call.name == "cummin":
        ranks = ranks.masked_fill(values.isnan(), -1)
    return call.try_with({id(values): ranks + 0.4 * priorities})[1]


def _first_or_last_wins(call: Operation) -> Mask:
    """The indices that change as ties go to the first element, and then to the last."""
    values = call["self"]
    order = torch.linspace(0, 1, values.numel(), dtype=torch.float64, device=values.device).view(values.shape)
    return indices_with_ties_broken(call, order) != indices_with_ties_broken(call, 1 - order)


def _out_of_range(source: Any, dtype: torch.dtype | None) -> Mask:
    if dtype is None or dtype.is_floating_point or dtype.is_complex or dtype == torch.bool:
        return False
    if isinstance(source, float):
        source = torch.tensor(source, dtype=torch.float64)
    if not isinstance(source, torch.Tensor) or not (source.is_floating_point() or source.is_complex()):
        return False
    whole, info = source.real.double().trunc(), torch.iinfo(dtype)
    inside: torch.Tensor = (whole >= float(info.min)) & (whole < float(info.max) + 1)
    return ~inside


def _nan(value: Any) -> Mask:
    return isinstance(value, torch.Tensor) and value.isnan()


def _convolves_infinity(call: Operation) -> Mask:
    """One kernel multiplies by the zeros of padding and strides, and another skips them."""
    if not (call["transposed"] or any(call["padding"])):
        return False
    weight = call["weight"]
    channels: torch.Tensor = ~weight.isfinite().flatten(2).all(2)
    if not channels.any():
        return False
    if call["transposed"]:
        channels = channels.unflatten(0, (call["groups"], -1))
    # Where a NaN meets a real input, every kernel gives NaN.
    ones = torch.ones(call["input"].shape, device=weight.device)
    meets_nan = call.func(ones, weight.isnan().float(), None, *call.args[3:])
    is_free: torch.Tensor = meets_nan < 0.5
    return channels.any(1).reshape(1, -1, *[1] * (weight.dim() - 2)) & is_free


def _complex_infinity(call: Operation) -> Mask:
    """Which part becomes NaN depends on whether a kernel multiplies by 1 + 0j."""
    tensors = trees.tensors([value for name, value in call.named.items() if name != "out"])
    has_number = any(isinstance(value, complex) for value in call.named.values())
    return (has_number or any(map(torch.is_complex, tensors))) and _union(map(non_finite, tensors))


def _overflows(product: torch.Tensor, call: Operation) -> Mask:
    """A kernel that applies a small `value` first stays finite."""
    return bool(abs(call["value"]) < 1) and product.isinf()


def _leaves_the_range(call: Operation) -> Mask:
    """Whether the small or the large factors of one product do, and the others would bring it back."""
    factors = call["self"]
    dtype, dim = call.get("dtype") or factors.dtype, call.get("dim")
    if not (dtype.is_floating_point and factors.is_floating_point() and is_dense(factors)):
        return False
    lowest, highest = math.log(torch.finfo(dtype).tiny), math.log(torch.finfo(dtype).max)
    logs = factors.double().abs().log()
    finite, whole = logs.nan_to_num(0.0, 0.0, 0.0), logs.sum(dim)
    underflows: torch.Tensor = (finite.clamp(max=0).sum(dim) < lowest) & (whole >= lowest)
    overflows: torch.Tensor = (finite.clamp(min=0).sum(dim) > highest) & (whole <= highest)
    return underflows | overflows


def _rounding_error_overflows(call: Operation) -> Mask:
    """The mean may be an ulp off, and a kernel that squares that in the tensor's own dtype overflows."""
    values: torch.Tensor = call["self"]
    if not (values.is_floating_point() and is_dense(values)):
        return False
    info = torch.finfo(values.dtype)
    return values.abs() * info.eps > math.sqrt(info.max)


def _power_overflows(call: Operation) -> Mask:
    """Narrower integers are computed as `int`, and then wrap in one defined way."""
    operands = call["self"], call["exponent"]
    dtype = torch.result_type(*operands)
    if dtype not in (torch.int32, torch.int64) or not all(map(is_dense, trees.tensors(operands))):
        return False
    base, exponent = (torch.as_tensor(operand).double() for operand in operands)
    return _out_of_range(torch.where(exponent > 1, base**exponent, 0), dtype)


def _divides_complex_by_zero(call: Operation) -> Mask:
    """Each formula for the quotient gives its own mix of infinities and NaNs."""
    return torch.result_type(call["self"], call["other"]).is_complex and unbounded_factor(call)


def _complex_zero(base: Any) -> Mask:
    """Its power goes through an infinite logarithm."""
    return isinstance(base, torch.Tensor) and base.is_complex() and base == 0


def _contested(values: torch.Tensor, add_up: Callable[[torch.Tensor], torch.Tensor]) -> Mask:
    """The elements that are given several different values. `add_up` makes the write, accumulating."""
    parts = (values.real, values.imag) if values.is_complex() else (values,)
    count = add_up(torch.ones_like(parts[0], dtype=torch.int64))
    # Whole numbers are all equal just where their variance is exactly zero.
    return _union(count * add_up(ranks * ranks) != add_up(ranks) ** 2 for ranks in map(_ranks, parts))


def _blank(call: Operation) -> torch.Tensor:
    return torch.zeros(call["self"].shape, dtype=torch.int64, device=call["self"].device)


def _repeated_index_put(call: Operation) -> Mask:
    where = call["indices"]
    return not call.get("accumulate") and _contested(
        call["values"], lambda x: torch.ops.aten.index_put(_blank(call), where, x, True)
    )


def _repeated_index_copy(call: Operation) -> Mask:
    return _contested(call["source"], lambda x: _blank(call).index_add(call["dim"], call["index"], x))


def _repeated_scatter(call: Operation) -> Mask:
    if "src" not in call.named or call.get("reduce"):
        return False
    return _contested(call["src"], lambda x: _blank(call).scatter_add(call["dim"], call["index"], x))


def _repeated_put(call: Operation) -> Mask:
    return not call.get("accumulate") and _contested(
        call["source"], lambda x: _blank(call).put(call["index"], x, accumulate=True)
    )


def _repeated_unpool(call: Operation) -> Mask:
    size = call["output_size"]
    indices = call["indices"].flatten(-len(size))
    blank = indices.new_zeros(*indices.shape[:-1], math.prod(size))
    return _contested(call["self"], lambda x: blank.scatter_add(-1, indices, x.flatten(-len(size))))


def _infinite(value: Any) -> Mask:
    return value.to_dense().isinf() if isinstance(value, torch.Tensor) else bool(abs(value) == math.inf)


def _infinite_operand(call: Operation) -> Mask:
    return _union(map(_infinite, _numbers(call)))


def _interpolates_infinity(call: Operation) -> Mask:
    """Its neighbours may give it a weight of zero, so they count too."""
    wild: torch.Tensor = call["self"].isinf()
    for dim in range(2, wild.dim()):
        lines = wild.movedim(dim, -1)
        wider = torch.max_pool1d(lines.reshape(-1, 1, lines.size(-1)).float(), 5, 1, 2)
        wild = wider.reshape(lines.shape).movedim(-1, dim).bool()
    return wild


def unbounded_factor(call: Operation) -> Mask:
    """Where a product or a quotient scales by infinity."""
    if call.name not in ("mul", "div"):
        return False
    other = call["other"]
    if isinstance(other, float):
        # A number is infinite or zero as soon as it is so in the dtype that it meets.
        other = torch.tensor(other, dtype=torch.float64).to(torch.result_type(call["self"], other))
    return torch.as_tensor(other == 0) if call.name == "div" else _infinite_operand(call) | _infinite(other)


def _denormal(call: Operation) -> Mask:
    """In float32, which a number meets unless a tensor is wider."""
    if any(tensor.dtype == torch.float64 for tensor in trees.tensors(call.named)):
        return False
    values = map(torch.as_tensor, _numbers(call))
    return _union((v != 0) & (v.abs() < torch.finfo(torch.float32).tiny) for v in values)


def _numbers(call: Operation) -> list[float | torch.Tensor]:
    """The floats among the operands."""
    given = [value for name, value in call.named.items() if name != "out"]
    tensors = [t for t in trees.tensors(given) if t.is_floating_point() and t.layout == torch.strided]
    return [*tensors, *(value for value in given if isinstance(value, float))]


def _unsorted(call: Operation) -> Mask:
    return call.get("sorted") is False and bool(call["k"] > 1)


def _reinterprets_nan(call: Operation) -> Mask:
    return "dtype" in call.named and fitted(_nan(call["self"]), call["self"])


TIES = "ties"
UNSORTED = "unsorted-topk"
_CAST = "out-of-range-cast"
_NAN = "nan-bits"
_INFINITY = "infinity"
REPEATED = "repeated-index"
FACTORS = "non-unique-factorization"
_POOLS = "max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d"
_UPSAMPLING = "upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d"
_BATCH_NORMS = "native_batch_norm _native_batch_norm_legit _batch_norm_with_update"
_REDUCTIONS = "sum prod cumsum cumprod nansum"
# argmax, argmin, max and min are absent: they are documented to give the first of equal elements.
_HAZARDS = (
    Hazard(TIES, "sort topk kthvalue median nanmedian mode", _picks_among_equals, (1,)),
    Hazard(TIES, f"cummax cummin {_POOLS}", _first_or_last_wins, (1,)),
    Hazard(UNSORTED, "topk", _unsorted),
    Hazard(_CAST, "_to_copy", lambda a: _out_of_range(a["self"], a.get("dtype"))),
    Hazard(_CAST, "copy", lambda a: _out_of_range(a["src"], a["self"].dtype)),
    Hazard(_CAST, _REDUCTIONS, lambda a: _out_of_range(a["self"], a.get("dtype")), operand="self"),
    Hazard(_NAN, "signbit", lambda a: _nan(a["self"])),
    Hazard(_NAN, "copysign", lambda a: _nan(a["other"])),
    Hazard(_NAN, "view", _reinterprets_nan, operand="self"),
    Hazard(_INFINITY, "convolution", _convolves_infinity),
    Hazard(_INFINITY, "var_mean std_mean", lambda a: _infinite(a["self"]), (1,), "self"),
    Hazard(_INFINITY, "add sub rsub mul div pow reciprocal sqrt exp log", _complex_infinity),
    Hazard(_INFINITY, "_fft_r2c _fft_c2c _fft_c2r", lambda a: _infinite(a["self"]), operand="self"),
    Hazard(_INFINITY, "prod", _complex_infinity, operand="self"),
    Hazard(_INFINITY, "var std var_mean std_mean", _rounding_error_overflows, (0,), "self"),
    Hazard(_INFINITY, "lerp linspace", _infinite_operand),
    Hazard(_INFINITY, _UPSAMPLING, _interpolates_infinity, operand="self"),
    Hazard(_INFINITY, "linspace", lambda a: _union(_nan(torch.as_tensor(x)) for x in _numbers(a))),
    Hazard(_INFINITY, "pow", lambda a: _complex_zero(a["self"])),
    Hazard(_INFINITY, "div", _divides_complex_by_zero),
    Hazard("denormal", "div remainder fmod floor_divide reciprocal rsqrt log log2 log10", _denormal),
    Hazard(_INFINITY, "div", lambda a: _infinite(a["self"]) & _infinite(a["other"])),
    Hazard(_INFINITY, "addcmul", lambda a: _overflows(a["tensor1"] * a["tensor2"], a)),
    Hazard(_INFINITY, "addcdiv", lambda a: _overflows(a["tensor1"] / a["tensor2"], a)),
    Hazard("partial-product", "prod", _leaves_the_range),
    Hazard("integer-power", "pow", _power_overflows),
    Hazard(REPEATED, "index_put _index_put_impl", _repeated_index_put),
    Hazard(REPEATED, "index_copy", _repeated_index_copy),
    Hazard(REPEATED, "scatter", _repeated_scatter),
    Hazard(REPEATED, "put", _repeated_put),
    Hazard(REPEATED, "max_unpool2d max_unpool3d", _repeated_unpool),
    Hazard(FACTORS, "_linalg_svd", lambda a: True, (0, 2)),
    Hazard(FACTORS, "_linalg_eigh", lambda a: True, (1,)),
    Hazard(FACTORS, "linalg_eig linalg_eigvals _linalg_eigvals linalg_qr geqrf", lambda a: True),
    Hazard(FACTORS, "linalg_lu linalg_lu_factor_ex linalg_ldl_factor_ex", lambda a: True),
    Hazard("overlapping-write", EVERY, overlap.contested, (0,)),
    Hazard("overlapping-write", _BATCH_NORMS, overlap.writes_a_second_operand),
)


@functools.cache
def _by_operator(others: tuple[Hazard, ...]) -> dict[str, list[Hazard]]:
    table: dict[str, list[Hazard]] = {}
    for hazard in (*_HAZARDS, *others):
        for name in hazard.operators.split():
            table.setdefault(name, []).append(hazard)
    return table
