"""The stages that make something new of an exported program's module."""

from __future__ import annotations

from torchtrip.oracles.stages.export import family
from torchtrip.oracles.stages.export.exporting import export_again
from torchtrip.oracles.stages.source import lines
from torchtrip.oracles.types.stage import Stage

# Gives the program its submodules back.
UNFLATTEN = Stage(
    "unflatten",
    family.EXPORTED,
    "unflattened",
    code="model = torch.export.unflatten(model)",
    graph=lambda module: "\n".join(str(part.graph) for part in module.modules() if hasattr(part, "graph")),
    tags=(),
    groups={"maintained": ("export+unflatten",), "maintained-cheap": ("export+unflatten",)},
)


# As quantizers and other tools do.
EXPORT_AGAIN = family.stage(
    "export",
    label="export+export",
    retraces=True,
    code=lambda capture: lines("model = model.module()", export_again(capture)),
    groups={
        "maintained": ("export+decompose+export", "export+save+export"),
        "maintained-cheap": "export+save+export",
    },
)
