"""Passes that take wrappers, classes and far-off state out of the way, until plain statements are left."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchtrip.harness import needs
from torchtrip.harness.reducer import constructs, layout, liveness, operations, trees
from torchtrip.harness.reducer.program import Program
from torchtrip.harness.reducer.standins import StandIns

_LIBRARIES = (
    "collections.",
    "contextlib.",
    "copy.",
    "dataclasses.",
    "functools.",
    "itertools.",
    "torch.func.",
)
_WRAPPERS = ("checkpoint", "iter", "map", "filter", "reversed", "sorted", "list", "tuple", "zip", "enumerate")


def isolate_operators(program: Program) -> Iterator[ast.Module]:
    """Leaves one operator and what it was given, for Python around it that no other pass can take apart."""
    forward = program.forward
    if not (
        forward and program.calls and (needs.LAMBDA in program.needs or any(constructs.find(program.tree)))
    ):
        return
    for node in dict.fromkeys(site.node for site in program.sites if site.is_operator):
        if not isinstance(node, ast.expr) or not program.tensor(node):
            continue
        stand_ins = StandIns(program)
        stand_ins.moved_into_forward(node)
        given = [*operations.operands(node), *(keyword.value for keyword in getattr(node, "keywords", []))]
        edits = {part: new for part in given if program.value(part) and (new := stand_ins.of(part))}
        body = [ast.Return(trees.edit(node, edits))]
        yield stand_ins.apply(program.edit({forward: trees.changed(forward, body=body, returns=None)}))


def unwrap_calls(program: Program) -> Iterator[ast.Module]:
    own = {owner.name for owner in trees.every(ast.ClassDef, program.tree)}
    for call in trees.every(ast.Call, program.tree):
        path = trees.callee(call)
        if path.startswith(_LIBRARIES) or path in _WRAPPERS or path in own:
            yield from (program.edit({call: plain}) for plain in unwrapped(call))


def unwrapped(call: ast.Call) -> Iterator[ast.expr]:
    """What a wrapper was given: the function, called or as it is, or the items."""
    if trees.last_name(call) == "checkpoint" and call.args:
        yield ast.Call(call.args[0], call.args[1:], [])
    elif trees.last_name(call) in ("OrderedDict", "defaultdict"):
        yield ast.Call(trees.name("dict"), call.args[-1:], call.keywords)
    else:
        yield from (argument for argument in call.args if trees.number(argument) is None)


def plain_definitions(program: Program) -> Iterator[ast.Module]:
    """Drops decorators and base classes, and puts a class's base in its place."""
    classes = {owner.name: owner for owner in trees.every(ast.ClassDef, program.tree)}
    for node in trees.walk(program.tree):
        for decorator in layout.optional_decorators(node):
            yield program.edit({decorator: None})
            if isinstance(decorator, ast.Call):
                yield program.edit({decorator: decorator.func})
    for name, owner in classes.items():
        uses = [use for use in trees.every(ast.Name, program.tree) if use.id == name]
        for base in owner.bases if name != "Model" else ():
            if not trees.dotted(base).startswith(("torch.", "enum.", "NamedTuple")):
                yield program.edit({owner: None, **dict.fromkeys(uses, base)})
                yield program.edit({base: None})
            if parent := classes.get(trees.dotted(base)):
                yield from _merged(program, owner, base, parent)


def _merged(
    program: Program, owner: ast.ClassDef, base: ast.expr, parent: ast.ClassDef
) -> Iterator[ast.Module]:
    own = {getattr(member, "name", None) for member in owner.body} - {None}
    inherited = [member for member in parent.body if getattr(member, "name", None) not in own]
    bases = [new for old in owner.bases for new in (parent.bases if old is base else [old])]
    yield program.edit({owner: trees.changed(owner, bases=bases, body=[*inherited, *owner.body])})


def localize_state(program: Program) -> Iterator[ast.Module]:
    """An attribute, a global or an argument becomes a variable that starts anew in each call."""
    for _, tree in localized(program):
        yield tree


def localized(program: Program) -> Iterator[tuple[str, ast.Module]]:
    forward, init = program.forward, layout.function(layout.model_class(program.tree), "__init__")
    if forward is None:
        return
    lines = [s for s in (*program.tree.body, *(init.body if init else [])) if isinstance(s, ast.Assign)]
    starts = {trees.dotted(line.targets[0]): line.value for line in lines}
    for owner in layout.classes(program.tree).values():
        members = [member for member in owner.body if isinstance(member, ast.Assign)]
        starts = {f"{owner.name}.{trees.dotted(s.targets[0])}": s.value for s in members} | starts
    if program.calls:
        starts |= dict(zip((a.arg for a in forward.args.args[1:]), program.calls[0].args, strict=False))
    for path, value in starts.items():
        uses = [node for node in trees.walk(*forward.body) if _path(node) == path]
        if not path or not uses or "torch" in trees.identifiers(value) or path in layout.SETTINGS:
            continue
        name = trees.fresh("held", trees.identifiers(forward))
        edits: dict[ast.AST, trees.Replacement] = dict.fromkeys(uses, trees.name(name))
        edits |= {line: None for line in lines if trees.dotted(line.targets[0]) == path}
        edits |= {s: None for s in trees.every(ast.Global, program.tree) if s.names == [path]}
        edits[forward] = trees.changed(forward, body=[trees.assign(trees.name(name), value), *forward.body])
        yield path, program.edit(edits)


