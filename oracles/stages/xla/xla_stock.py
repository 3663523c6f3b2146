"""`xla-stock`: torch_xla as its users have it, with parameter aliasing on and its own nn.GRU."""

from __future__ import annotations

import importlib.util
import os

import torch

from torchtrip.oracles.stages import source
from torchtrip.oracles.stages.xla import xla
from torchtrip.oracles.types.capture import Capture

# Importing torch_xla makes this nn.GRU. It does not run on the CPU, so eager keeps torch's own.
_THEIR_GRU = """from torch_xla.experimental.gru import GRU
for layer in model.modules():
    if type(layer) is GRU.__base__ and not layer.bidirectional:
        layer.__class__ = GRU"""


def _code(capture: Capture) -> str:
    has_gru = any(isinstance(layer, torch.nn.GRU) for layer in capture.artifacts[0].modules())
    is_patched = has_gru and importlib.util.find_spec("torch_xla.experimental.gru")
    return source.lines(capture.source(xla.STAGE.code), is_patched and _THEIR_GRU)


def _runner_code(capture: Capture) -> str:
    """A step of every live tensor, which is what makes it safe to reuse their memory."""
    body = ("output = on_device(*args, **kwargs)", "xla_model.mark_step(wait=True)", "return output")
    return source.lines("from torch_xla.core import xla_model", source.wrapper(capture, "on_device", *body))


def _probe() -> str | None:
    if os.environ.get("XLA_ENABLE_PARAM_ALIASING", "1") == "0":
        return "parameter aliasing is off here, as after the path xla. Use a new process, or --python."
    return xla.STAGE.setup.probe()


STAGE = xla.STAGE.changed(
    name="xla-stock",
    label="xla-stock",
    gives="xla-stock",
    setup_code='import os\nos.environ.setdefault("PJRT_DEVICE", "CPU")',
    code=_code,
    runner_code=_runner_code,
    probe=_probe,
    # XLA reads its settings once. The first import decides which workers a path shares.
    imports=xla.STAGE.setup.imports[::-1],
    audit=None,
    simpler=("xla",),
    tags=("xla", "foreign", "lazy"),
    groups={"xla-all": ("xla-stock",)},
)
