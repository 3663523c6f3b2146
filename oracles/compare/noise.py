"""Runs eager as another correct implementation might: each operator that rounds is off by one ulp."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import torch

from torchtrip.oracles.compare import running_sum
from torchtrip.oracles.compare.differences import pieces, with_neighbours
from torchtrip.oracles.compare.exactness import exact_elements
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees


def operator_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These have one right answer. Noise on them would excuse lost writes and dropped casts.
_EXACT = operator_names("""
    clone copy _to_copy to lift_fresh lift_fresh_copy detach alias contiguous set resize resize_as fill zero
    empty empty_like empty_strided new_empty new_empty_strided zeros zeros_like new_zeros ones ones_like
    new_ones full full_like new_full scalar_tensor eye _efficientzerotensor _unsafe_view _reshape_alias
    cat stack repeat repeat_interleave roll flip rot90 tril triu diag diag_embed block_diag
    index index_select gather take masked_select masked_fill masked_scatter index_fill index_copy where
    _unsafe_index embedding select_scatter slice_scatter diagonal_scatter as_strided_scatter
    select_backward slice_backward diagonal_backward threshold_backward hardtanh_backward
    constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d
    replication_pad3d pixel_shuffle pixel_unshuffle channel_shuffle im2col max_unpool2d max_unpool3d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d
    max min amax amin aminmax maximum minimum fmax fmin cummax cummin sort topk kthvalue median nanmedian mode
    unique_dim unique_consecutive _unique2 max_pool2d_with_indices max_pool3d_with_indices
    adaptive_max_pool2d adaptive_max_pool3d
    neg sign signbit copysign relu threshold hardtanh hardshrink clamp clamp_min clamp_max nan_to_num
    native_dropout heaviside nextafter complex conj_physical _conj_physical frexp
    floor ceil trunc round frac floor_divide eq ne lt le gt ge logical_and logical_or logical_xor logical_not
""")
# Exact unless they are asked to accumulate.
_WRITES = operator_names("index_put _index_put_impl _unsafe_index_put put scatter")
# Exact where they take a maximum or a minimum. Their backward then looks for the result among the operands.
_MAY_SELECT = operator_names("""
    linalg_vector_norm norm _cdist_forward _cdist_backward _pdist_forward _pdist_backward
    scatter_reduce index_reduce
""")

# Sums of products: their error follows the size of the terms, however small the result.
_LINEAR = operator_names("""
    add sub rsub sum nansum mean cumsum trace dot vdot mm bmm mv addmm addbmm baddbmm addmv addr addcmul
    addcdiv convolution _convolution conv_tbc _trilinear convolution_backward avg_pool2d avg_pool3d
    _adaptive_avg_pool2d _adaptive_avg_pool3d index_add scatter_add col2im upsample_linear1d
    upsample_bilinear2d upsample_trilinear3d
""")
_INTERPOLATING = operator_names("upsample_linear1d upsample_bilinear2d upsample_trilinear3d")
_REDUCTIONS = operator_names("sum nansum mean")
_VARIANCES = operator_names("var std var_mean std_mean")
_SUBTRACTING = operator_names("sub rsub")
NORMS = operator_names("native_batch_norm _native_batch_norm_legit native_group_norm native_layer_norm")
_FOURIER = operator_names("_fft_r2c _fft_c2c _fft_c2r")
# Their input times a gate, which like any sigmoid or erf may be off by an ulp of 1.
_GATED = operator_names("glu silu gelu mish")

# One correctly rounded step, or a function that libraries compute to a relative error of an ulp.
_ELEMENTARY = operator_names("""
    mul div reciprocal sqrt rsqrt pow exp exp2 log log2 log10 abs prod cumprod leaky_relu _prelu_kernel hypot
    deg2rad rad2deg
""")

# What ordinary networks are made of. None of them jumps, though a quotient has a pole.
CONTINUOUS = _LINEAR | NORMS | operator_names("""
    mul div neg abs exp sqrt rsqrt pow sin cos tanh sigmoid erf relu gelu silu elu mish leaky_relu hardtanh
    hardswish hardsigmoid _softmax _log_softmax _safe_softmax clamp amax maximum minimum var var_mean
    linalg_vector_norm max_pool2d_with_indices _scaled_dot_product_flash_attention_for_cpu
    clone copy cat stack _unsafe_view where masked_fill index index_select embedding constant_pad_nd
