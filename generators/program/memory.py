"""Which tensors share memory, and what may therefore be written."""

from __future__ import annotations

from collections.abc import Iterable

import torch


def shares(tensor: torch.Tensor, others: Iterable[torch.Tensor]) -> bool:
    address = tensor.untyped_storage().data_ptr()
    return any(other.untyped_storage().data_ptr() == address for other in others)


def overlaps_itself(tensor: torch.Tensor) -> bool:
    """Whether two of its elements may have one address, as after expand or unfold."""
    reach = 0
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * max(size - 1, 0)
    return False
