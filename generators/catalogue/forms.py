"""The one template language. Operators, patterns, snippets and OpInfo's samples are all forms.

$dim  ${new:n,L}    a hole, with optional arguments. Whoever expands the form says what fills it.
{a|b|}              one of the alternatives, the simplest first. They may hold further holes and choices,
                    and a line that starts with `|` continues the one before.
{1?a|b}             a labelled choice. All those with one label take the same position.

Braces with no `|` of their own are Python's.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torchtrip.generators.base.chooser import Chooser

_TOKEN = re.compile(r"\$\{(?P<braced>[^{}|]+)\}|\$(?P<bare>\w+)|\{(?:(?P<label>\d)\?)?|[|}]|[^${|}]+")


@dataclass(frozen=True)
class _Hole:
    text: str


@dataclass(frozen=True)
class _Choice:
    label: str | None
    options: tuple[_Parts, ...]


_Parts = tuple[str | _Hole | _Choice, ...]


def expand(form: str, chooser: Chooser, fill: Callable[[str], str] = "${}".format) -> str:
    """By default it makes only the choices, and leaves the holes for a later expansion."""
    labelled: dict[str, int] = {}

    def render(part: str | _Hole | _Choice) -> str:
        if isinstance(part, str):
            return part
        if isinstance(part, _Hole):
            return fill(part.text)
        at = chooser.below(len(part.options))
        if part.label:
            at = labelled.setdefault(part.label, at)
        return "".join(map(render, part.options[at]))

    return "".join(map(render, _parse(form)))


def fill(form: str, values: Callable[[str], str]) -> str:
    """Fill the holes of a form that has no choices."""
    return "".join(values(part.text) if isinstance(part, _Hole) else str(part) for part in _parse(form))


# Snippets are composed anew for each case, so the cache needs a limit.
@functools.lru_cache(maxsize=8192)
def _parse(form: str) -> _Parts:
    tokens = _TOKEN.finditer(re.sub(r"\n *\|", "|", form))
    return _options(tokens, in_braces=False)[0]


def _options(tokens: Iterator[re.Match[str]], in_braces: bool) -> tuple[_Parts, ...]:
    """The alternatives up to the closing brace. Outside braces there is only one."""
    options: list[list[str | _Hole | _Choice]] = [[]]
    for token in tokens:
        if hole := token["braced"] or token["bare"]:
            options[-1].append(_Hole(hole))
        elif token[0].startswith("{"):
            inner = _options(tokens, in_braces=True)
            options[-1] += [_Choice(token["label"], inner)] if len(inner) > 1 else ["{", *inner[0], "}"]
        elif in_braces and token[0] == "|":
            options.append([])
        elif in_braces and token[0] == "}":
            return tuple(map(tuple, options))
        else:
            options[-1].append(token[0])
    if in_braces:
        raise ValueError("a form has a brace that is never closed")
    return (tuple(options[0]),)
