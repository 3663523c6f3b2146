"""Finds the parts of a case file in its tree, and rewrites its imports and calls."""

from __future__ import annotations

import ast
import builtins
import symtable
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from torchtrip.harness.reducer import trees

INPUT_FUNCTIONS = ("get_inputs", "get_calls")
HOOK = "before_call"
SETTINGS = ("TRAINING", "NO_GRAD", "DYNAMIC_DIMS", "COMPILER_SETTINGS")
MODULE_CONTAINERS = ("torch.nn.Sequential", "torch.nn.ModuleList", "torch.nn.ModuleDict")
_TORCH_HOMES = ("torch", "torch.nn", "torch.nn.functional", "torch.jit")
_PREDEFINED = frozenset(
    {*dir(builtins), "__file__", "__class__", "__annotations__", "__conditional_annotations__"}
)


@dataclass(frozen=True)
class Call:
    args: tuple[ast.expr, ...]
    kwargs: tuple[tuple[str, ast.expr], ...] = ()

    @property
    def values(self) -> list[ast.expr]:
        return [*self.args, *(value for _, value in self.kwargs)]

    @property
    def keywords(self) -> ast.Dict:
        return ast.Dict([ast.Constant(key) for key, _ in self.kwargs], [value for _, value in self.kwargs])


def function(owner: ast.Module | ast.ClassDef | None, name: str) -> ast.FunctionDef | None:
    found = [s for s in owner.body if isinstance(s, ast.FunctionDef) and s.name == name] if owner else []
    return found[-1] if found else None


def classes(tree: ast.Module) -> dict[str, ast.ClassDef]:
    return {s.name: s for s in tree.body if isinstance(s, ast.ClassDef)}


def model_class(tree: ast.Module) -> ast.ClassDef | None:
    return None if function(tree, "get_model") else classes(tree).get("Model")


def forward(tree: ast.Module) -> ast.FunctionDef | None:
    return function(model_class(tree), "forward")


def input_function(tree: ast.Module) -> ast.FunctionDef | None:
    return function(tree, "get_calls") or function(tree, "get_inputs")


def hook(tree: ast.Module) -> ast.FunctionDef | None:
    return function(tree, HOOK)


def functions(tree: ast.Module) -> list[ast.FunctionDef]:
    owners: list[ast.Module | ast.ClassDef] = [tree, *classes(tree).values()]
    return [s for owner in owners for s in owner.body if isinstance(s, ast.FunctionDef)]


def running_functions(tree: ast.Module) -> list[ast.FunctionDef]:
    """The functions that run when the model is called, as opposed to those that set the case up."""
    helpers = {s.name: s for s in tree.body if isinstance(s, ast.FunctionDef)}
    running = [f for f in functions(tree) if f not in tree.body and f.name != "__init__"]
    for caller in running:
        running += [helpers.pop(n.id) for n in trees.every(ast.Name, caller) if n.id in helpers]
    return running


def attribute_assignments(owner: ast.ClassDef | None) -> dict[str, ast.Assign]:
    """The statements `self.NAME = ...` directly in a class's `__init__`."""
    init = function(owner, "__init__")
    return {
        s.targets[0].attr: s
        for s in (init.body if init else [])
        if isinstance(s, ast.Assign)
        and isinstance(s.targets[0], ast.Attribute)
        and trees.dotted(s.targets[0].value) == "self"
    }


def registered_name(node: ast.AST) -> str | None:
    """NAME in `self.register_buffer("NAME", ...)` and its like."""
    registers = ("self.register_buffer", "self.register_parameter", "self.add_module", "self.register_module")
    if isinstance(node, ast.Call) and trees.callee(node) in registers and node.args:
        first = node.args[0]
        return first.value if isinstance(first, ast.Constant) and isinstance(first.value, str) else None
    return None


def members(container: ast.expr) -> dict[Any, ast.expr]:
    """The layers that a Sequential, a ModuleList or a ModuleDict is built from, by index or key."""
    arguments = container.args if isinstance(container, ast.Call) else []
    if len(arguments) == 1 and isinstance(arguments[0], ast.List | ast.Tuple):
        return dict(enumerate(arguments[0].elts))
    if len(arguments) == 1 and isinstance(arguments[0], ast.Dict):
        pairs = zip(arguments[0].keys, arguments[0].values, strict=True)
        return {key.value: layer for key, layer in pairs if isinstance(key, ast.Constant)}
    return dict(enumerate(arguments))


def calls(tree: ast.Module) -> list[Call] | None:
    """The calls of the case, where the input function returns them written out one by one."""
    owner = input_function(tree)
    last = owner.body[-1] if owner else None
    items = _items(last.value) if isinstance(last, ast.Return) else None
    if owner is None or items is None:
        return None
    if owner.name == "get_inputs":
        return [Call(items)]
    found = []
    for item in items:
        pair = _items(item)
        args = _items(pair[0]) if pair and len(pair) == 2 else None
        if pair is None or args is None or not isinstance(pair[1], ast.Dict):
            return None
        keys = [key.value for key in pair[1].keys if isinstance(key, ast.Constant)]
        if len(keys) != len(pair[1].keys):
            return None
        found.append(Call(args, tuple(zip(map(str, keys), pair[1].values, strict=True))))
    return found or None


