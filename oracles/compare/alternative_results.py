"""Runs eager with another right answer where there are several: the sign of a zero, the slope at a corner."""

from __future__ import annotations

import math
from typing import Any

import torch

from torchtrip.oracles.compare.noise import is_inexact, operator_names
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
