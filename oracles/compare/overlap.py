"""The elements that one operator leaves open by writing to memory that it also reads, or writes twice.

torch rejects such a call where it can tell cheaply, and otherwise promises nothing (pytorch#17935, #48401).
A write, and then a read through an alias, is well defined.
"""

from __future__ import annotations

import torch

from torchtrip.oracles.compare.operation import Mask, Operation, is_dense
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees

# Writing these twice gives what writing them once does.
_CONSTANT = ("fill", "zero")


def contested(call: Operation) -> Mask:
    """In the shape of the tensor that is written."""
    written = dispatch.written_arguments(call.func, call.named)[:1]
    if not (
        written and isinstance(target := written[0], torch.Tensor) and is_dense(target) and target.numel()
    ):
        return False
    memory = dispatch.storage_id(target)
    sources = [x for x in trees.tensors((call.args, call.kwargs)) if x is not target and is_dense(x)]
    sources = [x for x in sources if dispatch.storage_id(x) == memory and x.dtype == target.dtype]
    if (target.is_contiguous() and not sources) or call.name in _CONSTANT:
        return False
    places = _places(target)
    writes = places.flatten().bincount(minlength=_length(target))
    mask = writes[places] > 1
    for source in sources:
        read = _places(source)
        if not (dispatch.is_pointwise(call.func) or call.name == "copy"):
            mask |= (writes[read] > 0).any()
        else:
            # An element may read the very place that it writes.
            read = read.expand(places.shape)
            mask |= (writes[read] > 0) & (read != places)
    return mask


def writes_a_second_operand(call: Operation) -> bool:
    """Whether a tensor that it writes to is given to it under another name too."""
    written = trees.tensors(dispatch.written_arguments(call.func, call.named))
    given = trees.tensors(list(call.named.values()))
    return any(sum(x is other for other in given) > 1 for x in written)


def _length(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.element_size()


def _places(tensor: torch.Tensor) -> torch.Tensor:
    places = torch.arange(_length(tensor), device=tensor.device)
    return places.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
