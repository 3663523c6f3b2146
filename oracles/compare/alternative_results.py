"""Runs eager with another right answer: a zero's sign, a corner's slope, a cast left out."""

from __future__ import annotations

import math
import random
from typing import Any

import torch

from torchtrip.oracles.compare.noise import is_inexact, operator_names
from torchtrip.oracles.compare.operation import Operation, is_dense
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees

# The sign of a zero from these depends on the order of the terms, and on what the sum starts from.
_SUMS = operator_names("""
    sum nansum mean cumsum trace dot mm bmm mv addmm addbmm baddbmm addmv convolution _convolution
    native_batch_norm _native_batch_norm_legit
""")
# Libraries differ on whether the sign of -0.0 is that or 0.0.
_SIGNS = operator_names("sign sgn")
# After a sum, a compiler may fold these into its weights.
_FOLDABLE = operator_names("add sub mul div")

# The backward operators that ask on which side of a corner an input lies, and that input's position.
# ReLU is absent: it asks its result, which is zero for every negative input too.
_SIDES = {
    **dict.fromkeys(operator_names("ge gt le lt sgn sign"), 0),
    **dict.fromkeys(operator_names("hardtanh_backward hardsigmoid_backward hardswish_backward"), 1),
    **dict.fromkeys(operator_names("softshrink_backward hardshrink_backward _prelu_kernel_backward"), 1),
    "leaky_relu_backward": 1,
    "elu_backward": 5,
}


class SignedZeros(dispatch.TorchDispatchMode):
    """Gives each zero whose sign is open the sign of `side`."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self._zero = math.copysign(0.0, side)
        # The tensor is kept so that its address is not used again.
        self._summed: dict[int, torch.Tensor] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = dispatch.operator_name(func)
        is_open = name in _SUMS | _SIGNS or (
            name in _FOLDABLE and any(dispatch.storage_id(t) in self._summed for t in trees.tensors(args))
        )
        result = func(*args, **(kwargs or {}))
        for tensor in trees.tensors(result)[:1] if is_open else ():
            if is_inexact(tensor):
                self._summed[dispatch.storage_id(tensor)] = tensor
                tensor.masked_fill_(tensor == 0, self._zero)
        return result


class OneSidedSlopes(dispatch.TorchDispatchMode):
    """Takes the gradient at each corner, such as a bound of `clamp`, from the side of `side`."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self._limit = side * math.inf

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        at = _SIDES.get(dispatch.operator_name(func))
        if at is not None and dispatch.is_in_backward() and args[at].is_floating_point():
            moved = torch.nextafter(args[at], torch.full_like(args[at], self._limit))
            args = (*args[:at], moved, *args[at + 1 :])
        return func(*args, **(kwargs or {}))


_HALVES = (torch.float16, torch.bfloat16)


class SkippedCasts(dispatch.TorchDispatchMode):
    """Goes on with the value from before a cast to a half type, as a fused kernel does.

    Seed 0 skips every cast. Under another, each tensor may instead be stored, and so rounded.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._random, self._odds = random.Random(seed), 0.5 if seed else 1
        # By storage, its elements in float32. The tensor is kept so that the id is not used again.
        self._wide: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self.has_skipped = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = Operation(func, args, kwargs or {})
        operands = trees.tensors((call.args, call.kwargs))
        is_cast = call.name == "_to_copy" and call.get("dtype") in _HALVES
        wide = None
        if is_cast or any(dispatch.storage_id(x) in self._wide for x in operands):
            is_plain = not (dispatch.is_view(func) or dispatch.draws_random_numbers(func, args, call.kwargs))
            wide = self._in_float32(call, operands) if is_plain and all(map(is_dense, operands)) else None
        result = func(*args, **call.kwargs)
        if wide and isinstance(result, torch.Tensor) and result.shape == wide[0].shape:
            self.has_skipped |= is_cast and not torch.equal(wide[0], result.float())
            result.copy_(wide[0])
            if result.dtype in _HALVES:
                self._keep(result, wide[0] if self._random.random() < self._odds else result)
        return result

    def _in_float32(self, call: Operation, operands: list[torch.Tensor]) -> list[torch.Tensor]:
        kwargs = {
            name: torch.float32 if name == "dtype" and x in _HALVES else x for name, x in call.kwargs.items()
        }
        widened = {id(x): self._view(x) for x in operands if x.dtype in _HALVES}
        return Operation(call.func, call.args, kwargs).try_with(widened)

    def _view(self, tensor: torch.Tensor) -> torch.Tensor:
        if (kept := self._wide.get(dispatch.storage_id(tensor))) is None:
            return tensor.float()
        return kept[1].as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def _keep(self, tensor: torch.Tensor, values: torch.Tensor) -> None:
        self._wide.setdefault(dispatch.storage_id(tensor), (tensor, trees.memory_of(tensor).float()))
        self._view(tensor).copy_(values)
