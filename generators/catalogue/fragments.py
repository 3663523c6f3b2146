"""Draws identifiers, literals and comments from hypothesmith, and writes them as JSON.

Each fragment is checked to be only what it claims to be, since an f-string can hold code.
"""

from __future__ import annotations

import ast
import builtins
import json
import keyword
import math
import sys
import unicodedata
import warnings
from collections.abc import Callable
from typing import Any

_EXAMPLES = 200
_MAX_LENGTH = 24


def is_name(text: str) -> bool:
    # Python normalizes identifiers but not the strings given to register_buffer, and mangles `__name`.
    plain = text.isidentifier() and unicodedata.normalize("NFKC", text) == text and not text.startswith("__")
    return plain and not keyword.iskeyword(text) and not hasattr(builtins, text)


def _constant(text: str) -> Any:
    try:
        node = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        return None
    return node.value if isinstance(node, ast.Constant) and text.isprintable() else None


def is_integer(text: str) -> bool:
    value = _constant(text)
    return type(value) is int and value < 2**63


def is_float(text: str) -> bool:
    value = _constant(text)
    return type(value) is float and math.isfinite(value)


def is_string(text: str) -> bool:
    value = _constant(text)
    return type(value) is str and not any(unicodedata.category(c) == "Cs" for c in value)


def is_comment(text: str) -> bool:
    return text.startswith("#") and text.isprintable() and "type:" not in text


def _draw(node: Any, admit: Callable[[str], bool]) -> list[str]:
    import hypothesis
    import hypothesmith

    found: set[str] = set()

    @hypothesis.seed(0)
    @hypothesis.settings(
        max_examples=_EXAMPLES,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(hypothesmith.from_node(node, auto_target=False))
    def collect(text: str) -> None:
        found.add(text.strip())

    collect()
    return sorted(
        (text for text in found if len(text) <= _MAX_LENGTH and admit(text)), key=lambda t: (len(t), t)
    )


def fragments() -> dict[str, list[str]]:
    import libcst

    return {
        "names": _draw(libcst.Name, is_name),
        "integers": _draw(libcst.Integer, is_integer),
        "floats": _draw(libcst.Float, is_float),
        "strings": _draw(libcst.SimpleString, is_string),
        "comments": _draw(libcst.Comment, is_comment),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with open(sys.argv[1], "w", encoding="utf-8") as file:
        json.dump(fragments(), file)
