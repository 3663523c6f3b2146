"""Makes one call of an ATen operator with arguments by name, and sees which operators it reaches."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# The operator, its positional arguments and its keywords.
Call = tuple[Any, Any, Any]
Arguments = dict[str, Any]


class Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self.calls: list[Call] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls.append((func, args, kwargs or {}))
        return func(*args, **(kwargs or {}))


class Decomposer:
    """Finds the operators that are left of a call after export's decompositions. Each is tried once."""

    def __init__(self) -> None:
        from torch._decomp import core_aten_decompositions

        self.table = dict(core_aten_decompositions().items())
        self._known: dict[Any, set[str]] = {}

    def leaves(self, calls: list[Call]) -> list[str]:
        return sorted({leaf for call in calls for leaf in self._leaves(*call)})

    def _leaves(self, func: Any, args: Any, kwargs: Any) -> set[str]:
        if func not in self._known:
            self._known[func] = {str(func)}
            if func in self.table and torch.Tag.core not in func.tags:
                with contextlib.suppress(Exception):
                    with Recorder() as recorder:
                        result = self.table[func](*args, **kwargs)
                    if result is not NotImplemented:
                        self._known[func] = set(self.leaves(recorder.calls))
        return self._known[func]


class Trace(NamedTuple):
    result: Any
    forward: list[Call]
    backward: list[Call]


def names(calls: list[Call]) -> list[str]:
    return sorted({str(func) for func, _, _ in calls})


def stem(operator: str) -> str:
    """add, for aten.add.Tensor."""
    return operator.split(".")[1]


@functools.cache
def overload(name: str) -> Any:
    """For a name such as aten.add.Tensor. None if this torch has no such operator."""
    found: Any = torch.ops
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


@functools.cache
def parameters(func: Any) -> dict[str, Any]:
    return {parameter.name: parameter for parameter in func._schema.arguments}


def is_default(parameter: Any, value: Any) -> bool:
    default = parameter.default_value
    return bool(parameter.has_default_value() and type(value) is type(default) and value == default)


def is_mode(name: str, value: Any) -> bool:
    """Whether it chooses among a few behaviours. ATen spells some of those as numbers."""
    return isinstance(value, str) or (
        type(value) is int and name.endswith(("mode", "reduction", "normalization"))
    )


def named(func: Any, args: Any, kwargs: Any) -> Arguments:
    """Without those that are at their default."""
    given = dict(zip(parameters(func), args, strict=False)) | kwargs
    return {name: value for name, value in given.items() if not is_default(parameters(func)[name], value)}


def replaced(value: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    """Arguments, or one of them, with the function applied to each value of this kind."""
    if isinstance(value, kind):
        return function(value)
    if isinstance(value, dict):
        return {name: replaced(item, kind, function) for name, item in value.items()}
    return [replaced(item, kind, function) for item in value] if isinstance(value, list | tuple) else value


def tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def trace(func: Any, arguments: Arguments) -> Trace:
    """It goes backward to the operands that require a gradient."""
    with Recorder() as forward:
        result = func(**arguments)
    leaves = [tensor for tensor in tensors(arguments) if tensor.requires_grad]
    roots = [tensor for tensor in tensors(result) if tensor.requires_grad]
    weights, backward = list(map(torch.rand_like, roots)), Recorder()
    if roots:
        with backward:
            torch.autograd.grad(roots, leaves, weights, allow_unused=True)
    return Trace(result, forward.calls, backward.calls)


def differentiated(func: Any, arguments: Arguments) -> tuple[Trace, Collection[str]]:
    """With gradients for all the arguments that can have one, and their names."""

    def attempt(wanted: Collection[str]) -> Trace:
        copies = replaced(arguments, torch.Tensor, lambda tensor: tensor.detach().clone())
        for tensor in tensors([copies[name] for name in wanted]):
            tensor.requires_grad_(tensor.is_floating_point())
        return trace(func, copies)

    def works(wanted: Collection[str]) -> bool:
        with contextlib.suppress(Exception):
            attempt(wanted)
            return True
        return False

    wanted = [name for name, value in arguments.items() if any(t.is_floating_point() for t in tensors(value))]
    try:
        traced = attempt(wanted)
    except Exception:
        traced = attempt(wanted := [name for name in wanted if works([name])])
    return traced, wanted if traced.backward else []
