"""Walks the nested values that models take and return."""

from __future__ import annotations

import dataclasses
import enum
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

_SCALARS = (bool, int, float, complex, str, bytes, type(None), torch.dtype, torch.device, torch.layout)


@dataclass(frozen=True)
class Branch:
    """A container, as far as converters preserve it: a NamedTuple is a tuple and a ModelOutput a dict."""

    kind: str  # tuple, list, size, dict, object, or opaque where the contents cannot be read
    keys: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return (
            f"{self.kind} of {len(self.keys)}" if self.kind != "dict" else f"dict of {', '.join(self.keys)}"
        )


def walk(value: Any, key: str, _ancestors: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Every node under `value` with its key, parents first. A node is a tensor, a scalar or a Branch."""
    if isinstance(value, torch.Tensor) and not value.is_nested:
        yield key, value
    elif isinstance(value, enum.Enum):
        yield key, value.name
    elif isinstance(value, _SCALARS):
        yield key, value
    elif id(value) in _ancestors:
        yield key, Branch("opaque")
    elif type(value).__module__ == "numpy" and value.dtype.kind in "biufc":
        yield key, torch.tensor(value)
    else:
        kind, children = _children(value)
        labels = [label for label, _ in children]
        yield key, Branch(kind, tuple(sorted(labels) if kind in ("dict", "object") else labels))
        for label, child in children:
            yield from walk(child, key + label, (*_ancestors, id(value)))


def _children(value: Any) -> tuple[str, list[tuple[str, Any]]]:
    if isinstance(value, torch.Tensor):
        return "nested tensor", [(f"[{i}]", item) for i, item in enumerate(value.unbind())]
    if isinstance(value, list | tuple):
        kind = "size" if isinstance(value, torch.Size) else "list" if isinstance(value, list) else "tuple"
        return kind, [(f"[{i}]", item) for i, item in enumerate(value)]
    if isinstance(value, Mapping):
        return "dict", [(f"[{name!r}]", item) for name, item in value.items()]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return "object", [(f".{f.name}", getattr(value, f.name)) for f in dataclasses.fields(value)]
    unreadable = callable(value) or inspect.ismodule(value) or isinstance(value, torch.ScriptObject)
    if unreadable or not hasattr(value, "__dict__"):
        return "opaque", []
    return "object", [(f".{name}", item) for name, item in vars(value).items()]


def tensors(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor) and not value.is_nested:
        return [value]
    return [node for _, node in walk(value, "") if isinstance(node, torch.Tensor)]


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
