"""Draws settings of the compiler for a case, and writes them into its source."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.program import printer, target
from torchtrip.oracles.types.paths import options

_NAME = "COMPILER_SETTINGS"


def draw(chooser: Chooser, path: str, trains: bool = True) -> dict[str, Any]:
    """One to three settings, each off its default. Empty for a path that has none.

    `trains` says whether the case has a backward, without which some settings do nothing.
    """
    *_, last = stages = target.stages_of(path)
    choices = last.fuzzing.setting_choices
    kinds = choices(options(path, stages)[-1], trains) if choices else []
    drawn = {}
    # A setting matters to few programs, and the reducer drops those that do not.
    for _ in range(chooser.between(1, 3) if kinds else 0):
        kind = chooser.pick(kinds)
        name = chooser.pick(list(kind))
        drawn[name] = chooser.pick(kind[name])
    return drawn


def added(source: str, settings: Mapping[str, Any]) -> str:
    """The case with these settings, beside those that it has."""
    if not settings:
        return source
    lines, body = source.split("\n"), ast.parse(source).body
    for line in body:
        if isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == _NAME:
            lines[line.lineno - 1 : line.end_lineno] = [
                _statement({**ast.literal_eval(line.value), **settings})
            ]
            return "\n".join(lines)
    imports = [line.end_lineno or 0 for line in body if isinstance(line, ast.Import | ast.ImportFrom)]
    lines.insert(max(imports, default=0), "\n" + _statement(settings))
    return "\n".join(lines)


def _statement(settings: Mapping[str, Any]) -> str:
    return f"{_NAME} = " + printer.listed(
        "{", [f'"{name}": {value!r}' for name, value in settings.items()], "}"
    )
