"""Finds the constructs that only Dynamo takes: closures, classes, state and modes."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from torchtrip.harness import needs
from torchtrip.harness.needs import Need
from torchtrip.harness.reducer import layout, trees

Found = tuple[Need, ast.AST]

_BACKWARD_HOOKS = ("register_hook", "register_full_backward_hook", "register_full_backward_pre_hook")
_DISPLAYS: dict[type[ast.AST], str] = {
    **{ast.List: "sequence", ast.Tuple: "sequence", ast.Dict: "dict", ast.Set: "set", ast.Lambda: "function"}
}


def find(tree: ast.Module) -> Iterator[Found]:
    """Each construct, with the node that shows it."""
    skipped = (layout.input_function(tree), layout.function(tree, "get_model"))
    lines = [line for line in tree.body if line not in skipped and not layout.is_main_block(line)]
    classes = {owner.name: owner for owner in trees.every(ast.ClassDef, *lines)}
    hook = layout.hook(tree)
    own = [line for line in lines if line is not hook]
    for node in trees.walk(*own):
        yield from _constructs(node, classes)
    for call in trees.every(ast.Call, tree):
        if container := needs.CONTAINERS.get(trees.callee(call)):
            yield container, call
    yield from _outside_state(tree, classes)
    yield from (
        (needs.BEFORE_CALL, line) for line in (hook.body if hook else []) if type(line) is not ast.Pass
    )
    yield from _changes(tree)
    yield from ((needs.ALIASED_INPUTS, use) for use in shared_inputs(tree))


def _constructs(node: ast.AST, classes: dict[str, ast.ClassDef]) -> Iterator[Found]:
    if type(node) in needs.DYNAMO_SYNTAX:
        yield needs.DYNAMO_SYNTAX[type(node)], node
    elif isinstance(node, ast.Call):
        yield from ((need, node) for need in _call(node))
    elif isinstance(node, ast.Try) and node.finalbody:
        yield needs.FINALLY, node
    elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot):
        if ast.unparse(node.comparators[0]) != "None":
            yield needs.IS, node
    elif isinstance(node, ast.FunctionDef):
        yield from _function(node)
    elif isinstance(node, ast.ClassDef):
        for base in node.bases:
            name = trees.dotted(base).rpartition(".")[2]
            if need := needs.INHERITANCE if name in classes else needs.BASES.get(name):
                yield need, base
    for decorator in getattr(node, "decorator_list", ()):
        name = (trees.callee(decorator) or trees.dotted(decorator)).rpartition(".")[2]
        if name in needs.DECORATORS:
            yield needs.DECORATORS[name], decorator


def _call(call: ast.Call) -> Iterator[Need]:
    path = trees.callee(call)
    if path in needs.DYNAMO_CALLS:
        yield needs.DYNAMO_CALLS[path]
    elif path.startswith("torch.func."):
        yield needs.transform(trees.last_name(call))
    elif trees.last_name(call) in _BACKWARD_HOOKS:
        yield needs.BACKWARD_HOOK
    elif path == "self.register_buffer" and any("self" in trees.identifiers(a) for a in call.args[1:]):
        yield needs.TIED_BUFFER
    elif (
        isinstance(call.func, ast.Attribute)
        and trees.callee(call.func.value) == "super"
        and call.func.attr != "__init__"
    ):
        yield needs.SUPER


def _function(function: ast.FunctionDef) -> Iterator[Found]:
    if function.name.startswith("__") and function.name != "__init__":
        yield needs.special_method(function.name), function
    for line in function.body:
        if isinstance(line, ast.FunctionDef | ast.ClassDef):
            yield needs.CLOSURE if isinstance(line, ast.FunctionDef) else needs.LOCAL_CLASS, line


def _outside_state(tree: ast.Module, classes: dict[str, ast.ClassDef]) -> Iterator[Found]:
    assigned = {trees.dotted(line.targets[0]) for line in tree.body if isinstance(line, ast.Assign)}
    methods = {function.name for function in trees.every(ast.FunctionDef, tree)}
    plain = {
        name
        for name, owner in classes.items()
        if not any(trees.dotted(base).endswith(("Enum", "Function")) for base in owner.bases)
    }
    for node in trees.walk(*layout.running_functions(tree)):
        if isinstance(node, ast.Name) and node.id in assigned:
            yield needs.GLOBAL, node
        elif isinstance(node, ast.Attribute):
            of_class = trees.dotted(node.value) in plain or trees.callee(node.value) == "type"
            if of_class and node.attr not in methods and not node.attr.startswith("__"):
                yield needs.CLASS_ATTRIBUTE, node


def shared_inputs(tree: ast.Module) -> list[ast.Name]:
    """The uses of each variable that two arguments of one call are made from."""
    owner = layout.input_function(tree)
    made = {trees.dotted(s.targets[0]) for s in (owner.body if owner else []) if isinstance(s, ast.Assign)}
    found = []
    for call in layout.calls(tree) or []:
        uses = [use for use in trees.every(ast.Name, *call.values) if use.id in made]
        found += [use for use in uses if sum(other.id == use.id for other in uses) > 1]
    return found


def _changes(tree: ast.Module) -> Iterator[Found]:
    """Python values that differ between calls: arguments, and the lists that the hook picks from."""
    columns: list[Sequence[ast.expr]] = list(zip(*(c.args for c in layout.calls(tree) or []), strict=False))
    hook = layout.hook(tree)
    picks = trees.every(ast.Subscript, hook) if hook else []
    columns += [pick.value.elts for pick in picks if isinstance(pick.value, ast.List)]
    for column in columns:
        kinds = set(map(_kind, column))
        # Scalars vary on every path, and TorchScript's keys have never named that.
        if len(set(map(ast.dump, column))) > 1 and kinds not in ({"tensor"}, {"int"}, {"float"}, {"bool"}):
            kind = kinds.pop() if len(kinds) == 1 else "type"
            yield from ((needs.changing(kind), value) for value in column)


def _kind(value: ast.expr) -> str:
    number = trees.number(value)
    if number is not None or isinstance(value, ast.Constant):
        return type(getattr(value, "value", None) if number is None else number).__name__
    if any(trees.callee(call).startswith("torch.") for call in trees.every(ast.Call, value)):
        return "tensor"
    is_view = isinstance(value, ast.Name | ast.Subscript) or isinstance(
        getattr(value, "func", None), ast.Attribute
    )
    is_library = trees.callee(value).startswith(("collections.", "functools.", "types."))
    return _DISPLAYS.get(type(value)) or ("tensor" if is_view and not is_library else "object")
