"""Reads the case files that users name."""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import os
import re
import shlex
import symtable
import textwrap
from collections.abc import Iterable
from pathlib import Path

from torchtrip.harness import syntax
from torchtrip.harness.problems import BadInput
from torchtrip.oracles.stages.backends import saved_suffixes
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.settings import HOOKS, SETTINGS

DEFAULT_MAX_MEGABYTES = 5.0

_REFERENCE = re.compile(r"([^\W\d]\w*(?:\.\w+)*):(\w+)")
_FENCED = re.compile(r"^[ \t]*```+ *(?P<language>\w*).*\n(?P<code>(?:.*\n)*?)[ \t]*```", re.MULTILINE)
_AROUND_FUNCTION = """

class Model(torch.nn.Module):
    def forward(self, {}):
        return {}({})
"""
_FROM_REFERENCE = """\
import torch

import {module} as _module


def _built():
    built = _module.{function}()
    return built if isinstance(built, (tuple, list)) else (built,)


def get_model():
    return _built()[0]


def get_calls():
    if hasattr(_module, "get_calls"):
        return _module.get_calls()
    if hasattr(_module, "get_inputs"):
        return [(_module.get_inputs(), {{}})]
    _, *call = _built()
    if not call:
        raise TypeError("{function}() must return (model, args), or {module} must define get_inputs()")
    return [((), call[0]) if isinstance(call[0], dict) else (call[0], call[1] if call[1:] else {{}})]


_SETTINGS = "{settings}"
for _name, _value in vars(_module).items():
    if _name in _SETTINGS.split() or _name.startswith("DYNAMIC_"):
        globals()[_name] = _value
"""


def find_cases(names: Iterable[str]) -> list[str]:
    """The files and references that `names` mean. A folder means the case files under it."""
    found: list[str] = []
    for name in names:
        if not os.path.isdir(name):
            found.append(name)
            continue
        files = sorted(Path(name).rglob("*.[pP][yY]"))
        visible = [f for f in files if not any(map(_is_aside, f.relative_to(name).parts))]
        if not (cases := [str(file) for file in visible if _looks_like_case(file)]):
            raise BadInput(f"{name} holds no case file: none defines get_inputs() or get_calls()")
        found += cases
    return found


def _is_aside(part: str) -> bool:
    """Hidden folders, and the cases that ran before a flaky entry's."""
    return part.startswith(".") or part == "ran-before"


def _looks_like_case(file: Path) -> bool:
    """A folder of models also holds the modules that they import."""
    try:
        # Without its zeros, a case in UTF-16 is found too, and then refused by name.
        return re.search(rb"\bget_(inputs|calls)\b", file.read_bytes().replace(b"\0", b"")) is not None
    except OSError:
        return True


def read_case(name: str, max_megabytes: float = DEFAULT_MAX_MEGABYTES) -> Input:
    """Read a file, or wrap a reference of the form `package.module:function`."""
    if not os.path.exists(name) and (reference := _REFERENCE.fullmatch(name)):
        module, settings = reference[1].removesuffix(".py"), " ".join((*SETTINGS, *HOOKS))
        source = _FROM_REFERENCE.format(module=module, function=reference[2], settings=settings)
        return Input(source, os.path.abspath(f"<{name}>"), os.getcwd())
    if name.lower().endswith(saved_suffixes()):
        raise BadInput(
            f"{name} is a saved model, and the case must be the Python file that builds the PyTorch model. "
            f"Compare the two with `torchtrip check model.py --artifact {shlex.quote(name)}`."
        )
    limit = int(max_megabytes * 1e6)
    try:
        with open(name, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}") from None
    if len(data) > limit:
        raise BadInput(
            f"{name} is larger than the limit of {max_megabytes:g} MB. Raise it with --max-file-size."
        )
    if b"\0" in data:
        raise BadInput(f"{name} has null bytes, as a file in UTF-16 does. Python needs it saved as UTF-8.")
    try:
        source = _with_function_as_model(_as_pasted(importlib.util.decode_source(data)))
    except SyntaxError as error:
        where = f" on line {error.lineno}" if error.lineno else ""
        raise BadInput(f"{name}: syntax error{where}: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"{name} is not Python source in UTF-8 or in the coding that it declares: {error}"
        ) from None
    return Input(source, os.path.abspath(name), os.getcwd())


def _as_pasted(text: str) -> str:
    """The Python in a text that was copied from a web page. Each line keeps its number."""
    try:
        syntax.parse(text)
    except SyntaxError:
        lines = [""] * (text.count("\n") + 1)
        for block in _FENCED.finditer(text):
            # An untagged block may be a traceback, or a list of versions.
            if block["language"].startswith("py") or re.search(r"(?m)^\s*(import|from) torch", block["code"]):
                start, code = text.count("\n", 0, block.start("code")), textwrap.dedent(block["code"])
                # A later block that is no Python is output.
                with contextlib.suppress(*([SyntaxError] if any(lines) else [])):
                    syntax.parse("\n" * start + code)
                    lines[start : start + code.count("\n")] = code.split("\n")[:-1]
        text = "\n".join(lines) if any(lines) else textwrap.dedent(text)
        syntax.parse(text)
    return text


def _top_names(source: str) -> set[str]:
    symbols = symtable.symtable(source, "case", "exec").get_symbols()
    return {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}


def defines_case(source: str) -> bool:
    names = _top_names(source)
    return bool(names & {"Model", "get_model"} and names & {"get_inputs", "get_calls"})


def _with_function_as_model(source: str) -> str:
    """The reducer works on a class, so one is written around a function `forward`, or that of `get_model`."""
    functions = {s.name: s for s in syntax.parse(source).body if isinstance(s, ast.FunctionDef)}
    names, lines = _top_names(source), source.split("\n")
    function = functions.get("forward")
    if builder := functions.get("get_model"):
        returned = ast.unparse(builder).removeprefix("def get_model():\n    return ")
        function = functions.get(returned)
        del lines[builder.lineno - 1 : builder.end_lineno]
    if not function or "Model" in names or not names & {"get_inputs", "get_calls"}:
        return source
    given = function.args
    passed = [parameter.arg for parameter in (*given.posonlyargs, *given.args)]
    passed += [f"*{given.vararg.arg}"] if given.vararg else []
    passed += [f"{parameter.arg}={parameter.arg}" for parameter in given.kwonlyargs]
    passed += [f"**{given.kwarg.arg}"] if given.kwarg else []
    lines += [] if "torch" in names else ["import torch"]
    return "\n".join(lines) + _AROUND_FUNCTION.format(ast.unparse(given), function.name, ", ".join(passed))


def split_main_block(source: str) -> tuple[str, str]:
    """The file without its `if __name__ == "__main__":` blocks, and those blocks."""
    lines = source.split("\n")
    blocks: list[str] = []
    try:
        statements = syntax.parse(source).body
    except (SyntaxError, ValueError):
        return source, ""
    for node in reversed(statements):
        if isinstance(node, ast.If) and re.fullmatch(
            r"(__name__|'__main__'| == ){3}", ast.unparse(node.test)
        ):
            blocks[:0] = lines[node.lineno - 1 : node.end_lineno]
            del lines[node.lineno - 1 : node.end_lineno]
    return ("\n".join(lines).rstrip() + "\n", "\n".join(blocks) + "\n") if blocks else (source, "")
