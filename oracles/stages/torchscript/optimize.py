"""`optimize`: torch.jit.optimize_for_inference."""

from __future__ import annotations

import torch

from torchtrip.oracles.stages.torchscript import family
from torchtrip.oracles.stages.torchscript.freezing import (
    RULES,
    Pass,
    graph_passes,
    require_eval,
)
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Aspect

_PATHS = ("trace+freeze+optimize", "script+freeze+optimize")


def _code(capture: Capture) -> str:
    require_eval(capture)
    return "model = torch.jit.optimize_for_inference(model)"


def _passes() -> list[Pass]:
    names = ("fuse_frozen_conv_add_relu", "convert_frozen_ops_to_mkldnn", "transpose_frozen_linear")
    return [
        ("freeze", lambda module: torch.jit.freeze(module) if hasattr(module, "training") else module),
        *graph_passes(*names),
    ]


STAGE = family.stage(
    "optimize",
    code=_code,
    rules=RULES,
    # oneDNN's packed operators are for inference, and have no derivatives.
    loses={Aspect.GRADIENT},
    passes=_passes,
    simpler="freeze",
    tags="freeze",
    groups={"default": _PATHS, "torchscript": _PATHS},
)
