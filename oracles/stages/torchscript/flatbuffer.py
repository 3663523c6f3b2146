"""`flatbuffer`: the lite interpreter, from a flatbuffer."""

from __future__ import annotations

from torchtrip.oracles.stages.torchscript import lite_formats

STAGE = lite_formats.stage(
    "flatbuffer",
    lambda capture: "data = model._save_to_buffer_for_lite_interpreter(_use_flatbuffer=True)",
    simpler=("save", "lite"),
    groups={"mobile-all": "script+flatbuffer"},
)
