"""Puts graph breaks between the statements of a finished program. They change nothing in eager."""

from __future__ import annotations

import ast

from torchtrip.generators.program import names
from torchtrip.generators.program.program import Program

_BREAKS = (
    "torch._dynamo.graph_break()",
    "torch._dynamo.graph_break()",
    'print(end="")',
    "disabled",
    "branch",
)


def inserted(program: Program, definitions: list[str]) -> list[str]:
    """The definitions, of which the model's class is the last, with a break or two."""
    if "graph-breaks" not in program.policy.on:
        return definitions
    places = [(at, line) for at, text in enumerate(definitions) for line in _places(text, program.unbroken)]
    if not places or not program.uses("graph-breaks"):
        return definitions
    chooser, texts, helpers = program.chooser, [text.split("\n") for text in definitions], []
    for at, line in sorted({chooser.pick(places) for _ in range(chooser.between(1, 2))}, reverse=True):
        old = texts[at][line]
        margin, statement = old[: len(old) - len(old.lstrip())], chooser.pick(_BREAKS)
        if statement == "disabled":
            name = names.plain(program, program.taken, "not_compiled")
            helpers.append(f"@torch.compiler.disable\ndef {name}():\n    pass")
            statement = f"{name}()"
        elif statement == "branch":
            statement = f"if torch.ones(1).sum() > 0:\n{margin}    pass"
        texts[at].insert(line, margin + statement)
    return [*helpers, *map("\n".join, texts)]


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
