"""Passes over the text of a case, where the others work on its tree."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchtrip.harness.reducer import layout, printing, trees
from torchtrip.harness.reducer.program import Program


def tidied(program: Program) -> str:
    """The same program without comments and docstrings, and with one spelling for torch's names."""
    docstrings = filter(layout.is_docstring, trees.every(ast.Expr, program.tree))
    return printing.show(layout.with_full_torch_names(program.edit(dict.fromkeys(docstrings))))


def reprint(program: Program) -> Iterator[str]:
    yield tidied(program)
    yield printing.show(program.tree)


def delete_lines(program: Program) -> Iterator[str]:
    """Deletes whole statements from the text, and leaves every other character as it is."""
    lines = program.source.split("\n")
    for block in trees.blocks(program.tree):
        for chunk in trees.chunks(block):
            start = min(node.lineno for node in [chunk[0], *getattr(chunk[0], "decorator_list", [])])
            yield "\n".join(lines[: start - 1] + lines[chunk[-1].end_lineno :])
