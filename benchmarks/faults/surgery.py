"""Ways to break what a real stage has made, after it has made it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch

Edit = Callable[[Any], Any]


def after(owner: Any, name: str, edit: Edit) -> None:
    """Pass the result of `owner.name` through `edit`, which changes it in place or returns another."""
    real = getattr(owner, name)

    def broken(*args: Any, **kwargs: Any) -> Any:
        result = real(*args, **kwargs)
        # torch.jit.script also takes classes and functions, and calls itself.
        edited = result if isinstance(result, type | torch.jit.ScriptFunction) else edit(result)
        return result if edited is None else edited

    setattr(owner, name, broken)


def _walk(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _walk(inner)


def nodes(module: Any, *kinds: str) -> list[Any]:
    if not isinstance(module, torch.jit.ScriptModule) or not hasattr(module, "forward"):
        return []
    return [node for node in _walk(module.graph) if node.kind() in kinds]


def _insert(module: Any, before: Any, kind: str, inputs: list[Any], like: Any) -> Any:
    node = module.graph.create(kind, inputs).insertBefore(before)
    node.output().setType(like.type())
    return node.output()


def _constant(module: Any, before: Any, value: Any) -> Any:
    constant = module.graph.insertConstant(value)
    constant.node().moveBefore(before)
    return constant


def is_tensor(value: Any) -> bool:
    return bool(value.type().kind() == "TensorType")


def swapping(kind: str, other: str, arguments: slice = slice(None), when: Edit = lambda node: True) -> Edit:
    """Call `other` where the graph calls `kind`."""

    def edit(module: Any) -> None:
        for node in filter(when, nodes(module, kind)):
            swapped = _insert(module, node, other, list(node.inputs())[arguments], node.output())
            node.output().replaceAllUsesWith(swapped)
            node.destroy()

    return edit


def fixing(kind: str, position: int, value: Any) -> Edit:
    """Ignore an operator's argument, and use `value`."""

    def edit(module: Any) -> None:
        for node in nodes(module, kind):
            given = list(node.inputs())
            if (
                len(given) > position
                and is_tensor(given[0])
                and str(given[position].type()) == type(value).__name__
            ):
                node.replaceInput(position, _constant(module, node, value))

    return edit


def scaling(factor: float, *kinds: str) -> Edit:
    """Scale an operator's first operand."""

    def edit(module: Any) -> None:
        for node in nodes(module, *kinds):
            if is_tensor(operand := node.inputsAt(0)):
                node.replaceInput(
                    0, _insert(module, node, "aten::mul", [operand, _constant(module, node, factor)], operand)
                )

    return edit


def retargeting(old: Any, new: Any) -> Edit:
    """Call `new` where an exported program calls `old`."""

    def edit(program: Any) -> None:
        for node in program.graph.nodes:
            if node.target is old:
                node.target = new
        program.graph_module.recompile()

    return edit


_libraries: list[Any] = []


def on_xla(operator: str, kernel: Callable[..., Any]) -> None:
    """Replace an XLA kernel, once torch_xla has registered its own."""
    real = torch.nn.Module.to

    def to(module: Any, *args: Any, **kwargs: Any) -> Any:
        if not _libraries and args and str(args[0]).startswith("xla"):
            _libraries.append(torch.library.Library("aten", "IMPL"))
            _libraries[0].impl(operator, kernel, "XLA")
        return real(module, *args, **kwargs)

    setattr(torch.nn.Module, "to", to)  # noqa: B010
