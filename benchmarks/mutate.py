"""Copies a virtual environment by hard links, with one-line mistakes in its sources."""

from __future__ import annotations

import argparse
import ast
import contextlib
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

TABLES = Path(__file__).parent / "mutants"
SETS = ("given", "own-a", "own-b")


@dataclass(frozen=True)
class Mutant:
    """A row of a table. The comment at the top of given.toml explains the fields."""

    name: str
    path: str
    file: str
    function: str
    old: str
    new: str
    forward: str
    inputs: str
    layer: str | None = None
    set: str = "given"

    @property
    def witness(self) -> str:
        """A case file that shows the mistake on `path`. Never give it to a campaign."""
        return (
            "import itertools\n\nimport torch\n\n\n"
            "class Model(torch.nn.Module):\n"
            f"    def __init__(self):\n        super().__init__()\n        self.layer = {self.layer}\n\n"
            f"    def forward(self, x):\n        return {self.forward}\n\n\n"
            f"def get_inputs():\n    return [{self.inputs}]\n\n\n"
            f"NO_GRAD = {self.layer is not None}\n"
        )

    def definition(self, source: str) -> Any:
        scope: Any = ast.parse(source)
        for name in self.function.split("."):
            # Of several definitions, such as overloads, the last one counts.
            scope = {getattr(child, "name", None): child for child in scope.body}.get(name)
            if scope is None:
                raise SystemExit(f"{self.name} does not fit: {self.file} has no {self.function}")
        return scope

    def edit(self, source: str) -> str:
        scope, lines = self.definition(source), source.split("\n")
        for number in range(scope.lineno - 1, scope.end_lineno):
            if self.old in lines[number]:
                lines[number] = lines[number].replace(self.old, self.new, 1)
                return "\n".join(lines)
        raise SystemExit(f"{self.name} does not fit this version of {self.function} in {self.file}")


class Harmless(Mutant):
    """Changes the mutant's function, and not what it does."""

    def edit(self, source: str) -> str:
        function, lines = self.definition(source), source.split("\n")
        first = function.body[bool(ast.get_docstring(function))]
        start = min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))
        lines.insert(start - 1, " " * first.col_offset + "_unused = 0")
        return "\n".join(lines)


def load(*names: str) -> list[Mutant]:
    """The mutants that have one of these names, or are in a set that has."""
    tables = (tomllib.loads(file.read_text()) for file in sorted(TABLES.glob("*.toml")))
    mutants = [Mutant(name, **fields) for table in tables for name, fields in table.items()]
    if unknown := set(names) - {mutant.name for mutant in mutants} - set(SETS):
        raise SystemExit(f"there is no mutant or set named {', '.join(sorted(unknown))}")
    return [mutant for mutant in mutants if mutant.name in names or mutant.set in names]


def make_copy(environment: Path, copy: Path, mutants: Iterable[Mutant] = ()) -> Path:
    """Returns the copy's interpreter. `copy` must be new, and on the environment's file system."""
    # A mutant that does not fit is refused before anything is written.
    edited = edited_sources(environment, mutants)
    if copy.exists():
        raise SystemExit(f"{copy} exists already")
    if subprocess.run(["cp", "-al", environment.resolve(), copy]).returncode:
        raise SystemExit(f"cannot copy {environment} to {copy} by hard links")
    _write(copy, edited)
    return copy / "bin" / "python"


@contextlib.contextmanager
def applied(copy: Path, mutants: Iterable[Mutant]) -> Iterator[None]:
    """The copy has these mutants for a while. Only processes that start meanwhile are sure to see them."""
    edited = edited_sources(copy, mutants)
    before = {file: (copy / file).read_text(encoding="utf-8") for file in edited}
    try:
        _write(copy, edited)
        yield
    finally:
        _write(copy, before)


def edited_sources(environment: Path, mutants: Iterable[Mutant]) -> dict[Path, str]:
    sources: dict[Path, str] = {}
    for mutant in mutants:
        if not (found := next(environment.glob(f"lib/python3*/site-packages/{mutant.file}"), None)):
            raise SystemExit(f"{environment} is no virtual environment with its own {mutant.file}")
        file = found.relative_to(environment)
        sources[file] = mutant.edit(sources.get(file) or found.read_text(encoding="utf-8"))
    return sources


def _write(copy: Path, sources: dict[Path, str]) -> None:
    for name, source in sources.items():
        file = copy / name
        if not file.parent.resolve().is_relative_to(copy.resolve()):
            raise SystemExit(f"{file} is in a linked folder, so changing it would change the original")
        # The file is shared with the original environment until it is unlinked.
        file.unlink()
        file.write_text(source, encoding="utf-8")
        # Python would take these for current after an edit of equal length within one second.
        for compiled in file.parent.glob(f"__pycache__/{file.stem}.*.pyc"):
            compiled.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path)
    parser.add_argument("copy", type=Path)
    parser.add_argument("names", nargs="+", metavar="name", help=f"of a mutant, or {', '.join(SETS)}")
    arguments = parser.parse_args()
    print(make_copy(arguments.environment, arguments.copy, load(*arguments.names)))


if __name__ == "__main__":
    main()
