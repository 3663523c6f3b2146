"""`executorch`: ExecuTorch's runtime, with its portable kernels."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from torchtrip.oracles.stages.executorch import family, passes
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.experiment import OPERATOR, Context, Experiment
from torchtrip.oracles.types.mismatch import Phase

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
STAGE = family.stage("executorch", culprit=_culprit, simpler="decompose", weight=2)
