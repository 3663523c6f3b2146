"""What one node of a program does: its operator and operands, and whether those are numbers or lists."""

from __future__ import annotations

import ast

from torchtrip.harness import needs
from torchtrip.harness.reducer import trees, vocabulary

_BUILTIN_OPERATORS = {name: name for name in ("len", "abs", "min", "max", "sum", "round", "pow", "divmod")}


def operator(node: ast.AST, methods: set[str] | frozenset[str] = frozenset()) -> str | None:
    """The operator that this node applies. `methods` are those that the file defines itself."""
    if trees.number(node) is not None:
        return None
    if isinstance(node, ast.BinOp | ast.UnaryOp | ast.AugAssign):
        return vocabulary.SYMBOLS.get(type(node.op))
    if isinstance(node, ast.Compare):
        return vocabulary.SYMBOLS.get(type(node.ops[0]))
    if isinstance(node, ast.Subscript):
        keyed = isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str)
        sized = isinstance(node.value, ast.Attribute) and node.value.attr == "shape"
        return None if keyed or sized else "getitem" if trees.is_load(node) else "setitem"
    if isinstance(node, ast.Attribute) and node.attr in vocabulary.TENSOR_ATTRIBUTES:
        return None if trees.dotted(node.value) in ("self", "torch") else vocabulary.canonical(node.attr)
    if not isinstance(node, ast.Call):
        return None
    path, name = trees.callee(node), trees.last_name(node)
    if path in needs.RUNNING_CALLS or name in methods or name == "wait" or path.startswith("collections."):
        return None
    if path.startswith("torch."):
        return vocabulary.function_operator(path)
    if not isinstance(node.func, ast.Attribute):
        return _BUILTIN_OPERATORS.get(path)
    if path == f"self.{name}" or name in vocabulary.CONTAINER_METHODS or name.startswith("__"):
        return None
    # An attribute of an attribute may be a tensor's method or a submodule's child: only torch's names count.
    return vocabulary.canonical(name) if name.isascii() else None


def operands(node: ast.AST) -> list[ast.expr]:
    """The positional arguments of an operator, a method's receiver first."""
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if isinstance(node, ast.AugAssign):
        return [node.target, node.value]
    if isinstance(node, ast.UnaryOp):
        return [node.operand]
    if isinstance(node, ast.Compare):
        return [node.left, *node.comparators]
    if isinstance(node, ast.Subscript | ast.Attribute):
        return [node.value]
    if isinstance(node, ast.Call):
        owner = node.func.value if isinstance(node.func, ast.Attribute) else None
        is_function = (
            trees.dotted(owner).partition(".")[0] in ("torch", "math") or trees.dotted(owner) == "self"
        )
        return [*([] if owner is None or is_function else [owner]), *node.args]
    return []


def writes_in_place(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        flagged = any(k.arg == "out" or (k.arg == "inplace" and trees.number(k.value)) for k in node.keywords)
        return flagged or vocabulary.is_in_place(trees.last_name(node))
    return isinstance(node, ast.AugAssign) or (isinstance(node, ast.Subscript) and not trees.is_load(node))


def scalar_names(function: ast.FunctionDef) -> set[str]:
    """The variables that are seen to hold Python numbers."""
    names = {a.arg for a in function.args.args if trees.dotted(a.annotation) in ("int", "float", "bool")}
    for node in trees.walk(function):
        if isinstance(node, ast.For | ast.comprehension) and trees.callee(node.iter) == "range":
            names.add(trees.dotted(node.target))
        elif isinstance(node, ast.Assign) and is_scalar(node.value, names):
            names.add(trees.dotted(node.targets[0]))
        elif isinstance(node, ast.AnnAssign) and node.value and is_scalar(node.value, names):
            names.add(trees.dotted(node.target))
    return names - {""}


def sequence_names(function: ast.FunctionDef) -> set[str]:
    typed = [(a.arg, a.annotation) for a in function.args.args if isinstance(a.annotation, ast.Subscript)]
    names = {name for name, annotation in typed if trees.dotted(annotation.value).lower().endswith("list")}
    for line in trees.every(ast.Assign, function):
        if is_sequence(line.value, names):
            names.add(trees.dotted(line.targets[0]))
    return names - {""}


def is_sequence(node: ast.AST, names: set[str]) -> bool:
    """Whether the node is seen to give a Python list, whose indexing is no tensor operator."""
    if isinstance(node, ast.List | ast.ListComp) or trees.dotted(node) in names:
        return True
    name = operator(node)
    return name in vocabulary.SEQUENCE_RESULTS and (name != "size" or len(operands(node)) == 1)


def is_scalar(node: ast.AST, names: set[str]) -> bool:
    if trees.number(node) is not None or trees.dotted(node) in names:
        return True
    if isinstance(node, ast.Subscript):
        return operator(node.value) == "size"
    path = trees.callee(node)
    if path in ("int", "float", "bool") or path.startswith("math."):
        return True
    if operator(node) in vocabulary.SCALAR_RESULTS:
        return True
    if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare) or path in _BUILTIN_OPERATORS:
        return all(is_scalar(operand, names) for operand in operands(node))
    return False