def _path(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute) and trees.callee(node.value) == "type":
        return f"Model.{node.attr}"
    return trees.dotted(node)


def plain_breaks(program: Program) -> Iterator[ast.Module]:
    """Many things break a graph. Where any of them will do, the case says so in the one explicit way."""
    disabled = {
        function.name
        for function in layout.functions(program.tree)
        if any(trees.dotted(decorator).endswith(".disable") for decorator in function.decorator_list)
    }
    explicit = trees.statement("torch._dynamo.graph_break()")
    for line in trees.every(ast.stmt, program.tree):
        is_call = isinstance(line, ast.Expr) and trees.callee(line.value) in ("print", *disabled)
        if is_call or (isinstance(line, ast.If) and program.tensor(line.test)):
            yield program.edit({line: explicit})


def drop_hook(program: Program) -> Iterator[ast.Module]:
    """Leaves out `before_call`, or has it choose between two values."""
    if (hook := layout.hook(program.tree)) is None:
        return
    yield program.edit({hook: None})
    for pick in trees.every(ast.Subscript, hook):
        if isinstance(pick.value, ast.List) and len(pick.value.elts) > 2:
            for gone in pick.value.elts:
                yield program.edit({gone: None, pick.slice: trees.expression("index % 2")})


def separate_inputs(program: Program) -> Iterator[ast.Module]:
    """Arguments that share a tensor get one each."""
    owner, uses = layout.input_function(program.tree), constructs.shared_inputs(program.tree)
    if owner and uses:
        made = {name: s.value for s in trees.every(ast.Assign, owner) for name in liveness.bound_names(s)}
        yield program.edit({use: made[use.id] for use in uses})


def shorten_python_values(program: Program) -> Iterator[ast.Module]:
    """Replaces an expression over Python's numbers by a variable or a call from deep inside it."""
    if not any(constructs.find(program.tree)):
        return
    for node in trees.every(ast.expr, *program.running):
        value = program.value(node)
        if isinstance(node, ast.Call | ast.Subscript | ast.ListComp) and value and value.is_constant:
            for part in trees.walk(node)[1:]:
                if (held := program.value(part)) and held.is_constant:
                    yield program.edit({node: part})


def plain_bystanders(program: Program) -> Iterator[ast.Module]:
    """Dynamo skips a frame with no tensor operator. Beside a wrong Python value, `x + 1` will do."""
    for line in trees.every(ast.Return, *program.running):
        parts = line.value.elts if isinstance(line.value, ast.Tuple) else []
        if all(map(program.tensor, parts)):
            continue
        for node in trees.every(ast.BinOp, *parts):
            if all(isinstance(side, ast.Name) and program.tensor(side) for side in (node.left, node.right)):
                yield program.edit({node.right: ast.Constant(1)})
        for part in parts if len(parts) > 1 else ():
            # The operator may be inside a container, a comprehension or a key function.
            if name := next(filter(program.tensor, trees.every(ast.Name, part)), None):
                yield program.edit({part: trees.expression(f"{name.id} + 1")})


def unwrap_expressions(program: Program) -> Iterator[ast.Module]:
    """Replaces assignment expressions, stars, called lambdas and lone items by what is inside them."""
    for line in trees.every(ast.Assign, *program.running):
        if isinstance(line.value, ast.Tuple | ast.List) and len(line.value.elts) == 1:
            yield program.edit({line.value: line.value.elts[0]})
    for result in trees.every(ast.Return, *program.running):
        for part in result.value.elts if isinstance(result.value, ast.Tuple) else ():
            items = part.values if isinstance(part, ast.Dict) else getattr(part, "elts", [])
            if len(items) == 1:
                yield program.edit({part: items[0]})
    for node in trees.walk(*program.running):
        if isinstance(node, ast.NamedExpr | ast.Starred):
            yield program.edit({node: node.value})
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Lambda):
            names = dict(zip((a.arg for a in node.func.args.args), node.args, strict=False))
            uses = {n: names[n.id] for n in trees.every(ast.Name, node.func.body) if n.id in names}
            yield program.edit({node: trees.edit(node.func.body, uses)})


def plain_comprehensions(program: Program) -> Iterator[ast.Module]:
    """Replaces a comprehension by a list of one of the things that it goes through."""
    for node in trees.walk(*program.running):
        for loop in node.generators if isinstance(node, ast.ListComp | ast.GeneratorExp) else ():
            for part in (loop.iter, *getattr(loop.iter, "args", ())):
                yield program.edit({node: ast.Call(trees.name("list"), [part], [])})


def bypass_in_backward(program: Program) -> Iterator[ast.Module]:
    """A backward and a gradient's hook have no recorded values, so any operand may stand for an operator."""
    bodies = [f for f in program.running if f.name == "backward"]
    hooks = [site.node for site in program.sites if site.need == needs.BACKWARD_HOOK]
    for node in trees.walk(*bodies, *trees.every(ast.Lambda, *hooks)):
        if isinstance(node, ast.expr) and operations.operator(node):
            yield from (program.edit({node: part}) for part in operations.operands(node))
