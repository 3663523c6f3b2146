"""`export` after an exported program: its module is exported again, as quantizers and other tools do."""

from __future__ import annotations

from torchtrip.oracles.stages.export import family
from torchtrip.oracles.stages.export.exporting import export_again
from torchtrip.oracles.stages.source import lines

STAGE = family.stage(
    "export",
    label="export+export",
    retraces=True,
    code=lambda capture: lines("model = model.module()", export_again(capture)),
    groups={
        "maintained": ("export+decompose+export", "export+save+export"),
        "maintained-cheap": "export+save+export",
    },
)
