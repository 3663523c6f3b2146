"""Passes that delete, split and merge statements anywhere in the file."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator

from torchtrip.harness.reducer import layout, liveness, operations, printing, trees
from torchtrip.harness.reducer.program import Program

# A longer line is harder to read than the two that it was made of.
_LONGEST_MERGED = 72


def remove_dead_code(program: Program) -> Iterator[str]:
    for labels in trees.chunks(sorted(program.dead)):
        sweep = liveness.Sweep(program.dead - set(labels), spare_draws=program.exact)
        yield printing.show(sweep(program.tree))


def delete_statements(program: Program) -> Iterator[ast.Module]:
    """Deletes the statements that the rest can run without, such as writes, hooks and settings."""
    optional = [line for line in _optional(program) if not (program.exact and line in program.setup)]
    for chunk in trees.chunks(optional):
        yield program.edit(dict.fromkeys(chunk))


def drop_compiler_settings(program: Program) -> Iterator[ast.Module]:
    for parts in layout.compiler_settings(program.tree).values():
        yield program.edit(dict.fromkeys(parts))


def _optional(program: Program) -> Iterator[ast.stmt]:
    required = {
        s
        for owner in layout.classes(program.tree).values()
        for s in layout.attribute_assignments(owner).values()
        if layout.function(owner, "forward") or any("Module" in ast.unparse(base) for base in owner.bases)
    }
    for line in program.tree.body:
        if isinstance(line, ast.Expr | ast.If | ast.For) or liveness.bound_names(line) & set(layout.SETTINGS):
            yield line
        elif isinstance(line, ast.ClassDef):
            for member in line.body:
                if not isinstance(member, ast.FunctionDef) or member.name not in ("__init__", "forward"):
                    yield member
    for function in layout.functions(program.tree):
        stores = Counter(n.id for n in trees.every(ast.Name, function) if not trees.is_load(n))
        stores.update(a.arg for a in trees.every(ast.arg, function))
        outer = {name for line in trees.every(ast.Global, function) for name in line.names}
        for line in trees.every(ast.stmt, *function.body):
            if line in required or (line is function.body[-1] and isinstance(line, ast.Return)):
                continue
            if isinstance(line, ast.Pass) or liveness.is_super_call(line):
                continue
            if all(stores[name] > 1 or name in outer for name in liveness.bound_names(line)):
                yield line


def split_assignments(program: Program) -> Iterator[ast.Module]:
    """Drops one pair from `a, b = c, d`, or makes it an assignment for each."""
    for line in trees.every(ast.Assign, *layout.functions(program.tree)):
        left, right = line.targets[0], line.value
        if isinstance(left, ast.Tuple) and isinstance(right, ast.Tuple) and len(left.elts) == len(right.elts):
            pairs = list(zip(left.elts, right.elts, strict=True))
            split = program.edit({line: [trees.assign(*pair) for pair in pairs]})
            yield from (split, _merged(trees.parse(ast.unparse(split)))[0])
            for target, value in pairs if len(pairs) > 2 else []:
                yield program.edit({target: None, value: None})
            for pair in pairs if len(pairs) == 2 else []:
                yield program.edit({line: trees.assign(*pair)})


def inline_variables(program: Program) -> Iterator[ast.Module]:
    """Writes a value where it is used, if it is used once or is only a name or a constant."""
    tree, count = _merged(program.tree)
    if count > 1:
        yield tree
    yield from map(program.edit, _merges(program.tree))


def _merged(tree: ast.Module) -> tuple[ast.Module, int]:
    count = 0
    while edits := next(_merges(tree), None):
        tree, count = trees.parse(ast.unparse(trees.edit(tree, edits))), count + 1
    return tree, count


def _merges(tree: ast.Module) -> Iterator[trees.Edits]:
    for function in layout.functions(tree):
        names = trees.every(ast.Name, function)
        for block in trees.blocks(function):
            for index, line in enumerate(block):
                if edits := _merge(line, block[index + 1 :], names, outermost=block is function.body):
                    yield edits
    for index, line in enumerate(tree.body):
        is_own = isinstance(line, ast.Assign) and not liveness.bound_names(line) & {"Model", *layout.SETTINGS}
        if is_own and (edits := _merge(line, tree.body[index + 1 :], trees.every(ast.Name, tree), False)):
            yield edits


def _merge(
    line: ast.stmt, later: list[ast.stmt], names: list[ast.Name], outermost: bool
) -> trees.Edits | None:
    if not isinstance(line, ast.Assign | ast.AnnAssign) or line.value is None:
        return None
    target = line.targets[0] if isinstance(line, ast.Assign) else line.target
    if not isinstance(target, ast.Name):
        return None
    sources = {n.id for n in trees.every(ast.Name, line.value)}
    uses: list[ast.Name] = []
    is_stale, longest = False, 0
    for other in later:
        found = [n for n in trees.every(ast.Name, other) if n.id == target.id]
        loads = list(filter(trees.is_load, found))
        rebinds = target.id in liveness.bound_names(other)
        if (loads and is_stale) or (len(loads) < len(found) and not rebinds):
            return None
        uses += loads
        longest = max(longest, len(ast.unparse(other).partition("\n")[0])) if loads else longest
        if rebinds:
            break
        is_stale = is_stale or bool(sources & (liveness.bound_names(other) | liveness.written_names(other)))
    if not uses or (not outermost and sum(n.id == target.id for n in names) != len(uses) + 1):
        return None
    if not (trees.dotted(line.value) or isinstance(line.value, ast.Constant) or trees.number(line.value)):
        if len(uses) > 1 or longest + len(ast.unparse(line.value)) > _LONGEST_MERGED:
            return None
        if any(operations.writes_in_place(n) and n is not line.value for n in trees.walk(line.value)):
            return None
    return {line: None, **dict.fromkeys(uses, line.value)}
