"""Describes onnxscript's rewrite rules to the generator, and tells it whether a case fires one."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import re
from typing import Any

import torch

from torchtrip.oracles.compat import speed_patches
from torchtrip.oracles.eager.case import Case
from torchtrip.oracles.stages.onnx import internals
from torchtrip.oracles.types.rewrite import Hole, Node, Rewrite

# An ATen operator that is translated to each, where the two have different names.
_ORIGINS = {
    "BatchNormalization": "batch_norm",
    "Cast": "to.dtype",
    "Clip": "clamp",
    "ConstantOfShape": "full",
    "Conv": "conv2d",
    "ConvTranspose": "conv_transpose2d",
    "Gemm": "linear",
    "MatMul": "matmul",
    "Max": "maximum",
    "Min": "minimum",
    "Pad": "constant_pad_nd",
    "ScatterND": "index_put",
    "Transpose": "permute",
}


@functools.cache
def default_rules() -> list[Rewrite]:
    if internals.why_no_exporter():
        return []
    # Workers that fork from here then have the exporter's tables.
    speed_patches.keep_export_tables()
    internals.keep_registry()
    version = importlib.metadata.version("onnxscript")
    return [
        Rewrite(name, name, version, _trees(rule._target_pattern.outputs), constants=True)
        for name, rule in internals.named_rules().items()
    ]


def _trees(values: Any) -> tuple[Any, ...]:
    @functools.cache
    def tree(value: Any) -> Any:
        if not (node := value.producer()):
            constant = getattr(value, "value", None)
            return Hole(getattr(value, "name", None) or "") if constant is None else constant
        operands = list(map(tree, node.inputs))
        # ONNX orders the other arguments differently, or has them as attributes.
        fixed = [at for at, each in enumerate(operands) if not isinstance(each, Hole)]
        name = _ORIGINS.get(node.op_type) or re.sub("(?<=[a-z])([A-Z])", r"_\1", node.op_type).lower()
        return Node(f"aten.{name}", tuple(operands[: max(fixed, default=0) + 1]), is_open=True)

    return tuple(map(tree, values))


def fires(rewrite: Rewrite, case: Case) -> bool:
    fired = set[str]()
    with internals.watch_rewrite_rules(fired.add), contextlib.suppress(Exception):
        torch.onnx.export(case.model(), tuple(case.calls()[0].args), dynamo=True, verbose=False)
    return rewrite.name in fired
