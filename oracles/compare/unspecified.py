"""Follows the values that torch leaves unspecified, from the operator that makes them to the outputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Hazard:
    reason: str
    operators: str
    # Whether this very call is unspecified, judged by its arguments before it runs.
    applies: Callable[[Arguments], bool]
    # The results that are then unspecified; None for all.
    results: tuple[int, ...] | None = None


def _has_ties(values: torch.Tensor, dim: int | None) -> bool:
    if values.dim() == 0 or values.numel() == 0:
        return False
    ordered = values.sort(-1 if dim is None else dim).values.movedim(-1 if dim is None else dim, -1)
    left, right = ordered[..., :-1], ordered[..., 1:]
    return bool(((left == right) | (left.isnan() & right.isnan())).any())


def _ties_along_dim(named: Arguments) -> bool:
    return not named.get("stable") and _has_ties(named["self"], named.get("dim"))


def _ties_in_planes(named: Arguments) -> bool:
    return _has_ties(named["self"].flatten(-2), -1)


def _out_of_range(source: Any, dtype: torch.dtype | None) -> bool:
    if dtype is None or dtype.is_floating_point or dtype.is_complex or dtype == torch.bool:
        return False
    if isinstance(source, float):
        source = torch.tensor(source, dtype=torch.float64)
    if not isinstance(source, torch.Tensor) or not (source.is_floating_point() or source.is_complex()):
        return False
    whole, info = source.real.double().trunc(), torch.iinfo(dtype)
    return not bool(((whole >= float(info.min)) & (whole < float(info.max) + 1)).all())


def _has_nan(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and bool(value.isnan().any())


def _convolves_infinity(named: Arguments) -> bool:
    """One kernel multiplies by the zeros of padding and strides, and another skips them."""
    inserts_zeros = named["transposed"] or any(named["padding"])
    return bool(inserts_zeros and not named["weight"].isfinite().all())


def _has_complex_infinity(named: Arguments) -> bool:
    """Which part becomes NaN depends on whether a kernel multiplies by 1 + 0j."""
    tensors = trees.tensors(named)
    is_complex = any(isinstance(value, complex) for value in named.values()) or any(
        map(torch.is_complex, tensors)
    )
    return is_complex and any(map(_has_non_finite, tensors))


def _overflows(product: torch.Tensor, named: Arguments) -> bool:
    """A kernel that applies a small `value` first stays finite."""
    return bool(abs(named["value"]) < 1 and product.isinf().any())


def _leaves_the_range(named: Arguments) -> bool:
    """Whether the small or the large factors of one product do, and the others would bring it back."""
    factors = named["self"]
    dtype, dim = named.get("dtype") or factors.dtype, named.get("dim")
    if not (dtype.is_floating_point and factors.is_floating_point() and _is_dense_data(factors)):
        return False
    lowest, highest = math.log(torch.finfo(dtype).tiny), math.log(torch.finfo(dtype).max)
    logs = factors.double().abs().log()
    finite, whole = logs.nan_to_num(0.0, 0.0, 0.0), logs.sum(dim)
    underflows = (finite.clamp(max=0).sum(dim) < lowest) & (whole >= lowest)
    overflows = (finite.clamp(min=0).sum(dim) > highest) & (whole <= highest)
    return bool((underflows | overflows).any())


def _rounding_error_overflows(named: Arguments) -> bool:
    """The mean may be an ulp off, and a kernel that squares that in the tensor's own dtype overflows."""
    values = named["self"]
    if not (values.is_floating_point() and _is_dense_data(values)):
        return False
    info = torch.finfo(values.dtype)
    return bool((values.abs() * info.eps > math.sqrt(info.max)).any())


def _power_overflows(named: Arguments) -> bool:
    """Narrower integers are computed as `int`, and then wrap in one defined way."""
    operands = named["self"], named["exponent"]
    dtype = torch.result_type(*operands)
    if dtype not in (torch.int32, torch.int64) or not all(map(_is_dense_data, trees.tensors(operands))):
        return False
    base, exponent = (torch.as_tensor(operand).double() for operand in operands)
    return _out_of_range(torch.where(exponent > 1, base**exponent, 0), dtype)


