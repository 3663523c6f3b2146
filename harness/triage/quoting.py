"""The parts of a reduced case that are short enough for a title."""

from __future__ import annotations

import ast

from torchtrip.harness.reducer import layout, trees

# What a path leaves out.
Omission = ast.keyword | ast.stmt

_LONGEST = 80
_SHORTER = {"torch.nn.functional.": "F.", "torch.ops.aten.": "aten.", "torch.nn.": "nn.", ".default(": "("}
_SIMPLE = (ast.Expr, ast.Assign, ast.AugAssign, ast.Delete)


def quoted(*nodes: ast.AST) -> str | None:
    text = "; ".join(ast.unparse(node).replace(":\n    ", ": ") for node in nodes)
    for long, short in _SHORTER.items():
        text = text.replace(long, short)
    fits = 0 < len(text) <= _LONGEST and text.isascii() and text.isprintable() and "`" not in text
    return f"`{text}`" if fits else None


def work(source: str) -> str | None:
    """All that `forward` does. None if it is long, or means nothing without the file's other definitions."""
    tree = trees.parse(source)
    if not (forward := layout.forward(tree)) or layout.running_functions(tree) != [forward]:
        return None
    *before, last = forward.body
    if not (isinstance(last, ast.Return) and last.value and all(map(_is_one_line, before))):
        return None
    returned = last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]
    computed = [part for part in returned if not trees.dotted(part).startswith("self.")]
    computed = [part for part in computed if not isinstance(part, ast.Name)]
    parts: list[ast.AST] = [*before, *computed]
    if len(parts) > 1:
        parts = [*before, last] if computed else [*before]
    if any(not trees.identifiers(part).isdisjoint(layout.classes(tree)) for part in parts):
        return None
    layers = layout.attribute_assignments(layout.model_class(tree))
    called = [
        call.func
        for call in trees.every(ast.Call, *parts)
        if isinstance(call.func, ast.Attribute) and trees.dotted(call.func.value) == "self"
    ]
    written = {node.attr for node in trees.every(ast.Attribute, tree) if isinstance(node.ctx, ast.Store)}
    if any(member.attr in written - layers.keys() for member in called):
        return None
    spelled = {member: layers[member.attr].value for member in called if member.attr in layers}
    return quoted(*(trees.edit(part, spelled) for part in parts))


def returned_call(source: str) -> ast.Call | None:
    forward = layout.forward(trees.parse(source))
    last = forward.body[-1] if forward else None
    return last.value if isinstance(last, ast.Return) and isinstance(last.value, ast.Call) else None


def _is_one_line(line: ast.stmt) -> bool:
    if isinstance(line, ast.With):
        return len(line.body) == 1 and isinstance(line.body[0], _SIMPLE)
    return isinstance(line, _SIMPLE)
