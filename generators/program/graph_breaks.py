"""Puts graph breaks between the statements of a finished program. They change nothing in eager."""

from __future__ import annotations

import ast
import textwrap

from torchtrip.generators.program import names
from torchtrip.generators.program.program import Program

_BREAKS = (
    *["torch._dynamo.graph_break()"] * 2,
    *["if torch.ones(1).sum() > 0:\n    pass"] * 2,
    'print(end="")',
    "",
)


def statement(program: Program) -> str:
    """One that breaks the graph: in so many words, by a branch on a tensor, or by a call."""
    if text := program.chooser.pick(_BREAKS):
        return text
    name = names.plain(program, program.taken, "not_compiled")
    program.define(f"@torch.compiler.disable\ndef {name}():\n    pass")
    program.journal.append(program.unbroken, name)
    return f"{name}()"


def inserted(program: Program, model: str) -> list[str]:
    """The program's definitions and the model's class, with a break or two anywhere in them."""
    if not program.uses("graph-breaks", 0.4 if "graph-breaks" in program.features else 1):
        return [*program.definitions, model]
    chooser, count = program.chooser, len(program.definitions)
    texts = [*program.definitions, model]
    places = [(at, line) for at, text in enumerate(texts) for line in _places(text, program.unbroken)]
    chosen = {chooser.pick(places) for _ in range(chooser.between(1, 2) if places else 0)}
    for at, line in sorted(chosen, reverse=True):
        lines = texts[at].split("\n")
        margin = lines[line][: -len(lines[line].lstrip())]
        lines.insert(line, textwrap.indent(statement(program), margin))
        texts[at] = "\n".join(lines)
    return [*program.definitions[count:], *texts]


def _places(text: str, unbroken: list[str]) -> list[int]:
    """The lines that start a statement of a function that runs in a call, counted from 0."""
    lines, found = text.split("\n"), []

    def visit(node: ast.AST, runs: bool) -> None:
        if isinstance(node, ast.stmt) and runs and not getattr(node, "decorator_list", None):
            line = lines[node.lineno - 1]
            # A break before all else in forward would leave nothing alive across it.
            is_first = lines[node.lineno - 2].lstrip().startswith("def forward(")
            if not (is_first or line.lstrip().startswith(("elif ", "nonlocal ", "global "))):
                found.append(node.lineno - 1)
        if isinstance(node, ast.FunctionDef):
            if node.name in unbroken or (node.name == "__init__" and "(torch.nn.Module)" in lines[0]):
                return
            runs = True
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                visit(child, runs and not isinstance(node, ast.ClassDef))

    visit(ast.parse(text), False)
    return found
