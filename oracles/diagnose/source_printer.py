"""Spells live objects as source: tensors, scalars, containers, and modules by their constructor calls."""

from __future__ import annotations

import contextlib
import copy
import inspect
import sys
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

import torch

from torchtrip.oracles.types.tensor_value import TensorValue, number_source

# A larger literal costs more to parse in every candidate than its exact values are likely to be worth.
LARGEST_LITERAL = 512
_LONGEST_CONTAINER = 256


class Unprintable(Exception):
    """No short expression rebuilds this object."""


def tensor_value(tensor: torch.Tensor, largest: int = LARGEST_LITERAL) -> TensorValue:
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized or tensor.is_meta:
        raise Unprintable
    data = tensor.detach()
    values = tuple(data.reshape(-1).tolist()) if data.numel() <= largest else None
    bounds = (1, 4)
    if data.numel() and not (data.is_floating_point() or data.is_complex()):
        bounds = (int(data.long().min()), min(int(data.long().max()) + 1, 2**63 - 1))
    strides = None if data.is_contiguous() else tuple(data.stride())
    dtype = str(data.dtype).removeprefix("torch.")
    return TensorValue(dtype, tuple(data.shape), values, strides, tensor.requires_grad, bounds)


class SourcePrinter:
    """Knows the arguments of each module that was built while it was `watching()`."""

    def __init__(self, largest: int = LARGEST_LITERAL) -> None:
        self.largest = largest
        self.imports: set[str] = set()
        self._built: dict[int, tuple[object, dict[str, Any]]] = {}
        self._configurations: dict[int, tuple[object, str]] = {}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        previous = sys.getprofile()
        sys.setprofile(self._on_event)
        try:
            yield
        finally:
            sys.setprofile(previous)

    def _on_event(self, frame: FrameType, event: str, returned: object) -> None:
        code = frame.f_code
        if event == "call" and code.co_name == "__init__" and code.co_argcount:
            instance = frame.f_locals.get(code.co_varnames[0])
            # The first __init__ to run is the most derived one, which is the one that the caller wrote.
            if isinstance(instance, torch.nn.Module) and id(instance) not in self._built:
                self._built[id(instance)] = (instance, dict(frame.f_locals))
        elif event == "return" and code is copy.deepcopy.__code__ and id(frame.f_locals["x"]) in self._built:
            # Stacks of equal layers are often copies of one.
            self._built[id(returned)] = (returned, self._built[id(frame.f_locals["x"])][1])

    def source(self, value: Any) -> str:
        if isinstance(value, torch.nn.Parameter):
            return f"torch.nn.Parameter({tensor_value(value.detach(), self.largest).source()})"
        if isinstance(value, torch.Tensor):
            return tensor_value(value, self.largest).source()
        if type(value) in (bool, int, float, complex):
            return number_source(value)
        if value is None or type(value) in (str, torch.dtype, torch.memory_format):
            return repr(value)
        if isinstance(value, torch.nn.Module):
            return f"{self._name(type(value))}({', '.join(self.arguments(value))})"
        if isinstance(value, type) or inspect.isfunction(value) or inspect.isbuiltin(value):
            return self._name(value)
        if type(value) in (list, tuple, torch.Size, dict) and len(value) <= _LONGEST_CONTAINER:
            if isinstance(value, dict):
                return "{" + ", ".join(f"{self.source(k)}: {self.source(v)}" for k, v in value.items()) + "}"
            items = ", ".join(map(self.source, value))
            if isinstance(value, list):
                return f"[{items}]"
            return f"({items},)" if len(value) == 1 else f"({items})"
        if hasattr(type(value), "to_diff_dict"):
            return self._configuration(value)
        raise Unprintable

    def arguments(self, module: torch.nn.Module, positional: bool = False) -> list[str]:
        """The constructor's arguments, without those at their defaults unless all must be `positional`."""
        # Containers are often filled after they are built.
        if type(module) is torch.nn.Sequential:
            return [self.source(layer) for layer in module]
        if type(module) is torch.nn.ModuleList:
            return [self.source(list(module))]
        if type(module) is torch.nn.ModuleDict:
            return [self.source(dict(module.items()))]
        if id(module) not in self._built:
            raise Unprintable
        given = self._built[id(module)][1]
        arguments: list[str] = []
        for parameter in list(inspect.signature(type(module).__init__).parameters.values())[1:]:
            if parameter.name not in given:
                raise Unprintable
            value, default = given[parameter.name], parameter.default
            if parameter.kind is parameter.VAR_POSITIONAL:
                arguments += map(self.source, value)
            elif parameter.kind is parameter.VAR_KEYWORD:
                arguments += [f"{key}={self.source(item)}" for key, item in value.items()]
            elif parameter.kind is not parameter.KEYWORD_ONLY and (positional or default is parameter.empty):
                arguments.append(self.source(value))
            elif value is not default and (type(value) is not type(default) or repr(value) != repr(default)):
                arguments.append(f"{parameter.name}={self.source(value)}")
        return arguments

    def _name(self, definition: Any) -> str:
        name = str(definition.__name__ if inspect.isbuiltin(definition) else definition.__qualname__)
        home = str(definition.__module__)
        if "<" in name:
            raise Unprintable
        if is_in_case(definition):
            return name
        for public in ("torch.nn", "torch.nn.functional", home.partition(".")[0], home):
            if public in sys.modules and vars(sys.modules[public]).get(name) is definition:
                if not public.startswith("torch.nn") and public != "torch":
                    self.imports.add(f"from {public} import {name}")
                    return name
                return f"{public}.{name}"
        raise Unprintable

    def _configuration(self, config: Any) -> str:
        """A transformers configuration, by the settings that differ from its class's defaults."""
        if id(config) not in self._configurations:
            defaults: Mapping[str, Any] = type(config)().to_dict()
            changed = {k: v for k, v in config.to_diff_dict().items() if defaults.get(k) != v}
            # A whole model chooses this as it is built. A part that is built alone has to be told.
            if attention := getattr(config, "_attn_implementation", None):
                changed["attn_implementation"] = attention
            settings = ", ".join(f"{key}={self.source(value)}" for key, value in changed.items())
            self._configurations[id(config)] = (config, f"{self._name(type(config))}({settings})")
        return self._configurations[id(config)][1]


def is_in_case(definition: Any) -> bool:
    return str(definition.__module__).startswith("torchtrip_case_")
