"""Passes that replace control flow and forks by the code inside them."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from torchtrip.harness.needs import FORKS, WAITS
from torchtrip.harness.reducer import layout, trees
from torchtrip.harness.reducer.program import Program

# Unrolling a longer loop gives more text than the search can win back.
_LONGEST_UNROLLED = 4


def unwrap_forks(program: Program) -> Iterator[ast.Module]:
    edits: dict[ast.AST, trees.Replacement] = {}
    for call in trees.every(ast.Call, *program.running):
        if trees.callee(call) in FORKS and call.args:
            edits[call] = ast.Call(call.args[0], call.args[1:], call.keywords)
        elif trees.callee(call) in WAITS and call.args:
            edits[call] = call.args[0]
        elif trees.last_name(call) == "wait" and isinstance(call.func, ast.Attribute):
            edits[call] = call.func.value
    if not edits:
        return
    for line in trees.every(ast.AnnAssign, *program.running):
        if line.value and "Future" in trees.identifiers(line.annotation):
            edits[line] = trees.assign(line.target, line.value)
    yield program.edit(edits)
    for wait in (call for call in edits if isinstance(call, ast.Call) and trees.callee(call) in WAITS):
        if wait.args[0] in edits:
            yield program.edit({wait: edits[wait.args[0]]})


def unwrap_blocks(program: Program) -> Iterator[ast.Module]:
    for node in trees.walk(*program.running):
        for replacement in unwrapped(program, node):
            yield program.edit({node: replacement})
        if isinstance(node, ast.If | ast.For | ast.While) and node.orelse:
            yield program.edit({node: trees.changed(node, orelse=[])})
        elif isinstance(node, ast.comprehension) and node.ifs:
            yield program.edit({node: trees.changed(node, ifs=[])})
        yield from (program.edit({node: smaller}) for smaller in _with_fewer_clauses(node))
    for block in trees.every(ast.With, *(n for n in program.setup if isinstance(n, ast.With))):
        yield program.edit({block: block.body})


def _with_fewer_clauses(node: ast.AST) -> Iterator[ast.AST]:
    def fewer(field: str) -> Iterator[ast.AST]:
        clauses = getattr(node, field)
        for gone in trees.parts(clauses):
            yield trees.changed(node, **{field: [clause for clause in clauses if clause not in gone]})

    if isinstance(node, ast.Try):
        yield from fewer("handlers")
        yield from (
            trees.changed(node, **{f: []}) for f in ("orelse", "finalbody", "handlers") if getattr(node, f)
        )
    elif isinstance(node, ast.With):
        yield from fewer("items")
    elif isinstance(node, ast.Match):
        yield from fewer("cases")
    elif isinstance(node, ast.match_case) and node.guard:
        yield trees.changed(node, guard=None)
    elif isinstance(node, ast.withitem) and node.optional_vars:
        yield trees.changed(node, optional_vars=None)
    elif isinstance(node, ast.ExceptHandler) and isinstance(node.type, ast.Tuple):
        yield from (trees.changed(node, type=kind) for kind in node.type.elts)
    elif isinstance(node, ast.Raise) and node.cause:
        yield trees.changed(node, cause=None)


def unwrapped(program: Program, node: ast.AST) -> Iterator[trees.Replacement]:
    """What can take the place of a branch, loop or block, the most faithful first."""
    if isinstance(node, ast.If | ast.IfExp):
        branches: list[trees.Replacement] = [node.body, node.orelse]
        yield from branches if _is_taken(program, node.test) else branches[::-1]
    elif isinstance(node, ast.With):
        yield node.body
    elif isinstance(node, ast.Try):
        yield from ([*handler.body, *node.finalbody] for handler in node.handlers if _ran(program, handler))
        yield [*node.body, *node.orelse, *node.finalbody]
        yield node.body
    elif isinstance(node, ast.Match):
        yield from (case.body for case in sorted(node.cases, key=lambda case: not _ran(program, *case.body)))
    elif isinstance(node, ast.While):
        yield _without_jumps(node.body)
    elif isinstance(node, ast.For):
        rounds = [
            [*_binding(node.target, item), *_without_jumps(node.body)] for item in _items(program, node.iter)
        ]
        yield from rounds[:_LONGEST_UNROLLED]
        if 1 < len(rounds) <= _LONGEST_UNROLLED:
            yield [line for lines in rounds for line in lines]
    elif isinstance(node, ast.ListComp | ast.GeneratorExp) and len(node.generators) == 1:
        target = trees.dotted(node.generators[0].target)
        uses = [n for n in trees.every(ast.Name, node.elt) if n.id == target]
        items = _items(program, node.generators[0].iter)[:_LONGEST_UNROLLED]
        elements = [trees.edit(node.elt, dict.fromkeys(uses, item)) for item in items]
        for count in sorted({1, len(elements)}) if elements else []:
            yield ast.List(elements[:count], ast.Load())


def _ran(program: Program, *nodes: ast.AST) -> bool:
    return any(map(program.value, trees.walk(*nodes)))


def _is_taken(program: Program, test: ast.expr) -> bool:
    value = program.value(test)
    if value and value.tensor:
        return any(value.tensor.values or ())
    return value is None or value.text not in ("False", "0", "None")


def _without_jumps(body: Sequence[ast.stmt]) -> list[ast.stmt]:
    inner = set(trees.walk(*(n for n in trees.walk(*body) if isinstance(n, ast.For | ast.While))))
    jumps = [n for n in trees.walk(*body) if isinstance(n, ast.Break | ast.Continue) and n not in inner]
    return trees.edit(ast.Module(list(body), []), dict.fromkeys(jumps)).body


def _binding(target: ast.expr, item: ast.expr) -> list[ast.stmt]:
    if isinstance(target, ast.Tuple) and isinstance(item, ast.Tuple) and len(target.elts) == len(item.elts):
        return [line for pair in zip(target.elts, item.elts, strict=True) for line in _binding(*pair)]
    return [trees.assign(target, item)]


def _items(program: Program, iterable: ast.expr) -> list[ast.expr]:
    """Expressions for the first few items of a loop."""
    if isinstance(iterable, ast.List | ast.Tuple):
        return iterable.elts
    if isinstance(iterable, ast.Call) and trees.callee(iterable) in ("range", "enumerate", "zip"):
        if trees.callee(iterable) == "range":
            return [ast.Constant(i) for i in _range(program, iterable)[: _LONGEST_UNROLLED + 1]]
        columns = [_items(program, argument) for argument in iterable.args]
        if trees.callee(iterable) == "enumerate":
            columns = [[ast.Constant(i) for i in range(len(columns[0]))], columns[0]]
        return [ast.Tuple(list(row), ast.Load()) for row in zip(*columns, strict=False)]
    if layers := _layers(program, iterable):
        return layers
    value = program.value(iterable)
    count = value.tensor.shape[0] if value and value.tensor and value.tensor.shape else 1
    if value and value.text and isinstance(held := trees.expression(value.text), ast.List | ast.Tuple):
        count = len(held.elts)
    return [
        ast.Subscript(iterable, ast.Constant(i), ast.Load()) for i in range(min(count, _LONGEST_UNROLLED + 1))
    ]


def _layers(program: Program, iterable: ast.expr) -> list[ast.expr]:
    """The members of a container of layers that the file writes out."""
    method = trees.last_name(iterable)
    owner = (
        iterable.func.value
        if isinstance(iterable, ast.Call) and isinstance(iterable.func, ast.Attribute)
        else iterable
    )
    for line in program.setup:
        if isinstance(line, ast.Assign) and trees.dotted(line.targets[0]) == trees.dotted(owner) != "":
            keys = map(ast.Constant, layout.members(line.value))
            pairs: list[list[ast.expr]] = [[key, ast.Subscript(owner, key, ast.Load())] for key in keys]
            return [ast.Tuple(pair, ast.Load()) if method == "items" else pair[1] for pair in pairs]
    return []


def _range(program: Program, call: ast.Call) -> range:
    bounds = []
    for argument in call.args:
        value = program.value(argument)
        number = trees.number(trees.expression(value.text) if value and value.text else argument)
        if not isinstance(number, int):
            return range(1)
        bounds.append(number)
    return range(*bounds) if bounds and bounds[2:] != [0] else range(1)
