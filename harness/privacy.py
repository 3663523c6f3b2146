"""Keeps the user's paths, code and data out of texts that get committed or pasted into a tracker."""

from __future__ import annotations

import ast
import builtins
import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torchtrip.harness import syntax
from torchtrip.harness.case_file import split_main_block
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Audit, Mismatch, Value
from torchtrip.oracles.types.result import Result

MARK = "# Private: this case holds or reads data or code of its author. Do not publish it.\n"
LEFT_OUT = "<private>"

# Any other module may be the user's own, or may read files, the environment or the network.
PUBLIC_MODULES = frozenset(
    """__future__ abc array bisect cmath collections contextlib copy dataclasses decimal enum fractions
    functools heapq inspect itertools math numbers operator random re statistics string types typing
    typing_extensions warnings weakref
    executorch numpy onnx onnxscript torch torch_xla torchao torchvision transformers""".split()  # noqa: SIM905
)
# The parts of those modules that read from outside, such as torch.load and numpy.fromfile.
_READER = re.compile(
    r"^_?(load|read|decode_)|(?<!pro)file|from_?(txt|regex|pretrained)|folder|datasource"
    r"|^(datasets|environ|getenv|hub|memmap|open_memmap|package|pipeline)$",
    re.IGNORECASE,
)
_READING_BUILTINS = frozenset({"open", "input", "eval", "exec", "__import__"})

_PART = r"""[^\s/"'`:;,()<>\[\]{}|\\]+"""
# A folder's name may have a few spaces in it. The lookbehind leaves URLs and relative paths alone.
_PATH = re.compile(
    rf"(?:(?<=file://)|(?<=\s-[IL])|(?<![\w./)\]~*]))/(?:{_PART}(?: {_PART}){{0,3}}/+)+(?:{_PART})?"
)
_SOURCE_FILE = re.compile(r"\.(py|so|c|cc|cpp|cu|h|hpp)\b")
# What follows these says where in a package a file is, and nothing of the machine.
_INSIDE_PACKAGE = re.compile(
    r".*/(?:site|dist)-packages/(.+)"
    r"|.*?/((?:aten|c10|torch/csrc|torch_xla/csrc|onnxruntime/core|executorch)/.*\.(?:cc|cpp|cu|h)\.?)"
)
_USUAL_ROOTS = ("home", "Users", "tmp", "usr", "opt", "var", "mnt", "data", "scratch")
_TYPES = ("tensor", "size", "opaque", "nothing", "NoneType", "dtype", "device")
_PLACES = ("output", "input", "buffer", "parameter", "attribute", "gradient")


def without_paths(text: str) -> str:
    """Each absolute path becomes the file's place in its package, or else just its name."""
    return _PATH.sub(lambda found: _shortened(found[0]), text)


def _shortened(path: str) -> str:
    root = path.split("/")[1]
    # ONNX names its nodes like paths: /encoder/layer.0/MatMul.
    if not (_SOURCE_FILE.search(path) or root in _USUAL_ROOTS or os.path.isdir(f"/{root}")):
        return path
    if inside := _INSIDE_PACKAGE.fullmatch(path):
        return inside[1] or inside[2]
    name = path.rpartition("/")[2]
    # A folder may be named after its user.
    return name if "." in name.strip(".") else "..."


def json_without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {json_without_paths(name): json_without_paths(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(json_without_paths, value))
    return without_paths(value) if isinstance(value, str) and "/" in value else value


def folder_seen_from(folder: Path, start: Path = Path()) -> Path:
    """A relative path. Where that would spell out folders beyond the working one, just the folder's name."""
    folder, start = Path(os.path.abspath(folder)), Path(os.path.abspath(start))
    is_near = start.is_relative_to(folder.parent) or folder.is_relative_to(start)
    is_inside = folder.is_relative_to(Path.cwd()) and start.is_relative_to(Path.cwd())
    return Path(os.path.relpath(folder, start) if is_near or is_inside else folder.name)


def is_marked(source: str) -> bool:
    return MARK.strip() in source


def marked(source: str) -> str:
    return source if is_marked(source) else MARK + source


def is_private(source: str) -> bool:
    """Whether the case is marked, or may get anything from files, the environment or the user's modules."""
    try:
        return is_marked(source) or any(outside_reads(syntax.parse(split_main_block(source)[0])))
    except (SyntaxError, ValueError):
        return False


def imported_names(tree: ast.Module) -> dict[str, str]:
    """The dotted path that each name stands for. A relative import's starts with a dot."""
    names = {}
    for line in ast.walk(tree):
        if isinstance(line, ast.Import | ast.ImportFrom):
            home = f"{'.' * line.level}{line.module or ''}." if isinstance(line, ast.ImportFrom) else ""
            for alias in line.names:
                name = alias.asname or alias.name.partition(".")[0]
                names[name if name != "*" else f"{home}*"] = home + (alias.name if alias.asname else name)
    return names


def is_outside(path: str) -> bool:
    module, *parts = path.split(".")
    return module not in PUBLIC_MODULES or any(map(_READER.search, parts))


def outside_reads(tree: ast.Module) -> Iterator[ast.AST]:
    """The tree itself if it has an import from outside, and each expression that reads from there."""
    imported = imported_names(tree)
    if any(map(is_outside, imported.values())):
        yield tree
    for node in ast.walk(tree):
        root = node
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(node, ast.Attribute) and node.attr == "from_pretrained":
            yield node
        elif isinstance(root, ast.Name) and root.id in imported:
            if is_outside(imported[root.id] + ast.unparse(node).removeprefix(root.id)):
                yield node
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in _READING_BUILTINS:
            yield node.func


def without_values(result: Result) -> Result:
    """A private case's result. Dtypes, shapes and the class of an error stay."""
    if result.mismatch and result.rank:
        finding = words.finding(result.path, mismatch_without_values(result.mismatch), result.rank)
        return dataclasses.replace(
            finding, verdict=result.verdict, blamed=result.blamed, baseline=result.baseline
        )
    return Result(result.path, result.verdict, LEFT_OUT, blamed=result.blamed, rule=result.rule)


def public_type(name: str) -> str:
    return name if name in _TYPES or hasattr(builtins, name) else LEFT_OUT


def mismatch_without_values(mismatch: Mismatch) -> Mismatch:
    def side(value: Value | None) -> Value | None:
        return value and dataclasses.replace(value, type=public_type(value.type), preview=(LEFT_OUT,))

    def place(where: tuple[str | int, ...]) -> tuple[str | int, ...]:
        # The keys of a dict may be data too.
        return tuple(step if isinstance(step, int) or step in _PLACES else LEFT_OUT for step in where)

    error = mismatch.error
    # Without a class or a text, the headline is torchtrip's own word for how the process ended.
    if error and (error.type or error.text):
        error = dataclasses.replace(error, headline="", text="", frame=None)
    return dataclasses.replace(
        mismatch,
        where=place(mismatch.where),
        other=place(mismatch.other),
        expected=side(mismatch.expected),
        actual=side(mismatch.actual),
        elements=None,
        error=error,
        audit=mismatch.audit and Audit(mismatch.audit.summary),
        module=None,
    )
