"""Copies a script's functions and classes to the top of a case, with all that they name."""

from __future__ import annotations

import ast
import builtins
import copy
import functools
import inspect
import re
import symtable
import sys
import types
from collections.abc import Iterator
from typing import Any, TypeVar

import torch

from torchtrip.oracles.diagnose.source_printer import Unprintable
from torchtrip.oracles.eager.case import CASE_NAMES
from torchtrip.oracles.script.modules import Births
from torchtrip.oracles.script.running import Variable
from torchtrip.oracles.script.values import Values, uncompiled, unused

Node = TypeVar("Node", bound=ast.AST)
Cells = dict[str, types.CellType]

# Calls at a script's top level that tell torch of its own operators, classes and functions.
_REGISTERS = re.compile(
    r"\.(library\.(?!opcheck)\w+|define|impl\w*|allow_in_graph|register_(?!buffer|parameter|module)\w+(?<!hook))$"
    r"|register_pytree_node$"
)


class Definitions(Values):
    def __init__(self, births: Births, exact: bool) -> None:
        super().__init__(births, exact)
        self.script = births.script
        # The case's globals that hold data, each with the script's variable.
        self.variables: dict[str, Variable] = {}
        self.taken = {*CASE_NAMES, "torch", "self"}
        self._names: dict[tuple[str, int], tuple[str, Any]] = {}
        self._defined: dict[int, str] = {}
        self._assigning: set[ast.AST] = set()

    def _name(self, definition: Any) -> str:
        if name := self.defined(definition):
            return name
        if definition.__module__ == "__main__":
            raise Unprintable
        if vars(builtins).get(name := str(definition.__name__)) is definition:
            return name
        if (name := super()._name(definition)) in CASE_NAMES:
            line = next(line for line in self.imports if line.endswith(f" import {name}"))
            self.imports ^= {line, f"{line} as {name}_"}
            return f"{name}_"
        return name

    def defined(self, value: Any) -> str | None:
        if id(value) in self._defined:
            return self._defined[id(value)]
        if not (found := self.definition(value)):
            return None
        if isinstance(node := found[0], ast.Lambda):
            return self.temporary(value, ast.unparse(self.copied(node, self.script.cells(value))))
        name = self._defined[id(value)] = unused("Net" if node.name == "Model" else node.name, self.taken)
        self._names[node.name, id(value)] = name, value
        made = self.copied(node, self.script.cells(value), is_decorated=found[1])
        made.name = name
        self.top.lines.append(ast.unparse(made))
        return name

    def definition(self, value: Any) -> tuple[ast.FunctionDef | ast.ClassDef | ast.Lambda, bool] | None:
        return self.script.definition(value, uncompiled)

    def assigned(self, value: Any) -> str | None:
        if (line := self.script.assignment(value)) is None or line in self._assigning:
            return None
        self._assigning.add(line)
        try:
            return ast.unparse(self.copied(line.value, {}))
        finally:
            self._assigning.remove(line)

    def copied(
        self, node: Node, cells: Cells, is_decorated: bool = True, renamed: dict[str, str] | None = None
    ) -> Node:
        """The node as the case has it. All that it names is defined by then, but for what is `renamed`."""
        made = self.without_compile(node, cells, is_decorated)
        names = dict(renamed or {})
        for name, variable in self.free_variables(made, node, cells):
            names[name] = names.get(name) or self.global_for(name, variable)
        for each in ast.walk(made):
            if isinstance(each, ast.Name | ast.arg):
                field = "id" if isinstance(each, ast.Name) else "arg"
                setattr(each, field, names.get(getattr(each, field), getattr(each, field)))
            elif isinstance(each, ast.Global):
                each.names = [names.get(name, name) for name in each.names]
        return made

    def without_compile(self, node: Node, cells: Cells, is_decorated: bool = True) -> Node:
        """The case's eager side must be eager, and its path compiles all that the model calls."""

        def is_compile(name: ast.AST) -> bool:
            first, *rest = ast.unparse(name).split(".")
            variable = self.script.variable(first, node, cells) if isinstance(name, ast.expr) else None
            value = variable and variable()
            for step in rest:
                value = vars(value).get(step) if inspect.ismodule(value) else None
            return (value.func if isinstance(value, functools.partial) else value) is torch.compile

        class Remover(ast.NodeTransformer):
            def visit_FunctionDef(self, function: ast.FunctionDef) -> ast.AST:
                kept = (d for d in function.decorator_list if not any(map(is_compile, ast.walk(d))))
                function.decorator_list = list(kept)
                return self.generic_visit(function)

            def visit_Call(self, call: ast.Call) -> Any:
                is_it = call.args and is_compile(call.func)
                return self.visit(call.args[0]) if is_it else self.generic_visit(call)

            def visit_Nonlocal(self, line: ast.Nonlocal) -> Any:
                # What the function has closed over is now a global.
                return ast.Global(line.names) if cells.keys() >= set(line.names) else line

        made: Node = Remover().visit(copy.deepcopy(node))
        if not is_decorated and isinstance(made, ast.FunctionDef):
            made.decorator_list = []
        return made

    def free_variables(self, made: ast.AST, node: ast.AST, cells: Cells) -> Iterator[tuple[str, Variable]]:
        tables, names = [symtable.symtable(ast.unparse(made), "script", "exec")], []
        for table in tables:
            tables += table.get_children()
            used = (s for s in table.get_symbols() if s.is_referenced() or s.is_declared_global())
            names += [symbol.get_name() for symbol in used if symbol.is_global()]
        for name in dict.fromkeys(names):
            if not name.startswith("__") and (variable := self.script.variable(name, node, cells)):
                yield name, variable

    def has_global(self, value: Any) -> bool:
        return id(value) in self.top.known

    def global_for(self, name: str, variable: Variable) -> str:
        value = uncompiled(variable())
        if (key := (name, id(value))) in self._names:
            return self._names[key][0]
        with self.writing(self.top):
            if callable(value) and (found := self.definition(value)) and not isinstance(found[0], ast.Lambda):
                return self.source(value)
            ours = name if value is torch and name == "torch" else unused(name, self.taken)
            self._names[key] = ours, value
            if inspect.ismodule(value) or self.script.import_of(name):
                self.imports.add(self._import(name, ours, value))
                return ours
            self.variables[ours] = variable
            self.assign(ours, value)
            if isinstance(value, torch.nn.Module):
                self.modes(ours, value, {})
            return ours

    def _import(self, name: str, ours: str, value: Any) -> str:
        package, alias = self.script.import_of(name) or (None, None)
        real = alias.name if package and alias else value.__name__
        line = f"from {package} import {real}" if package else f"import {real}"
        return line if real == ours else f"{line} as {ours}"

    def copy_registrations(self) -> None:
        """Also what the script's top level sets on one of the case's classes."""
        for line in self.script.top_level():
            calls = [line.value] if isinstance(line, ast.Expr) else getattr(line, "decorator_list", [])
            names = [ast.unparse(call.func if isinstance(call, ast.Call) else call) for call in calls]
            target = line.targets[0] if isinstance(line, ast.Assign) else None
            owner = isinstance(target, ast.Attribute) and self._global(ast.unparse(target.value))
            is_member = isinstance(owner, type) and id(owner) in self._defined
            if not (is_member or any(map(_REGISTERS.search, names))):
                continue
            value = self._global(getattr(line, "name", ""))
            if callable(value) and (found := self.definition(value)) and found[0] is line:
                self.defined(value)
            else:
                text = ast.unparse(self.copied(line, {}))
                self.top.lines.append(text)

    def _global(self, name: str) -> Any:
        return vars(self.script.module).get(name)

    def import_lines(self, body: str) -> list[str]:
        """A package that the script imports by its full name may be one that its root does not import."""
        found = {"import torch", *self.imports}
        futures = []
        for node in ast.walk(self.script.tree):
            if isinstance(node, ast.ImportFrom) and node.module == "__future__":
                futures.append(ast.unparse(node))
            for alias in node.names if isinstance(node, ast.Import) else ():
                # It may also register operators.
                is_used = f"{alias.name}." in body or (
                    "torch.ops." in body and alias.name.startswith("torch")
                )
                if is_used and not alias.asname and alias.name in sys.modules:
                    found.add(f"import {alias.name}")
        return [*futures, *sorted(found, key=lambda line: (line.startswith("from "), line))]
