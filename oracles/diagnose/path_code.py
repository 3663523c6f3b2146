"""The lines of a reproducer that send `model` along a path."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterator
from typing import Any

import torch

from torchtrip.oracles.eager.case import Case
from torchtrip.oracles.eager.observe import Observer
from torchtrip.oracles.stages import all_stages
from torchtrip.oracles.stages.export.dynamic import dynamic_shapes_source
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.stage import Aspect, Capture


def path_code(case: Case, path: str) -> str:
    """The stages' `code` and `runner_code`, without the branches that this case does not take.

    They need `torch`, `model`, `args` and `kwargs`, and define `dynamic_shapes` if they use it.
    """
    stages = paths.resolve(path, all_stages())
    shapes = dynamic_shapes_source(case, path)
    call = case.calls()[0]
    known = {
        "torch": torch,
        "model": case.model(),
        "args": call.args,
        "kwargs": call.kwargs,
        "dynamic_shapes": shapes != "None",
    }
    text = "\n".join((*(stage.code for stage in stages), stages[-1].runner_code))
    code = "\n".join(_taken(text, known))
    if stages[0].adapter_code:
        eager = list(Observer(case, gradients=False).observe(case.model(), [0]))
        flat = any(Aspect.STRUCTURE in stage.loses for stage in stages)
        adapter = stages[0].adapter_code(Capture(case, stages, eager, 0, [case.model()], flat))
        code = f"{adapter}\n{code}".lstrip()
    if shapes == "None":
        return code.replace(", dynamic_shapes=dynamic_shapes", "")
    return f"dynamic_shapes = {shapes}\n{code}" if "dynamic_shapes" in code else code


def _taken(text: str, known: dict[str, Any]) -> Iterator[str]:
    lines = text.split("\n")
    imported: set[str] = set()
    for top in ast.parse(text).body:
        chosen = [top]
        if isinstance(top, ast.If):
            chosen = top.body if eval(ast.unparse(top.test), known) else top.orelse
        for statement in chosen:
            source = textwrap.dedent("\n".join(lines[statement.lineno - 1 : statement.end_lineno]))
            if source not in imported:
                yield source
            if isinstance(statement, ast.Import | ast.ImportFrom):
                imported.add(source)
