"""Finds the constructs that only Dynamo takes: closures, classes, state and modes."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from torchtrip.harness.reducer import layout, trees

Found = tuple[str, ast.AST]

GRAPH_BREAK = "torch._dynamo.graph_break"
OUTSIDE_STATE = frozenset({"py:global", "py:class-attribute"})
CONTAINERS = {
    **{"collections.deque": "py:deque", "collections.OrderedDict": "py:ordered-dict"},
    **{"collections.defaultdict": "py:default-dict", "collections.Counter": "py:counter"},
}

_SYNTAX: dict[type[ast.AST], str] = {
    **{ast.Nonlocal: "nonlocal", ast.Global: "global", ast.Yield: "yield", ast.YieldFrom: "yield-from"},
    **{ast.Match: "match", ast.NamedExpr: "walrus", ast.Set: "set", ast.SetComp: "set"},
    **{ast.MatchClass: "match-class", ast.MatchMapping: "match-mapping", ast.MatchSequence: "match-sequence"},
}
_CALLS = {
    **{
        GRAPH_BREAK: "graph-break",
        "torch.autograd.grad": "autograd-grad",
        "torch.library.custom_op": "custom-op",
    },
    **dict.fromkeys(("checkpoint", "torch.utils.checkpoint.checkpoint"), "checkpoint"),
    **{"torch._higher_order_ops.scan": "scan", "torch._higher_order_ops.map": "map-rows"},
    **{"torch.Generator": "random-generator", "torch.random.fork_rng": "fork-rng"},
    **{name: name for name in ("iter", "next", "map", "filter", "type", "callable", "issubclass", "vars")},
    **{name: name for name in ("getattr", "setattr", "hasattr", "property")},
    **dict.fromkeys(("set", "frozenset"), "set"),
}
# By the last part of the name of a base class or a decorator.
_BASES = {
    **{name: f"{name.lower()}-subclass" for name in ("list", "dict", "tuple", "set", "Tensor")},
    **{"OrderedDict": "dict-subclass", "Function": "autograd-function", "TorchFunctionMode": "function-mode"},
}
_DECORATORS = {
    **{name: name for name in ("property", "dataclass", "contextmanager", "classmethod", "singledispatch")},
    **{"setter": "setter", "deleter": "deleter", "cached_property": "cached-property", "wraps": "wraps"},
    **{"disable": "disable", "no_grad": "no-grad", "inference_mode": "mode-decorator"},
    **dict.fromkeys(("autocast", "enable_grad"), "mode-decorator"),
}
_BACKWARD_HOOKS = ("register_hook", "register_full_backward_hook", "register_full_backward_pre_hook")
_DISPLAYS: dict[type[ast.AST], str] = {
    **{ast.List: "sequence", ast.Tuple: "sequence", ast.Dict: "dict", ast.Set: "set", ast.Lambda: "function"}
}


def find(tree: ast.Module) -> Iterator[Found]:
    """Each construct's word of a cause, with the node that shows it."""
    skipped = (layout.input_function(tree), layout.function(tree, "get_model"))
    lines = [line for line in tree.body if line not in skipped and not layout.is_main_block(line)]
    classes = {owner.name: owner for owner in trees.every(ast.ClassDef, *lines)}
    hook = layout.hook(tree)
    own = [line for line in lines if line is not hook]
    for node in trees.walk(*own):
        yield from ((f"py:{word}", where) for word, where in _words(node, classes))
    for call in trees.every(ast.Call, tree):
        if word := CONTAINERS.get(trees.callee(call)):
            yield word, call
    yield from _outside_state(tree, classes)
    yield from (
        ("py:before-call", line) for line in (hook.body if hook else []) if type(line) is not ast.Pass
    )
    yield from _changes(tree)
    yield from (("py:aliased-inputs", use) for use in shared_inputs(tree))


def _words(node: ast.AST, classes: dict[str, ast.ClassDef]) -> Iterator[Found]:
    if type(node) in _SYNTAX:
        yield _SYNTAX[type(node)], node
    elif isinstance(node, ast.Call):
        yield from ((word, node) for word in _call(node))
    elif isinstance(node, ast.Try) and node.finalbody:
        yield "finally", node
    elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot):
        if ast.unparse(node.comparators[0]) != "None":
            yield "is", node
    elif isinstance(node, ast.FunctionDef):
        yield from _function(node)
    elif isinstance(node, ast.ClassDef):
        for base in node.bases:
            name = trees.dotted(base).rpartition(".")[2]
            if word := "inheritance" if name in classes else _BASES.get(name):
                yield word, base
    for decorator in getattr(node, "decorator_list", ()):
        if word := _DECORATORS.get((trees.callee(decorator) or trees.dotted(decorator)).rpartition(".")[2]):
            yield word, decorator


def _call(call: ast.Call) -> Iterator[str]:
    path = trees.callee(call)
    if path in _CALLS:
        yield _CALLS[path]
    elif path.startswith("torch.func."):
        yield f"func-{trees.last_name(call).removesuffix('_and_value').replace('_', '-')}"
    elif trees.last_name(call) in _BACKWARD_HOOKS:
        yield "backward-hook"
    elif path == "self.register_buffer" and any("self" in trees.identifiers(a) for a in call.args[1:]):
        yield "tied-buffer"
    elif isinstance(call.func, ast.Attribute) and trees.callee(call.func.value) == "super":
        yield from ["super"] * (call.func.attr != "__init__")


def _function(function: ast.FunctionDef) -> Iterator[Found]:
    if function.name.startswith("__") and function.name != "__init__":
        yield function.name, function
    for line in function.body:
        if isinstance(line, ast.FunctionDef | ast.ClassDef):
            yield "closure" if isinstance(line, ast.FunctionDef) else "local-class", line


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
            yield "py:global", node
        elif isinstance(node, ast.Attribute):
            of_class = trees.dotted(node.value) in plain or trees.callee(node.value) == "type"
            if of_class and node.attr not in methods and not node.attr.startswith("__"):
                yield "py:class-attribute", node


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
            word = kinds.pop() if len(kinds) == 1 else "type"
            yield from ((f"py:changing-{word}", value) for value in column)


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
