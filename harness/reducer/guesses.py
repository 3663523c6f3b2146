"""Smaller cases, written with eager runs alone. One run of the path then tells if a guess is right."""

from __future__ import annotations

import ast
from collections.abc import Collection

from torchtrip.harness.reducer import driver, features, layout, liveness, trees
from torchtrip.harness.reducer.passes import slicing
from torchtrip.harness.reducer.program import Program, Recorder


class Intermediates:
    """The tensors that `Model.forward` computes, in order. Calls after `last_call` are left out."""

    def __init__(self, source: str, recorder: Recorder, last_call: int) -> None:
        program = Program(source, recorder)
        if program.calls:
            program = (
                program.derive(layout.with_calls(program.tree, program.calls[: last_call + 1])) or program
            )
        self._program = program
        body: list[ast.stmt] = program.forward.body if program.forward else [ast.Pass()]
        self._lines, last = body[:-1], body[-1]
        # Each with the number of statements that come before it.
        self._values: list[tuple[int, ast.expr]] = []
        if not (program.calls and isinstance(last, ast.Return) and last.value):
            return
        tensors = {node.id for node in trees.every(ast.Name, program.tree) if program.tensor(node)}
        for count, line in enumerate(self._lines, 1):
            changed = tensors & (liveness.bound_names(line) | liveness.written_names(line))
            self._values += ((count, trees.name(name)) for name in sorted(changed))
        leaves = slicing.leaves(last.value, layout.classes(program.tree))
        self._values += ((len(self._lines), leaf) for leaf in leaves if program.tensor(leaf))

    def returning_all(self) -> str | None:
        """Output n is a copy of tensor n, as it was before any later write."""
        if not self._values:
            return None
        names = [trees.name(f"seen_{number}") for number in range(len(self._values))]
        body: list[ast.stmt] = []
        for count in range(len(self._lines) + 1):
            body += self._lines[count - 1 : count] if count else []
            body += (
                trees.assign(name, trees.expression(f"({ast.unparse(value)}).clone()"))
                for name, (after, value) in zip(names, self._values, strict=True)
                if after == count
            )
        tree = slicing.returning(self._program, body, [ast.Tuple(list(names), ast.Load())])
        program = self._program.derive(tree)
        return program.source if program and program.runs else None

    def only(self, number: int) -> str | None:
        """The statement that computes tensor n, with its operands as inputs."""
        count, value = self._values[number]
        program = self._program.derive(slicing.returning(self._program, self._lines[:count], [value]))
        if not (program and program.forward):
            return None
        *lines, last = program.forward.body
        assert isinstance(last, ast.Return) and last.value
        gone = lines[:-1] if isinstance(value, ast.Name) else lines
        tree = slicing.cut(program, program.forward, [last.value], set(gone))
        program = program.derive(tree) if tree else None
        return program.source if program and program.runs else None


def smallest_with(source: str, needs: Collection[str], recorder: Recorder, rough: bool) -> str:
    """What a reduction would end in, if the failure needed these and nothing else."""
    return driver.reduce(
        source, lambda text: features.used(text).issuperset(needs), recorder, rough=rough
    ).source
