"""Reads `[tool.torchtrip]` from the nearest pyproject.toml. Its keys are the flags of `nightly`."""

from __future__ import annotations

import difflib
import os
import sys
from pathlib import Path
from typing import Any, cast

import click

from torchtrip.harness.problems import BadInput

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_RELATIVE_TO_THE_FILE = ("corpus", "reports", "json", "pool", "python", "save-python")


def defaults(group: click.Group, start: Path) -> dict[str, Any]:
    """Click's default map. `fuzz` and `nightly` take every setting, and the others those of their folders."""
    candidates = (folder / "pyproject.toml" for folder in (start, *start.parents))
    file = next(filter(Path.is_file, candidates), None)
    if file is None:
        return {}
    flags = {option.opts[0].removeprefix("--"): option for option in group.commands["nightly"].params}
    settings = {}
    for written, value in _read(file).items():
        key = written.replace("_", "-")
        if key not in flags:
            close = difflib.get_close_matches(key, flags, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(flags)}."
            raise BadInput(f"{file}: unknown key {written!r} in [tool.torchtrip]. {advice}")
        settings[str(flags[key].name)] = _checked(file, key, flags[key], value, click.Context(group))
    shared = {name: value for name, value in settings.items() if name == "corpus_folder"}
    out = {"reports": settings["reports"]} if "reports" in settings else {}
    on_entries = dict.fromkeys(cast(click.Group, group.commands["corpus"]).commands, shared)
    return {
        "fuzz": settings,
        "nightly": settings,
        "replay": shared,
        "show": shared,
        "report": out,
        "corpus": on_entries,
    }


def _read(file: Path) -> dict[str, Any]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        # Another project's broken file is none of our business.
        table = tomllib.loads(text).get("tool", {}).get("torchtrip", {}) if "torchtrip" in text else {}
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read {file}: {error}") from None
    if not isinstance(table, dict):
        raise BadInput(f"{file}: tool.torchtrip must be a table")
    return table


def _checked(file: Path, key: str, option: click.Parameter, value: Any, context: click.Context) -> Any:
    items = value if isinstance(value, list) else [value]
    try:
        if any(isinstance(item, list | dict) for item in items) or (
            isinstance(value, list) and not option.multiple
        ):
            raise click.BadParameter("it takes " + ("a list of strings" if option.multiple else "one value"))
        texts = [str(item) for item in items]
        if key in _RELATIVE_TO_THE_FILE:
            texts = [_anchored(file.parent, text, is_command="python" in key) for text in texts]
        if key == "baseline":
            texts = [_anchored(file.parent, text, is_command=True) for text in texts]
        given = texts if option.multiple else texts[0]
        option.process_value(context, given)
    except click.BadParameter as error:
        raise BadInput(f"{file}: bad value for {key!r} in [tool.torchtrip]: {error.message}") from None
    return given


def _anchored(folder: Path, text: str, is_command: bool) -> str:
    if is_command and os.sep not in text:
        return text
    return os.path.relpath(folder / os.path.expanduser(text))
