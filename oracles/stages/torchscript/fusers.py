"""`nnc` and `onednn`: the fusers. They work as the model runs, and only on the operators that they know."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from torchtrip.oracles.compat import jit
from torchtrip.oracles.stages import contexts
from torchtrip.oracles.stages.torchscript import family, graphs
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.stage import Aspect, Rule, Stage

NOTHING_FUSED = Rule("nothing-fused", "the fuser took none of the operators, so equal results show nothing")


def _stage(name: str, group: str, **fields: Any) -> Stage:
    """`group` is the kind of node that holds what the fuser took."""

    @contextlib.contextmanager
    def watch(capture: Capture, phase: Phase) -> Iterator[None]:
        if phase is Phase.CONVERT:
            jit.forget_optimized_plans(capture.artifacts[-1])
        yield

    def share(module: Any, capture: Capture) -> tuple[int, int]:
        nodes = (node for graph in jit.optimized_graphs(module) for node in graphs.nodes(graph))
        fused = sum(_operators(node.g("Subgraph")) for node in nodes if node.kind() == group)
        return fused, max(fused, _operators(module.inlined_graph))

    return family.stage(name, watch=watch, share=share, idle=NOTHING_FUSED, own_cases=True, **fields)


def _operators(graph: Any) -> int:
    return sum(node.kind().startswith("aten::") for node in graphs.nodes(graph))


# No wheel has LLVM, so it fuses on the CPU only when told to interpret its kernels.
NNC = _stage(
    "nnc",
    "prim::TensorExprGroup",
    code="torch._C._jit_override_can_fuse_on_cpu(True)\ntorch._C._jit_set_te_must_use_llvm_cpu(False)",
    settings=lambda: contexts.restoring(*jit.nnc_settings()),
    tags="fuser",
    groups={"torchscript": "script+nnc"},
)


ONEDNN = _stage(
    "onednn",
    "prim::oneDNNFusionGroup",
    code="torch.jit.enable_onednn_fusion(True)",
    probe=jit.why_no_onednn_fusion,
    settings=lambda: contexts.restoring((torch.jit.onednn_fusion_enabled, torch.jit.enable_onednn_fusion)),
    loses={Aspect.GRADIENT},
    tags=("freeze", "fuser"),
    groups={"torchscript": "trace+freeze+onednn"},
)