""")  # fmt: skip
# In ulps of float32, from which it drops 13 bits.
_TF32_ULP = 2**13
# A kernel that loses more of a sum in a half type must add in float32.
_MOST_HALF_ULPS = 4
_QUANTIZING = ("quantize_per_tensor", "quantize_per_channel")


class Noise(dispatch.TorchDispatchMode):
    def __init__(self, seed: int) -> None:
        super().__init__()
        self._random = torch.Generator().manual_seed(seed)
        # A variance that has lost all its digits may come out negative. Every other run has it do so.
        self._has_negative_variances = bool(seed % 2)
        self.has_shaken = False
        # The largest ulp of the results that it has moved.
        self._coarsest = 0.0
        self.has_moved_a_step = False
        # Whether noise has reached an operator that can turn an ulp into a jump.
        self.has_met_step = False
        # Whether Python has read a value or a size since, so that noise may change more than elements.
        self.has_reached_python = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = dispatch.operator_name(func)
        if self.has_shaken and not (name in CONTINUOUS or dispatch.is_view(func)):
            self.has_met_step |= any(map(is_inexact, trees.tensors(args)))
        self.has_met_step |= kwargs.get("rounding_mode") is not None
        self.has_reached_python |= self.has_shaken and dispatch.shows_values_to_python(func)
        if name in _QUANTIZING and self.has_shaken:
            return self._one_step_off(func(*args, **kwargs), dispatch.named_arguments(func, args, kwargs))
        if not _rounds(func, name, args, kwargs):
            return func(*args, **kwargs)
        # An in-place operator overwrites its operands, so whatever needs them runs first, on copies.
        terms = self._terms(func, name, args, kwargs)
        is_exact = exact_elements(func, args, kwargs, terms)
        terms = _with_running_sums(terms, func, args, kwargs)
        averages = _running_averages(func, name, args, kwargs)
        result = func(*args, **kwargs)
        results = trees.tensors(result)
        for average, inherited in averages:
            self._shake(average, inherited)
        if name in NORMS and self._has_negative_variances:
            _spoil_lost_variances(name, *results)
        for position, tensor in enumerate(results):
            if is_inexact(tensor) and (is_exact is None or not is_exact.all()):
                self.has_shaken, before = True, None if is_exact is None else tensor.clone()
                self._coarsest = max(self._coarsest, torch.finfo(tensor.dtype).eps)
                self._shake(tensor, terms[position] if len(terms) == len(results) else None)
                if is_exact is not None and before is not None:
                    tensor.copy_(torch.where(is_exact, before, tensor))
        return result

    def _one_step_off(self, steps: torch.Tensor, named: dict[str, Any]) -> torch.Tensor:
        """An integer kernel rounds its bias and its scale too, so it may land on the next step."""
        self.has_moved_a_step = True
        moved = steps + torch.randint(-1, 2, steps.shape, generator=self._random).to(steps.device)
        return moved.clamp(named["quant_min"], named["quant_max"]).to(steps.dtype)

    def _terms(self, func: Any, name: str, args: Any, kwargs: Any) -> list[torch.Tensor]:
        """For each result, the size of the intermediate values whose rounding it inherits."""
        if name == "exp" and args[0].dtype in (torch.float32, torch.float64):
            # As 2 ** (x * log2(e)), it inherits the rounding of that product.
            return [_finite(args[0].exp() * (args[0] / 8))]
        if name in _ELEMENTARY:
            return []
        try:
            if name in _INTERPOLATING:
                return [_interpolation_terms(func, args, kwargs)]
            if name in _LINEAR:
                ulp = _TF32_ULP if _is_in_tf32(name, args[0]) else 1
                return [sums * ulp for sums in _sum_of_magnitudes(func, name, args, kwargs)]
            if name in _FOURIER:
                return [_butterfly_terms(func(*args, **kwargs), args[1])]
            terms = self._conditioning(func, args, kwargs)
            if name in NORMS:
                terms = list(map(torch.maximum, terms, _one_pass_statistics(func, name, args, kwargs)))
            elif name in _VARIANCES:
                variance = trees.tensors(func(*args, **kwargs))[0]
                # Half types add up in float32.
                if variance.element_size() > 2:
                    terms[0] = torch.maximum(terms[0], _as_running_sum(_finite(variance), args[0]))
            elif name == "_softmax_backward_data":
                # Fused attention takes this sum from its own output, which may be of a half type.
                gradient, weights, dim = args[:3]
                total = _finite(gradient * weights).sum(dim, keepdim=True)
                coarser = self._coarsest / torch.finfo(weights.dtype).eps
                terms = [torch.maximum(terms[0], _finite(weights) * total * coarser)]
            elif name == "upsample_bicubic2d":
                terms = [torch.maximum(terms[0], _interpolation_terms(func, args, kwargs).abs())]
            elif name in _GATED:
                gated = (
                    args[0].chunk(2, *args[1:] or [kwargs.get("dim", -1)])[0] if name == "glu" else args[0]
                )
                # Half types work out the gate in float32.
                finer = min(1.0, torch.finfo(torch.float32).eps / torch.finfo(gated.dtype).eps)
                terms = [torch.maximum(terms[0], _finite(gated) * finer)]
            return terms
        except (RuntimeError, IndexError):
            # The changed operands left the operator's domain. The noise then follows the result alone.
            return []

    def _conditioning(self, func: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
        """A formula of several steps, such as a norm or an activation, is only backward stable.

        It gives the right result for operands an ulp away, to an ulp of its terms. Those are about 1
        (as in `1 + erf(x)` or `exp(x) - 1`) and, where the result cancels, about as large as its neighbours.
        """

        def nudged(tensor: torch.Tensor) -> torch.Tensor:
            copy = tensor.clone()
            if is_inexact(copy):
                self._shake(copy, None)
            return copy

        runs = [trees.map_tensors(change, (args, kwargs)) for change in (torch.clone, nudged)]
        plain, moved = (trees.tensors(func(*positional, **named)) for positional, named in runs)
        terms = []
        for first, second in zip(plain, moved, strict=True):
            if not is_inexact(first) or first.shape != second.shape:
                terms.append(torch.zeros(()))
                continue
            response = _finite(first - second).div_(torch.finfo(first.dtype).eps)
            if not dispatch.is_pointwise(func):
                response = with_neighbours(response.add_(_finite(first)))
            terms.append(response.add_(1.0))
        return terms

    def _shake(self, tensor: torch.Tensor, terms: torch.Tensor | None) -> None:
        has_terms = terms is not None and terms.shape == tensor.shape
        for piece, sizes in pieces(tensor, terms if terms is not None and has_terms else tensor):
            self._shake_piece(piece, sizes, may_cancel=terms is not None)

    def _shake_piece(self, tensor: torch.Tensor, terms: torch.Tensor, may_cancel: bool) -> None:
        wide = _widened(tensor)
        size = torch.maximum(_finite(wide), _finite(terms))
        shape = (*tensor.shape, 2) if tensor.is_complex() else tensor.shape
        signs = torch.randint(0, 2, shape, generator=self._random, dtype=torch.float64).sub_(0.5)
        signs = (torch.view_as_complex(signs) if tensor.is_complex() else signs).to(tensor.device)
        moved = torch.addcmul(wide, signs, size, value=2 * torch.finfo(tensor.dtype).eps)
        if may_cancel and not tensor.is_complex():
            # A sum that has cancelled down to its own error may have either sign, or be exactly zero.
            vanishes = torch.randint(0, 3, shape, generator=self._random).to(tensor.device) == 0
            moved.masked_fill_(vanishes & (wide.abs() <= size * (2 * torch.finfo(tensor.dtype).eps)), 0.0)
        # Adding zero would turn -0.0 into 0.0.
        tensor.copy_(torch.where(size.bool(), moved, wide))


def _rounds(func: Any, name: str, args: Any, kwargs: Any) -> bool:
    if name in _WRITES:
        named = dispatch.named_arguments(func, args, kwargs)
        return bool(named.get("accumulate") or named.get("reduce"))
    if name in _MAY_SELECT and _selects(dispatch.named_arguments(func, args, kwargs)):
        return False
    if name == "abs":
        return bool(args[0].is_complex())
    if name == "round":
        return bool(kwargs.get("decimals"))
    exact = name in _EXACT or name.endswith("_copy") or dispatch.is_view(func)
    return (
        not (exact or dispatch.draws_random_numbers(func, args, kwargs))
        and kwargs.get("rounding_mode") is None
    )


def _selects(named: dict[str, Any]) -> bool:
    is_real = not any(map(torch.is_complex, trees.tensors(named)))
    power = named.get("ord", named.get("p"))
    return is_real and (named.get("reduce") in ("amax", "amin") or power in (math.inf, -math.inf))


def _is_in_tf32(name: str, operand: Any) -> bool:
    """Whether a GPU may round the factors so. For convolutions that is torch's default."""
    if not (isinstance(operand, torch.Tensor) and operand.is_cuda and operand.dtype == torch.float32):
        return False
    if "conv" in name:
        return bool(torch.backends.cudnn.allow_tf32)
    return name.endswith("mm") and bool(torch.backends.cuda.matmul.allow_tf32)


