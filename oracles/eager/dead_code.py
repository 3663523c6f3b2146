"""Tells whether an error came from a statement whose result nothing uses. Compilers may drop those."""

from __future__ import annotations

import ast
import linecache
import traceback


def raised_in_dead_code(error: BaseException) -> bool:
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").split(".")[0] in ("torch", "torchtrip"):
            continue
        try:
            tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
        except SyntaxError:
            continue
        functions = [n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and _spans(n, line)]
        if functions and any(_spans(statement, line) for statement in _dead_statements(functions[-1])):
            # A check that the author wrote is never dead, wherever it is called from.
            return not _is_explicit(error)
    return False


def raised_by_the_model(error: BaseException) -> bool:
    """Whether it comes from a `raise` or an `assert` that is not torch's."""
    *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
    return frame.f_globals.get("__name__", "").split(".")[0] != "torch" and _is_explicit(error)


def _is_explicit(error: BaseException) -> bool:
    text = traceback.extract_tb(error.__traceback__)[-1].line or ""
    return text.startswith(("raise ", "assert "))


def _spans(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _dead_statements(function: ast.FunctionDef) -> list[ast.stmt]:
    """Start from every statement without effects, and revive those whose names a live one reads."""
    dead = [node for node in ast.walk(function) if isinstance(node, ast.stmt) and _is_pure(node)]
    while True:
        inside = {id(node) for statement in dead for node in ast.walk(statement)}
        read = {
            node.id for node in ast.walk(function) if isinstance(node, ast.Name) and id(node) not in inside
        }
        still_dead = [statement for statement in dead if not _assigned(statement) & read]
        if len(still_dead) == len(dead):
            return dead
        dead = still_dead


def _assigned(statement: ast.stmt) -> set[str]:
    return {n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def _is_pure(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr):
        return False
    for node in ast.walk(statement):
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            return False
        if isinstance(node, ast.Attribute) and node.attr.endswith("_"):
            return False
        if isinstance(node, ast.keyword) and node.arg in ("out", "inplace"):
            return False
    return True
