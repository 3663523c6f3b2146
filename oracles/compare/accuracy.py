"""Judges a large case by one run in float64, where reruns with noise would cost many times the check."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compare import differences
from torchtrip.oracles.compare.differences import Difference, pieces
from torchtrip.oracles.compare.noise import CONTINUOUS, NORMS, operator_names
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees
from torchtrip.oracles.types.mismatch import Where

# A path's mean distance from float64, in units of eager's. Correct runtimes are at 1 to 3.
_AS_ACCURATE, _LESS_ACCURATE = 4, 8
# A mean of fewer elements than this may be small by luck, and so it takes this many times more.
_FEW, _LUCK = 64, 16
# The worst of millions of errors is about 8 times the typical one.
_TAIL = 8 * _AS_ACCURATE
# An element that is this many times further off than the worst of all runs is wrong, whatever the mean is.
_FAR = 16
# Total errors within this factor of each other count as the same.
_STEADY = 1.3
# However far the model amplifies rounding, an error of more than this share of a value is left to the search.
_MOST_AMPLIFIED = 1e-2
# With fewer rows than this, a column's mean error is chance. This many columns give a row's median.
_ROWS, _COLUMNS = 16, 256
# A running sum of n terms is off by about this many ulps, times the root of n.
_RUNNING_SUM = 0.2
# A later call may differ this many times more than one that float64 has shown to be right: in the mean, and
# in its worst element, which varies much more.
_MEAN_AS_BEFORE, _WORST_AS_BEFORE = 2, 8
# The largest mean and worst difference, relative to the values, that later calls are allowed in that way.
_MOST_LEARNED = 3e-5, 1e-3
_MASKING = 1e9

# These read only the shape of a tensor, or keep its values as they are.
_HARMLESS = operator_names("""
    zeros_like ones_like full_like new_zeros new_ones new_full fill zero repeat flip roll tril triu gather
    _native_batch_norm_legit_no_training upsample_nearest2d pixel_shuffle reflection_pad2d softplus
""")
# By the operator, the position of the operand that tells how long its sums are.
_PRODUCTS = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1, "convolution": 1}
_SUMS = operator_names("sum nansum mean cumsum var var_mean linalg_vector_norm")
# Beyond these, a running sum or a one-pass variance is correct and still much less accurate than eager.
_LONGEST_SUM, _MOST_DEVIATIONS = 8192, 4


class Accuracy:
    """How far eager and a path are from the result in float64."""

    def __init__(self, difference: Difference, exact: torch.Tensor) -> None:
        self._wanted, given = difference.expected.contiguous(), difference.actual.contiguous()
        self._eager = torch.empty(exact.shape, dtype=torch.float32)
        self._path = torch.empty_like(self._eager)
        eager = path = size = 0.0
        for ours, theirs, wanted, actual, truth in pieces(
            self._eager, self._path, self._wanted, given, exact.contiguous()
        ):
            is_open = ~(wanted.isfinite() & truth.isfinite())
            ours.copy_(truth - wanted).abs_().masked_fill_(is_open, 0)
            theirs.copy_(truth - actual).abs_().nan_to_num_(torch.inf, torch.inf).masked_fill_(is_open, -1)
            eager, path = eager + float(ours.sum()), path + float(theirs.clamp(min=0).sum())
            # Padding is the same on all sides, and lends nothing.
            size += float(truth.abs().masked_fill_(is_open | (wanted == actual), 0).sum())
        self._eps = torch.finfo(self._wanted.dtype).eps
        self._exact, self._path_sum = exact, path
        # The total error of eager, and then of each rerun.
        self._sums = [max(eager, size * self._eps / 2, 1e-300)]

    @property
    def _ratio(self) -> float:
        return self._path_sum / max(self._sums)

    def add_run(self, result: torch.Tensor) -> None:
        """A run under `RunningSums`. That is the least accurate that a kernel may be, so it counts half."""
        error = (self._exact - result).abs_().float().nan_to_num_(0, 0, 0).div_(2)
        self._sums.append(float(error.sum()))
        torch.maximum(self._eager, error, out=self._eager)

    def rounded(self, close_ulps: int, least_size: float) -> torch.Tensor:
        """The elements that are as accurate as eager's beside them, and within `close_ulps` too."""
        if self._ratio > _AS_ACCURATE:
            return torch.tensor(False)
        room = differences.typical(self._eager, self._eager > 0).mul_(_TAIL)
        least = max(differences.median(self._wanted, torch.abs), least_size)
        for piece, own, wanted in pieces(room, self._eager, self._wanted):
            most = wanted.abs().float().clamp_(min=least).mul_(close_ulps * self._eps)
            torch.minimum(piece.add_(own, alpha=_AS_ACCURATE), most, out=piece)
        return (self._path <= room) & (self._path >= 0)

    def amplified(self) -> torch.Tensor:
        """The elements that are as accurate as eager's in their row, as for a token that is hard to place."""
        if self._ratio > _AS_ACCURATE or not self._eager.dim():
            return torch.tensor(False)
        rows = self._eager.view(-1, self._eager.size(-1))
        # A channel with large values has large errors in every row, and lends them to no other.
        columns = rows.mean(0).clamp_(min=1e-30) if len(rows) >= _ROWS else rows.new_ones(rows.size(1))
        step = len(columns) // _COLUMNS | 1
        room = (rows[:, ::step] / columns[::step]).median(1, keepdim=True).values.mul_(_TAIL) * columns
        room = room.add_(rows, alpha=_AS_ACCURATE).view(self._eager.shape)
        sizes = self._wanted.abs().clamp_(min=differences.median(self._wanted, torch.abs))
        return (self._path <= torch.minimum(room, sizes.mul_(_MOST_AMPLIFIED))) & (self._path >= 0)

    def too_far(self, close_ulps: int, least_size: float) -> torch.Tensor:
        """The elements that rounding does not explain, if the program is smooth."""
        worst = float(self._eager.max())
        own, *reruns = self._sums
        # Reruns that agree leave no room for chance, so what is beyond them is held to eager's own error.
        is_beyond = self._ratio > _AS_ACCURATE and max(reruns) < _STEADY * min(reruns)
        ratio = self._path_sum / own if is_beyond else self._ratio
        if ratio > _LESS_ACCURATE * (_LUCK if self._path.numel() < _FEW else 1):
            return self._path > _AS_ACCURATE * max(self._sums) / self._path.numel()
        size = max(differences.median(self._wanted, torch.abs), least_size)
        return self._path > max(_FAR * worst, close_ulps * size * self._eps)


