"""Runs a script as `python FILE` would, and finds the source and the variables of what it defines."""

from __future__ import annotations

import ast
import contextlib
import inspect
import linecache
import os
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

from torchtrip.oracles.eager.case import MODEL_SEED, seed
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.script import Ending

Definition = ast.FunctionDef | ast.ClassDef | ast.Lambda
# Gives a variable's value at the time of asking.
Variable = Callable[[], Any]


class Script:
    def __init__(self, source: str, file: str) -> None:
        self.source, self.file = source, file
        self.tree = ast.parse(source)
        self.module = types.ModuleType("__main__")
        self._parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}
        self._definitions = [node for node in ast.walk(self.tree) if isinstance(node, Definition)]
        # The last run of each of its functions, by first line and name.
        self._frames: dict[tuple[int, str], types.FrameType] = {}

    def run(self) -> Ending | None:
        """It may change anything in this process."""
        self.module.__file__ = self.file
        linecache.cache[self.file] = (0, None, [line + "\n" for line in self.source.split("\n")], self.file)
        sys.modules["__main__"], sys.argv = self.module, [self.file]
        sys.path.insert(0, os.path.dirname(self.file))
        seed(MODEL_SEED)
        try:
            exec(compile(self.source, self.file, "exec", dont_inherit=True), vars(self.module))
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit) and not error.code:
                return None
            frames = traceback.walk_tb(error.__traceback__)
            lines = [line for frame, line in frames if frame.f_code.co_filename == self.file]
            return Ending(error_text.describe(error), lines[-1] if lines else None)
        return None

    def note(self, frame: types.FrameType) -> None:
        if frame.f_code.co_filename == self.file:
            self._frames[frame.f_code.co_firstlineno, frame.f_code.co_name] = frame

    def line(self) -> int:
        """The innermost of its lines that are running."""
        stack = traceback.walk_stack(inspect.currentframe())
        return next((line for frame, line in stack if frame.f_code.co_filename == self.file), 0)

    def owns(self, value: Any) -> bool:
        return isinstance(value, types.FunctionType) and value.__code__.co_filename == self.file

    def definition(self, value: Any, unwrap: Callable[[Any], Any]) -> tuple[Definition, bool] | None:
        """The statement that made a function or a class, and whether its decorators had a part in that."""
        for node in sorted(self._definitions, key=lambda node: -node.lineno):
            if isinstance(node, ast.Lambda) or not (isinstance(node, ast.ClassDef) or node.decorator_list):
                continue
            is_own = isinstance(node, ast.FunctionDef) or getattr(value, "__name__", "") == node.name
            variable = self.variable(node.name, node, {})
            if is_own and variable and self._has_run(node) and unwrap(variable()) is value:
                return node, True
        found = (
            [node for node in self._definitions if _made(node, value.__code__)] if self.owns(value) else []
        )
        return (found[0], False) if len(found) == 1 else None

    def _has_run(self, node: ast.AST) -> bool:
        """A name may be defined again further down."""
        frame = next(self._enclosing_frames(node), None)
        return frame is not None and getattr(node, "lineno", 0) <= frame.f_lineno

    def _enclosing_frames(self, node: ast.AST) -> Iterator[types.FrameType]:
        while node in self._parents:
            node = self._parents[node]
            if isinstance(node, ast.FunctionDef) and (key := (_first_line(node), node.name)) in self._frames:
                yield self._frames[key]
        yield from (frame for (_, name), frame in self._frames.items() if name == "<module>")

    def variable(self, name: str, node: ast.AST, cells: dict[str, types.CellType]) -> Variable | None:
        """What `name` means beside `node`. None for a builtin."""
        if name in cells:
            return lambda: cells[name].cell_contents
        frame = next((frame for frame in self._enclosing_frames(node) if name in frame.f_locals), None)
        return (lambda: frame.f_locals.get(name)) if frame else None

    def assignment(self, value: Any) -> ast.Assign | None:
        """The only statement that sets a variable which holds this object."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
                variable = self.variable(target.id, node, {})
                if variable and variable() is value and self.times_assigned(target.id) == 1:
                    return node
        return None

    def times_assigned(self, name: str) -> int:
        names = (node for node in ast.walk(self.tree) if isinstance(node, ast.Name))
        return sum(node.id == name and isinstance(node.ctx, ast.Store) for node in names)

    def import_of(self, name: str) -> tuple[str | None, ast.alias] | None:
        """The package that a name is imported from, if it is not assigned too."""
        for node in ast.walk(self.tree):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if (alias.asname or alias.name.partition(".")[0]) == name and not self.times_assigned(name):
                    return getattr(node, "module", None), alias
        return None

    def top_level(self) -> Iterator[ast.stmt]:
        return filter(self._has_run, self.tree.body)

    def cells(self, value: Any) -> dict[str, types.CellType]:
        """Those that a function, or any method of a class, has closed over."""
        found = {}
        for member in vars(value).values() if isinstance(value, type) else [value]:
            function = inspect.unwrap(member) if inspect.isfunction(member) else None
            if function and self.owns(function):
                for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                    with contextlib.suppress(ValueError):
                        _ = cell.cell_contents
                        found[name] = cell
        return found


def _first_line(node: Definition) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _made(node: Definition, code: types.CodeType) -> bool:
    if (_first_line(node), getattr(node, "name", "<lambda>")) != (code.co_firstlineno, code.co_name):
        return False
    if isinstance(node, ast.Lambda) and hasattr(code, "co_positions"):
        # A line may hold several.
        body = node.body
        spans = [(line, start) for line, _, start, end in code.co_positions() if end]
        return any(
            (body.lineno, body.col_offset) <= span < (body.end_lineno, body.end_col_offset) for span in spans
        )
    return True