def _is_dense_data(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_meta


def _divides_complex_by_zero(named: Arguments) -> bool:
    """Each formula for the quotient gives its own mix of infinities and NaNs."""
    return torch.result_type(named["self"], named["other"]).is_complex and _scales_without_bound("div", named)


def _is_complex_zero(base: Any) -> bool:
    """Its power goes through an infinite logarithm."""
    return isinstance(base, torch.Tensor) and base.is_complex() and bool((base == 0).any())


def _repeats(index: torch.Tensor, size: int, dim: int | None = None) -> bool:
    return _has_ties((index if dim is not None else index.flatten()) % max(size, 1), dim)


def _repeated_index(named: Arguments) -> bool:
    target = named["self"]
    return _repeats(named["index"], target.size(named["dim"]) if target.dim() else 1)


def _repeated_scatter(named: Arguments) -> bool:
    return "src" in named and not named.get("reduce") and _has_ties(named["index"], named["dim"])


def _repeated_put(named: Arguments) -> bool:
    if named.get("accumulate") or named["values"].numel() <= 1:
        return False
    target = named["self"]
    positions = torch.arange(target.numel()).reshape(target.shape)
    return _has_ties(positions[tuple(slice(None) if i is None else i for i in named["indices"])].flatten(), 0)


def _has_infinity(named: Arguments) -> bool:
    return any(_is_infinite(value).any() for value in _numbers(named))


def _is_infinite(value: Any) -> torch.Tensor:
    return (
        value.to_dense().isinf() if isinstance(value, torch.Tensor) else torch.tensor(abs(value) == math.inf)
    )


def _scales_without_bound(name: str, named: Arguments) -> bool:
    if name not in ("mul", "div"):
        return False
    other = named["other"]
    if isinstance(other, float):
        # A number is infinite or zero as soon as it is so in the dtype that it meets.
        other = torch.tensor(other, dtype=torch.float64).to(torch.result_type(named["self"], other))
    if name == "div":
        return bool(torch.as_tensor(other == 0).any())
    return _has_infinity(named) or _has_infinity({"other": other})


def _has_denormal(named: Arguments) -> bool:
    """In float32, which a number meets unless a tensor is wider."""
    values = [torch.as_tensor(value) for value in _numbers(named)]
    is_wide = any(tensor.dtype == torch.float64 for tensor in trees.tensors(named))
    return not is_wide and any(((v != 0) & (v.abs() < torch.finfo(torch.float32).tiny)).any() for v in values)


def _numbers(named: Arguments) -> list[float | torch.Tensor]:
    """The floats among the arguments."""
    tensors = [t for t in trees.tensors(named) if t.is_floating_point() and t.layout == torch.strided]
    return [*tensors, *(value for value in named.values() if isinstance(value, float))]


_TIES = "ties"
_CAST = "out-of-range-cast"
_NAN = "nan-bits"
_INFINITY = "infinity"
_REPEATED = "repeated-index"
_INTERPOLATIONS = (
    "lerp linspace upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d"
)
_FACTORS = "non-unique-factorization"
# argmax, argmin, max and min are absent: they are documented to give the first of equal elements.
_HAZARDS = (
    Hazard(_TIES, "sort topk kthvalue median nanmedian mode cummax cummin", _ties_along_dim, (1,)),
    Hazard(_TIES, "max_pool2d_with_indices max_pool3d_with_indices", _ties_in_planes, (1,)),
    Hazard(_TIES, "adaptive_max_pool2d adaptive_max_pool3d", _ties_in_planes, (1,)),
    Hazard("unsorted-topk", "topk", lambda a: a.get("sorted") is False and a["k"] > 1),
    Hazard(_CAST, "_to_copy", lambda a: _out_of_range(a["self"], a.get("dtype"))),
    Hazard(_CAST, "copy", lambda a: _out_of_range(a["src"], a["self"].dtype)),
    Hazard(_CAST, "sum prod cumsum cumprod nansum", lambda a: _out_of_range(a["self"], a.get("dtype"))),
    Hazard(_NAN, "signbit", lambda a: _has_nan(a["self"])),
    Hazard(_NAN, "copysign", lambda a: _has_nan(a["other"])),
    Hazard(_NAN, "view", lambda a: "dtype" in a and _has_nan(a["self"])),
    Hazard(_INFINITY, "convolution", _convolves_infinity),
    Hazard(_INFINITY, "var_mean std_mean", lambda a: bool(a["self"].isinf().any()), (1,)),
    Hazard(_INFINITY, "add sub rsub mul div pow reciprocal sqrt exp log prod", _has_complex_infinity),
    Hazard(_INFINITY, "var std var_mean std_mean", _rounding_error_overflows, (0,)),
    Hazard(_INFINITY, _INTERPOLATIONS, _has_infinity),
    Hazard(_INFINITY, "linspace", lambda a: any(_has_nan(torch.as_tensor(value)) for value in _numbers(a))),
    Hazard(_INFINITY, "pow", lambda a: _is_complex_zero(a["self"])),
    Hazard(_INFINITY, "div", _divides_complex_by_zero),
    Hazard("denormal", "div remainder fmod floor_divide reciprocal rsqrt log log2 log10", _has_denormal),
    Hazard(_INFINITY, "div", lambda a: bool((_is_infinite(a["self"]) & _is_infinite(a["other"])).any())),
    Hazard(_INFINITY, "addcmul", lambda a: _overflows(a["tensor1"] * a["tensor2"], a)),
    Hazard(_INFINITY, "addcdiv", lambda a: _overflows(a["tensor1"] / a["tensor2"], a)),
    Hazard("partial-product", "prod", _leaves_the_range),
    Hazard("integer-power", "pow", _power_overflows),
    Hazard(_REPEATED, "index_put _index_put_impl", _repeated_put),
    Hazard(_REPEATED, "index_copy", _repeated_index),
    Hazard(_REPEATED, "scatter", _repeated_scatter),
    Hazard(_REPEATED, "put", lambda a: not a.get("accumulate") and _repeats(a["index"], a["self"].numel())),
    Hazard(_REPEATED, "max_unpool2d max_unpool3d", lambda a: _has_ties(a["indices"].flatten(-2), -1)),
    Hazard(_FACTORS, "_linalg_svd", lambda a: True, (0, 2)),
    Hazard(_FACTORS, "_linalg_eigh", lambda a: True, (1,)),
    Hazard(_FACTORS, "linalg_eig linalg_eigvals _linalg_eigvals linalg_qr geqrf", lambda a: True),
    Hazard(_FACTORS, "linalg_lu linalg_lu_factor_ex linalg_ldl_factor_ex", lambda a: True),
)
_HAZARDS_BY_OPERATOR: dict[str, list[Hazard]] = {}
for _hazard in _HAZARDS:
    for _operator in _hazard.operators.split():
        _HAZARDS_BY_OPERATOR.setdefault(_operator, []).append(_hazard)

# These read only the shape of their first argument, or overwrite it.
_SHAPE_ONLY = frozenset(
    ["zeros_like", "ones_like", "full_like", "empty_like", "new_zeros", "new_ones", "new_full", "new_empty"]
)
_FOLDABLE = frozenset(("add", "sub", "mul", "div", "native_batch_norm"))
_OVERWRITING = frozenset(("copy", "fill", "zero"))


@dataclass(frozen=True)
class Unspecified:
    """Stands in an observation for a tensor that has no single right value."""

    reason: str


class Taint(dispatch.TorchDispatchMode):
    """Marks whole storages, so that every view of an unspecified value is unspecified too."""

    def __init__(self) -> None:
        super().__init__()
        # The tensor is kept so that its address is not used again.
        self._marked: dict[int, tuple[str, torch.Tensor]] = {}
        # The results of convolutions, into whose weights a compiler may fold a later factor.
        self._weighted: dict[int, torch.Tensor] = {}
        # Set once Python has read an unspecified value or size, after which any branch may differ.
        self.escaped: str | None = None
        self.saw_non_finite = False

    def mark_of(self, tensor: torch.Tensor) -> Unspecified | None:
        reason = self._reason(tensor)
        return Unspecified(reason) if reason else None

    def _reason(self, tensor: torch.Tensor) -> str | None:
        return self._marked.get(dispatch.storage_id(tensor), (None,))[0]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = dispatch.operator_name(func)
        named = dispatch.named_arguments(func, args, kwargs)
        overwrites = name in _OVERWRITING
        read = trees.tensors((args[1:] if overwrites or name in _SHAPE_ONLY else args, kwargs))
        inherited = next(filter(None, map(self._reason, read)), self.escaped)
        if dispatch.draws_random_numbers(func, args, kwargs):
            inherited = "random"
        is_weighted = any(dispatch.storage_id(tensor) in self._weighted for tensor in read)
        if is_weighted and _scales_without_bound(name, named):
            inherited = inherited or _INFINITY
        hazards = [hazard for hazard in _HAZARDS_BY_OPERATOR.get(name, ()) if hazard.applies(named)]
        result = func(*args, **kwargs)
        if name.startswith(("empty", "new_empty")) and result.layout == torch.strided:
            # Stale memory may hold a NaN, which would make the verdict a matter of luck.
            result.zero_()
        results = trees.tensors(result)
        if name == "convolution" or (is_weighted and name in _FOLDABLE):
            self._weighted[dispatch.storage_id(results[0])] = results[0]
        if inherited and (
            isinstance(result, bool | int | float | complex) or dispatch.has_dynamic_shape(func, args)
        ):
            self.escaped = inherited
        if dispatch.is_view(func) and not hazards:
            return result
        for position, tensor in enumerate((*results, *dispatch.written_arguments(func, named))):
            own = (h.reason for h in hazards if h.results is None or position in h.results)
            self._set(tensor, next(own, inherited), overwrites)
        if not self.saw_non_finite:
            self.saw_non_finite = any(map(_has_non_finite, (*read, *results)))
        return result

    def _set(self, tensor: torch.Tensor, reason: str | None, overwrites: bool) -> None:
        storage = dispatch.storage_id(tensor)
        if storage and reason:
            self._marked[storage] = reason, tensor
        elif storage and overwrites and tensor.nbytes == tensor.untyped_storage().nbytes():
            self._marked.pop(storage, None)


def _has_non_finite(tensor: torch.Tensor) -> bool:
    inexact = tensor.is_floating_point() or tensor.is_complex()
    return inexact and tensor.layout == torch.strided and not bool(tensor.isfinite().all())


class Garbage(dispatch.TorchDispatchMode):
    """Fills uninitialized memory with `value`. Two runs with different values show what depends on it."""

    def __init__(self, value: int) -> None:
        super().__init__()
        self._value = value

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = dispatch.operator_name(func)
        held = (
            args[0].untyped_storage().nbytes() // args[0].element_size() if name.startswith("resize") else 0
        )
        result = func(*args, **(kwargs or {}))
        if name.startswith(("empty", "new_empty", "resize")) and result.layout == torch.strided:
            total = result.untyped_storage().nbytes() // result.element_size()
            result.as_strided((max(total - held, 0),), (1,), min(held, total)).fill_(self._value)
        return result
