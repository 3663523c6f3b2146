"""Source that fits a model to a recorder. A stage runs the very lines that its reproducer shows."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from torchtrip.oracles.types.stage import Capture


def _tensors(capture: Capture) -> str:
    """A tuple of the example output's tensors. Their keys are expressions in `output`."""
    output = capture.eager[capture.example_index].output
    keys = [key for key, node in output.items() if isinstance(node, torch.Tensor)]
    return f"({', '.join(keys)}{',' * (len(keys) == 1)})"


def tensors_hook(capture: Capture) -> str:
    return f"model.register_forward_hook(lambda module, args, output: {_tensors(capture)})"


def outer_module(capture: Capture, tensors_only: bool) -> str:
    """A module around the model, with a parameter for each argument of the example."""
    call, signature = capture.example(), inspect.signature(capture.artifacts[0].forward)
    positional = [
        "*" * (signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL) + name
        for name in signature.bind_partial(*call.args).arguments
    ]
    keywords = [name for name in signature.parameters if name in call.kwargs]
    keywords += [name for name in call.kwargs if name not in keywords]
    declared, passed = [*positional, *keywords], [*positional, *(f"{name}={name}" for name in keywords)]
    return (
        "class Outer(torch.nn.Module):\n"
        f"    def forward({', '.join(['self', *declared])}):\n"
        f"        output = self.inner({', '.join(passed)})\n"
        f"        return {_tensors(capture) if tensors_only else 'output'}\n"
        "inner, model = model, Outer()\n"
        "model.inner = inner"
    )


def adapted(model: torch.nn.Module, source: str) -> Any:
    names = {"__name__": __name__, "torch": torch, "model": model}
    exec(source, names)
    return names["model"]
