"""Unrelated, ordinary things to put in the place of an operator or a constant."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from torchtrip.harness.reducer import features, trees, vocabulary
from torchtrip.harness.reducer.program import Program

_SYMBOLS: dict[str, type[ast.operator]] = {"add": ast.Add, "mul": ast.Mult}


def applications(program: Program, site: features.Site) -> list[ast.AST]:
    """Where an operator runs: at its own node, or for a layer wherever the attribute is called."""
    if not vocabulary.layer_operator(site.node):
        return [site.node]
    holders = (s for s in program.setup if isinstance(s, ast.Assign) and s.value is site.node)
    paths = {path for line in holders for path in (trees.dotted(line.targets[0]),)}
    return [
        c
        for c in trees.every(ast.Call, *program.running)
        if trees.callee(c).removesuffix(".forward") in paths
    ]


def other_operators(program: Program, site: features.Site, limit: int) -> Iterator[ast.Module]:
    """The program with another operator on the same operands."""
    nodes = applications(program, site)
    if not nodes:
        yield program.edit(
            {site.node: trees.expression("torch.nn.Tanh()" if site.need == "relu" else "torch.nn.ReLU()")}
        )
        return
    options = zip(*(_replacements(program, node, site.need) for node in nodes), strict=False)
    for chosen in itertools.islice(options, limit):
        yield program.edit(dict(zip(nodes, chosen, strict=True)))


def _replacements(program: Program, node: ast.AST, name: str) -> Iterator[ast.AST]:
    operands = features.operands(node)
    if operands and isinstance(operands[0], ast.List | ast.Tuple):
        operands = operands[0].elts
    others = [other for other in _SYMBOLS if other != name]
    if isinstance(node, ast.AugAssign):
        yield from (trees.changed(node, op=_SYMBOLS[other]()) for other in others)
        return
    if name in vocabulary.FACTORIES:
        if (tensor := program.tensor(node)) and isinstance(node, ast.Call):
            dtype = f", dtype=torch.{tensor.dtype}" * (tensor.dtype != "float32")
            yield trees.expression(f"torch.{'ones' if name == 'zeros' else 'zeros'}({tensor.shape}{dtype})")
        return
    if not operands or not trees.is_load(node):
        return
    first = operands[0]
    keywords = [keyword.value for keyword in getattr(node, "keywords", []) if keyword.arg != "out"]
    is_symbol = isinstance(node, ast.BinOp | ast.Compare) or name in vocabulary.ARITHMETIC
    seconds = [o for o in [*operands[1:], *keywords] if is_symbol or program.tensor(o) or _is_notable(o)]
    if vocabulary.is_in_place(trees.last_name(node)):
        yield from (
            trees.method_call(first, f"{other}_", *seconds[:1] or [ast.Constant(2)]) for other in others
        )
        return
    if name in vocabulary.VIEWS and program.tensor(first):
        yield trees.method_call(first, "unsqueeze" if name == "view" else "view", ast.Constant(-1))
    if seconds:
        yield from (ast.BinOp(first, _SYMBOLS[other](), seconds[0]) for other in others)
    if program.tensor(first):
        yield from (ast.BinOp(first, _SYMBOLS[other](), ast.Constant(2)) for other in others[:1])
        yield trees.method_call(first, "sum" if name == "clone" else "clone")


def _is_notable(node: ast.expr) -> bool:
    return any(features.scalar_needs(trees.number(node)))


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
