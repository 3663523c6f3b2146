"""Reads and rebuilds syntax trees. No function here changes the tree that it is given."""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from torchtrip.harness import syntax

Node = TypeVar("Node", bound=ast.AST)
Item = TypeVar("Item")
Answer = TypeVar("Answer")
# A node's replacement: another node, several (in a list of nodes), or None to delete it.
Replacement = ast.AST | Sequence[ast.AST] | None
Edits = Mapping[Any, Replacement]

NAME_FIELDS: dict[type[ast.AST], str] = {
    **{ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.keyword: "arg", ast.Constant: "value"},
    **{ast.FunctionDef: "name", ast.ClassDef: "name", ast.alias: "name"},
}
_MEMO = "torchtrip_memo"
# Contexts and operator symbols are shared between nodes, so they cannot be edited as nodes of their own.
_CHILD_FIELDS: dict[type[ast.AST], tuple[str, ...]] = {
    kind: tuple(
        f for f in vars(kind).get("_fields", ()) if f not in ("ctx", "op", "ops", "id", "attr", "kind")
    )
    for kind in (*ast.expr.__subclasses__(), ast.AugAssign)
} | {ast.Constant: ()}


def parse(source: str) -> ast.Module:
    try:
        # TorchScript reads type comments.
        return syntax.parse(source, type_comments="# type: (" in source)
    except SyntaxError:
        return syntax.parse(source)


def expression(source: str) -> ast.expr:
    return syntax.parse_expression(source)


def statement(source: str) -> ast.stmt:
    return syntax.parse(source).body[0]


def name(identifier: str) -> ast.Name:
    return ast.Name(identifier, ast.Load())


def assign(target: ast.expr, value: ast.expr) -> ast.Assign:
    return ast.Assign([target], value, lineno=0)


def method_call(receiver: ast.expr, method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(receiver, method, ast.Load()), list(arguments), [])


def changed(node: Node, **fields: Any) -> Node:
    copy = type(node).__new__(type(node))
    vars(copy).update(vars(node), **fields)
    vars(copy).pop(_MEMO, None)
    return copy


def remembered(function: Callable[[Node], Answer]) -> Callable[[Node], Answer]:
    """Keeps a function's answer on the node, which never changes. Callers must not change the answer."""

    @functools.wraps(function)
    def lookup(node: Node) -> Answer:
        memo: dict[object, Answer] = node.__dict__.setdefault(_MEMO, {})
        if function not in memo:
            memo[function] = function(node)
        return memo[function]

    return lookup


def edit(tree: Node, edits: Edits) -> Node:
    """`tree` with the edits made, also inside replacements. Untouched subtrees are shared, not copied."""
    active: set[ast.AST] = set()
    edited = set(edits)

    def visit(node: Any) -> Any:
        if isinstance(node, list | tuple):
            items: list[Any] = []
            for item in node:
                new = visit(item)
                if isinstance(new, list):
                    items += new
                elif new is not None or item is None:
                    items.append(new)
            same = len(items) == len(node) and all(a is b for a, b in zip(items, node, strict=True))
            return node if same and isinstance(node, list) else items
        if not isinstance(node, ast.AST):
            return node
        if node in edits and node not in active:
            active.add(node)
            new = visit(edits[node])
            active.remove(node)
            return new
        if isinstance(node, ast.stmt) and edited.isdisjoint(_subtree(node)):
            return node
        fields = {}
        for field in _CHILD_FIELDS.get(type(node), node._fields):
            old = getattr(node, field, None)
            if isinstance(old, list | ast.AST):
                new = visit(old)
                if field == "body" and new == [] and not isinstance(node, ast.Module):
                    new = [ast.Pass()]
                if new is not old:
                    fields[field] = new
        return changed(node, **fields) if fields else node

    result: Node = visit(tree) if edits else tree
    return result


def rewrite(tree: Node, rule: Callable[[Any], ast.AST | None]) -> Node:
    """`tree` with each node replaced by what `rule` makes of it, where that is not None."""
    return edit(tree, {node: new for node in walk(tree) if (new := rule(node)) is not None})


def children(node: ast.AST) -> list[ast.AST]:
    found: list[ast.AST] = []
    for field in _CHILD_FIELDS.get(type(node), node._fields):
        child = getattr(node, field, None)
        if type(child) is list:
            found += [item for item in child if isinstance(item, ast.AST)]
        elif isinstance(child, ast.AST):
            found.append(child)
    return found


@remembered
def _subtree(root: ast.AST) -> list[ast.AST]:
    found, stack = [root], children(root)[::-1]
    while stack:
        node = stack.pop()
        if isinstance(node, ast.stmt):
            found += _subtree(node)
        else:
            found.append(node)
            stack += children(node)[::-1]
    return found


def walk(*roots: ast.AST) -> list[ast.AST]:
    """Every node in source order, parents first."""
    return list(itertools.chain.from_iterable(map(_subtree, roots)))


def every(kind: type[Node], *roots: ast.AST) -> list[Node]:
    return [node for node in walk(*roots) if isinstance(node, kind)]


def evaluation_order(node: ast.AST) -> Iterator[ast.expr]:
    for child in children(node):
        yield from evaluation_order(child)
    if isinstance(node, ast.expr):
        yield node


def blocks(tree: ast.AST) -> Iterator[list[ast.stmt]]:
    for node in walk(tree):
        for field in ("body", "orelse", "finalbody"):
            block = getattr(node, field, None)
            if isinstance(block, list) and block:
                yield block


def dotted(node: ast.AST | None) -> str:
    """`a.b.c` for such a chain, otherwise the empty string."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and (owner := dotted(node.value)):
        return f"{owner}.{node.attr}"
    return ""


def callee(node: ast.AST | None) -> str:
    return dotted(node.func) if isinstance(node, ast.Call) else ""


def last_name(node: ast.AST | None) -> str:
    """The name of the function or method that a call calls."""
    if not isinstance(node, ast.Call):
        return ""
    return node.func.attr if isinstance(node.func, ast.Attribute) else dotted(node.func)


def is_load(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", ast.Load()), ast.Load)


def number(node: ast.AST | None) -> bool | int | float | complex | None:
    """The value of a number as it is written, with its sign."""
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, int | float | complex) else None
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        value = number(node.operand)
        return None if value is None else -value
    if isinstance(node, ast.Call) and callee(node) == "float" and len(node.args) == 1:
        word = node.args[0].value if isinstance(node.args[0], ast.Constant) else None
        return float(word) if isinstance(word, str) and word.lstrip("+-") in ("nan", "inf") else None
    return None


def identifiers(tree: ast.AST) -> set[str]:
    named = (node for node in _subtree(tree) if type(node) in NAME_FIELDS and type(node) is not ast.Constant)
    return {name for node in named if (name := getattr(node, NAME_FIELDS[type(node)]))}


def fresh(stem: str, taken: set[str]) -> str:
    """An unused name, which is added to `taken`."""
    new = next(
        n for n in itertools.chain([stem], (f"{stem}{i}" for i in itertools.count(2))) if n not in taken
    )
    taken.add(new)
    return new


def chunks(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """All the items, then halves, quarters and so on down to single ones, last first."""
    length = len(items)
    while length:
        for start in reversed(range(0, len(items), length)):
            yield items[start : start + length]
        length = 0 if length == 1 else 1 if length <= 4 else (length + 1) // 2


def together_then_alone(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    if len(items) > 1:
        yield items
    for item in items:
        yield [item]


def parts(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """The chunks that leave something out."""
    return (chunk for chunk in chunks(items) if len(chunk) < len(items))
