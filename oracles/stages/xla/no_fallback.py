"""`no-fallback`: makes a finding of an operator that XLA runs on the CPU."""

from __future__ import annotations

import torch

from torchtrip.oracles.stages.xla import family
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Audit
from torchtrip.oracles.types.stage import AuditFailure
from torchtrip.oracles.types.verdicts import Kind


def _audit(model: torch.nn.Module, capture: Capture) -> None:
    for name in capture.counts:
        if name.startswith(family.FALLBACK):
            operator = name.removeprefix(family.FALLBACK)
            audit = Audit(f"{operator} falls back to the CPU", code=family.SHOWING_A_SYNC)
            raise AuditFailure(Kind.HOST_SYNC, audit, operator)


STAGE = family.stage("no-fallback", audit=_audit)
