"""The parts of a reduced case that are short enough for a title."""

from __future__ import annotations

import ast

from torchtrip.harness.reducer import layout, trees

_LONGEST, _LONGEST_INPUT = 72, 44
_SHORTER = {"torch.nn.functional.": "F.", "torch.ops.aten.": "aten.", "torch.nn.": "nn.", ".default(": "("}


def only_statement(source: str) -> str | None:
    """None if there are several, or if it means nothing without the file's other definitions."""
    tree = trees.parse(source)
    if not (forward := layout.forward(tree)) or layout.running_functions(tree) != [forward]:
        return None
    *before, last = forward.body
    if not (isinstance(last, ast.Return) and last.value):
        return None
    returned = last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]
    work = [*before, *(part for part in returned if not isinstance(part, ast.Name))]
    if len(work) != 1 or not trees.identifiers(work[0]).isdisjoint(layout.classes(tree)):
        return None
    layers = layout.attribute_assignments(layout.model_class(tree))
    spelled = {
        call.func: layers[call.func.attr].value
        for call in trees.every(ast.Call, work[0])
        if isinstance(call.func, ast.Attribute)
        and trees.dotted(call.func.value) == "self"
        and call.func.attr in layers
    }
    text = ast.unparse(trees.edit(work[0], spelled))
    for long, short in _SHORTER.items():
        text = text.replace(long, short)
    return (
        text if len(text) <= _LONGEST and text.isascii() and text.isprintable() and "`" not in text else None
    )


def odd_input(source: str) -> str | None:
    """The first input that is not just ordinary random numbers."""
    given = (value for call in layout.calls(trees.parse(source)) or () for value in call.values)
    text = next((ast.unparse(value) for value in given if trees.callee(value) != "torch.randn"), "")
    return text if text.startswith("torch.") and len(text) <= _LONGEST_INPUT and "`" not in text else None
