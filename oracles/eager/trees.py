"""Walks the nested values that models take and return."""

from __future__ import annotations

import collections
import dataclasses
import enum
import inspect
import itertools
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import torch

from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.words import Attribute, Field, Item, OtherKey

_SCALARS = (bool, int, float, complex, str, bytes, type(None), torch.dtype, torch.device, torch.layout)
# An iterator with more items may be endless.
_MOST_ITEMS = 100_000


@dataclass(frozen=True)
class Branch:
    """A container, as far as converters preserve it: a NamedTuple is a tuple and a ModelOutput a dict."""

    kind: str  # tuple, list, size, dict, set, object and so on, or opaque where the contents cannot be read
    keys: Where = ()
    # For an opaque one that holds no tensor, such as a class or a range: a text that says all there is to it.
    text: str | None = field(default=None, compare=False)


def walk(
    value: Any, where: Where = (), consume: bool = False, _ancestors: tuple[int, ...] = ()
) -> Iterator[tuple[Where, Any]]:
    """Every node under `value` with its place, parents first. A node is a tensor, a scalar or a Branch.

    Reading an iterator uses it up, so it is opaque unless `consume` is set.
    """
    if isinstance(value, torch.Tensor) and not value.is_nested:
        yield where, value
    elif isinstance(value, enum.Enum):
        yield where, value.name
    elif isinstance(value, _SCALARS):
        yield where, value
    elif id(value) in _ancestors:
        yield where, Branch("opaque", text="a container that holds itself")
    elif type(value).__module__ == "numpy" and hasattr(value, "dtype") and hasattr(value, "tolist"):
        yield from walk(_from_numpy(value), where, consume, (*_ancestors, id(value)))
    else:
        kind, children = _items(value) if consume and isinstance(value, Iterator) else _children(value)
        steps = [step for step, _ in children]
        text = _text_of(value) if kind == "opaque" else None
        yield where, Branch(kind, tuple(sorted(steps, key=repr) if kind == "object" else steps), text)
        for step, child in children:
            yield from walk(child, (*where, step), consume, (*_ancestors, id(value)))


def _from_numpy(array: Any) -> Any:
    if array.dtype.kind not in "biufc":
        return array.tolist()
    # torch takes no negative stride, foreign byte order or long double.
    dtype = {"g": "d", "G": "D"}.get(array.dtype.char, array.dtype.newbyteorder("="))
    return torch.tensor(array.astype(dtype, order="C"))


def _items(iterator: Iterator[Any]) -> tuple[str, list[tuple[str | int, Any]]]:
    items = list(itertools.islice(iterator, _MOST_ITEMS + 1))
    if len(items) > _MOST_ITEMS:
        return "opaque", []
    return "iterator", [(Item(position), item) for position, item in enumerate(items)]


def _text_of(value: Any) -> str | None:
    is_code = inspect.isclass(value) or inspect.ismodule(value) or type(value).__name__ == "ufunc"
    is_function = inspect.isfunction(value) and not (value.__closure__ or value.__defaults__)
    if is_code or is_function or (inspect.isbuiltin(value) and not torch.is_tensor(value.__self__)):
        return str(value.__name__)
    if not (_is_standard(value) and vars(type(value)).get("__hash__")):
        return None
    # An address says nothing of the contents, and the next object may get the same one.
    return None if " at 0x" in (text := repr(value)) else text


def _is_standard(value: Any) -> bool:
    """Python's own classes, such as Path, use their slots as caches."""
    return not callable(value) and type(value).__module__.partition(".")[0] in sys.stdlib_module_names


def _slots(value: Any) -> list[str]:
    declaring = (kind for kind in type(value).__mro__ if "__slots__" in vars(kind))
    members = (member for kind in declaring for member in vars(kind).items())
    return [name for name, member in members if isinstance(member, types.MemberDescriptorType)]


def _children(value: Any) -> tuple[str, list[tuple[str | int, Any]]]:
    if isinstance(value, torch.Tensor):
        return "nested tensor", list(enumerate(value.unbind()))
    if isinstance(value, list | tuple):
        kind = "size" if isinstance(value, torch.Size) else "list" if isinstance(value, list) else "tuple"
        return kind, list(enumerate(value))
    if isinstance(value, collections.deque | bytearray):
        return type(value).__name__, list(enumerate(value))
    if isinstance(value, set | frozenset):
        # Tensors and objects have no order that two runs share, so one opaque item stands for them all.
        plain: list[Any] = sorted((x for x in value if isinstance(x, _SCALARS)), key=repr)
        return "set", list(enumerate(plain if len(plain) == len(value) else [*plain, object()]))
    if isinstance(value, Mapping):
        return "dict", [(_step(key, position), item) for position, (key, item) in enumerate(value.items())]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return "object", [(Field(f".{f.name}"), getattr(value, f.name)) for f in dataclasses.fields(value)]
    unreadable = callable(value) or inspect.ismodule(value) or isinstance(value, torch.ScriptObject)
    slots = [] if _is_standard(value) else _slots(value)
    if unreadable or not (slots or hasattr(value, "__dict__")):
        return "opaque", []
    members = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    members.update(getattr(value, "__dict__", {}))
    return "object", [(Attribute(f".{name}"), item) for name, item in members.items()]


def _step(key: Any, position: int) -> str | int:
    if type(key) in (str, int):
        return cast(str | int, key)
    # The repr of a tensor holds its values, and that of an object its address.
    parts = key if isinstance(key, tuple) else (key,)
    is_plain = all(isinstance(part, (*_SCALARS, enum.Enum, type)) for part in parts)
    step = OtherKey(repr(key) if is_plain else f"<{type(key).__name__} {position}>")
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


def with_memory_changed(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """Casts or moves every tensor. Strides, offsets and shared memory stay, which `to` would lose."""
    memories: dict[tuple[int, torch.dtype], torch.Tensor] = {}

    def changed(data: torch.Tensor) -> torch.Tensor:
        if not dispatch.storage_id(data) or data.is_nested or data.is_conj() or data.is_quantized:
            return change(data)
        if (key := (dispatch.storage_id(data), data.dtype)) not in memories:
            memories[key] = change(memory_of(data))
        return memories[key].as_strided(data.shape, data.stride(), data.storage_offset()).detach()

    return map_tensors(lambda tensor: move_input(tensor, changed), value)


def move_to(tensor: torch.Tensor, device: str | None) -> torch.Tensor:
    return move_input(tensor, lambda data: data.to(device))