def _sum_of_magnitudes(func: Any, name: str, args: Any, kwargs: Any) -> list[torch.Tensor]:
    def magnitude(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.abs().to(tensor.dtype) if is_inexact(tensor) else tensor.clone()

    args, kwargs = trees.map_tensors(magnitude, (args, kwargs))
    kwargs = {
        key: abs(value) if key in ("alpha", "beta", "value") else value for key, value in kwargs.items()
    }
    if name in ("add", *_SUBTRACTING) and isinstance(args[1], int | float):
        args = (args[0], abs(args[1]), *args[2:])
    if name in _SUBTRACTING and len(args) == 2:
        kwargs["alpha"] = -kwargs.get("alpha", 1)
    sums = trees.tensors(func(*args, **kwargs))
    if name in _REDUCTIONS and is_inexact(sums[0]):
        return [_as_running_sum(sums[0], args[0])]
    if name == "cumsum" and sums[0].dtype == torch.float32:
        # Eager keeps this sum in float64.
        lengths = torch.ones_like(sums[0]).cumsum(args[1])
        return [sums[0] * (lengths.sqrt() / 2).clamp(min=1)]
    return sums


def _with_running_sums(terms: list[torch.Tensor], func: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
    try:
        errors = running_sum.errors(func, args, kwargs) if terms else []
        # Half of it, since a difference may be some times the noise.
        lost = (error / (2 * torch.finfo(torch.float32).eps) for error in errors)
        return [torch.maximum(own, more) for own, more in zip(terms, lost, strict=True)]
    except (RuntimeError, ValueError, TypeError):
        # It has no long sum, or operands that its decomposition does not take.
        return terms


def _as_running_sum(sums: torch.Tensor, operand: torch.Tensor) -> torch.Tensor:
    """Eager adds in pairs. A kernel that keeps one running sum loses about the root of its length."""
    ulps = max(1.0, math.sqrt(operand.numel() / max(1, sums.numel())) / 2)
    return sums * (min(ulps, _MOST_HALF_ULPS) if sums.element_size() < 4 else ulps)


def _interpolation_terms(func: Any, args: Any, kwargs: Any) -> torch.Tensor:
    """The weights come from a position in the input. Where that rounds, the result moves along the slope."""
    x, shape = args[0], func(*args, **kwargs).shape
    if not is_inexact(x):
        return torch.zeros(())
    named = dispatch.named_arguments(func, args, kwargs)
    ends = int(named["align_corners"])
    # Half types work out positions in float32.
    finer = min(1.0, torch.finfo(torch.float32).eps / torch.finfo(x.dtype).eps)
    terms = _finite(x)
    for dim in range(2, x.dim()):
        scale = None if ends else named.get("scales") or named.get(f"scales_{'dhw'[dim - x.dim()]}")
        step = 1 / Fraction(scale) if scale else Fraction(x.size(dim) - ends, max(1, shape[dim] - ends))
        if step.denominator.bit_count() > 1:
            line = x.movedim(dim, -1)
            steps = _finite(line.diff(prepend=line[..., :1], append=line[..., -1:]))
            slopes = torch.maximum(steps[..., 1:], steps[..., :-1])
            terms += (slopes * torch.arange(x.size(dim), device=x.device) * finer).movedim(-1, dim)
    spread: torch.Tensor = func(terms, *args[1:], **kwargs)
    return spread


def _butterfly_terms(result: torch.Tensor, dims: list[int]) -> torch.Tensor:
    """Each of an FFT's log n rounds mixes the largest term into every element."""
    rounds = math.log2(2 * math.prod(result.size(dim) for dim in dims))
    return (_finite(result).amax(dims, keepdim=True) * rounds).expand(result.shape)


def _one_pass_statistics(func: Any, name: str, args: Any, kwargs: Any) -> list[torch.Tensor]:
    """The terms of a norm's output, mean and inverse deviation.

    Kernels commonly take the variance as E[x²] - E[x]², which loses (mean / deviation)² ulps, and the mean
    as a running sum, which loses the root of its length.
    """
    args, kwargs = trees.map_tensors(torch.clone, (args, kwargs))
    # The error is in the scaled term, which a bias may cancel.
    bias = 3 if name == "native_layer_norm" else 2
    args = (*args[:bias], None, *args[bias + 1 :])
    output, mean, inverse_deviation = func(*args, **kwargs)
    if not mean.numel():
        # It used running statistics.
        return [torch.zeros(())] * 3
    statistics = [torch.zeros(()), _finite(mean * inverse_deviation) ** 2 * _finite(inverse_deviation)]
    offset = _offsets(name, output, mean, inverse_deviation)
    return [offset**2 * _finite(output) + offset * (output.numel() / mean.numel()) ** 0.5, *statistics]


def _running_averages(
    func: Any, name: str, args: Any, kwargs: Any
) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Batch norm's, which it updates and does not return, with the terms that may cancel in each."""
    named = dispatch.named_arguments(func, args, kwargs) if "batch_norm" in name else {}
    if "momentum" not in named or not (named.get("training") or name.endswith("with_update")):
        return []
    mean = _finite(named["input"]).movedim(1, 0).flatten(1).mean(1) * abs(named["momentum"])
    pairs = (named.get("running_mean"), mean), (named.get("running_var"), 0)
    return [(x, _finite(x) + batch) for x, batch in pairs if x is not None and is_inexact(x)]


def _spoil_lost_variances(
    name: str, output: torch.Tensor, mean: torch.Tensor, inverse_deviation: torch.Tensor
) -> None:
    if is_inexact(output) and mean.numel():
        # Half types keep their statistics in float32.
        eps = torch.finfo(torch.promote_types(output.dtype, torch.float32)).eps
        output.masked_fill_(_offsets(name, output, mean, inverse_deviation) ** 2 * eps > 1, math.nan)


def _offsets(
    name: str, output: torch.Tensor, mean: torch.Tensor, inverse_deviation: torch.Tensor
) -> torch.Tensor:
    """How many deviations each element's mean is from zero, in a shape that broadcasts to the output's."""
    offset = _finite(mean * inverse_deviation)
    if name == "native_group_norm":
        offset = offset.repeat_interleave(output.size(1) // offset.size(1), 1)
    elif name != "native_layer_norm":
        offset = offset[None]
    return offset.reshape(*offset.shape, *[1] * (output.dim() - offset.dim()))


def is_inexact(tensor: torch.Tensor) -> bool:
    inexact = tensor.is_floating_point() or tensor.is_complex()
    writable = dispatch.is_in_memory(tensor) and tensor.numel() > 0
    return (
        inexact and writable and all(s or n == 1 for s, n in zip(tensor.stride(), tensor.shape, strict=True))
    )


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.complex128) if tensor.is_complex() else tensor.double()


def _finite(tensor: torch.Tensor) -> torch.Tensor:
    sizes = _widened(tensor).abs() if tensor.is_complex() else tensor.to(torch.float64, copy=True).abs_()
    return sizes.nan_to_num_(0.0, 0.0, 0.0)
