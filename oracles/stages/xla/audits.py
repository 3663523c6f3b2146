"""`no-fallback` and `no-recompile`: these make findings of what the stage `xla` only counts."""

from __future__ import annotations

import torch

from torchtrip.oracles.stages.xla import family
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Audit
from torchtrip.oracles.types.stage import AuditFailure
from torchtrip.oracles.types.verdicts import Kind


def _audit_fallbacks(model: torch.nn.Module, capture: Capture) -> None:
    for name in capture.counts:
        if name.startswith(family.FALLBACK):
            operator = name.removeprefix(family.FALLBACK)
            audit = Audit(f"{operator} falls back to the CPU", code=family.SHOWING_A_SYNC)
            raise AuditFailure(Kind.HOST_SYNC, audit, operator)


NO_FALLBACK = family.stage("no-fallback", audit=_audit_fallbacks)


_SHOWING_A_RECOMPILE = """import torch_xla.debug.metrics as metrics
for _ in range(3):
    metrics.clear_all()
    run(model)
assert not metrics.metric_data("CompileTime"), "a repeated call is compiled again\""""


def _audit_recompiles(model: torch.nn.Module, capture: Capture) -> None:
    if family.RECOMPILES in capture.counts:
        raise AuditFailure(
            Kind.HOST_SYNC, Audit("a repeated call is compiled again", code=_SHOWING_A_RECOMPILE)
        )


NO_RECOMPILE = family.stage("no-recompile", audit=_audit_recompiles)
