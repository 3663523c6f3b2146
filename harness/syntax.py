"""Parses Python from any thread."""

from __future__ import annotations

import ast
import threading

# Python 3.11 counts the depth of a tree once for all threads, and raises SystemError if two build one.
_ONE_AT_A_TIME = threading.RLock()


def parse(source: str, type_comments: bool = False) -> ast.Module:
    with _ONE_AT_A_TIME:
        try:
            return ast.parse(source, type_comments=type_comments)
        except (MemoryError, RecursionError):
            # These are how the parser says that its stack is full.
            raise SyntaxError("an expression is nested too deeply for Python to parse") from None


def deepest(source: str) -> tuple[int, int]:
    """How many levels its syntax tree has, and the line of the innermost."""
    level, line, nodes = 0, 1, list[ast.AST](parse(source).body)
    while nodes:
        level, line = level + 1, getattr(nodes[0], "lineno", line)
        nodes = [child for node in nodes for child in ast.iter_child_nodes(node)]
    return level, line


def parse_expression(source: str) -> ast.expr:
    with _ONE_AT_A_TIME:
        return ast.parse(source, mode="eval").body
