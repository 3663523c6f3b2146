"""`no-recompile`: makes a finding of a repeated call that XLA compiles again."""

from __future__ import annotations

import torch

from torchtrip.oracles.stages.xla import family
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Audit
from torchtrip.oracles.types.stage import AuditFailure
from torchtrip.oracles.types.verdicts import Kind

_SHOWING = """import torch_xla.debug.metrics as metrics
for _ in range(3):
    metrics.clear_all()
    run(model)
assert not metrics.metric_data("CompileTime"), "a repeated call is compiled again\""""


def _audit(model: torch.nn.Module, capture: Capture) -> None:
    if family.RECOMPILES in capture.counts:
        raise AuditFailure(Kind.HOST_SYNC, Audit("a repeated call is compiled again", code=_SHOWING))


STAGE = family.stage("no-recompile", audit=_audit)
