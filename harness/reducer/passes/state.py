"""The pass for a failure that needs what a buffer comes to hold after some runs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchtrip.harness.reducer import layout, operations, trees
from torchtrip.harness.reducer.program import Program
from torchtrip.harness.reducer.standins import is_ordinary
from torchtrip.oracles.types import records
from torchtrip.oracles.types.tensor_value import TensorValue


def start_from_later_state(program: Program) -> Iterator[ast.Module]:
    """A buffer starts with the infinities or zeros that its updates lead to, and the updates go."""
    for node in trees.every(ast.Call, *filter(None, [layout.model_class(program.tree)])):
        name = layout.registered_name(node)
        if not (name and len(node.args) > 1 and (updates := _updates(program, f"self.{name}"))):
            continue
        for fields in program.ask("buffers").get(name, []):
            held = records.load(TensorValue, fields)
            if held.values is not None and not is_ordinary(held):
                yield program.edit({node.args[1]: trees.expression(held.source()), **dict.fromkeys(updates)})


def _updates(program: Program, buffer: str) -> list[ast.stmt]:
    return [
        line
        for line in trees.every(ast.stmt, *program.running)
        if buffer in map(trees.dotted, _written(line))
    ]


def _written(line: ast.stmt) -> list[ast.expr]:
    if isinstance(line, ast.Assign):
        return line.targets
    if isinstance(line, ast.AugAssign):
        return [line.target]
    if isinstance(line, ast.Expr) and operations.writes_in_place(line.value):
        return list(operations.operands(line.value)[:1])
    return []
