"""Walks the nested values that models take and return."""

from __future__ import annotations

import collections
import dataclasses
import enum
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

import torch

from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.words import Attribute, OtherKey

_SCALARS = (bool, int, float, complex, str, bytes, type(None), torch.dtype, torch.device, torch.layout)


@dataclass(frozen=True)
class Branch:
    """A container, as far as converters preserve it: a NamedTuple is a tuple and a ModelOutput a dict."""

    kind: str  # tuple, list, size, dict, set, object and so on, or opaque where the contents cannot be read
    keys: Where = ()


def walk(value: Any, where: Where = (), _ancestors: tuple[int, ...] = ()) -> Iterator[tuple[Where, Any]]:
    """Every node under `value` with its place, parents first. A node is a tensor, a scalar or a Branch."""
    if isinstance(value, torch.Tensor) and not value.is_nested:
        yield where, value
    elif isinstance(value, enum.Enum):
        yield where, value.name
    elif isinstance(value, _SCALARS):
        yield where, value
    elif id(value) in _ancestors:
        yield where, Branch("opaque")
    elif type(value).__module__ == "numpy" and value.dtype.kind in "biufc":
        yield where, torch.tensor(value)
    else:
        kind, children = _children(value)
        steps = [step for step, _ in children]
        yield where, Branch(kind, tuple(sorted(steps, key=repr) if kind == "object" else steps))
        for step, child in children:
            yield from walk(child, (*where, step), (*_ancestors, id(value)))


def _children(value: Any) -> tuple[str, list[tuple[str | int, Any]]]:
    if isinstance(value, torch.Tensor):
        return "nested tensor", list(enumerate(value.unbind()))
    if isinstance(value, list | tuple):
        kind = "size" if isinstance(value, torch.Size) else "list" if isinstance(value, list) else "tuple"
        return kind, list(enumerate(value))
    if isinstance(value, collections.deque | bytearray):
        return type(value).__name__, list(enumerate(value))
    if isinstance(value, set | frozenset):
        # Other items have no order that two runs share.
        return "set", list(enumerate(sorted((x for x in value if isinstance(x, _SCALARS)), key=repr)))
    if isinstance(value, Mapping):
        return "dict", [(_step(key, position), item) for position, (key, item) in enumerate(value.items())]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return "object", [
            (Attribute(f".{f.name}"), getattr(value, f.name)) for f in dataclasses.fields(value)
        ]
    unreadable = callable(value) or inspect.ismodule(value) or isinstance(value, torch.ScriptObject)
    if unreadable or not hasattr(value, "__dict__"):
        return "opaque", []
    return "object", [(Attribute(f".{name}"), item) for name, item in vars(value).items()]


def _step(key: Any, position: int) -> str | int:
    if type(key) in (str, int):
        return cast(str | int, key)
    step = OtherKey(repr(key))
    step.position = position
    return step


def tensors(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor) and not value.is_nested:
        return [value]
    return [node for _, node in walk(value) if isinstance(node, torch.Tensor)]


def map_tensors(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """`value` with each tensor in its tuples, lists and dicts changed. One tensor given twice stays one."""
    changed: dict[int, Any] = {}

    def visit(node: Any) -> Any:
        if isinstance(node, torch.Tensor):
            if id(node) not in changed:
                changed[id(node)] = change(node)
            return changed[id(node)]
        if isinstance(node, tuple) and hasattr(node, "_fields"):
            return type(node)(*map(visit, node))
        if type(node) in (tuple, list):
            return type(node)(map(visit, node))
        if type(node) is dict:
            return {name: visit(item) for name, item in node.items()}
        if isinstance(node, slice):
            return slice(visit(node.start), visit(node.stop), visit(node.step))
        return node

    return visit(value)


def move_input(tensor: torch.Tensor, move: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    """Move an input's data, keeping its role in autograd: only a non-leaf may be written in place."""
    moved = move(tensor.detach()).requires_grad_(tensor.requires_grad)
    return moved if tensor.is_leaf else moved.clone()


def sharing_memory(value: Any) -> list[list[torch.Tensor]]:
    """The groups of different tensors that are views of one memory."""
    groups: dict[tuple[int, torch.dtype], dict[int, torch.Tensor]] = {}
    for tensor in tensors(value):
        if (storage := dispatch.storage_id(tensor)) and tensor.numel():
            groups.setdefault((storage, tensor.dtype), {})[id(tensor)] = tensor
    return [list(group.values()) for group in groups.values() if len(group) > 1]


def memory_of(tensor: torch.Tensor) -> torch.Tensor:
    """Its whole storage, as one row."""
    return tensor.detach().new_empty(0).set_(tensor.untyped_storage())


def views_of(memory: torch.Tensor, group: list[torch.Tensor]) -> dict[int, torch.Tensor]:
    """For each tensor's id, the same view of another memory, with the same role in autograd."""
    computed = memory if all(x.is_leaf for x in group) else memory.requires_grad_().clone()

    def view(x: torch.Tensor) -> torch.Tensor:
        found = computed.as_strided(x.shape, x.stride(), x.storage_offset())
        found = found.conj() if x.is_conj() else found
        return found.detach().requires_grad_(x.requires_grad) if x.is_leaf else found

    return {id(x): view(x) for x in group}


def move_to(tensor: torch.Tensor, device: str | None) -> torch.Tensor:
    return move_input(tensor, lambda data: data.to(device))
