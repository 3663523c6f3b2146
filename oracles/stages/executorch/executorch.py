"""`executorch`: ExecuTorch's runtime, with its portable kernels."""

from __future__ import annotations

from torchtrip.oracles.stages.executorch import family

STAGE = family.stage("executorch", simpler="decompose")
