"""Tells whether an error on a device comes from a CPU tensor of the model's own."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.eager import trees
from torchtrip.oracles.types.stage import Rule

RULE = Rule(
    "xla-cpu-tensor", "the model makes or holds a CPU tensor, which must be moved to the device of its inputs"
)
# Their indices and masks may stay on the CPU.
_INDEXING = ("__getitem__", "__setitem__", "index_put", "index_put_")


def is_to_blame(run: Callable[[], Any]) -> bool:
    """Each operator objects to a mix of devices in its own words, so this looks at what it was given."""
    watch = _Watch()
    with contextlib.suppress(Exception), watch:
        run()
    return watch.is_to_blame or _works_once_layers_get_them_moved(run)


def _works_once_layers_get_them_moved(run: Callable[[], Any]) -> bool:
    """A layer may check devices in Python, before it calls any operator."""
    watch, moved = _Watch(), []

    def move(tensor: torch.Tensor) -> torch.Tensor:
        if not watch.is_the_models(tensor):
            return tensor
        moved.append(tensor)
        return tensor.to("xla")

    def before(layer: torch.nn.Module, args: Any) -> Any:
        return trees.map_tensors(move, args) if type(layer).__module__.startswith("torch.") else None

    with contextlib.suppress(Exception), torch.nn.modules.module.register_module_forward_pre_hook(before):
        with watch:
            run()
        return bool(moved)
    return False


class _Watch(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.is_to_blame = False
        # What torch's own layers have made on the CPU. Each is kept so that its id is not used again.
        self._torchs: dict[int, torch.Tensor] = {}

    def is_the_models(self, tensor: torch.Tensor) -> bool:
        return tensor.is_cpu and id(tensor) not in self._torchs

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        given = trees.tensors((args, kwargs))
        models = {id(x) for x in given if self.is_the_models(x)}
        try:
            result = func(*args, **kwargs)
        except Exception:
            stray = {id(x) for x in given if id(x) in models and not _may_stay(x, name, args)}
            self.is_to_blame = bool(stray) and _works_once_moved(func, args, kwargs, stray)
            raise
        if not models and _is_called_by_torch():
            self._torchs.update((id(x), x) for x in trees.tensors(result) if x.is_cpu)
        return result


def _may_stay(tensor: torch.Tensor, name: str, args: Any) -> bool:
    if name in _INDEXING:
        return any(tensor is index for index in trees.tensors(args[1])) or (
            tensor is not args[0] and not tensor.dim()
        )
    operator = getattr(getattr(torch.ops.aten, name.strip("_"), None), "Tensor", None)
    is_written = name.endswith("_") and tensor is args[0]
    return not tensor.dim() and not is_written and torch.Tag.pointwise in getattr(operator, "tags", ())


def _works_once_moved(func: Any, args: Any, kwargs: Any, stray: set[int]) -> bool:
    positional, named = trees.map_tensors(lambda x: x.to("xla") if id(x) in stray else x, (args, kwargs))
    try:
        func(*positional, **named)
    except Exception:
        return False
    return True


def _is_called_by_torch() -> bool:
    """Whether a layer of torch.nn made the call, and not the model's own forward."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "forward":
        frame = frame.f_back
    return bool(frame and str(frame.f_globals.get("__name__")).startswith("torch."))
