"""What a title says of a reduced case's inputs, where the code does not show it."""

from __future__ import annotations

import ast
import keyword

from torchtrip.harness.reducer import layout, operations, trees
from torchtrip.harness.triage.quoting import quoted, returned_call

_LONGEST_INPUTS, _MOST_SHAPES = 48, 3
# The first integer that float32 cannot hold is just above this.
_LARGE = 2**24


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
    is_float32 = isinstance(value, ast.Call) and trees.callee(value) == "torch.randn" and not value.keywords
    return _shape(value) if is_float32 else None


def has_float32_input(source: str) -> bool:
    return any(_float32_shape(value) is not None for value in _inputs(source))


def has_only_float32_inputs(source: str) -> bool:
    """And more than one."""
    inputs = _inputs(source)
    return len(inputs) > 1 and all(_float32_shape(value) is not None for value in inputs)


def telling_size(source: str) -> str | None:
    """That of the only input, unless it is a pair of numbers or a tiny batch of images."""
    inputs = _inputs(source)
    shape = _float32_shape(inputs[0]) if len(inputs) == 1 else None
    if not shape or (len(shape) in (1, 4) and max(shape) <= 2):
        return None
    return f"a {'x'.join(map(str, shape))} tensor" if shape[1:] else f"{shape[0]} elements"


def has_written_mask(source: str) -> bool:
    written = filter(_is_written_out, _inputs(source))
    return any(isinstance(node.value, bool) for node in trees.every(ast.Constant, *written))


def odd_key(source: str) -> str | None:
    """A key of a ModuleDict that is no Python name."""
    calls = trees.every(ast.Call, trees.parse(source))
    tables = [table for call in calls if trees.last_name(call) == "ModuleDict" for table in call.args]
    keys = (key for table in tables if isinstance(table, ast.Dict) for key in table.keys)
    names = (key for key in keys if isinstance(key, ast.Constant) and isinstance(key.value, str))
    odd = (key for key in names if not str(key.value).isidentifier() or keyword.iskeyword(str(key.value)))
    return next(map(quoted, odd), None)


def _shape(value: ast.expr) -> list[int] | None:
    if not isinstance(value, ast.Call):
        return None
    if _is_written_out(value):
        shape: list[int] = []
        row = value.args[0]
        while isinstance(row, ast.List) and row.elts:
            shape, row = [*shape, len(row.elts)], row.elts[0]
        return None if isinstance(row, ast.List) else shape
    if trees.last_name(value) not in ("randn", "rand", "randint", "zeros", "ones") or not value.args:
        return None
    last = value.args[-1]
    sizes = [trees.number(size) for size in (last.elts if isinstance(last, ast.Tuple) else value.args)]
    return [int(size.real) for size in sizes if size is not None] if None not in sizes else None


def _by_name(forward: ast.FunctionDef, call: layout.Call) -> dict[str, ast.expr]:
    names = [parameter.arg for parameter in forward.args.args[1:]]
    return dict([*zip(names, call.args, strict=False), *call.kwargs])


def unlike_shapes(source: str) -> str | None:
    """Those of the only operator's few operands, as where one is broadcast."""
    tree = trees.parse(source)
    calls, forward = layout.calls(tree) or [], layout.forward(tree)
    if len(calls) != 1 or not forward or len(forward.body) != 1 or not (call := returned_call(source)):
        return None
    given = _by_name(forward, calls[0])
    shapes = [_shape(given[name]) for name in map(trees.dotted, operations.operands(call)) if name in given]
    ranks = {len(shape or ()) for shape in shapes}
    is_few = len(shapes) == 2 or (len(shapes) == _MOST_SHAPES and len(ranks) == 1)
    if not is_few or 0 in ranks or shapes.count(shapes[0]) == len(shapes):
        return None
    return f"shapes {', '.join(map(str, shapes[:-1]))} and {shapes[-1]}"


def change(source: str, index: int) -> str | None:
    """How a later call differs from the first, if that is in one argument."""
    tree = trees.parse(source)
    calls, forward = layout.calls(tree) or [], layout.forward(tree)
    if not forward or index >= len(calls):
        return None
    first, later = _by_name(forward, calls[0]), _by_name(forward, calls[index])
    changed = [name for name in later if name not in first or ast.dump(first[name]) != ast.dump(later[name])]
    if len(changed) != 1 or first.keys() != later.keys():
        return None
    name = changed[0]
    old, new = first[name], later[name]
    if None not in (shapes := (_shape(old), _shape(new))) and shapes[0] != shapes[1]:
        return f"another shape of `{name}`"
    if _keys(old) != _keys(new) and sorted(_keys(old)) == sorted(_keys(new)):
        return f"the keys of `{name}` in another order"
    before, after = quoted(old), quoted(new)
    is_short = before and after and len(before + after) <= _LONGEST_INPUTS
    return f"{after} for {before}" if is_short else None


def _keys(value: ast.expr) -> list[str]:
    if isinstance(value, ast.Dict):
        return [ast.unparse(key) for key in value.keys if key]
    if isinstance(value, ast.Call) and trees.last_name(value) in ("dict", "OrderedDict"):
        return [repr(item.arg) for item in value.keywords]
    return []
