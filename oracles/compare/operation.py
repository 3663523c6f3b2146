"""One call of an ATen operator, as a dispatch mode sees it before it runs."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees

# Some elements of a tensor: a bool tensor that broadcasts or reshapes to it, or all or none of them.
Mask = torch.Tensor | bool


@dataclass(frozen=True)
class Operation:
    func: Any
    args: Any
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        return dispatch.operator_name(self.func)

    @functools.cached_property
    def named(self) -> dict[str, Any]:
        return dispatch.named_arguments(self.func, self.args, self.kwargs)

    def __getitem__(self, name: str) -> Any:
        return self.named[name]

    def get(self, name: str) -> Any:
        return self.named.get(name)

    def outputs(self, result: Any) -> list[torch.Tensor]:
        """What the call returned, and then the other tensors that it wrote to."""
        written = trees.tensors(dispatch.written_arguments(self.func, self.named))
        return list({id(tensor): tensor for tensor in (*trees.tensors(result), *written)}.values())

    def with_operands(self, replaced: Mapping[int, torch.Tensor]) -> Operation:
        """The call on copies of its tensors, or on what `replaced` has under their ids."""
        copies = trees.map_tensors(lambda x: replaced.get(id(x), x).clone(), (self.args, self.kwargs))
        return Operation(self.func, *copies)

    def try_with(self, replaced: Mapping[int, torch.Tensor]) -> list[torch.Tensor]:
        """The outputs for other operands. The call's own tensors stay as they are."""
        other = self.with_operands(replaced)
        return other.outputs(other.func(*other.args, **other.kwargs))


def fitted(mask: Mask, tensor: torch.Tensor) -> torch.Tensor:
    """The mask in the tensor's shape and on its device. One that does not fit stands for all of it."""
    mask = torch.as_tensor(mask, device=tensor.device)
    if mask.numel() == tensor.numel():
        return mask.reshape(tensor.shape)
    try:
        return mask.expand(tensor.shape)
    except RuntimeError:
        return mask.any().expand(tensor.shape)


def is_dense(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_quantized)


def non_finite(value: Any) -> Mask:
    if not isinstance(value, torch.Tensor) or not (value.is_floating_point() or value.is_complex()):
        return False
    return is_dense(value) and ~value.isfinite()


def has_any(mask: Mask) -> bool:
    return mask if isinstance(mask, bool) else bool(mask.any())
