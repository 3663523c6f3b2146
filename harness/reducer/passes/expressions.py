"""Passes that replace an expression by a part of it, or by what it held."""

from __future__ import annotations

import ast
import cmath
from collections.abc import Iterator

from torchtrip.harness.reducer import layout, liveness, operations, trees
from torchtrip.harness.reducer.program import Program, Value
from torchtrip.harness.reducer.standins import StandIns, is_ordinary

_DISPLAYS = (ast.List, ast.Tuple, ast.Dict)
_LONGEST_SHAPE = 6


def _computed(program: Program) -> Iterator[tuple[ast.expr, Value]]:
    """The expressions that ran in a call, those nearest the result first: replacing them frees the most."""
    for function in program.running:
        for line in reversed(function.body):
            for node in trees.every(ast.expr, line):
                if trees.number(node) is None and (value := program.value(node)):
                    yield node, value


def _discarded(program: Program) -> set[ast.expr | None]:
    """Expressions that are statements, or the model's own result: a recorded value there tests nothing."""
    lines = trees.every(ast.Expr, *program.running)
    results = trees.every(ast.Return, program.forward) if program.forward else []
    return {line.value for line in lines} | {line.value for line in results}


def _replaced(
    program: Program, node: ast.expr, scalar_input: bool = False, **options: bool
) -> Iterator[ast.Module]:
    stand_ins = StandIns(program, **options)
    if new := stand_ins.of(node, scalar_input):
        yield stand_ins.apply(program.edit({node: new}))


def values_to_inputs(program: Program) -> Iterator[ast.Module]:
    discarded = _discarded(program)
    for node, value in _computed(program):
        if node in discarded or isinstance(node, ast.Name) or (value.is_constant and value.varies):
            continue
        yield from _replaced(program, node)
        if value.is_constant:
            yield from _replaced(program, node, scalar_input=True)
        if value.tensor and any(map(cmath.isnan, value.tensor.values or ())):
            # The backend's own NaNs may have another sign than eager's.
            yield from _replaced(program, node, negated_nans=True)
        if value.tensor and value.tensor.requires_grad and not operations.operator(node):
            # A compiler takes over a gradient only from two operators on, so one must stay.
            stand_ins = StandIns(program)
            if new := stand_ins.of(node):
                yield stand_ins.apply(program.edit({node: ast.BinOp(new, ast.Add(), ast.Constant(2))}))
    yield from _constant_parameters(program)


def _constant_parameters(program: Program) -> Iterator[ast.Module]:
    for function in program.running:
        for parameter in (*function.args.args, *function.args.kwonlyargs):
            uses = [n for n in trees.every(ast.Name, function) if n.id == parameter.arg]
            value = program.value(uses[0]) if uses and all(map(trees.is_load, uses)) else None
            if value and value.is_constant and value.text:
                tree = program.edit(dict.fromkeys(uses, trees.expression(value.text)))
                yield tree
                if function is program.forward and program.calls:
                    yield liveness.without_inputs(tree, [parameter.arg])


def exact_values_to_inputs(program: Program) -> Iterator[ast.Module]:
    """For a failure that needs the very numbers, where `values_to_inputs` offered random ones."""
    discarded = _discarded(program)
    for node, value in _computed(program):
        if (
            node not in discarded
            and not isinstance(node, ast.Name)
            and value.tensor
            and is_ordinary(value.tensor)
        ):
            yield from _replaced(program, node, exact=True)


def _parts(node: ast.AST) -> Iterator[ast.expr]:
    for child in trees.children(node):
        is_function = isinstance(node, ast.Call) and child is node.func
        if is_function or isinstance(child, (*_DISPLAYS, ast.keyword, ast.Starred, ast.comprehension)):
            yield from _parts(child)
        elif isinstance(child, ast.expr):
            yield child


def bypass_operators(program: Program) -> Iterator[ast.Module]:
    """Replaces an operator by one of its operands. What a function returns may change its type."""
    statements = {line.value for line in trees.every(ast.Expr, *program.running)}
    returners = {line.value: f for f in program.running for line in trees.every(ast.Return, f)}
    for node, value in _computed(program):
        for part in _parts(node) if node not in statements else ():
            kind = held.kind if (held := program.value(part)) else "other"
            if trees.number(part) is not None:
                fits = value.is_constant
            elif node in returners and (not isinstance(part, ast.Name) or (held and held.is_constant)):
                fits = kind not in ("other", "module")
            else:
                fits = kind == value.kind != "other"
            if fits:
                owner = returners.get(node)
                untyped = {owner: trees.changed(owner, returns=None)} if owner and kind != value.kind else {}
                yield program.edit({node: part, **untyped})
    for line in trees.every(ast.AugAssign, *program.running):
        yield program.edit({line: trees.assign(line.target, line.value)})


def reuse_variables(program: Program) -> Iterator[ast.Module]:
    """Replaces a trip through a container or a call by the variable that holds the very same tensor."""
    edits: list[trees.Edits] = []
    for function in program.running:
        holders: dict[int, ast.expr] = {}
        for node in trees.evaluation_order(function):
            value = program.value(node)
            if value is None or value.tensor is None or operations.writes_in_place(node):
                continue
            first = holders.setdefault(value.identity, node)
            if first is node or isinstance(node, ast.Name):
                holders[value.identity] = node if isinstance(node, ast.Name) else first
            elif ast.dump(first) != ast.dump(node):
                edits.append({node: first})
    for chosen in trees.together_then_alone(edits):
        yield program.edit({old: new for edit in chosen for old, new in edit.items()})


def _is_shape(node: ast.List | ast.Tuple) -> bool:
    return len(node.elts) <= _LONGEST_SHAPE and all(trees.number(e) is not None for e in node.elts)


def drop_elements(program: Program) -> Iterator[ast.Module]:
    """Shortens lists, tuples, dicts and containers of layers, and unwraps those left with one element."""
    calls = program.calls or []
    holders = [
        c for c in program.setup if isinstance(c, ast.Call) and trees.callee(c) in layout.MODULE_CONTAINERS
    ]
    arguments = [value for call in calls for value in call.values if isinstance(value, _DISPLAYS)]
    contents = [argument for holder in holders for argument in holder.args[:1]]
    own = {n for n in trees.walk(*program.running) if isinstance(n, _DISPLAYS) and trees.is_load(n)}
    own -= set(trees.walk(*(a for n in trees.walk(*program.running) for a in layout.declared_types(n))))
    for node in [*holders, *contents, *arguments, *(n for n in trees.walk(*program.running) if n in own)]:
        rows: list[tuple[ast.AST | None, ...]] = []
        if isinstance(node, ast.Dict):
            rows = list(zip(node.keys, node.values, strict=True))
        elif isinstance(node, ast.List | ast.Tuple) and not _is_shape(node):
            rows = [(element,) for element in node.elts]
        elif isinstance(node, ast.Call) and trees.last_name(node) == "Sequential":
            rows = [(layer,) for layer in node.args]
            if len(node.args) == 1 and isinstance(node.args[0], ast.Call):
                yield program.edit({node: node.args[0]})
        for gone in trees.parts(rows):
            yield program.edit({part: None for row in gone for part in row})
