"""`save`: torch.jit.save, and then load."""

from __future__ import annotations

from torchtrip.oracles.stages.torchscript import family

_PATHS = ("trace+save", "script+save")

STAGE = family.stage(
    "save",
    code="import io\nfile = io.BytesIO()\ntorch.jit.save(model, file)\ndata = file.getvalue()",
    load_code="import io\nmodel = torch.jit.load(io.BytesIO(data))",
    saves="data",
    watch=family.saving,
    rules=(family.PYTHON_CALL, family.SAVE_OPTIMIZED),
    groups={"default": _PATHS, "torchscript": (*_PATHS, "script+freeze+save")},
)
