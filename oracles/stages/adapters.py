"""Source that fits a model to a recorder. A stage runs the very lines that its reproducer shows."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from torchtrip.oracles.case import Call
from torchtrip.oracles.observe import Nodes


def _tensors(output: Nodes) -> str:
    """A tuple of the output's tensors. Their keys are expressions in `output`."""
    keys = [key for key, node in output.items() if isinstance(node, torch.Tensor)]
    return f"({', '.join(keys)}{',' * (len(keys) == 1)})"


def tensors_hook(output: Nodes) -> str:
    return f"model.register_forward_hook(lambda module, args, output: {_tensors(output)})"


def outer_module(model: torch.nn.Module, call: Call, output: Nodes | None) -> str:
    """A module around the model, with the parameters that `call` uses. Given `output`, it returns tensors."""
    signature = inspect.signature(model.forward)
    declared, passed = [], []
    for position, name in enumerate(signature.bind(*call.args, **call.kwargs).arguments):
        kind = signature.parameters[name].kind
        stars = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}.get(kind.name, "")
        declared.append(stars + name)
        by_position = position < len(call.args) and name not in call.kwargs
        passed.append(stars + name if stars or by_position else f"{name}={name}")
    return (
        "class Outer(torch.nn.Module):\n"
        f"    def forward({', '.join(['self', *declared])}):\n"
        f"        output = self.inner({', '.join(passed)})\n"
        f"        return {'output' if output is None else _tensors(output)}\n"
        "inner, model = model, Outer()\n"
        "model.inner = inner"
    )


def adapted(model: torch.nn.Module, source: str) -> Any:
    names = {"__name__": __name__, "torch": torch, "model": model}
    exec(source, names)
    return names["model"]
