"""What a campaign aims at: the functions in which two builds differ, or those that `--changed` names."""

from __future__ import annotations

import pathlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.workers.baseline import SERVICES
from torchtrip.harness.workers.executor import PLAIN, Executor
from torchtrip.harness.workers.process import Lost, Raised
from torchtrip.oracles.types import records
from torchtrip.oracles.types.change import Changed
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.request import Input, Request

_READING = Request(Input(""), PLAIN, seconds=600)
_OPERATOR = re.compile(r"(?:torch\.ops\.)?((?:aten|prims)(?:\.|::)\w+)(\.\w+)?")
_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)(?:,(\d+))? @@")


def find(
    new: Executor, old: Executor | None, asked: Sequence[str], paths: Iterable[str]
) -> list[Changed] | None:
    """None if nothing is asked for, and the builds differ in too many files to aim at."""
    places, *earlier = _places(new, old, paths)
    compared = _call(new, "changed", new=places, old=earlier[0]) if earlier else None
    found = None if compared is None else [records.load(Changed, each) for each in compared]
    if not asked:
        return found
    # The comparison knows the old text, which it takes to tell which function is at fault.
    known = {each.name: each for each in found or ()}
    named = {each.name: known.get(each.name, each) for word in asked for each in _named(new, places, word)}
    if not (named or old):
        raise BadInput("--changed: the diff changes no Python function that the build under test has")
    return list(named.values()) or found


def differ_beyond_python(new: Executor, old: Executor, paths: Iterable[str]) -> bool:
    places, earlier = _places(new, old, paths)
    return bool(_call(new, "differ_beyond_python", new=places, old=earlier))


def _places(new: Executor, old: Executor | None, paths: Iterable[str]) -> list[dict[str, list[str]]]:
    # A backend of the user's own is named by its module.
    values = (value for path in paths for part in Path(path).parts for value in part.options.values())
    modules = [value for value in values if "." in value]
    return [{**each.build.sources, **_call(each, "locate", modules=modules)} for each in (new, old) if each]


def _named(executor: Executor, places: Any, word: str) -> list[Changed]:
    if operator := _OPERATOR.fullmatch(word):
        name = operator[1].replace("::", ".")
        if not _call(executor, "has_operator", name=name):
            raise BadInput(f"--changed: torch {executor.build.release} has no operator {name}")
        return [Changed("", name, operators=(name,))]
    file, _, function = word.replace("::", ":").partition(":")
    wanted = [(file.removeprefix("./"), function, [])] if file.endswith(".py") else list(_in_diff(word))
    found = [
        records.load(Changed, each)
        for file, function, spans in wanted
        for each in _call(executor, "named", new=places, file=file, function=function, spans=spans)
    ]
    if not found and file.endswith(".py"):
        what = f"function {function} in a file {file}" if function else f"file {file} with a function in it"
        raise BadInput(f"--changed: the build under test has no {what}")
    return found


def _in_diff(name: str) -> Iterator[tuple[str, str, list[tuple[int, int]]]]:
    """For each Python file of a unified diff, the places in the new text where it adds or removes lines."""
    try:
        text = pathlib.Path(name).expanduser().read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        forms = "FILE.py, FILE.py:FUNCTION, an operator such as aten.elu, or a diff"
        raise BadInput(f"--changed takes {forms}. Cannot read {name}: {error.strerror}") from None
    _, *parts = re.split(r"(?m)^--- .*\n\+\+\+ ([^\t\n]+).*\n", text)
    if not parts:
        raise BadInput(f"--changed: {name} is no unified diff in UTF-8, such as `git diff` writes")
    for file, body in zip(parts[::2], parts[1::2], strict=True):
        spans, number, end = list[tuple[int, int]](), 0, -1
        for line in body.split("\n"):
            if header := _HUNK.match(line):
                length = int(header[2] or 1)
                number = int(header[1]) - bool(length)
                end = number + length
            elif line.startswith("-") and number <= end:
                spans.append((number, number))
            elif number < end and not line.startswith("\\"):
                spans += [(number, number + 1)] if line.startswith("+") else []
                number += 1
        if file.endswith(".py") and spans:
            yield file, "", spans


def _call(executor: Executor, service: str, **arguments: Any) -> Any:
    try:
        return executor.call(f"{SERVICES}:{service}", _READING, **arguments)
    except (Lost, Raised) as error:
        if isinstance(error, Raised) and error.name == "LookupError":
            raise BadInput(f"--changed: {error.text}") from None
        raise Problem(f"cannot compare the sources of {executor.build.python}: {error}") from None
