"""`xnnpack`: ExecuTorch's runtime, delegating what it can to XNNPACK."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from torchtrip.oracles.stages.executorch import family, passes
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.experiment import OPERATOR, Experiment
from torchtrip.oracles.types.stage import Rule

NOTHING_DELEGATED = Rule(
    "nothing-delegated", "XNNPACK took none of the operators, so only the portable kernels were compared"
)
_BOOKKEEPING = ("getitem", "alloc", "executorch_call_delegate")


def _share(lowered: Any, capture: Capture) -> tuple[int, int]:
    modules = list(lowered.exported_program().graph_module.modules())
    taken = sum(_operators(module.original_module) for module in modules if hasattr(module, "backend_id"))
    return taken, taken + sum(_operators(module) for module in modules if hasattr(module, "graph"))


def _operators(program: Any) -> int:
    calls = (node.target for node in program.graph.nodes if node.op == "call_function")
    return sum(getattr(target, "__name__", "") not in _BOOKKEEPING for target in calls)


def _culprit(fails: Experiment, options: Mapping[str, Any]) -> Iterator[str]:
    yield from ("pass", found) if (found := passes.at_fault(fails)) else (OPERATOR,)


STAGE = family.stage(
    "xnnpack",
    partitioner="executorch.backends.xnnpack.partition.xnnpack_partitioner.XnnpackPartitioner",
    share=_share,
    culprit=_culprit,
    idle=NOTHING_DELEGATED,
    simpler=("decompose", "executorch"),
)
