"""`aoti`: an AOTInductor package."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any

from torchtrip.oracles.stages import source, warm
from torchtrip.oracles.stages.compile import bisector, case_settings, inductor, inductor_tables
from torchtrip.oracles.stages.export.family import DECOMPOSED, EXPORTED
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Aspect, Stage


def _code(capture: Capture) -> str:
    return source.lines(
        "import torch._inductor",
        case_settings.code(capture.case),
        "model = torch._inductor.aoti_compile_and_package(model)",
    )


def _warm_up(options: Mapping[str, Any]) -> None:
    inductor.probe_cpu()
    with inductor.in_this_process():
        importlib.import_module("torch._inductor").aoti_compile_and_package(warm.exported())


STAGE = Stage(
    "aoti",
    EXPORTED,
    "aoti",
    code=_code,
    load_code="model = torch._inductor.aoti_load_package(model)",
    probe=lambda: inductor.why_no_aoti() or inductor.why_no_compiler(),
    other_packages=("setuptools",),
    settings=inductor.in_this_process,
    case_settings=case_settings.restoring,
    setting_choices=case_settings.for_aoti,
    rules=(case_settings.NO_SUCH_SETTING,),
    loses=DECOMPOSED | {Aspect.RANDOM},
    simpler=("decompose", "compile"),
    skips_half_casts=lambda capture: True,
    culprit=lambda fails, options: bisector.in_inductor(fails),
    # It refuses a write to a tied buffer. The others need the process that defined them.
    avoid=("tied-buffers", "mode-blocks", "autocast"),
    tables=lambda options: inductor_tables.ALL,
    tags=("foreign", "settings"),
    cost="slow",
    batch=20,
    savings=(inductor.leave_aoti_wrapper_unoptimized,),
    warm_up=_warm_up,
    groups={"maintained": ("export+aoti",)},
)
