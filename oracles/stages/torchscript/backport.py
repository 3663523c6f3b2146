"""`backport`: the lite interpreter, at an old version of its bytecode."""

from __future__ import annotations

from torchtrip.oracles.stages.torchscript import lite_formats

# The oldest version that torch can write. Getting there takes every step of the backport.
_OLDEST_BYTECODE = 4
_SAVING = f"""import io
import torch.jit.mobile
data = model._save_to_buffer_for_lite_interpreter()
data = torch.jit.mobile._backport_for_mobile_to_buffer(io.BytesIO(data), {_OLDEST_BYTECODE})"""

STAGE = lite_formats.stage(
    "backport", lambda capture: _SAVING, simpler=("save", "lite"), groups={"mobile-all": "script+backport"}
)
