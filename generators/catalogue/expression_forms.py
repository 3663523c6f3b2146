"""Draws expressions from hypothesmith's grammar, and writes them as JSON, with `HOLE` for each operand.

Whole draws are nearly all tiny or too deep to have a value. So the grammar is cut at its operands, and
mined/python_expressions.py nests the forms again. What a form binds is named `i`, `j` or, by `:=`, `last`.
"""

from __future__ import annotations

import ast
import importlib.metadata
import itertools
import json
import re
import sys
import warnings
from pathlib import Path
from typing import Any

HOLE = "HOLE"
_GRAMMAR = "hypothesmith/python.lark"
# How many draws each rule of the grammar gets.
_RULES = {
    **{"atom": 500, "atom_expr": 120, "lambdef": 60, "comparison": 70, "fstring": 25, "term": 20},
    **dict.fromkeys(("test", "or_test", "and_test", "not_test_", "assign_expr", "factor", "power"), 12),
    **dict.fromkeys(("or_expr", "xor_expr", "and_expr", "shift_expr", "arith_expr"), 12),
}
_OPERANDS = (
    *sorted(_RULES.keys() - {"lambdef"}),
    "expr",
    "test_nocond",
    "await_expr",
    "name",
    "number",
    "string",
)
# The grammar takes an f-string to be one token.
_F_STRING = """
fstring: "f'" field+ "'"
field: "{" A_NAME ["!r" | "!s"] [":>6" | ":.1f" | ":03d"] "}" ["-"]
"""
# No attribute, await or yield. An attribute would lead from a value to any code at all.
_ALLOWED = (
    *(ast.Name, ast.Constant, ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.NamedExpr),
    *(ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Starred, ast.Subscript, ast.Slice, ast.Call, ast.keyword),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.comprehension),
    *(ast.Lambda, ast.arguments, ast.arg, ast.JoinedStr, ast.FormattedValue),
    *(ast.expr_context, ast.boolop, ast.operator, ast.unaryop, ast.cmpop),
)
_MOST_HOLES = 4
_PARAMETERS = ("i", "j", "k")


def form(text: str) -> str | None:
    """None unless it is safe to run with small operands, and Python specifies its value."""
    try:
        tree = ast.parse(f"({text})", mode="eval").body
    except (SyntaxError, ValueError):
        return None
    nodes = list(ast.walk(tree))
    if not all(isinstance(node, _ALLOWED) for node in nodes):
        return None
    if any(isinstance(node, ast.Constant) and isinstance(node.value, int) for node in nodes):
        return None
    if sum(isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) for node in nodes) > len(
        _PARAMETERS
    ):
        return None
    # One power or shift, or two repeats.
    growth: dict[type, int] = {ast.Pow: 2, ast.LShift: 2, ast.Mult: 1}
    if sum(growth.get(type(node), 0) for node in nodes) > 2:
        return None
    bound, keywords = itertools.cycle(_PARAMETERS), itertools.cycle(_PARAMETERS[::-1])
    for node in nodes:
        if isinstance(node, ast.Name):
            node.id = next(bound) if isinstance(node.ctx, ast.Store) else HOLE
        elif isinstance(node, ast.arg):
            node.arg = next(bound)
        elif isinstance(node, ast.keyword) and node.arg:
            node.arg = next(keywords)
    for node in nodes:
        if isinstance(node, ast.NamedExpr):
            node.target.id = "last"
        # Whether two equal numbers or tuples are one object is up to the interpreter.
        elif isinstance(node, ast.Compare) and any(isinstance(op, ast.Is | ast.IsNot) for op in node.ops):
            node.ops, node.comparators = (
                [ast.IsNot() if len(node.ops) > 1 else node.ops[0]],
                [ast.Constant(None)],
            )
    written = ast.unparse(tree)
    try:
        compile(written, "<form>", "eval")
    except SyntaxError:
        return None
    return written if written != HOLE and 0 < written.count(HOLE) <= _MOST_HOLES else None


def _grammar() -> Any:
    import lark

    # Importing hypothesmith would take longer than all the draws.
    text = Path(str(importlib.metadata.distribution("hypothesmith").locate_file(_GRAMMAR))).read_text("utf-8")
    text = re.sub(rf'(?<!-> )(?<!")\b({"|".join(_OPERANDS)})\b(?!:)', lambda m: f"A_{m[1].upper()}", text)
    text = re.sub(
        r'"([a-z]{2,})"', r'" \1 "', re.sub(r"%(ignore|declare).*|_INDENT|_DEDENT|\[ASYNC\]", "", text)
    )
    holes = "".join(f'A_{rule.upper()}: "{HOLE}"\n' for rule in _OPERANDS)
    return lark.Lark(text + _F_STRING + holes, start=list(_RULES))


def _draw(grammar: Any, rule: str) -> list[str]:
    import hypothesis
    from hypothesis.extra.lark import from_lark

    found: set[str | None] = set()

    @hypothesis.seed(0)
    @hypothesis.settings(
        max_examples=_RULES[rule],
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(from_lark(grammar, start=rule))
    def collect(text: str) -> None:
        found.add(form(text))

    collect()
    return sorted(filter(None, found))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cut = _grammar()
    with open(sys.argv[1], "w", encoding="utf-8") as file:
        json.dump({rule: _draw(cut, rule) for rule in _RULES}, file)
