"""Faults that each resemble an entry of the shipped corpus, and are another bug."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.utils.mobile_optimizer as mobile_optimizer
from surgery import Edit, after, is_tensor, on_xla, retargeting, scaling, swapping

aten = torch.ops.aten

_CASE = """import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = {layer}

    def forward(self, x, y):
        return {result}


def get_inputs():
    return [torch.randn(2, 2, 3, 3), torch.randn(2, 2, 3, 3)]
"""


@dataclass(frozen=True)
class Lookalike:
    path: str
    plant: Callable[[], None]
    # The start of the id of the entry that it resembles.
    resembles: str
    # What a campaign is aimed at.
    operators: str
    # What `forward` returns in a case that shows it.
    result: str
    layer: str = "torch.nn.Identity()"

    @property
    def case(self) -> str:
        return _CASE.format(layer=self.layer, result=self.result)


def _mobile(edit: Edit) -> tuple[str, Callable[[], None]]:
    return "script+mobile", lambda: after(mobile_optimizer, "optimize_for_mobile", edit)


def _jit(path: str, function: str, edit: Edit) -> tuple[str, Callable[[], None]]:
    return path, lambda: after(torch.jit, function, edit)


def _xla(operator: str, kernel: Callable[..., Any]) -> tuple[str, Callable[[], None]]:
    return "xla", lambda: on_xla(operator, kernel)


def _on_tensors(node: Any) -> bool:
    return all(map(is_tensor, list(node.inputs())[:2]))


def _swap(kind: str, other: str) -> Edit:
    return swapping(f"aten::{kind}", f"aten::{other}", when=_on_tensors)


def _sizes_differ(x: torch.Tensor) -> torch.Tensor:
    raise RuntimeError(
        "The size of tensor a (2) must match the size of tensor b (3) at non-singleton dimension 0"
    )


def _clamp_without_min(x: torch.Tensor, low: Any = None, high: Any = None) -> torch.Tensor:
    return x.clone() if high is None else torch.minimum(x, torch.full_like(x, high))


_OPTIMIZE = ("script+optimize", "optimize_for_inference")

LOOKALIKES = {
    "mobile-loses-mul_": Lookalike(
        *_mobile(_swap("mul_", "mul")), "mobile-value-conv2d-in-place", "mul", "x.mul_(y), x"
    ),
    "mobile-scales-linear": Lookalike(
        *_mobile(scaling(1.5, "prepacked::linear_clamp_run")),
        *("mobile-value-linear-nan", "Linear", "self.layer(x)", "torch.nn.Linear(3, 2)"),
    ),
    "mobile-scales-conv2d": Lookalike(
        *_mobile(scaling(1.5, "prepacked::conv2d_clamp_run")),
        *("mobile-value-conv2d-in-place", "Conv2d", "self.layer(x)", "torch.nn.Conv2d(2, 2, 1)"),
    ),
    "mobile-scales-add-relu": Lookalike(
        *_mobile(scaling(1.5, "aten::_add_relu")),
        "mobile-value-add-relu-inf",
        "add,relu",
        "torch.relu(x + y)",
    ),
    "optimize-scales-hardtanh": Lookalike(
        *_jit(*_OPTIMIZE, scaling(1.5, "aten::hardtanh")),
        *("optimize-value-conv2d-hardtanh", "hardtanh", "torch.nn.functional.hardtanh(x)"),
    ),
    "optimize-sigmoid-is-tanh": Lookalike(
        *_jit(*_OPTIMIZE, _swap("sigmoid", "tanh")), "optimize-value-conv2d-sigmoid", "sigmoid", "x.sigmoid()"
    ),
    "freeze-scales-linear": Lookalike(
        *_jit("script+freeze", "freeze", scaling(1.5, "aten::linear")),
        *("freeze-value-batch_norm-linear", "Linear", "self.layer(x)", "torch.nn.Linear(3, 2)"),
    ),
    "freeze-scales-addmm": Lookalike(
        *_jit("script+freeze", "freeze", scaling(1.5, "aten::addmm")),
        *("freeze-value-addmm", "addmm", "torch.addmm(x[0, 0], y[0, 0], y[0, 1])"),
    ),
    "script-remainder-is-fmod": Lookalike(
        *_jit("script", "script", _swap("remainder", "fmod")), "script-value-remainder", "remainder", "x % y"
    ),
    "script-sub-is-add": Lookalike(
        *_jit("script", "script", _swap("sub", "add")), "script-value-sub", "sub", "x - y"
    ),
    "script-scales-sum": Lookalike(
        *_jit("script", "script", scaling(1.5, "aten::sum")), "script-value-sum", "sum", "x.sum()"
    ),
    "script-le-is-a-number": Lookalike(
        *_jit("script", "script", _swap("le", "maximum")), "script-dtype-le-mul", "le", "x <= y"
    ),
    "save-floor_divide-is-div": Lookalike(
        *_jit("trace+save", "load", _swap("floor_divide", "div")),
        *("save-dtype-floor_divide", "floor_divide", "torch.floor_divide(x.long(), y.long().abs() + 1)"),
    ),
    "export-argmin-is-argmax": Lookalike(
        "export",
        lambda: after(torch.export, "export", retargeting(aten.argmin.default, aten.argmax.default)),
        *("export-exception-argmin", "argmin", "x.argmin()"),
    ),
    "xla-gelu-is-relu": Lookalike(
        *_xla("gelu", lambda x, approximate="none": x.relu()),
        *("xla-value-gelu-float64", "gelu", "torch.nn.functional.gelu(x)"),
    ),
    "xla-floor_divide-rounds-up": Lookalike(
        *_xla("floor_divide", lambda x, y: (x / y).ceil().to(torch.result_type(x, y))),
        *("xla-value-floor_divide", "floor_divide", "torch.floor_divide(x, y)"),
    ),
    "xla-clamp-ignores-min": Lookalike(
        *_xla("clamp", _clamp_without_min), "xla-value-clamp-nan", "clamp", "x.clamp(0.0, 1.0)"
    ),
    "xla-acos-is-asin": Lookalike(*_xla("acos", torch.asin), "xla-value-acos-complex64", "acos", "x.acos()"),
    "xla-amax-is-amin": Lookalike(*_xla("amax", torch.amin), "xla-shape-amax", "amax", "x.amax(0)"),
    "xla-argmax-is-argmin": Lookalike(
        *_xla("argmax", torch.argmin), "xla-value-argmax-nan", "argmax", "x.argmax(0)"
    ),
    "xla-sign-gives-integers": Lookalike(
        *_xla("sign", lambda x: (x > 0).int() - (x < 0).int()), "xla-dtype-sign", "sign", "x.sign()"
    ),
    "xla-erf-raises-as-pad-does": Lookalike(
        *_xla("erf", _sizes_differ), "xla-exception-pad-transpose", "erf", "x.erf()"
    ),
}
