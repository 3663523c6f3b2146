"""`aoti`: an AOTInductor package."""

from __future__ import annotations

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.compat import savings
from torchtrip.oracles.stages import warm
from torchtrip.oracles.stages.compile import bisector, precision
from torchtrip.oracles.stages.export.family import DECOMPOSED, EXPORTED
from torchtrip.oracles.types.stage import Aspect, Stage

STAGE = Stage(
    "aoti",
    EXPORTED,
    "aoti",
    code="import torch._inductor\nmodel = torch._inductor.aoti_compile_and_package(model)",
    load_code="model = torch._inductor.aoti_load_package(model)",
    probe=compat_export.why_no_aoti,
    other_packages=("setuptools",),
    settings=compat_export.inductor_in_this_process,
    loses=DECOMPOSED | {Aspect.RANDOM},
    simpler=("decompose",),
    eager_rounding=precision.emulating_casts,
    culprit=lambda fails, options: bisector.in_inductor(fails),
    # It says that it does not support a write to one.
    avoid=("tied-buffers",),
    cost="slow",
    batch=12,
    same_backend="compile",
    savings=(savings.leave_aoti_wrapper_unoptimized,),
    warm_up=warm.for_aoti,
    groups={"maintained": ("export+aoti",)},
)
