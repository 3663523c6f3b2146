"""What the TorchScript stages share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from torchtrip.oracles.compat import jit
from torchtrip.oracles.stages.torchscript import graphs
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.stage import Rule, Stage

TORCHSCRIPT = "torchscript"

PYTHON_CALL = Rule(
    "save-python-call",
    "a call of Python code, such as a custom autograd function, cannot be saved",
    r"Could not export Python function call",
)
SAVE_OPTIMIZED = Rule(
    "save-after-optimize",
    "saving a module after optimize_for_inference is documented as not guaranteed to work",
)


def stage(name: str, **fields: Any) -> Stage:
    """By default, one from a TorchScript module to another."""
    defaults = {
        "takes": TORCHSCRIPT,
        "gives": TORCHSCRIPT,
        "setup_code": jit.public_names_code,
        "graph": graphs.text,
        "cost": "quick",
        "tags": (),
    }
    return Stage(name, **{**defaults, **fields})


@contextlib.contextmanager
def saving(capture: Capture, phase: Phase) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        is_optimized = any(stage.name == "optimize" for stage in capture.stages[: capture.position])
        if (
            is_optimized
            and phase is not Phase.CALL
            and "mkldnn" in graphs.text(capture.artifacts[capture.position]).lower()
        ):
            raise SAVE_OPTIMIZED.refusal() from error
        raise
