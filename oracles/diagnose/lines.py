"""Which lines of the compiler's own Python a run reaches."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib.util
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from inspect import CO_OPTIMIZED
from pathlib import Path

from torchtrip.oracles.compat import inlining, probes
from torchtrip.oracles.compat.probes import Code
from torchtrip.oracles.stages import backends
from torchtrip.oracles.types.backend import Package
from torchtrip.oracles.types.signal import Signal

# The covered files. Their lines count when Dynamo interprets them, too.
_measured: set[str] = set()
# Files that have changed, and are covered on every path.
_watched: dict[str, str] = {}
# By path, the number of modules that had been imported when its probes were last brought up to date.
_modules: dict[str, int] = {}


@dataclass
class Index:
    """Of one file. A function is `FILE:NAME`, and its lambdas and comprehensions are part of it."""

    sizes: dict[str, int] = field(default_factory=dict)
    # By line, its function and its bit.
    places: dict[int, tuple[str, int]] = field(default_factory=dict)
    # By its first line, which may be a decorator's, each function that has a name.
    starts: dict[int, str] = field(default_factory=dict)


@functools.cache
def _files(package: Package) -> dict[str, str]:
    """By each one's place on this machine, its name from the top package on."""
    found = {}
    for source in package.sources:
        top, _, rest = source.partition("/")
        spec = importlib.util.find_spec(top)
        for folder in map(Path, (spec and spec.submodule_search_locations) or ()):
            for file in sorted(folder.glob(rest if rest.endswith(".py") else f"{rest}/**/*.py".lstrip("/"))):
                name = f"{top}/{file.relative_to(folder).as_posix()}"
                if not (name.endswith("_test.py") or "/test/" in name):
                    found[str(file)] = name
    return found


@functools.cache
def _covered(path: str) -> dict[str, str]:
    return {
        file: name for package in backends.covered(path) for file, name in _files(package).items()
    } | _watched


@functools.cache
def index(file: str, name: str) -> Index:
    found, names = Index(), Counter[str]()

    def visit(code: Code, prefix: str, function: str) -> None:
        is_function = bool(code.co_flags & CO_OPTIMIZED)
        is_anonymous = code.co_name.startswith("<")
        if is_function and not (function and is_anonymous):
            # Many lowerings are named `_`.
            names[function := f"{name}:{prefix}{code.co_name}"] += 1
            function += f"#{names[function]}" if names[function] > 1 else ""
            if not is_anonymous:
                found.starts[code.co_firstlineno] = function
        if is_function:
            first = None if is_anonymous else code.co_firstlineno
            for line in sorted({line for *_, line in code.co_lines() if line and line != first}):
                if line not in found.places:
                    count = found.sizes.get(function, 0)
                    found.places[line], found.sizes[function] = (function, 1 << count), count + 1
        for inner in code.co_consts:
            if isinstance(inner, Code):
                visit(inner, prefix if is_anonymous else f"{prefix}{code.co_name}.", function)

    # A file for another platform or Python may not compile.
    with contextlib.suppress(SyntaxError):
        visit(probes.module_code(file), "", "")
    return found


def sizes(package: Package) -> dict[str, int]:
    """The lines of code in each function, whether or not its file is ever imported."""
    indexes = (index(file, name) for file, name in _files(package).items())
    return {function: size for each in indexes for function, size in each.sizes.items()}


def place(path: str, function: str, bit: int) -> str:
    """For a reader."""
    name, _, short = function.partition(":")
    file = next(file for file, each in _covered(path).items() if each == name)
    line = next(line for line, found in index(file, name).places.items() if found == (function, bit))
    return f"{name}:{line} in {short.partition('#')[0]}"


def prepare(path: str, cache: Path | None, watched: Mapping[str, str]) -> None:
    """Call it before workers fork, and they share the result."""
    _watched.update(watched)
    for file, name in _covered(path).items():
        index(file, name)
    # What a process had when it forked is hidden from the collector, and so from the search for functions.
    gc.unfreeze()
    probes.prepare(_probed(path), cache)


@functools.cache
def _probed(path: str) -> list[str]:
    """Dynamo marks some functions that it may inline by their code objects, so those stay as they are."""
    files = _covered(path).items()
    return [file for file, name in files if file in _watched or not inlining.may_inline(file, name)]


@functools.cache
def _watch_dynamo() -> None:
    inlining.watch_lines(lambda file, line: probes.seen[file].add(line) if file in _measured else None)
    inlining.read_as(probes.without_probes)


@contextlib.contextmanager
def recording(path: str, cache: Path | None) -> Iterator[Signal]:
    """Fills the signal when the run ends. A file that the run is first to import counts from the next one."""
    if _modules.get(path) != len(sys.modules):
        _measured.update(_covered(path))
        _watch_dynamo()
        probes.prepare(_probed(path), cache)
        probes.start(inlining.never_compile)
        _modules[path] = len(sys.modules)
    probes.clear()
    signal: Signal = {}
    yield signal
    for file, name in _covered(path).items():
        if lines := probes.seen.get(file):
            for function, bit in filter(None, map(index(file, name).places.get, lines)):
                signal[function] = signal.get(function, 0) | bit
