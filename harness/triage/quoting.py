"""The parts of a reduced case that are short enough for a title."""

from __future__ import annotations

import ast
import keyword

from torchtrip.harness.reducer import layout, trees

# What a path leaves out.
Omission = ast.keyword | ast.stmt

_LONGEST, _LONGEST_INPUTS = 80, 48
_SHORTER = {"torch.nn.functional.": "F.", "torch.ops.aten.": "aten.", "torch.nn.": "nn.", ".default(": "("}
_SIMPLE = (ast.Expr, ast.Assign, ast.AugAssign, ast.Delete)
# The first integer that float32 cannot hold is just above this.
_LARGE = 2**24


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
    spelled = {
        call.func: layers[call.func.attr].value
        for call in trees.every(ast.Call, *parts)
        if isinstance(call.func, ast.Attribute)
        and trees.dotted(call.func.value) == "self"
        and call.func.attr in layers
    }
    return quoted(*(trees.edit(part, spelled) for part in parts))


def _is_one_line(line: ast.stmt) -> bool:
    if isinstance(line, ast.With):
        return len(line.body) == 1 and isinstance(line.body[0], _SIMPLE)
    return isinstance(line, _SIMPLE)


def _inputs(source: str) -> list[ast.expr]:
    return [value for call in layout.calls(trees.parse(source)) or () for value in call.values]


def odd_inputs(source: str) -> str | None:
    """Those that are not just ordinary random numbers."""
    odd = [value for value in _inputs(source) if trees.callee(value) != "torch.randn"]
    if not all("torch" in trees.identifiers(value) for value in odd):
        return None
    if any(isinstance(n.value, int) and n.value > _LARGE for n in trees.every(ast.Constant, *odd)):
        return "large integers"
    # The dtype, where it matters, has its own place in the title.
    texts = [quoted(x.args[0] if _is_written_out(x) and isinstance(x, ast.Call) else x) or "" for x in odd]
    texts = list(dict.fromkeys(texts))
    if not (texts and all(texts)) or sum(map(len, texts)) > _LONGEST_INPUTS:
        return None
    return f"the input{'s' * (len(texts) > 1)} {' and '.join(texts)}"


def _is_written_out(value: ast.expr) -> bool:
    return isinstance(value, ast.Call) and trees.callee(value) == "torch.tensor" and bool(value.args)


def _float32_shape(value: ast.expr) -> list[int] | None:
    if not isinstance(value, ast.Call) or trees.callee(value) != "torch.randn" or value.keywords:
        return None
    sizes = [trees.number(size) for size in value.args]
    return [int(size.real) for size in sizes if size is not None] if None not in sizes else None


def has_float32_input(source: str) -> bool:
    return any(_float32_shape(value) is not None for value in _inputs(source))


def telling_size(source: str) -> str | None:
    """That of the only input, unless it is a pair of numbers or a tiny batch of images."""
    inputs = _inputs(source)
    shape = _float32_shape(inputs[0]) if len(inputs) == 1 else None
    if not shape or (len(shape) in (1, 4) and max(shape) <= 2):
        return None
    return f"a {'x'.join(map(str, shape))} tensor" if shape[1:] else f"{shape[0]} elements"


def odd_key(source: str) -> str | None:
    """A key of a ModuleDict that is no Python name."""
    calls = trees.every(ast.Call, trees.parse(source))
    tables = [table for call in calls if trees.last_name(call) == "ModuleDict" for table in call.args]
    keys = (key for table in tables if isinstance(table, ast.Dict) for key in table.keys)
    names = (key for key in keys if isinstance(key, ast.Constant) and isinstance(key.value, str))
    odd = (key for key in names if not str(key.value).isidentifier() or keyword.iskeyword(str(key.value)))
    return next(map(quoted, odd), None)
