"""`opcheck`: eager, with torch.library.opcheck on each call of a custom operator."""

from __future__ import annotations

from typing import Any

import torch

from torchtrip.oracles.stages import source
from torchtrip.oracles.types import own_operators
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Rule, Stage

NO_OPERATOR = Rule(
    "no-custom-operator", "the model calls no custom operator, so opcheck had nothing to check"
)
# Its fourth test compares with AOTAutograd, and takes equal NaNs for a fault. The group has that as a path.
_CHECKING = """import functools
from unittest import mock
checked = []
# opcheck compares strides only on CUDA, though Inductor relies on them everywhere.
strides = functools.partial(torch._prims_common.check_significant_strides, only_cuda=False)
on_any_device = mock.patch("torch._prims_common.check_significant_strides", strides)
class OpCheck(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        operator, kwargs = func, kwargs or {}
        if isinstance(func, torch._ops.OpOverloadPacket):
            operator = getattr(func, torch._C._jit_resolve_packet(func._qualified_op_name, *args, **kwargs))
        if isinstance(operator, torch._ops.OpOverload) and operator.namespace not in ("aten", "prims"):
            tests = "test_schema", "test_autograd_registration", "test_faketensor"
            with torch.random.fork_rng(devices=()), on_any_device:
                torch.library.opcheck(operator, args, kwargs, test_utils=tests)
            checked.append(operator)
        return func(*args, **kwargs)"""
_EXAMPLE = """import torch


@torch.library.custom_op("torchtrip::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    return x * 2


double.register_fake(torch.empty_like)


class Model(torch.nn.Module):
    def forward(self, x):
        return double(x)


def get_inputs():
    return [torch.randn(4, 3)]
"""


def _code(capture: Capture) -> str:
    return source.lines(
        _CHECKING,
        source.wrapper(capture, "eager_model", "with OpCheck():\n    return eager_model(*args, **kwargs)"),
    )


def _share(model: Any, capture: Capture) -> tuple[int, int]:
    operators = len(set(capture.names["checked"]))
    return operators, operators


STAGE = Stage(
    own_operators.CHECK,
    MODULE,
    "checked",
    code=_code,
    probe=lambda: (
        None if hasattr(torch.library, "opcheck") else "Install torch 2.4 or newer, or use --python."
    ),
    example=_EXAMPLE,
    share=_share,
    idle=NO_OPERATOR,
    tags=(),
    groups={own_operators.GROUP: own_operators.CHECK},
)
