"""Inductor computes in float32 between half-precision operators, and so leaves out casts by design."""

from __future__ import annotations

import importlib
from typing import Any

import torch

from torchtrip.oracles.compat import control_flow, dispatch
from torchtrip.oracles.eager.observe import Observer
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.experiment import Context


def emulating_casts(capture: Capture) -> Context | None:
    """None where the setting could not change anything but Inductor's choice of kernels."""
    config = importlib.import_module("torch._inductor.config")
    if capture.options.get("backend", "inductor") != "inductor" or not _casts_to_half(capture):
        return None
    return config.patch(emulate_precision_casts=True) if hasattr(config, "emulate_precision_casts") else None


def _casts_to_half(capture: Capture) -> bool:
    """Only a cast that changes a value counts."""
    rounded = []

    class Casts(dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = func(*args, **(kwargs or {}))
            if dispatch.operator_name(func) in ("_to_copy", "to"):
                is_half = result.dtype in (torch.float16, torch.bfloat16)
                rounded.append(is_half and not torch.equal(result.double(), args[0].real.double()))
            return result

    observer, calls = Observer(capture.case, gradients=False, around=Casts), range(len(capture.calls))
    with control_flow.plain():
        list(observer.observe(capture.case.model(), calls))
    return any(rounded)
