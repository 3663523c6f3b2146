"""`export-strict`: torch.export.export through Dynamo."""

from __future__ import annotations

from torchtrip.oracles.stages.export import exporting

STAGE = exporting.stage("export-strict", strict=True, simpler="export", tags=("export", "static", "dynamo"))
