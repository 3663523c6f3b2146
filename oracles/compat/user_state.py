"""Reads back what a user's code has told torch: the compiler's settings, marks on tensors, and hooks."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from typing import Any

import torch

_MODULES = tuple(f"torch.{name}.config" for name in ("_dynamo", "_functorch", "_inductor"))


def _values(config: Any, name: str) -> dict[str, Any]:
    read = getattr(config, "get_config_copy", None) or config.shallow_copy_dict
    # A copy of an object such as a custom pass would equal no other copy of it.
    return {
        f"{name}.{setting}": getattr(config, setting) if hasattr(value, "__dict__") else value
        for setting, value in read().items()
        if setting[0] != "_"
    }


def _current() -> dict[str, Any]:
    return {k: v for name in _MODULES for k, v in _values(importlib.import_module(name), name).items()}


def _defaults() -> dict[str, Any]:
    """As a new process would have them: many are read from the environment at import."""
    found = {}
    for name in _MODULES:
        spec = importlib.util.spec_from_file_location(f"{name}_again", sys.modules[name].__file__)
        assert spec and spec.loader
        config = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(config)
        found.update(_values(sys.modules.pop(spec.name), name))
    return found


def _changed(before: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in now.items() if value != before.get(name)}


class Settings:
    """Tells what has been set since it was made, by assignment or in the environment."""

    def __init__(self) -> None:
        self._first, self._defaults, self._environment = _current(), _defaults(), dict(os.environ)
        self._by_variables: dict[str, Any] = {}

    def changed(self) -> dict[str, Any]:
        if os.environ != self._environment:
            self._by_variables, self._environment = _changed(self._defaults, _defaults()), dict(os.environ)
        return self._by_variables | _changed(self._first, _current())


def aoti_function() -> tuple[Any, str]:
    return importlib.import_module("torch._inductor"), "aoti_compile_and_package"


def is_marked_dynamic(tensor: torch.Tensor) -> bool:
    return any(value for name, value in vars(tensor).items() if name.endswith("dynamic_indices"))


def is_set_by_compile(attribute: str) -> bool:
    return attribute == "_compiled_call_impl"


def is_module_call(method: Any) -> bool:
    return bool(method.__name__ == "_call_impl")


def hooks(module: torch.nn.Module) -> Iterator[tuple[str, Any]]:
    """Each hook, after the call that registers it, which has {} in its place."""
    with_kwargs = {*module._forward_pre_hooks_with_kwargs, *module._forward_hooks_with_kwargs}
    tables = {
        "forward_pre": module._forward_pre_hooks,
        "forward": module._forward_hooks,
        "full_backward_pre": module._backward_pre_hooks,
        "full_backward" if module._is_full_backward_hook else "backward": module._backward_hooks,
    }
    for kind, table in tables.items():
        for key, hook in table.items():
            yield f"register_{kind}_hook({{}}{', with_kwargs=True' if key in with_kwargs else ''})", hook


def autocast() -> tuple[str, torch.dtype] | None:
    """The device and the dtype of the autocast that is on."""
    if torch.is_autocast_cpu_enabled():
        return "cpu", torch.get_autocast_cpu_dtype()
    return ("cuda", torch.get_autocast_gpu_dtype()) if torch.is_autocast_enabled() else None
