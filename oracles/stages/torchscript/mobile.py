"""`mobile`: optimize_for_mobile."""

from __future__ import annotations

from torchtrip.oracles.compat import jit
from torchtrip.oracles.stages.torchscript import family
from torchtrip.oracles.stages.torchscript.freezing import (
    RULES,
    Pass,
    graph_passes,
    module_passes,
    require_eval,
)
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Aspect


def _code(capture: Capture) -> str:
    require_eval(capture)
    return "from torch.utils.mobile_optimizer import optimize_for_mobile\nmodel = optimize_for_mobile(model)"


def _passes() -> list[Pass]:
    return [
        *graph_passes("transform_conv1d_to_conv2d"),
        *module_passes("_jit_pass_fold_convbn", "_freeze_module", "_jit_pass_insert_prepacked_ops"),
        *module_passes("_jit_pass_fuse_clamp_w_prepacked_linear_conv", "_jit_pass_fold_prepacking_ops"),
        *module_passes("_jit_pass_remove_dropout"),
        *graph_passes("fuse_add_relu"),
    ]


STAGE = family.stage(
    "mobile",
    code=_code,
    probe=jit.why_no_mobile_optimizer,
    rules=RULES,
    # XNNPACK's packed operators are for inference, and have no derivatives.
    loses={Aspect.GRADIENT},
    passes=_passes,
    simpler="freeze",
    tags="freeze",
    groups={"mobile-all": ("trace+mobile", "script+mobile")},
)
