"""Lays out functions, classes and the whole case file."""

from __future__ import annotations

import re
from collections.abc import Sequence

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.program import names
from torchtrip.generators.program.program import Owner, Program
from torchtrip.generators.program.scope import INDENT, Scope, Variable

# Of a line, less its indentation.
_WIDTH = 90
_TYPING = ("Dict", "List", "NamedTuple", "Optional", "Tuple")
_GLOBAL = re.compile(
    rf"(?<![\w.])((?:{'|'.join(sandbox.MODULES)})(?=\.)|(?:F|flex|{'|'.join(_TYPING)})(?=[.\[)])|checkpoint(?=\())"
)
_IMPORTS = {
    "F": "import torch.nn.functional as F",
    "flex": "from torch.nn.attention import flex_attention as flex",
    "checkpoint": "from torch.utils.checkpoint import checkpoint",
}
_ASSIGNMENT = re.compile(r"( *\w+ = )(.+[^:])")


def indented(lines: Sequence[str]) -> list[str]:
    return [INDENT + line if line else "" for text in lines for line in text.split("\n")]


def parameter(variable: Variable) -> str:
    """TorchScript takes a parameter with no annotation to be a tensor."""
    is_tensor = isinstance(variable.value, torch.Tensor)
    return variable.name if is_tensor else f"{variable.name}: {type(variable.value).__name__}"


def function(name: str, scope: Scope, parameters: Sequence[str] | None = None, returns: str = "") -> str:
    declared = [parameter(variable) for variable in scope.parameters] if parameters is None else parameters
    signature = ", ".join(["self", *declared] if scope.owner else declared)
    lines = [_restyled(line, scope.program) for line in scope.lines]
    return "\n".join([f"def {name}({signature}){returns and ' -> ' + returns}:", *indented(lines)])


def _restyled(line: str, program: Program) -> str:
    """The same statement, in a form that the front end must read from the source text."""
    if not program.uses("formatting", 0.4):
        return line
    margin = line[: len(line) - len(line.lstrip())]
    comment = program.chooser.pick(names.fragments("comments") or ["# größe"])
    styles = [f"{line}  {comment}", f"{margin}{comment}\n{line}", f"\n{line}"]
    if match := _ASSIGNMENT.fullmatch(line):
        target, value = match.groups()
        styles += [
            f"{target}(\n{margin}{INDENT}{value}  {comment}\n{margin})",
            f"{target}\\\n{margin}  {value}",
        ]
    return program.chooser.pick(styles)


def module_class(owner: Owner, forward: str) -> str:
    init = "\n".join(["def __init__(self):", *indented(["super().__init__()", *owner.init])])
    parts = ["\n".join(owner.annotations), init if owner.init else "", *owner.methods, forward]
    return "\n".join([f"class {owner.name}(torch.nn.Module):", *indented(["\n\n".join(filter(None, parts))])])


def broken(opening: str, items: Sequence[str], closing: str) -> str:
    return "\n".join([opening, *indented([item + "," for item in items]), closing])


def listed(opening: str, items: Sequence[str], closing: str) -> str:
    """A tuple, list or dict display: on one line if it fits, and else one item a line."""
    line = f"{items[0]}," if opening == "(" and len(items) == 1 else ", ".join(items)
    return opening + line + closing if len(line) <= _WIDTH else broken(opening, items, closing)


def returning_list(name: str, items: Sequence[str], setup: Sequence[str] = ()) -> str:
    return "\n".join([f"def {name}():", *indented([*setup, "return " + listed("[", items, "]")])])


def hook(statements: Sequence[str]) -> str:
    return "\n".join(["def before_call(model, index):", *indented(statements or ["pass"])])


def case_file(options: Sequence[str], definitions: Sequence[str]) -> str:
    body = "\n\n\n".join(definitions)
    used = set(_GLOBAL.findall(body))
    typing = ", ".join(name for name in _TYPING if name in used)
    standard = [f"import {name}" for name in sandbox.MODULES if name in used]
    standard += [f"from typing import {typing}"] if typing else []
    ours = ["import torch", *(line for name, line in _IMPORTS.items() if name in used)]
    head = "\n\n".join("\n".join(lines) for lines in (standard, ours, options) if lines)
    return f"{head}\n\n\n{body}\n"
