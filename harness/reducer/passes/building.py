"""Passes over the code that builds the model and its inputs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchtrip.harness.reducer import layout, trees
from torchtrip.harness.reducer.program import Program


def fold_constants(program: Program) -> Iterator[ast.Module]:
    """Writes out the sizes and options that the file computes or names."""
    edits: dict[ast.AST, ast.expr] = {}
    inside: set[ast.AST] = set()
    for node in program.setup:
        value = program.value(node) if node not in inside and trees.number(node) is None else None
        if value and value.is_constant and value.text and value.kind != "NoneType" and not value.varies:
            edits[node] = trees.expression(value.text)
            inside.update(trees.walk(node))
    yield from program.edit_all_then_each(edits)


def unwrap_initializers(program: Program) -> Iterator[ast.Module]:
    """Replaces a loop over layers by what it did to them, each named by its attribute."""
    for owner in layout.classes(program.tree).values():
        lines = layout.attribute_assignments(owner).items()
        layers = {v.identity: name for name, line in lines if (v := program.value(line.value))}
        init = layout.function(owner, "__init__")
        for loop in (line for line in (init.body if init else []) if isinstance(line, ast.For)):
            edits: dict[ast.AST, trees.Replacement] = {}
            kept = []
            for line in trees.every(ast.Expr, loop):
                uses = [n for n in trees.every(ast.Name, line) if n.id in trees.identifiers(loop.target)]
                names = [layers.get(value.identity) for value in map(program.value, uses) if value]
                if uses and len(names) == len(uses) and all(names):
                    edits |= {use: trees.expression(f"self.{n}") for use, n in zip(uses, names, strict=True)}
                    kept.append(line)
            yield program.edit({loop: kept, **edits})
