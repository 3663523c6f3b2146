"""`save`: torch.export.save, and then load."""

from __future__ import annotations

import contextlib

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.stages.export import family
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase


def _watch(capture: Capture, phase: Phase) -> contextlib.AbstractContextManager[None]:
    return compat_export.raising_what_was_logged() if phase is Phase.LOAD else contextlib.nullcontext()


STAGE = family.stage(
    "save",
    label="export+save",
    code="import io\nfile = io.BytesIO()\ntorch.export.save(model, file)\ndata = file.getvalue()",
    load_code="import io\nmodel = torch.export.load(io.BytesIO(data))",
    saves="data",
    watch=_watch,
    imports=compat_export.SAVE_IMPORTS,
    groups=dict.fromkeys(("default", "export-all", "maintained"), "export+save"),
)
