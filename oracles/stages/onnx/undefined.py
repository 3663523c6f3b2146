"""What ONNX's specification leaves open. It does define an empty sum, product, maximum, minimum and norm."""

from __future__ import annotations

from torchtrip.oracles.compare.hazards import Hazard
from torchtrip.oracles.compare.operation import Mask, Operation
from torchtrip.oracles.compare.undefined import UNSPECIFIED, nan_into


def _scatters_nan(operand: str) -> Hazard:
    def elements(call: Operation) -> Mask:
        return call["reduce"] in ("amax", "amin") and call[operand].isnan()

    return Hazard(UNSPECIFIED, "scatter_reduce", elements, operand=operand)


# The pages of ReduceMax, ReduceMin, ArgMax, ArgMin, MaxPool, Sign and ScatterElements say nothing of NaN.
# That of ReduceMean calls the mean of no elements undefined.
UNDEFINED = (
    nan_into("amax amin aminmax max min argmax argmin sign sgn"),
    nan_into("max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d"),
    _scatters_nan("self"),
    _scatters_nan("src"),
    Hazard(UNSPECIFIED, "mean", lambda call: not call["self"].numel()),
    Hazard(UNSPECIFIED, "var_mean std_mean", lambda call: not call["self"].numel(), (1,)),
)
