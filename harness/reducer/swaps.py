"""Unrelated, ordinary things to put in the place of an operator or a constant."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from torchtrip.harness import needs
from torchtrip.harness.reducer import features, operations, trees, vocabulary
from torchtrip.harness.reducer.program import Program

_SYMBOLS: dict[str, type[ast.operator]] = {"add": ast.Add, "mul": ast.Mult, "sub": ast.Sub}
# A product hides a difference where its operand is zero, so addition needs a second stand-in.
_OTHERS = {"add": ("mul", "sub"), "mul": ("add",)}


def applications(program: Program, site: features.Site) -> list[ast.AST]:
    """Where an operator runs: at its own node, or for a layer wherever the attribute is called."""
    if not vocabulary.layer_operator(site.node):
        return [site.node]
    lines = (line for line in program.setup if isinstance(line, ast.Assign))
    paths = {trees.dotted(s.targets[0]) for s in lines if vocabulary.constructor(s.value) is site.node}
    return [
        c
        for c in trees.every(ast.Call, *program.running)
        if trees.callee(c).removesuffix(".forward") in paths
    ]


def other_operators(program: Program, site: features.Site, limit: int) -> Iterator[ast.Module]:
    """The program with another operator on the same operands."""
    if vocabulary.layer_operator(site.node):
        yield program.edit(
            {site.node: trees.expression(f"torch.nn.{'Tanh' if site.need == 'relu' else 'ReLU'}()")}
        )
        limit -= 1
    if site.need == "setitem":
        yield from _other_writes(program, site.node)
    nodes = applications(program, site)
    options = zip(*(_replacements(program, node, site.need) for node in nodes), strict=False)
    for chosen in itertools.islice(options, limit):
        yield program.edit(dict(zip(nodes, chosen, strict=True)))


def _other_writes(program: Program, target: ast.AST) -> Iterator[ast.Module]:
    whole = operations.operands(target)[0]
    for line in trees.walk(*program.running):
        if isinstance(line, ast.Assign) and line.targets == [target]:
            yield program.edit({line: ast.Expr(trees.method_call(whole, "add_", ast.Constant(2)))})
        elif isinstance(line, ast.AugAssign) and line.target is target:
            yield program.edit({target: whole})


def _replacements(program: Program, node: ast.AST, name: str) -> Iterator[ast.AST]:
    operands = operations.operands(node)
    if operands and isinstance(operands[0], ast.List | ast.Tuple):
        operands = operands[0].elts
    others = _OTHERS.get(name, ("add", "mul"))
    if isinstance(node, ast.AugAssign):
        yield from (trees.changed(node, op=_SYMBOLS[other]()) for other in others)
    elif name in vocabulary.FACTORIES:
        if tensor := program.tensor(node):
            yield trees.expression(tensor.filled(1 if name == "zeros" else 0))
    elif operands and trees.is_load(node):
        keywords = [keyword.value for keyword in getattr(node, "keywords", []) if keyword.arg != "out"]
        is_symbol = isinstance(node, ast.BinOp | ast.Compare) or name in vocabulary.ARITHMETIC
        seconds = [
            o for o in [*operands[1:], *keywords] if is_symbol or program.tensor(o) or _is_notable(o, name)
        ]
        if vocabulary.is_in_place(trees.last_name(node)):
            second = seconds[0] if seconds else ast.Constant(2)
            yield from (trees.method_call(operands[0], f"{other}_", second) for other in others)
            # Arithmetic refuses to write to an expanded view.
            yield (
                trees.method_call(operands[0], "zero_")
                if name == "fill"
                else trees.method_call(operands[0], "fill_", second)
            )
        else:
            yield from _of_like_kind(program, node, name, operands[0])
            yield from (ast.BinOp(operands[0], _SYMBOLS[other](), s) for s in seconds[:1] for other in others)
            yield from _consumers(program, name, operands[0], others[0])


def _of_like_kind(program: Program, node: ast.AST, name: str, operand: ast.expr) -> Iterator[ast.expr]:
    """Another way to get a list, or a view."""
    if operations.is_sequence(node, set()):
        yield trees.method_call(operand, "stride" if name == "size" else "size")
    if name in vocabulary.VIEWS and program.tensor(operand):
        yield trees.method_call(operand, "unsqueeze" if name == "view" else "view", ast.Constant(-1))


def _consumers(program: Program, name: str, operand: ast.expr, other: str) -> Iterator[ast.expr]:
    value = program.value(operand)
    if value and value.tensor:
        yield ast.BinOp(operand, _SYMBOLS[other](), ast.Constant(2))
        yield trees.method_call(operand, "sum" if name == "clone" else "clone")
    elif value and value.kind == "container":
        yield ast.Call(trees.expression("torch.cat" if name == "stack" else "torch.stack"), [operand], [])


def _is_notable(node: ast.expr, operator: str) -> bool:
    number = trees.number(node)
    return bool(needs.of_number(number)) or (
        isinstance(number, bool) and operator in vocabulary.SCALAR_TAKERS
    )


def out_of_place(node: ast.AST) -> ast.AST | None:
    if isinstance(node, ast.AugAssign):
        return trees.assign(node.target, ast.BinOp(node.target, node.op, node.value))
    if not isinstance(node, ast.Call):
        return None
    keywords = [keyword for keyword in node.keywords if keyword.arg not in ("out", "inplace")]
    function = node.func
    if isinstance(function, ast.Attribute) and vocabulary.is_in_place(function.attr):
        function = trees.changed(function, attr=function.attr.removesuffix("_"))
    return trees.changed(node, func=function, keywords=keywords)


def plain_number(node: ast.AST) -> ast.expr:
    return ast.Constant(2 if isinstance(trees.number(node), int) else 2.0)
