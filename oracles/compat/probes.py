"""Notes the lines that run in chosen files: by sys.monitoring, or before Python 3.12 by slipcover's probes.

Neither sets a trace function, under which Inductor takes 1.6 times as long.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
import importlib
import marshal
import os
import sys
import types
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from importlib.machinery import SourceFileLoader
from inspect import CO_OPTIMIZED
from pathlib import Path
from typing import Any

Code = types.CodeType

# By file, the lines that have run since `clear`.
seen: dict[str, set[int]] = defaultdict(set)
_files: set[str] = set()
# Instrumented code that waits for `start`. Until then the process is stock, and so is any fork of it.
_waiting: list[tuple[types.FunctionType, Code]] = []
_visited: set[str] = set()
_started = False
# By the id of code with probes: that code, which keeps the id its own, and the code without them.
_originals: dict[int, tuple[Code, Code]] = {}
# Stands for the function that a probe calls, in code that is kept on disk.
_NOTE = "torchtrip: note this line"


def functions_in(code: Code) -> Iterator[Code]:
    """The outermost ones, methods included."""
    for inner in code.co_consts:
        if isinstance(inner, Code):
            yield from [inner] if inner.co_flags & CO_OPTIMIZED else functions_in(inner)


def module_code(file: str) -> Code:
    code = SourceFileLoader("", file).get_code("")
    assert code
    return code


def prepare(files: Collection[str], cache: Path | None) -> None:
    """Do the slow part for those files that have been imported. The process stays as it is."""
    _files.update(files)
    if sys.version_info >= (3, 12):
        return
    imported = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    if not (new := _files.intersection(filter(None, imported)) - _visited):
        return
    _visited.update(new)
    tables = {file: _instrumented(file, cache) for file in new}
    for function in gc.get_objects():
        table = tables.get(function.__code__.co_filename) if type(function) is types.FunctionType else None
        if table and (code := table.get(function.__code__)):
            _waiting.append((function, code))


def start(hide: Callable[[Code], None]) -> None:
    """Switch on what is prepared. `hide` keeps Dynamo from compiling a function of ours that gets called."""
    global _started
    _started = True
    if sys.version_info >= (3, 12):
        hide(_note.__code__)
        _monitor()
    while _waiting:
        function, code = _waiting.pop()
        function.__code__ = code


def add_to(function: types.FunctionType) -> types.FunctionType:
    """For a function that is compiled anew from a file's text, as Triton's interpreter does."""
    code = function.__code__
    if sys.version_info < (3, 12) and _started and code.co_filename in _files:
        function.__code__ = _bound(code, _slipcover().instrument(code, parent=code), {})
    return function


def note_whole(code: Code) -> None:
    """For a function that is translated from its text, and so is used without being run."""
    if code.co_filename in _files:
        seen[code.co_filename].update(line for *_, line in code.co_lines() if line)


def without_probes(code: Code) -> Code:
    return _originals.get(id(code), (code, code))[1]


def clear() -> None:
    for lines in seen.values():
        lines.clear()
    if sys.version_info >= (3, 12):
        sys.monitoring.restart_events()


if sys.version_info >= (3, 12):

    def _note(code: Code, line: int) -> object:
        if code.co_filename in _files:
            seen[code.co_filename].add(line)
        return sys.monitoring.DISABLE

    @functools.cache
    def _monitor() -> None:
        # The user may be running coverage.py, which takes the tool that is meant for this.
        tool = next(tool for tool in range(6) if sys.monitoring.get_tool(tool) is None)
        sys.monitoring.use_tool_id(tool, "torchtrip")
        sys.monitoring.register_callback(tool, sys.monitoring.events.LINE, _note)
        sys.monitoring.set_events(tool, sys.monitoring.events.LINE)


@functools.cache
def _slipcover() -> Any:
    """Its own probes fire once in a process. Each case needs all its lines, so ours add to a set."""
    probe: Any = types.SimpleNamespace(signal=_NOTE, new=lambda tracker, file, line, threshold: line)
    sys.modules["slipcover.probe"] = probe
    module: Any = importlib.import_module("slipcover.slipcover")
    module.probe = probe
    return module.Slipcover()


def _instrumented(file: str, cache: Path | None) -> dict[Code, Code]:
    """By the code of each function in the file, nested ones too."""
    originals, table = list(functions_in(module_code(file))), dict[Code, Code]()
    for original, probed in zip(originals, _with_probes(file, originals, cache), strict=True):
        _bound(original, probed, table)
    return table


def _bound(original: Code, probed: Code, table: dict[Code, Code]) -> Code:
    """With probes that note lines in this process. slipcover adds its constants after the code's own."""
    own, file = zip(original.co_consts, probed.co_consts, strict=False), original.co_filename
    constants = [_bound(old, new, table) if isinstance(old, Code) else new for old, new in own]
    added = (seen[file].add if each == _NOTE else each for each in probed.co_consts[len(constants) :])
    table[original] = probed.replace(co_consts=(*constants, *added), co_filename=file)
    _originals[id(table[original])] = table[original], original
    return table[original]


def _with_probes(file: str, functions: list[Code], cache: Path | None) -> list[Code]:
    """Inductor and Dynamo take 15 s, so each file's result is kept, by its text."""
    name = f"{hashlib.sha256(Path(file).read_bytes()).hexdigest()[:24]}.{sys.implementation.cache_tag}"
    if cache:
        with contextlib.suppress(OSError, EOFError, ValueError):
            return list(marshal.loads((cache / name).read_bytes()))
    probed = [_slipcover().instrument(code, parent=code) for code in functions]
    _slipcover().code2index.clear()
    if cache:
        with contextlib.suppress(OSError):
            cache.mkdir(parents=True, exist_ok=True)
            (partial := cache / uuid.uuid4().hex).write_bytes(marshal.dumps(probed))
            os.replace(partial, cache / name)
    return probed
