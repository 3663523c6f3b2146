"""What the fusers share. They work as the model runs, and only on what they know."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from torchtrip.oracles.compat import jit
from torchtrip.oracles.stages.torchscript import family, graphs
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.stage import Rule, Stage

NOTHING_FUSED = Rule("nothing-fused", "the fuser took none of the operators, so equal results show nothing")


def stage(name: str, group: str, **fields: Any) -> Stage:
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
