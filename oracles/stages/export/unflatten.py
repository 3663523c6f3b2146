"""`unflatten`: torch.export.unflatten, which gives an exported program its submodules back."""

from __future__ import annotations

from torchtrip.oracles.stages.export.family import EXPORTED
from torchtrip.oracles.types.stage import Stage

STAGE = Stage(
    "unflatten",
    EXPORTED,
    "unflattened",
    code="model = torch.export.unflatten(model)",
    graph=lambda module: "\n".join(str(part.graph) for part in module.modules() if hasattr(part, "graph")),
    tags=(),
    groups={"maintained": ("export+unflatten",), "maintained-cheap": ("export+unflatten",)},
)
