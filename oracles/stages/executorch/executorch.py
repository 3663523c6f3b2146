"""`executorch`, which runs on ExecuTorch's own kernels, and `xnnpack`, which delegates what it can."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from torchtrip.oracles.compare.dependence import dependent
from torchtrip.oracles.compare.hazards import EVERY, Hazard
from torchtrip.oracles.compare.operation import Mask, Operation
from torchtrip.oracles.compare.undefined import UNSPECIFIED
from torchtrip.oracles.eager import trees
from torchtrip.oracles.stages.executorch import family, passes
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.experiment import OPERATOR, Context, Experiment
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.stage import Rule

# The Edge program in eager, so without the memory plan and the runtime's kernels.
_EDGE_ONLY = {
    "code": "from executorch.exir import to_edge\nmodel = to_edge(model).exported_program()",
    "load_code": "",
    "runner_code": "model = model.module()",
}


def _culprit(fails: Experiment, options: Mapping[str, Any]) -> Iterator[str]:
    if found := passes.at_fault(fails):
        yield from ("pass", found)
    elif (outcome := fails(stage=_EDGE_ONLY)) is not None:
        yield from ("edge dialect" if outcome else _after_edge(fails), OPERATOR)


def _after_edge(fails: Experiment) -> str:
    reached = set()

    def watch(capture: Capture, phase: Phase) -> Context:
        reached.add(phase)
        return contextlib.nullcontext()

    fails(stage={"watch": watch})
    return "runtime" if Phase.LOAD in reached else "to_executorch"


# It has a kernel of its own for every operator.
EXECUTORCH = family.stage("executorch", culprit=_culprit, simpler="decompose", weight=2)


NOTHING_DELEGATED = Rule(
    "nothing-delegated", "XNNPACK took none of the operators, so only ExecuTorch's own kernels were compared"
)
_BOOKKEEPING = ("getitem", "alloc", "executorch_call_delegate")


def _share(lowered: Any, capture: Capture) -> tuple[int, int]:
    modules = list(lowered.exported_program().graph_module.modules())
    taken = sum(_operators(module.original_module) for module in modules if hasattr(module, "backend_id"))
    return taken, taken + sum(_operators(module) for module in modules if hasattr(module, "graph"))


def _operators(program: Any) -> int:
    calls = (node.target for node in program.graph.nodes if node.op == "call_function")
    return sum(getattr(target, "__name__", "") not in _BOOKKEEPING for target in calls)


def _delegates_culprit(fails: Experiment, options: Mapping[str, Any]) -> Iterator[str]:
    yield from ("pass", found) if (found := passes.at_fault(fails)) else (OPERATOR,)


def _meets_nan(call: Operation) -> Mask:
    """Each kernel ends in a clamp, and XNNPACK promises nothing of a NaN there (google/XNNPACK#441)."""
    operands = [x for x in trees.tensors(call.args) if x.is_floating_point() and x.isnan().any()]
    return bool(operands) and dependent(call, {id(x): x.isnan() for x in operands})[0]


XNNPACK = family.stage(
    "xnnpack",
    partitioner="executorch.backends.xnnpack.partition.xnnpack_partitioner.XnnpackPartitioner",
    share=_share,
    culprit=_delegates_culprit,
    idle=NOTHING_DELEGATED,
    undefined=(Hazard(UNSPECIFIED, EVERY, _meets_nan),),
    tags=(*family.TAGS, "delegate"),
    avoid=(*family.AVOIDED, "complex", "empty"),
    simpler=("decompose", "executorch"),
)
