"""A property-based fuzzer for PyTorch's round trips.

The names in `__all__` are the whole public API. Each is imported on first use, so that importing
torchtrip does not import torch.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchtrip.assertion import assert_case
    from torchtrip.generators.strategy import cases
    from torchtrip.oracles.api import assert_roundtrip, check
    from torchtrip.oracles.stages.flat import flat_stage
    from torchtrip.oracles.types.result import Result
    from torchtrip.oracles.types.stage import Aspect, Rule, Stage

__all__ = [
    "Aspect",
    "Result",
    "Rule",
    "Stage",
    "assert_case",
    "assert_roundtrip",
    "cases",
    "check",
    "flat_stage",
]

_HOMES = {
    "Aspect": "oracles.types.stage",
    "Result": "oracles.types.result",
    "Rule": "oracles.types.stage",
    "Stage": "oracles.types.stage",
    "assert_case": "assertion",
    "assert_roundtrip": "oracles.api",
    "cases": "generators.strategy",
    "check": "oracles.api",
    "flat_stage": "oracles.stages.flat",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'torchtrip' has no attribute {name!r}")
    return getattr(importlib.import_module(f"torchtrip.{_HOMES[name]}"), name)
