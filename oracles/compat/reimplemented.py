"""The functions that Dynamo has its own code for."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def _variable(name: str) -> Any:
    return getattr(importlib.import_module("torch._dynamo.variables"), name, None)


def polyfills() -> dict[Function, Function]:
    """For each function, the Python that Dynamo traces in its place."""
    registered: Any = getattr(_variable("PolyfilledFunctionVariable"), "_get_polyfill_handlers", dict)()
    return {each.__torch_dynamo_original__: each.__torch_dynamo_polyfill__ for each in registered.values()}


def function_handlers() -> dict[Function, Function]:
    """Those of torch and of math."""
    return dict(getattr(_variable("TorchInGraphFunctionVariable"), "_get_handlers", dict)())


def tensor_handlers() -> dict[str, Function]:
    """By the name of the method or attribute."""
    members = vars(_variable("TensorVariable")).items()
    return {
        name.removeprefix("method_").removeprefix("attr_"): handler
        for name, handler in members
        if name.startswith("method_")
    }
