"""Prints a tree as tidy source. Every candidate is printed this way, so the result is a tested text."""

from __future__ import annotations

import ast
import itertools
import math
import re

from torchtrip.harness.reducer import trees

WIDTH = 100
_STRING_OR_MARK = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[][(){},]| for |lambda """)
_DEFINITION = re.compile(r"(@|def |class |async def )")


def show(tree: ast.Module) -> str:
    quoted = {node for text in trees.every(ast.JoinedStr, tree) for node in trees.walk(text)}
    spelled = trees.rewrite(tree, lambda node: None if node in quoted else _spelling(node))
    lines: list[str] = []
    previous = ""
    for line in ast.unparse(spelled).split("\n"):
        if line.strip():
            lines += [""] * _blank_lines(previous, line) + _wrap(line)
            previous = line
    return "\n".join(lines) + "\n"


def _spelling(node: ast.AST) -> ast.AST | None:
    """ast.unparse prints a name as it is, which gives a say in how constants and defaults look."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and '"' not in node.value:
        return trees.name(f'"{repr(node.value)[1:-1]}"')
    if isinstance(node, ast.Constant) and isinstance(node.value, float) and 1e6 <= node.value < math.inf:
        forms = (f"{node.value:.{digits}e}".replace("e+0", "e").replace("e+", "e") for digits in range(17))
        return trees.name(min(repr(node.value), next(f for f in forms if float(f) == node.value), key=len))
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Tuple) and len(node.slice.elts) == 1:
        # `x[:,]` is what is left of `x[:, 0]`, and means `x[:]`.
        only = node.slice.elts[0]
        return trees.changed(node, slice=only) if isinstance(only, ast.Slice | ast.Constant) else None
    return None


def _blank_lines(previous: str, line: str) -> int:
    if not previous or previous.lstrip().startswith("@"):
        return 0
    defines = bool(_DEFINITION.match(line.lstrip()))
    if not line.startswith(" "):
        imports = ("import ", "from ")
        if defines or previous.startswith(" "):
            return 0 if line.startswith(("else", "elif ", "except", "finally")) else 2
        return int(previous.startswith(imports) and not line.startswith(imports))
    return int(defines and not previous.endswith(":"))


def _wrap(line: str) -> list[str]:
    if _DEFINITION.match(line.lstrip()):
        line = re.sub(r"(\w: [\w.]+(?:\[[^=]*?\])?)=", r"\1 = ", line)
    split = _split(line) if len(line) > WIDTH and "#" not in line else None
    if split is None:
        return [line]
    head, items, tail = split
    indent = " " * (len(line) - len(line.lstrip()))
    inner = indent + "    "
    if len(inner + ", ".join(items)) <= WIDTH or len(items) == 1:
        rows = [inner + ", ".join(items)]
    else:
        rows = []
        fill = all(len(item) < 16 for item in items)
        for item in filter(None, items):
            if fill and rows and len(rows[-1]) + len(item) + 2 <= WIDTH:
                rows[-1] += f" {item},"
            else:
                rows.append(f"{inner}{item},")
    return [head, *(wrapped for row in rows for wrapped in _wrap(row.rstrip())), *_wrap(indent + tail)]


def _split(line: str) -> tuple[str, list[str], str] | None:
    """The text before, inside and after the longest outermost pair of brackets."""
    pairs: list[list[int]] = []
    marks: list[int] = []
    depth, commas_divide = 0, True
    for match in _STRING_OR_MARK.finditer(line):
        mark = match.group()
        if mark in ("(", "[", "{"):
            depth += 1
            if depth == 1:
                marks, commas_divide = [match.start()], True
        elif mark in (")", "]", "}") and depth:
            depth -= 1
            if depth == 0:
                pairs.append([*(marks if commas_divide else marks[:1]), match.start()])
        elif mark == "," and depth == 1:
            marks.append(match.start())
        elif mark in (" for ", "lambda ") and depth == 1:
            commas_divide = False
    marks = max(pairs, key=lambda pair: pair[-1] - pair[0], default=[0])
    if marks[-1] - marks[0] < 20:
        return None
    items = [line[start + 1 : end].strip() for start, end in itertools.pairwise(marks)]
    return line[: marks[0] + 1], items, line[marks[-1] :]