@dataclass(frozen=True)
class Spread:
    """How far a path's tensor is from eager's, relative to the size of each element or of its neighbours."""

    mean: float = 0.0
    worst: float = 0.0

    @classmethod
    def of(cls, difference: Difference) -> Spread:
        wanted, differs = difference.expected, difference.expected != difference.actual
        # Masked scores have no size to lend.
        sizes = (sizes := wanted.abs()).masked_fill_(~(sizes < _MASKING), 0)
        torch.maximum(sizes, differences.typical(sizes, sizes > 0), out=sizes)
        gaps = (wanted - difference.actual).abs_().div_(sizes).masked_fill_(~differs, 0)
        return cls(float(gaps.sum() / differs.sum()), float(gaps.max()))

    def is_like(self, known: Spread) -> bool:
        return self.mean <= _MEAN_AS_BEFORE * known.mean and self.worst <= _WORST_AS_BEFORE * known.worst

    def join(self, other: Spread) -> Spread:
        pairs = zip((self.mean, self.worst), (other.mean, other.worst), _MOST_LEARNED, strict=True)
        return Spread(*(min(max(first, second), most) for first, second, most in pairs))


def family_of(key: Where) -> Where:
    """The same for the tensors that a cache has for each layer."""
    return tuple(step for at, step in enumerate(key) if at < 2 or not isinstance(step, int))


class RunningSums(dispatch.TorchDispatchMode):
    """Gives each matrix product and convolution the error of a kernel that keeps one running sum.

    It also notes whether such runs and float64 show all that rounding can do: no step, draw or tie.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._random = torch.Generator().manual_seed(seed)
        self.is_smooth, self.has_drawn = True, False
        # The memory of floats that come from no weight and no input, as masks and tables of positions do.
        self._constant: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        results, floats = trees.tensors(result), list(filter(_is_float, trees.tensors((args, kwargs))))
        is_constant = all(dispatch.storage_id(x) in self._constant for x in floats)
        (self._constant.update if is_constant else self._constant.difference_update)(
            map(dispatch.storage_id, results)
        )
        self.has_drawn |= dispatch.draws_random_numbers(func, args, kwargs)
        if self.is_smooth:
            self.is_smooth = _is_smooth(func, args, kwargs, results, is_constant)
        if (terms := _terms(dispatch.operator_name(func), args)) and result.dtype == torch.float32:
            noise = torch.empty_like(result, device="cpu").normal_(generator=self._random).to(result.device)
            result.addcmul_(
                noise, result.clone(), value=_RUNNING_SUM * terms**0.5 * torch.finfo(result.dtype).eps
            )
        return result


def _is_float(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _terms(name: str, args: Any) -> int:
    """How many products each element of the result adds up. 0 for an operator that is no such sum."""
    if name not in _PRODUCTS or not all(x.layout == torch.strided for x in trees.tensors(args)):
        return 0
    operand = args[_PRODUCTS[name]]
    return int(operand.shape[1:].numel() if name == "convolution" else operand.size(-1))


def _is_smooth(
    func: Any, args: Any, kwargs: dict[str, Any], results: list[torch.Tensor], is_constant: bool
) -> bool:
    name = dispatch.operator_name(func)
    if dispatch.draws_random_numbers(func, args, kwargs) or kwargs.get("rounding_mode"):
        return False
    if "empty" in name or name.startswith("resize"):
        return not results[0].numel()
    floats = list(filter(_is_float, trees.tensors(args)))
    if is_constant:
        return name not in ("sort", "topk", "index_put", "scatter")
    if name in NORMS and results[1].numel():
        deviations = float((results[1] * results[2]).abs().max())
        return deviations < _MOST_DEVIATIONS and results[0].numel() <= _LONGEST_SUM * results[1].numel()
    if name in _SUMS and (name == "cumsum" or floats[0].numel() > _LONGEST_SUM * results[0].numel()):
        return False
    if name == "_to_copy":
        return results[0].dtype == floats[0].dtype
    return name in CONTINUOUS or name in _HARMLESS or dispatch.is_view(func)
