"""Which operations of `forward` take what an earlier one has made or written."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from torchtrip.harness.reducer import layout, operations, trees


def in_order(tree: ast.Module) -> list[ast.AST]:
    """The nodes of `forward`, as they are evaluated."""

    def visit(node: ast.AST) -> Iterator[ast.AST]:
        is_assignment = isinstance(node, ast.Assign)
        for child in reversed(trees.children(node)) if is_assignment else trees.children(node):
            yield from visit(child)
        yield node

    forward = layout.forward(tree)
    return list(visit(forward)) if forward else []


def is_chain(tree: ast.Module, nodes: Sequence[ast.AST]) -> bool:
    """Whether each node but the last leads to one of the later ones."""
    order = in_order(tree)
    return all(not _reached(order, node).isdisjoint(nodes[at + 1 :]) for at, node in enumerate(nodes[:-1]))


def _reached(order: Sequence[ast.AST], start: ast.AST) -> set[ast.AST]:
    reached, names = {start}, set[str]()
    for node in order[order.index(start) :]:
        if trees.dotted(node) in names or not reached.isdisjoint(trees.children(node)):
            reached.add(node)
        if node in reached:
            names.update(filter(None, map(_owner, _written(node))))
    return reached


def _written(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Assign):
        return [part for target in node.targets for part in getattr(target, "elts", [target])]
    return operations.operands(node)[:1] if operations.writes_in_place(node) else []


def _owner(node: ast.expr) -> str:
    """The `x` of `x[0].t()`."""
    inner = operations.operands(node)
    return trees.dotted(node) or (_owner(inner[0]) if inner else "")
