"""What the stages that record a model by running it have in common."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import torch

from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.types.stage import Capture


def return_tensors_only(model: torch.nn.Module, capture: Capture) -> None:
    """Let a recorder take a model that returns caches or dataclasses. A hook leaves its signature alone."""
    model.register_forward_hook(lambda module, args, output: tuple(trees.tensors(output)))
    capture.flat = True


def example_output(capture: Capture) -> list[Any]:
    """The nodes of what eager returns on the example call."""
    return list(capture.eager[capture.example_index].output.values())


@contextlib.contextmanager
def restoring_state(model: torch.nn.Module) -> Iterator[None]:
    """Undo the writes of a recording run: its result shares the model's tensors."""
    plain = [value for module in model.modules() for value in vars(module).values()]
    held = [
        *model.parameters(),
        *model.buffers(),
        *(value for value in plain if isinstance(value, torch.Tensor)),
    ]
    saved = [(tensor, tensor.detach().clone()) for tensor in held]
    yield
    for tensor, before in saved:
        if tensor.shape != before.shape:
            tensor.data = before
        elif tensor.layout == torch.strided and not torch.equal(tensor, before):
            tensor.data.copy_(before)


def positional_names(model: torch.nn.Module) -> list[str]:
    """The parameters of forward that take a value either by position or by keyword."""
    parameters = inspect.signature(model.forward).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]


def by_keyword(call: Call, names: list[str]) -> dict[str, Any]:
    """All of a call's arguments by name, its own keywords first and in their own order."""
    return {**call.kwargs, **dict(zip(names, call.args, strict=False))}
