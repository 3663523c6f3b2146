"""`xnnpack`: ExecuTorch's runtime, delegating what it can to XNNPACK."""

from __future__ import annotations

from torchtrip.oracles.stages.executorch import family

STAGE = family.stage(
    "xnnpack",
    partitioner="executorch.backends.xnnpack.partition.xnnpack_partitioner.XnnpackPartitioner",
    simpler=("decompose", "executorch"),
)
