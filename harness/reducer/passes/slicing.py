"""The big cuts: fewer outputs, and stretches of `Model.forward` replaced by what they computed."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence

from torchtrip.harness.reducer import layout, liveness, operations, swaps, trees
from torchtrip.harness.reducer.program import Program
from torchtrip.harness.reducer.standins import StandIns


def _result(program: Program) -> ast.expr | None:
    last = program.forward.body[-1] if program.forward else None
    return last.value if isinstance(last, ast.Return) else None


def leaves(node: ast.expr, records: Collection[str]) -> list[ast.expr]:
    if isinstance(node, ast.Tuple | ast.List):
        parts = node.elts
    elif isinstance(node, ast.Dict):
        parts = node.values
    elif isinstance(node, ast.Call) and trees.callee(node) in records:
        parts = [*node.args, *(keyword.value for keyword in node.keywords)]
    else:
        return [node.value if isinstance(node, ast.Starred) else node]
    return [leaf for part in parts for leaf in leaves(part, records)]


def returning(program: Program, lines: Sequence[ast.stmt], outputs: Sequence[ast.expr]) -> ast.Module:
    assert program.forward is not None
    result = outputs[0] if len(outputs) == 1 else ast.Tuple(list(outputs), ast.Load())
    # A new result need not have the annotated type.
    forward = trees.changed(program.forward, body=[*lines, ast.Return(result)], returns=None)
    return program.edit({program.forward: forward})


def fewer_outputs(program: Program) -> Iterator[ast.Module]:
    result = _result(program)
    if program.forward is None or result is None:
        return
    outputs = leaves(result, layout.classes(program.tree))
    for gone in trees.parts(outputs):
        yield returning(program, program.forward.body[:-1], [leaf for leaf in outputs if leaf not in gone])
    if outputs:
        yield returning(program, program.forward.body[:-1], outputs)


def cut_statements(program: Program) -> Iterator[ast.Module]:
    """Removes a stretch of statements. What it read becomes an output, and what it made becomes an input.

    So either half of a program runs alone, and bisection finds a faulty statement in a few calls.
    """
    result = _result(program)
    if program.forward is None or result is None:
        return
    outputs = result.elts if isinstance(result, ast.Tuple) else [result]
    units = [*program.forward.body[:-1], *(output for output in outputs if not isinstance(output, ast.Name))]
    for gone in trees.parts(units):
        if tree := cut(program, program.forward, outputs, set(gone)):
            yield tree


def return_early(program: Program) -> Iterator[ast.Module]:
    """Ends a function at a statement, returning what that computes or tests, or one part of the result."""
    for function in program.running:
        for index, line in enumerate(function.body):
            for result in _results(line):
                if (value := program.value(result)) and value.kind == "module":
                    continue
                body = [*function.body[:index], ast.Return(result)]
                yield program.edit({function: trees.changed(function, body=body, returns=None)})


def empty_unused_functions(program: Program) -> Iterator[ast.Module]:
    """A function that is compiled and never runs has no recorded values for other passes to work with."""
    for function in program.running:
        parameters = [a.arg for a in function.args.args if a.arg not in ("self", "ctx")]
        if function.name == "setup_context":
            yield program.edit({function: trees.changed(function, body=[ast.Pass()])})
        elif not any(map(program.value, trees.every(ast.expr, *function.body))):
            for result in parameters if not isinstance(function.body[-1], ast.Pass) else ():
                yield program.edit({function: trees.changed(function, body=[ast.Return(trees.name(result))])})


def _results(line: ast.stmt) -> list[ast.expr]:
    found: list[ast.expr | None] = []
    if isinstance(line, ast.Return):
        found += leaves(line.value, ()) if isinstance(line.value, ast.Tuple | ast.List | ast.Dict) else []
    elif isinstance(line, ast.Assign | ast.AnnAssign):
        found.append(line.value)
    elif isinstance(line, ast.If | ast.While | ast.Assert):
        found.append(line.test)
    elif isinstance(line, ast.For) and isinstance(line.iter, ast.Call):
        found += line.iter.args
    elif isinstance(line, ast.Expr) and operations.writes_in_place(line.value):
        pure = swaps.out_of_place(line.value)
        found += [pure] if isinstance(pure, ast.expr) else []
    elif isinstance(line, ast.Expr):
        found += (n for n in trees.every(ast.expr, *trees.children(line.value)) if operations.operator(n))
    return [result for result in found if result and not isinstance(result, ast.Name | ast.Constant)]


def _stored(node: ast.AST) -> list[str]:
    return list(dict.fromkeys(n.id for n in trees.every(ast.Name, node) if not trees.is_load(n)))


def _first_reads(*roots: ast.AST) -> dict[str, ast.expr]:
    nodes = trees.walk(*roots)
    updated = [n.target for n in nodes if isinstance(n, ast.AugAssign) and isinstance(n.target, ast.Name)]
    loads = [n for n in nodes if isinstance(n, ast.Name) and trees.is_load(n)]
    return {n.id: n for n in [*updated, *reversed(loads)]}


def cut(
    program: Program, forward: ast.FunctionDef, results: Sequence[ast.expr], gone: set[ast.AST]
) -> ast.Module | None:
    lines, stand_ins, taken = forward.body[:-1], StandIns(program), trees.identifiers(forward)
    last_store = {name: line for line in lines for name in _stored(line)}
    outputs = [r for r in results if r not in gone and last_store.get(trees.dotted(r)) not in gone]
    # Walking backwards: the next read of each variable by what is kept, and by anything at all.
    needed, read = _first_reads(*outputs), _first_reads(*results)
    body: list[ast.stmt] = []
    for line in reversed(lines):
        stored = _stored(line)
        wanted = [name for name in stored if name in needed]
        values = (
            [stand_ins.of(needed[n]) or stand_ins.of(read[n]) for n in wanted] if line in gone else [None]
        )
        if all(values):
            body += (trees.assign(trees.name(n), v) for n, v in zip(wanted, values, strict=True) if v)
            needed = {name: node for name, node in needed.items() if name not in wanted}
        else:
            for name in [*stored, *sorted(liveness.written_names(line) - set(stored))]:
                value = program.value(read[name]) if name in read and name not in needed else None
                if value and value.kind in ("tensor", "container"):
                    is_rebound = any(name in _stored(later) for later in body)
                    kept = trees.fresh("result", taken) if is_rebound else name
                    body += [trees.assign(trees.name(kept), trees.name(name))] if is_rebound else []
                    outputs.insert(0, trees.name(kept))
                    needed[name] = read[name]
            body.append(line)
            bound = liveness.bound_names(line)
            needed = {name: node for name, node in needed.items() if name not in bound} | _first_reads(line)
        read |= _first_reads(line)
    outputs = outputs or [trees.name(a.arg) for a in forward.args.args[1:2]]
    if not outputs:
        return None
    return stand_ins.apply(returning(program, _without_copies(body[::-1], stand_ins), outputs))


def _without_copies(body: Sequence[ast.stmt], stand_ins: StandIns) -> list[ast.stmt]:
    """`a = new_input` goes where the input can simply be called `a`."""
    kept: list[ast.stmt] = []
    seen: set[str] = set()
    for line in body:
        if isinstance(line, ast.Assign) and isinstance(line.value, ast.Name):
            target = line.targets[0]
            if (
                isinstance(target, ast.Name)
                and target.id not in seen
                and stand_ins.rename(line.value.id, target.id)
            ):
                continue
        kept.append(line)
        seen |= {n.id for n in trees.every(ast.Name, line)}
    return kept
