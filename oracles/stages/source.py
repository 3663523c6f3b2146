"""Pieces of source that the code of several stages is made from."""

from __future__ import annotations

import textwrap
from typing import Any

import torch

from torchtrip.oracles.types import words
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Where

PYTREE = "import torch.utils._pytree as pytree"


def lines(*parts: object) -> str:
    """The parts that are text. The others are conditions that did not hold."""
    return "\n".join(part for part in parts if isinstance(part, str) and part)


def keywords(**given: Any) -> str:
    """Further arguments of a call. Those that are None are left out."""
    return "".join(f", {name}={value!r}" for name, value in given.items() if value is not None)


def wrapper(capture: Capture, inner: str, *body: object) -> str:
    """Renames `model` to `inner`, and puts a function with this body in its place."""
    return lines(
        f"{inner} = model",
        "def model(*args, **kwargs):",
        textwrap.indent(lines(*body), "    "),
        has_state(capture) and f'model.named_buffers = getattr({inner}, "named_buffers", list)',
    )


def has_buffers(capture: Capture) -> bool:
    return any(True for _ in capture.artifacts[0].buffers())


def has_state(capture: Capture) -> bool:
    return (
        has_buffers(capture) or capture.writes_state or any(True for _ in capture.artifacts[0].parameters())
    )


def has_keywords(capture: Capture) -> bool:
    return any(call.kwargs for call in capture.calls)


def leaves(capture: Capture) -> str:
    """A list of the leaves of `args` and `kwargs`, in the order that the example call has them."""
    order = list(capture.calls[capture.example_index].kwargs)
    if not order:
        return "pytree.tree_leaves(args)"
    return f"pytree.tree_leaves((args, [kwargs[name] for name in {order} if name in kwargs]))"


def example_output(capture: Capture) -> list[Any]:
    """The nodes of what eager returns on the example call."""
    return list(capture.eager[capture.example_index].output.values())


def returns_no_tensor(capture: Capture) -> bool:
    output = example_output(capture)
    return bool(output) and not any(isinstance(node, torch.Tensor) for node in output)


def output_tensors(capture: Capture) -> str:
    """A tuple of the example output's tensors, as expressions in `output`."""
    output = capture.eager[capture.example_index].output
    lists: dict[Where, str] = {}
    items = [_expression(where, lists) for where, node in output.items() if isinstance(node, torch.Tensor)]
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _expression(where: Where, lists: dict[Where, str]) -> str:
    """An iterator can be read only once, so `lists` has the variables that hold those read so far."""
    text = "output"
    for depth, step in enumerate(where[1:], 1):
        if isinstance(step, words.OtherKey):
            text = f"list({text}.values())[{step.position}]"
        elif not isinstance(step, words.Item):
            text += words.subscripts([step])
        elif where[:depth] in lists:
            text = f"{lists[where[:depth]]}[{step}]"
        else:
            lists[where[:depth]] = f"items{len(lists)}"
            text = f"({lists[where[:depth]]} := list({text}))[{step}]"
    return text


def tensors_hook(capture: Capture) -> str:
    """Lets a recorder take a model that returns caches or dataclasses. A hook leaves its signature alone."""
    capture.flat = True
    return f"model.register_forward_hook(lambda module, args, output: {output_tensors(capture)})"
