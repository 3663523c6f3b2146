"""The tensors that pass between a model's modules, as eager computes them."""

from __future__ import annotations

import collections
import inspect
import itertools
import sys
import types
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import torch

# A module's name, "input" or "output", which of its calls this is, and which of those tensors.
Key = tuple[str, str, int, int]


@dataclass(frozen=True)
class Point:
    key: Key
    # The module whose own code has made the tensor. For an input that is the caller.
    maker: str
    type: str
    source: str


def _tensors(value: Any) -> list[torch.Tensor]:
    """Simple enough for Dynamo to trace."""
    if isinstance(value, torch.Tensor):
        return [value]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, (tuple, list)) else ()
    return [tensor for item in items for tensor in _tensors(item)]


def _modules(model: torch.nn.Module) -> list[tuple[str, torch.nn.Module]]:
    """A scripted module takes no hooks."""
    return [pair for pair in model.named_modules() if not isinstance(pair[1], torch.jit.ScriptModule)]


def watch(model: torch.nn.Module, visit: Callable[[Point, torch.Tensor], None]) -> None:
    """Have each tensor that enters or leaves a module visited, during the model's next call."""
    modules, counts = dict(_modules(model)), collections.Counter[str]()
    running: list[tuple[str, int, str]] = []

    def enter(name: str, args: Any, kwargs: Any) -> None:
        site = _call_site()
        for index, tensor in enumerate(_tensors((args, kwargs))):
            caller = running[-1][0] if running else ""
            kind = type(modules[caller]).__name__
            visit(
                Point((name, "input", counts[name], index), caller, kind, site or _home(modules[caller])),
                tensor,
            )
        running.append((name, counts[name], site))
        counts[name] += 1

    def leave(module: torch.nn.Module, args: Any, output: Any) -> None:
        name, count, site = running.pop()
        # For torch's own layers, the line that calls them says more than their code does.
        source = site if site and type(module).__module__.startswith("torch.") else _home(module)
        for index, tensor in enumerate(_tensors(output)):
            visit(Point((name, "output", count, index), name, type(module).__name__, source), tensor)

    for name, module in modules.items():
        module.register_forward_pre_hook(lambda _, a, k, name=name: enter(name, a, k), with_kwargs=True)
        module.register_forward_hook(leave)


def _place(names: dict[str, Any], code: types.CodeType, line: int) -> str:
    """A case is compiled under a name of its own, and its module knows the file."""
    return f"{names.get('__file__') if code.co_filename.startswith('<') else code.co_filename}:{line}"


def _home(module: torch.nn.Module) -> str:
    forward = inspect.unwrap(getattr(module.forward, "__func__", module.forward))
    if not isinstance(forward, types.FunctionType):
        return type(module).__module__
    return _place(forward.__globals__, forward.__code__, forward.__code__.co_firstlineno)


def _call_site() -> str:
    """The innermost line of the model's own code."""
    frame: types.FrameType | None = sys._getframe()
    while frame:
        package = str(frame.f_globals.get("__name__"))
        if package.startswith("torchtrip.") and package != __name__:
            break
        is_wrapper = frame.f_code.co_name in ("__call__", "wrapper", "wrapped_func")
        if not (is_wrapper or package == __name__ or package.startswith("torch.")):
            return _place(frame.f_globals, frame.f_code, frame.f_lineno)
        frame = frame.f_back
    return ""


def returning(model: torch.nn.Module, keys: Collection[Key]) -> torch.nn.Module:
    """The model, changed to return a copy of each of these tensors, in this order, and nothing else."""
    taken: dict[int, torch.Tensor] = {}
    counts: dict[str, int] = {}
    wanted: dict[str, list[tuple[int, int, int]]] = {}
    for position, (name, side, count, index) in enumerate(keys):
        wanted.setdefault(f"{side} {name}", []).append((count, index, position))

    def hook(place: str, chosen: list[tuple[int, int, int]]) -> Callable[..., None]:
        is_input = place.startswith("input")

        def take(module: torch.nn.Module, args: Any, last: Any) -> None:
            tensors, now = _tensors((args, last) if is_input else last), counts.get(place, 0)
            counts[place] = now + 1
            for count, index, position in chosen:
                if count == now:
                    taken[position] = tensors[index].clone()

        return take

    def finish(module: torch.nn.Module, args: Any, output: Any) -> tuple[torch.Tensor, ...]:
        result = tuple([taken[position] for position in range(len(keys))])
        taken.clear()
        counts.clear()
        return result

    for (name, module), side in itertools.product(_modules(model), ("input", "output")):
        if chosen := wanted.get(place := f"{side} {name}"):
            if side == "input":
                module.register_forward_pre_hook(hook(place, chosen), with_kwargs=True)
            else:
                module.register_forward_hook(hook(place, chosen))
    model.register_forward_hook(finish)
    return model
