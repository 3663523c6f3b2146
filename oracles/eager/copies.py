"""Copies of inputs and models that behave as the originals do."""

from __future__ import annotations

import collections
import copy
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar, overload

import torch

from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees

T = TypeVar("T")

# From here on, a case's time goes to arithmetic and not to Python, and each copy counts.
LARGE_BYTES = 4e6
_COPYING = ("__deepcopy__", "__torch_dispatch__")


def size_in_bytes(value: Any) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in trees.tensors(value))


class Copies(Sequence[T], Generic[T]):
    """Each item is made from its original when it is first read."""

    def __init__(self, originals: Sequence[T], make: Callable[[T], T]) -> None:
        self.originals, self._make = originals, make
        self._made: dict[int, T] = {}

    def __len__(self) -> int:
        return len(self.originals)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        if (index := range(len(self))[index]) not in self._made:
            self._made[index] = self._make(self.originals[index])
        return self._made[index]


@torch.enable_grad()
def copy_inputs(value: T, replaced: dict[int, torch.Tensor] | None = None) -> T:
    """Strides, shared memory and roles in autograd stay. `replaced` has, by id, tensors to put in instead."""
    memo: dict[int, Any] = {}
    tensors = [tensor for tensor in _tensors(value) if id(tensor) not in (replaced or ())]
    storages = [dispatch.storage_id(tensor) for tensor in tensors]
    users = collections.Counter(storages)
    memories: dict[int, torch.UntypedStorage] = {}
    for tensor, storage in zip(tensors, storages, strict=True):
        if id(tensor) in memo:
            continue
        if _is_bare_subclass(tensor):
            plain = copy_inputs(torch.Tensor.as_subclass(tensor, torch.Tensor).detach()).as_subclass(
                type(tensor)
            )
            vars(plain).update(vars(tensor))
            memo[id(tensor)] = plain.requires_grad_() if tensor.requires_grad else plain
        elif not _is_plain(tensor):
            memo.update({} if tensor.is_leaf else {id(tensor): trees.move_input(tensor, torch.clone)})
        elif users[storage] == 1 and _stands_alone(tensor):
            memo[id(tensor)] = trees.move_input(tensor, torch.clone)
        else:
            _copy_view(tensor, memo, memories)
    return copy.deepcopy(value, {**memo, **(replaced or {})})


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if type(value) in (tuple, list, dict):
        for item in value.values() if type(value) is dict else value:
            yield from _tensors(item)
    else:
        yield from trees.tensors(value)


def _is_bare_subclass(tensor: torch.Tensor) -> bool:
    """deepcopy refuses one whose operators return plain tensors."""
    kind = type(tensor)
    inherits = all(getattr(kind, name) is getattr(torch.Tensor, name) for name in _COPYING)
    return inherits and kind is not torch.Tensor


def _is_plain(tensor: torch.Tensor) -> bool:
    is_dense = type(tensor) is torch.Tensor and dispatch.is_in_memory(tensor)
    return is_dense and not (tensor.is_quantized or tensor.is_conj() or tensor.is_neg())


def _stands_alone(tensor: torch.Tensor) -> bool:
    """A batch that was cut from a whole data set need not bring the rest along."""
    held = tensor.untyped_storage().nbytes()
    is_whole = held == tensor.nbytes and dispatch.base_of(tensor) is None
    return (is_whole and tensor.is_contiguous() and bool(held)) or held > max(LARGE_BYTES, 2 * tensor.nbytes)


def _copy_view(
    tensor: torch.Tensor, memo: dict[int, Any], memories: dict[int, torch.UntypedStorage]
) -> torch.Tensor:
    if id(tensor) in memo:
        return memo[id(tensor)]  # type: ignore[no-any-return]
    base, geometry = dispatch.base_of(tensor), (tensor.shape, tensor.stride(), tensor.storage_offset())
    if base is not None and base.dtype == tensor.dtype and (base.is_leaf or base.is_contiguous()):
        root = _copy_view(base, memo, memories)
        with torch.set_grad_enabled(not (tensor.is_leaf and base.requires_grad)):
            made = root.as_strided(*geometry)
        made = made.requires_grad_() if tensor.requires_grad and not made.requires_grad else made
    else:
        if (storage := dispatch.storage_id(tensor)) not in memories:
            memories[storage] = tensor.untyped_storage().clone()
        made = tensor.detach().new_empty(0).set_(memories[storage], geometry[2], *geometry[:2])
        made.requires_grad_(tensor.requires_grad)
        made = made if tensor.is_leaf else made.clone()
    memo[id(tensor)] = made
    return made


def copy_model(model: torch.nn.Module, shares_weights: bool = False) -> torch.nn.Module:
    """With `shares_weights` the parameters are new objects over the same memory."""
    # deepcopy refuses a tensor that autograd has computed, as weight_norm leaves one.
    plain = (value for module in model.modules() for value in vars(module).values())
    computed = (x for x in (*plain, *model.buffers()) if isinstance(x, torch.Tensor) and not x.is_leaf)
    memo: dict[int, Any] = {id(x): x.detach().clone() for x in computed}
    for weight in model.parameters() if shares_weights else ():
        if type(weight) is torch.nn.Parameter:
            memo[id(weight)] = torch.nn.Parameter(weight.detach(), weight.requires_grad)
            vars(memo[id(weight)]).update(vars(weight))
    return copy.deepcopy(model, memo)


def closes_over_itself(model: torch.nn.Module) -> bool:
    """A copy's lambdas and hooks would still call the original's layers."""
    own = set(map(id, model.modules()))
    for module in model.modules():
        for value in vars(module).values():
            for item in value.values() if isinstance(value, dict) else [value]:
                cells = item.__closure__ or () if isinstance(item, types.FunctionType) else ()
                if any(cell != types.CellType() and id(cell.cell_contents) in own for cell in cells):
                    return True
    return False
