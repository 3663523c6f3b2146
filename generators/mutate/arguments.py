"""Changes of one argument. A wrong condition in a compiler shows only on the values next to its boundary."""

from __future__ import annotations

import ast
import copy

from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.catalogue.aten_call import is_mode
from torchtrip.generators.mutate.draft import Draft, expression, places, reads, statement
from torchtrip.oracles.compat import parameters

DTYPES = (
    *("float32", "float64", "float16", "bfloat16"),
    *("int64", "int32", "int16", "int8", "uint8", "bool"),
)


def change_argument(draft: Draft, donor: Draft) -> None:
    """Of a call in forward, or of a layer."""
    methods = (line for line in draft.model.body if isinstance(line, ast.FunctionDef))
    _change_one(draft, donor, draft.pick([line for method in methods for line in method.body]))


def add_variant(draft: Draft, donor: Draft) -> None:
    """A statement once more, with one argument changed. It costs far less than a compile of its own."""
    body = draft.forward.body
    valued = [line for line in body if isinstance(line, ast.Assign | ast.Return) and line.value]
    original = draft.pick([line for line in valued if not isinstance(line.value, ast.Tuple | ast.Name)])
    name = draft.fresh_name()
    variant = statement(f"{name} = {ast.unparse(original.value or original)}")
    _change_one(draft, donor, variant)
    text = ast.unparse(variant).partition(" = ")[2]
    require(all(ast.unparse(line).partition(" = ")[2] != text for line in body))
    body.insert(body.index(original), variant)
    draft.also_return(name)


def pass_literal(draft: Draft, donor: Draft) -> None:
    """It becomes a parameter, with another value in a later call, which a guard must notice."""
    require(not draft.forward.args.kwarg)
    line, name = draft.pick(draft.forward.body), draft.fresh_name()
    _fold_signs(line)
    literals = [(node, put) for node, put in places(line) if isinstance(node, ast.Constant)]
    # Numbers are the commonest by far, and each type has a guard of its own.
    kind = draft.pick(list(dict.fromkeys(type(node.value) for node, _ in literals)))
    node, put = draft.pick([pair for pair in literals if type(pair[0].value) is kind])
    other = draft.pick(_others(node, line, draft, donor))
    require(other != ast.unparse(node))
    put(expression(name))
    draft.forward.args.kwonlyargs.append(ast.arg(name))
    draft.forward.args.kw_defaults.append(None)
    draft.calls.append(copy.deepcopy(draft.calls[0]))
    for call in draft.calls:
        if not (isinstance(call, ast.Tuple) and isinstance(keywords := call.elts[-1], ast.Dict)):
            raise Reject
        keywords.keys.append(ast.Constant(name))
        keywords.values.append(expression(other) if call is draft.calls[-1] else node)


def _fold_signs(line: ast.stmt) -> None:
    for node, put in list(places(line)):
        match node:
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
                put(ast.Constant(-number))


def _change_one(draft: Draft, donor: Draft, line: ast.stmt) -> None:
    before = ast.unparse(line)
    _fold_signs(line)
    options = [(put, others) for node, put in places(line) if (others := _others(node, line, draft, donor))]
    put, others = draft.pick(options)
    put(expression(draft.pick(others)))
    if ast.unparse(line) == before:
        raise Reject


def _others(node: ast.expr, line: ast.stmt, draft: Draft, donor: Draft) -> list[str]:
    """What could stand in the place of this part of a statement."""
    match node:
        case ast.Constant(bool(value)):
            return [str(not value)]
        case ast.Constant(int(n)) if is_mode(_parameter(node, line), n):
            # Each of ATen's has three values, and eager seldom refuses a fourth.
            return ["0", "1", "2"]
        case ast.Constant(int(n)):
            return list(map(str, (n + 1, n + 1, n - 1, n - 1, -n, -n - 1, 2 * n, 0, 1, *_like(n, line))))
        case ast.Constant(float(x)):
            return list(map(str, (-x, 2 * x, x / 2, x + 1, 0.0, 0.5, 1.0, 2.5, round(x), *_like(x, line))))
        case ast.Constant(str(word)):
            return list(map(repr, _like(word, donor.model)))
        case ast.Attribute(ast.Name("torch"), name) if name in DTYPES:
            return [f"torch.{dtype}" for dtype in DTYPES]
        case ast.List(items, ast.Load()) | ast.Tuple(items, ast.Load()) if len(items) > 1:
            shuffled = copy.copy(node)
            shuffled.elts = draft.chooser.shuffled(items)
            return [] if any(isinstance(item, ast.Slice) for item in items) else [ast.unparse(shuffled)]
        case ast.BinOp(left, operator, right):
            return [ast.unparse(ast.BinOp(right, operator, left))]
        case ast.Name(name, ast.Load()) if name in (known := _variables(draft)):
            # Equal operands, two in each other's place, or one that the compiler can fold.
            others = [other.id for other in reads(line) if other.id in known and other.id != name]
            return others and [*others * 3, f"torch.zeros_like({name})", f"torch.ones_like({name})"]
    return []


def _parameter(node: ast.expr, line: ast.stmt) -> str:
    """The name under which a function takes it, if that can be told."""
    for call in (part for part in ast.walk(line) if isinstance(part, ast.Call)):
        if named := [keyword.arg for keyword in call.keywords if keyword.value is node]:
            return named[0] or ""
        if node in call.args and (callee := ast.unparse(call.func)).startswith("torch."):
            return "".join(parameters.names(callee, len(call.args))[call.args.index(node) :][:1])
    return ""


def _like(value: object, root: ast.AST) -> list[object]:
    """The other literals of its type."""
    found = (node.value for node in ast.walk(root) if isinstance(node, ast.Constant))
    return [other for other in found if type(other) is type(value) and other != value]


def _variables(draft: Draft) -> set[str]:
    names = (node for node in ast.walk(draft.forward) if isinstance(node, ast.Name))
    stored = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return stored | {parameter.arg for parameter in draft.forward.args.args[1:]}
