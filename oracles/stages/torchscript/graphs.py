"""Reads TorchScript graphs."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any

import torch


def nodes(block: Any) -> Iterator[Any]:
    """Every node, also in branches, loops and forks. `findAllNodes` does not enter forks."""
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from nodes(inner)
        if node.hasAttribute("Subgraph"):
            yield from nodes(node.g("Subgraph"))


def text(module: Any) -> str:
    return str(module.inlined_graph)


def fingerprint(module: Any) -> str:
    """The operators, wiring and constants of a trace, without the sizes that it notes in passing."""
    graph = module.inlined_graph
    numbers: dict[int, int] = {}

    def wires(values: Any) -> list[int]:
        return [numbers.setdefault(value.unique(), len(numbers)) for value in values]

    lines = [str([value.debugName().split(".")[0] for value in graph.inputs()]), str(wires(graph.inputs()))]
    for node in nodes(graph):
        constants = [_attribute(node, name) for name in node.attributeNames() if name != "Subgraph"]
        lines.append(f"{wires(node.outputs())} = {node.kind()}{constants}{wires(node.inputs())}")
    return "\n".join((*lines, str(wires(graph.outputs()))))


def _attribute(node: Any, name: str) -> str:
    kind = node.kindOf(name)
    value = (
        node.output().toIValue()
        if node.kind() == "prim::Constant"
        else getattr(node, kind, lambda _: kind)(name)
    )
    if isinstance(value, torch.Tensor):
        values = repr(value.detach().to_dense().tolist()).encode()
        return f"{value.dtype}{list(value.shape)}{hashlib.sha256(values).hexdigest()}"
    return repr(value)
