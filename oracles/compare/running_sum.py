"""Measures what a kernel loses on these very numbers if it adds them up one by one, as a correct one may."""

from __future__ import annotations

from typing import Any

import torch

from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees

# Shorter sums stay within the few ulps that every operator is allowed.
_SHORTEST = 256
# More than this is a model's, and judged by float64.
_MOST_ELEMENTS = 200_000
_ACCUMULATORS = (torch.float64, torch.float32)


def errors(func: Any, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    """For each result, in float64. Empty if the operator has no long sum in float32.

    Where terms repeat, each rounds the same way, and the error grows with their number and not with its root.
    """
    size = max((x.numel() for x in trees.tensors(args)), default=0)
    if dispatch.is_pointwise(func) or not _SHORTEST <= size <= _MOST_ELEMENTS:
        return []
    if dispatch.written_arguments(func, dispatch.named_arguments(func, args, kwargs)):
        return []
    results = trees.tensors(func(*args, **kwargs))
    # A half type rounds its float32 sum once more, which hides this error or makes a whole ulp of it.
    if any(x.dtype != torch.float32 for x in results) or all(size < _SHORTEST * x.numel() for x in results):
        return []
    # Both runs are decomposed, so that a mistake in a decomposition widens nothing.
    exact, running = (trees.tensors(_Summing(dtype).run(func, args, kwargs)) for dtype in _ACCUMULATORS)
    return [(a.double() - b.double()).abs().nan_to_num(0, 0, 0) for a, b in zip(exact, running, strict=True)]


class _Summing(dispatch.TorchDispatchMode):
    def __init__(self, accumulator: torch.dtype) -> None:
        super().__init__()
        self._accumulator = accumulator

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.run(func, args, kwargs or {})

    def run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, named = dispatch.operator_name(func), dispatch.named_arguments(func, args, kwargs)
        if name in ("sum", "mean", "var") and args[0].dim() and args[0].numel():
            result = func(*args, **kwargs)
            if result.dtype != torch.float32 or args[0].is_complex():
                return result
            dims = named.get("dim", named.get("dims")) or range(args[0].dim())
            ends = range(-len(dims), 0)
            rows = args[0].float().movedim(list(dims), list(ends)).reshape(result.numel(), -1)
            terms = (rows - rows.mean(1, keepdim=True)) ** 2 if name == "var" else rows
            lost = (self._sums(terms).double() - terms.double().sum(1)).view(result.shape)
            return (result + lost / (1 if name == "sum" else rows.size(1))).float()
        if steps := dispatch.decomposition(func):
            with self:
                result = steps(*args, **kwargs)
            if result is not NotImplemented:
                return result
        return func(*args, **kwargs)

    def _sums(self, rows: torch.Tensor) -> torch.Tensor:
        # Of all that add, only this one keeps to the order and to the dtype on a CPU.
        owners = torch.arange(len(rows)).repeat_interleave(rows.size(1))
        terms = rows.flatten().to("cpu", self._accumulator)
        return terms.new_zeros(len(rows)).index_add_(0, owners, terms).to(rows.device)
