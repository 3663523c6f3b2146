"""Writes several generated cases as one case file, in which each keeps its own weights and inputs."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Sequence

from torchtrip.oracles.eager.case import INPUT_SEED, MODEL_SEED, Case

_SETTINGS = {"TRAINING", "NO_GRAD", "DYNAMIC_DIMS", "COMPILER_SETTINGS"}
_CASE = """\
{definitions}

{settings}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        {building}
{modes}
    def forward(self, {parameters}):
        {running}
        return {outputs},


def get_calls():
    {drawing}
    return [{calls}]
"""
# For a batch in which only some programs train.
_MODES = """
    def train(self, mode=True):
        super().train(mode)
        {}
        return self
"""


def join(sources: Sequence[str], cases: Sequence[Case]) -> str:
    """Program N is the submodule `partN`, takes the parameters `xN_0` and so on, and gives output N."""
    imports, definitions, building, running, drawing = {"import torch"}, [], [], [], []
    parameters: list[str] = []
    dynamic_dims = {}
    rows: list[list[str]] = [[] for _ in range(max(len(case.calls()) for case in cases))]
    for number, (source, case) in enumerate(zip(sources, cases, strict=True)):
        definitions.append(f"torch.manual_seed({MODEL_SEED})")
        for line in _renamed(source, f"_{number}"):
            if isinstance(line, ast.Import | ast.ImportFrom):
                imports.add(ast.unparse(line))
            else:
                definitions.append(ast.unparse(line))
        building += [f"torch.manual_seed({MODEL_SEED})", f"self.part{number} = {_model(case, number)}"]
        drawing += [f"torch.manual_seed({INPUT_SEED})", f"calls{number} = {_calls(case, number)}"]
        calls, arguments = case.given_calls(), []
        declared = dict(enumerate(inspect.signature(case.model().forward).parameters))
        for position, key in enumerate([*range(len(calls[0].args)), *calls[0].kwargs]):
            parameter, is_keyword = f"x{number}_{position}", isinstance(key, str)
            name = key if is_keyword else declared.get(position, "")
            if dims := case.dynamic_dims.get(name) or case.dynamic_dims.get(position):
                dynamic_dims[parameter] = list(dims)
            parameters.append(parameter)
            arguments.append(f"{key}={parameter}" if is_keyword else parameter)
            for index, row in enumerate(rows):
                # A program with fewer calls repeats its last one.
                row.append(f"calls{number}[{min(index, len(calls) - 1)}][{int(is_keyword)}][{key!r}]")
        running.append(f"y{number} = self.part{number}({', '.join(arguments)})")
    training = any(case.training for case in cases)
    settings = {
        "TRAINING": training,
        "NO_GRAD": cases[0].no_grad,
        "DYNAMIC_DIMS": dynamic_dims,
        "COMPILER_SETTINGS": cases[0].compiler_settings,
    }
    in_eval = [f"self.part{number}.eval()" for number, case in enumerate(cases) if not case.training]
    return _CASE.format(
        definitions="\n".join([*sorted(imports), *definitions]),
        settings="\n".join(f"{name} = {value}" for name, value in settings.items() if value),
        building="\n        ".join(building),
        modes=_MODES.format("\n        ".join(in_eval)) if training and in_eval else "",
        parameters=", ".join(parameters),
        running="\n        ".join(running),
        outputs=", ".join(f"y{number}" for number in range(len(cases))),
        drawing="\n    ".join(drawing),
        calls=", ".join(f"([{', '.join(row)}], {{}})" for row in rows),
    )


def program_of(name: str) -> int:
    """The number of the program that has this parameter of `forward`, or this weight or buffer."""
    return int(name.removeprefix("x").removeprefix("part").replace(".", "_").partition("_")[0])


def _model(case: Case, number: int) -> str:
    if "get_model" in case.namespace:
        return f"get_model_{number}()"
    arguments = f"*get_init_inputs_{number}()" if "get_init_inputs" in case.namespace else ""
    return f"Model_{number}({arguments})"


def _calls(case: Case, number: int) -> str:
    return f"get_calls_{number}()" if "get_calls" in case.namespace else f"[(get_inputs_{number}(), {{}})]"


def _renamed(source: str, suffix: str) -> list[ast.stmt]:
    """The file's statements without its settings, and with a suffix on each global that it defines."""
    tree = ast.parse(source)
    defined = {line: _defined(line) for line in tree.body}
    names = {name: name + suffix for own in defined.values() for name in own}
    methods = {member for node in ast.walk(tree) if isinstance(node, ast.ClassDef) for member in node.body}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.arg):
            node.arg = names.get(node.arg, node.arg)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.startswith("::"):
            # The name of a custom operator, after that of the file.
            node.value += suffix
        elif isinstance(node, ast.Global):
            node.names = [names.get(name, name) for name in node.names]
        elif isinstance(node, ast.ClassDef | ast.FunctionDef) and node not in methods:
            node.name = names.get(node.name, node.name)
    return [line for line in tree.body if _SETTINGS.isdisjoint(defined[line])]


def _defined(line: ast.stmt) -> list[str]:
    if isinstance(line, ast.ClassDef | ast.FunctionDef):
        return [line.name]
    return [n.id for n in ast.walk(line) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
