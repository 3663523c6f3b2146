"""What the stages that give an exported program share."""

from __future__ import annotations

from typing import Any

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.types.stage import Aspect, Rule, Stage

EXPORTED = "exported"

NO_TENSOR_OUTPUT = Rule("no-tensor-output", "this format holds only tensors, and the model returns none")
NOT_RECORDED = frozenset(
    {Aspect.ATTRIBUTES, Aspect.ALIASING, *(() if compat_export.exports_for_training() else [Aspect.GRADIENT])}
)
# Decompositions are for inference, and leave out the checks that kernels make.
DECOMPOSED = frozenset({Aspect.GRADIENT, Aspect.EXCEPTIONS})


def stage(name: str, takes: str = EXPORTED, **fields: Any) -> Stage:
    defaults = {
        "runner_code": "model = model.module()",
        "graph": _graph,
        "tags": (),
    }
    return Stage(name, takes, EXPORTED, **{**defaults, **fields})


def _graph(program: Any) -> str:
    return str(program.graph_module.print_readable(print_output=False))
