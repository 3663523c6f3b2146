"""Passes that move the code of helpers and of the file's own submodules into their callers."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from torchtrip.harness.reducer import layout, liveness, naming, trees
from torchtrip.harness.reducer.program import Program


def inline_functions(program: Program) -> Iterator[ast.Module]:
    helpers = {s.name: s for s in program.tree.body if isinstance(s, ast.FunctionDef)}
    owners = {method: owner for owner in layout.classes(program.tree).values() for method in owner.body}
    for caller in layout.functions(program.tree):
        inner = _inner_functions(caller)
        for line in (line for block in trees.blocks(caller) for line in block):
            heads = [child for child in trees.children(line) if not isinstance(child, ast.stmt)]
            for call in trees.every(ast.Call, *heads):
                path = trees.callee(call)
                is_method = path == f"self.{trees.last_name(call)}"
                called = (
                    layout.function(owners.get(caller), trees.last_name(call))
                    if is_method
                    else inner.get(path) or helpers.get(path)
                )
                if called is None and (method := _own_method(program.tree, call)):
                    called = method
                if (
                    called
                    and called is not caller
                    and (body := _expanded(called, call, trees.identifiers(caller)))
                ):
                    lines, result = body
                    yield program.edit({line: [*lines, line], call: result})


def _inner_functions(caller: ast.FunctionDef) -> dict[str, ast.FunctionDef]:
    found = {function.name: function for function in trees.every(ast.FunctionDef, *caller.body)}
    for line in trees.every(ast.Assign, caller):
        if isinstance(line.value, ast.Lambda):
            definition = trees.statement("def inner(): pass")
            assert isinstance(definition, ast.FunctionDef)
            body = [ast.Return(line.value.body)]
            found[trees.dotted(line.targets[0])] = trees.changed(definition, args=line.value.args, body=body)
    return {name: function for name, function in found.items() if name}


def _own_method(tree: ast.Module, call: ast.Call) -> ast.FunctionDef | None:
    """The method of the file's only class that has it, with the receiver written in for `self`."""
    if not isinstance(call.func, ast.Attribute) or trees.dotted(call.func.value).startswith("torch"):
        return None
    owners = [owner for owner in trees.every(ast.ClassDef, tree) if owner.name != "Model"]
    methods = [method for owner in owners if (method := layout.function(owner, call.func.attr))]
    if len(methods) != 1 or not methods[0].args.args or methods[0].name == "forward":
        return None
    method = methods[0]
    if "staticmethod" in map(trees.dotted, method.decorator_list):
        return method
    this = method.args.args[0]
    uses = [use for use in trees.every(ast.Name, method) if use.id == this.arg]
    return trees.edit(method, {this: None, **dict.fromkeys(uses, call.func.value)})


