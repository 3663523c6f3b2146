"""Forms: source text with holes.

{dim}  {new:n,L}    a hole, with optional arguments. It has one value throughout an expansion.
{a|b|}              one of the alternatives, which may hold further braces. The first is the simplest.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from torchtrip.generators.base.chooser import Chooser


@dataclass(frozen=True)
class _Hole:
    text: str


@dataclass(frozen=True)
class _Choice:
    options: tuple[tuple[str | _Hole | _Choice, ...], ...]


_Parts = tuple[str | _Hole | _Choice, ...]


def expand(form: str, chooser: Chooser, fill: Callable[[str], str]) -> str:
    return _render(_parse(form), chooser, fill)


def _render(parts: _Parts, chooser: Chooser, fill: Callable[[str], str]) -> str:
    text = ""
    for part in parts:
        if isinstance(part, str):
            text += part
        elif isinstance(part, _Hole):
            text += fill(part.text)
        else:
            text += _render(chooser.pick(part.options), chooser, fill)
    return text


@functools.cache
def _parse(form: str) -> _Parts:
    parts: list[str | _Hole | _Choice] = []
    depth = start = 0
    options: list[str] = []
    for at, character in enumerate(form):
        if character == "{":
            depth += 1
            if depth == 1:
                parts.append(form[start:at])
                start, options = at + 1, []
        elif character in "|}" and depth == 1:
            options.append(form[start:at])
            start = at + 1
            if character == "}":
                depth = 0
                parts.append(_Choice(tuple(map(_parse, options))) if options[1:] else _Hole(options[0]))
        elif character == "}":
            depth -= 1
    if depth:
        raise ValueError(f"unbalanced braces in {form!r}")
    return tuple(part for part in (*parts, form[start:]) if part != "")
