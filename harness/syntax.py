"""Parses Python from any thread."""

from __future__ import annotations

import ast
import threading

# Python 3.11 counts the depth of a tree once for all threads, and raises SystemError if two build one.
_ONE_AT_A_TIME = threading.RLock()


def parse(source: str, type_comments: bool = False) -> ast.Module:
    with _ONE_AT_A_TIME:
        return ast.parse(source, type_comments=type_comments)


def parse_expression(source: str) -> ast.expr:
    with _ONE_AT_A_TIME:
        return ast.parse(source, mode="eval").body