def _arguments(function: ast.FunctionDef, call: ast.Call) -> dict[str, ast.expr] | None:
    names = [a.arg for a in function.args.args if a.arg != "self"]
    given = dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
    pairs = zip(function.args.kwonlyargs, function.args.kw_defaults, strict=True)
    given |= {a.arg: default for a, default in pairs if default}
    given |= dict(zip(names, call.args, strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    if rest := function.args.vararg:
        given[rest.arg] = ast.Tuple(call.args[len(names) :], ast.Load())
    if rest := function.args.kwarg:
        declared = {*names, *(a.arg for a in function.args.kwonlyargs)}
        others = [keyword for keyword in call.keywords if keyword.arg not in declared]
        keys: list[ast.expr | None] = [ast.Constant(k.arg) if k.arg else None for k in others]
        given[rest.arg] = ast.Dict(keys, [keyword.value for keyword in others])
    starred = any(isinstance(argument, ast.Starred) for argument in call.args)
    return given if given.keys() >= set(names) and not starred else None


def _expanded(
    function: ast.FunctionDef, call: ast.Call, taken: set[str]
) -> tuple[list[ast.stmt], ast.expr] | None:
    """The statements of a call to `function`, and its result. None if it can return early."""
    given, last = _arguments(function, call), function.body[-1]
    if given is None or any(line is not last for line in trees.every(ast.Return, function)):
        return None
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in trees.walk(function)):
        return None
    names, declarations = trees.every(ast.Name, *function.body), trees.every(ast.Nonlocal, function)
    stored = {n.id for n in names if not trees.is_load(n)}
    stored -= {name for line in declarations for name in line.names}
    stored -= {name for line in trees.every(ast.Global, function) for name in line.names}
    direct = {
        name: value
        for name, value in given.items()
        if name not in stored and (not isinstance(value, ast.Call) or sum(n.id == name for n in names) < 2)
    }
    local = {name: trees.fresh(name, taken) for name in sorted((stored | given.keys()) - direct.keys())}
    edits: dict[ast.AST, trees.Replacement] = {n: direct[n.id] for n in names if n.id in direct}
    edits |= {n: trees.changed(n, id=local[n.id]) for n in names if n.id in local}
    body = trees.edit(ast.Module(function.body, []), edits | dict.fromkeys(declarations)).body or [ast.Pass()]
    lines = [*(trees.assign(trees.name(local[n]), value) for n, value in given.items() if n in local), *body]
    end = lines[-1]
    if isinstance(end, ast.Return):
        return lines[:-1], end.value or ast.Constant(None)
    return lines, ast.Constant(None)


def inline_submodules(program: Program) -> Iterator[ast.Module]:
    """Gives the attributes and methods of a submodule to its parent, and takes layers out of containers."""
    classes = layout.classes(program.tree)
    for parent in classes.values():
        for name, line in layout.attribute_assignments(parent).items():
            child = classes.get(trees.callee(line.value))
            if child and child is not parent and layout.function(child, "forward"):
                yield from _absorbed(program, parent, name, line, child)
            elif trees.callee(line.value) in layout.MODULE_CONTAINERS:
                yield from unpacked(program, parent, name, line)


def _absorbed(
    program: Program, parent: ast.ClassDef, name: str, line: ast.Assign, child: ast.ClassDef
) -> Iterator[ast.Module]:
    assert isinstance(line.value, ast.Call)
    own = {n.attr for n in trees.every(ast.Attribute, child) if trees.dotted(n.value) == "self"}
    own &= {*layout.attribute_assignments(child), *map(layout.registered_name, trees.walk(child))}
    own |= {m.name for m in child.body if isinstance(m, ast.FunctionDef)} - {"__init__"}
    taken = trees.identifiers(parent) | {"forward"}
    names = {old: trees.fresh("run" if old == "forward" else old, taken) for old in sorted(own)}
    moved = naming.with_attributes(child, names)
    init = layout.function(moved, "__init__")
    setup = _expanded(init, line.value, taken) if init else ([], None)
    if setup is None:
        return
    members = [
        trees.changed(m, name=names[m.name]) if isinstance(m, ast.FunctionDef) else m
        for m in moved.body
        if m is not init and getattr(m, "name", "") != "__init__"
    ]
    edits: dict[ast.AST, trees.Replacement] = {line: [s for s in setup[0] if not liveness.is_super_call(s)]}
    for node in trees.every(ast.Attribute, parent):
        if trees.dotted(node.value) == f"self.{name}":
            edits[node] = trees.expression(f"self.{names.get(node.attr, node.attr)}")
        elif trees.dotted(node) == f"self.{name}":
            edits[node] = trees.expression(f"self.{names['forward']}")
    declared = [s for s in parent.body if isinstance(s, ast.AnnAssign) and trees.dotted(s.target) == name]
    edits[parent] = trees.changed(parent, body=[*(s for s in parent.body if s not in declared), *members])
    yield program.edit(edits)


def unpacked(program: Program, parent: ast.ClassDef, name: str, line: ast.Assign) -> Iterator[ast.Module]:
    """Makes each layer of a container an attribute, where it is only indexed or applied in order."""
    layers = layout.members(line.value)
    if not layers or any(isinstance(layer, ast.Starred) for layer in layers.values()):
        return
    taken = trees.identifiers(parent)
    members = {key: trees.expression(f"self.{trees.fresh('layer', taken)}") for key in layers}
    edits: dict[ast.AST, trees.Replacement] = {line: [trees.assign(members[k], layers[k]) for k in layers]}
    for node in trees.walk(parent):
        if isinstance(node, ast.Subscript) and trees.dotted(node.value) == f"self.{name}":
            key = node.slice.value if isinstance(node.slice, ast.Constant) else trees.number(node.slice)
            key = key % len(members) if isinstance(key, int) else key
            if key not in members:
                return
            edits[node] = members[key]
        elif isinstance(node, ast.Call) and trees.callee(node) == f"self.{name}" and node.args:
            edits[node] = _through(members.values(), node.args[0])
        elif isinstance(node, ast.For) and trees.dotted(node.iter) == f"self.{name}":
            step = node.body[0]
            value = trees.dotted(step.targets[0]) if isinstance(step, ast.Assign) else ""
            if [*map(ast.unparse, node.body)] != [f"{value} = {ast.unparse(node.target)}({value})"]:
                return
            edits[node] = trees.assign(trees.name(value), _through(members.values(), trees.name(value)))
    yield program.edit(edits)


def _through(layers: Iterable[ast.expr], value: ast.expr) -> ast.expr:
    for layer in layers:
        value = ast.Call(layer, [value], [])
    return value
