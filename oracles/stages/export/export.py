"""`export`: torch.export.export, which runs the model on fake tensors."""

from __future__ import annotations

from torchtrip.oracles.stages.export import exporting

STAGE = exporting.stage("export", strict=False, tags="static")