def _items(node: ast.expr | None) -> tuple[ast.expr, ...] | None:
    if isinstance(node, ast.List | ast.Tuple) and not any(isinstance(e, ast.Starred) for e in node.elts):
        return tuple(node.elts)
    return None


def with_calls(tree: ast.Module, new: Sequence[Call], keep_setup: bool = True) -> ast.Module:
    old = input_function(tree)
    if len(new) == 1 and not new[0].kwargs:
        name, items = "get_inputs", list(new[0].args)
    else:
        name, items = "get_calls", [_pair(call) for call in new]
    setup = old.body[:-1] if old and keep_setup else []
    body = [*setup, ast.Return(ast.List(items, ast.Load()))]
    definition = trees.changed(trees.statement(f"def {name}(): pass"), body=body)
    rest = [s for s in tree.body if not (isinstance(s, ast.FunctionDef) and s.name in INPUT_FUNCTIONS)]
    return trees.changed(tree, body=[*rest, definition])


def _pair(call: Call) -> ast.expr:
    return ast.Tuple([ast.Tuple(list(call.args), ast.Load()), call.keywords], ast.Load())


def with_imports(tree: ast.Module, imports: Iterable[str]) -> ast.Module:
    present = [s for s in tree.body if isinstance(s, ast.Import | ast.ImportFrom)]
    known = {ast.unparse(trees.changed(s, names=[alias])) for s in present for alias in s.names}
    new = [trees.statement(line) for line in imports if line not in known]
    start = next((i for i, s in enumerate(tree.body) if s not in present), len(tree.body))
    return trees.changed(tree, body=[*tree.body[:start], *new, *tree.body[start:]])


def with_full_torch_names(tree: ast.Module) -> ast.Module:
    """Spells `F.relu` and `nn.Linear` from `torch` on, so that each thing has one spelling."""
    full: dict[str, str] = {}
    edits: dict[ast.AST, trees.Replacement] = {}
    for line in tree.body:
        if isinstance(line, ast.Import | ast.ImportFrom):
            prefix = f"{line.module}." if isinstance(line, ast.ImportFrom) else ""
            for alias in line.names:
                path = prefix + alias.name
                # Deeper packages are not all imported by `import torch`.
                home = path.rpartition(".")[0]
                if (prefix or alias.asname) and alias.name != "*" and home in _TORCH_HOMES:
                    full[alias.asname or alias.name] = path
                    edits[alias] = None
            if all(alias in edits for alias in line.names):
                edits[line] = None
    rebound = {n.id for n in trees.every(ast.Name, tree) if not trees.is_load(n)}
    if not full or full.keys() & (rebound | {a.arg for a in trees.every(ast.arg, tree)}):
        return tree
    edits |= {n: trees.expression(full[n.id]) for n in trees.every(ast.Name, tree) if n.id in full}
    return with_imports(trees.edit(tree, edits), ["import torch"])


def optional_decorators(node: ast.AST) -> list[ast.expr]:
    """A static method may run without its mark, but then no longer reads as one."""
    return [each for each in getattr(node, "decorator_list", ()) if trees.dotted(each) != "staticmethod"]


def is_main_block(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def sets_dynamic_dims(line: ast.stmt) -> bool:
    return isinstance(line, ast.Assign) and trees.dotted(line.targets[0]) == "DYNAMIC_DIMS"


def compiler_settings(tree: ast.Module) -> dict[ast.Constant, list[ast.AST]]:
    """The name of each setting, and the nodes to delete in order to drop it."""
    found: dict[ast.Constant, list[ast.AST]] = {}
    for line in tree.body:
        is_settings = isinstance(line, ast.Assign) and trees.dotted(line.targets[0]) == "COMPILER_SETTINGS"
        if is_settings and isinstance(table := getattr(line, "value", None), ast.Dict):
            for key, value in zip(table.keys, table.values, strict=True):
                if isinstance(key, ast.Constant):
                    found[key] = [key, value] if len(table.keys) > 1 else [line]
    return found


def is_docstring(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Constant)
        and isinstance(node.value.value, str)
    )


def missing_names(source: str) -> frozenset[str]:
    """Globals that the file reads and never binds, and the parts of a case that it lacks."""
    top = symtable.symtable(source, "case", "exec")
    bound = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    read: set[str] = set()
    tables = [top]
    for table in tables:
        tables += table.get_children()
        read |= {s.get_name() for s in table.get_symbols() if s.is_referenced() and s.is_global()}
    lacking = {parts[0] for parts in (("Model", "get_model"), INPUT_FUNCTIONS) if not bound & set(parts)}
    return frozenset((read - bound - _PREDEFINED) | lacking)


def declared_types(node: ast.AST) -> list[ast.expr]:
    """The types that this very node is annotated with."""
    if isinstance(node, ast.Call) and trees.callee(node) in ("torch.jit.annotate", "torch.jit.isinstance"):
        return node.args[:1] if trees.last_name(node) == "annotate" else node.args[1:]
    return [found for field in ("annotation", "returns") if (found := getattr(node, field, None))]
