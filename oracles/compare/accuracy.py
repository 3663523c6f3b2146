"""Judges a large case by one run in float64, where reruns with noise would cost many times the check."""

from __future__ import annotations

from typing import Any

import torch

from torchtrip.oracles.compare import differences
from torchtrip.oracles.compare.differences import Difference, pieces
from torchtrip.oracles.compare.noise import CONTINUOUS, NORMS, operator_names
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees

# A path's mean distance from float64, in units of eager's. Correct runtimes are at 1 to 3.
_AS_ACCURATE, _LESS_ACCURATE = 4, 8
# A mean of fewer elements than this may be small by luck, and so it takes this many times more.
_FEW, _LUCK = 64, 16
# The worst of millions of errors is about 8 times the typical one.
_TAIL = 8 * _AS_ACCURATE
# An element that is this many times further off than eager's worst is wrong, whatever the mean is.
_FAR = 1000

# These read only the shape of a tensor, or keep its values as they are.
_HARMLESS = operator_names("""
    zeros_like ones_like full_like new_zeros new_ones new_full fill zero repeat flip roll tril triu gather
    _native_batch_norm_legit_no_training upsample_nearest2d pixel_shuffle reflection_pad2d softplus
""")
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
        self._ratio = path / max(eager, size * self._eps / 2, 1e-300)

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

    def too_far(self) -> torch.Tensor:
        """The elements that rounding does not explain, if the program is smooth."""
        worst = float(self._eager.max())
        if self._ratio > _LESS_ACCURATE * (_LUCK if self._path.numel() < _FEW else 1):
            return self._path > _AS_ACCURATE * worst
        return self._path > _FAR * max(worst, differences.median(self._wanted, torch.abs) * self._eps)


class Smoothness(dispatch.TorchDispatchMode):
    """Notes whether float64 shows all that rounding can do: no step, draw, tie or lossy way to sum."""

    def __init__(self) -> None:
        super().__init__()
        self.is_smooth = True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.is_smooth = self.is_smooth and _is_smooth(func, args, kwargs or {}, trees.tensors(result))
        return result


def _is_smooth(func: Any, args: Any, kwargs: dict[str, Any], results: list[torch.Tensor]) -> bool:
    name = dispatch.operator_name(func)
    if dispatch.draws_random_numbers(func, args, kwargs) or kwargs.get("rounding_mode"):
        return False
    if "empty" in name or name.startswith("resize"):
        return not results[0].numel()
    floats = [x for x in trees.tensors(args) if x.is_floating_point() or x.is_complex()]
    if not floats:
        return name not in ("sort", "topk", "index_put", "scatter")
    if name in NORMS and results[1].numel():
        deviations = float((results[1] * results[2]).abs().max())
        return deviations < _MOST_DEVIATIONS and results[0].numel() <= _LONGEST_SUM * results[1].numel()
    if name in _SUMS and (name == "cumsum" or floats[0].numel() > _LONGEST_SUM * results[0].numel()):
        return False
    if name == "_to_copy":
        return results[0].dtype == floats[0].dtype
    return name in CONTINUOUS or name in _HARMLESS or dispatch.is_view(func)
