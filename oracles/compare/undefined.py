"""Results that some backends leave undefined and others do not. Each stage lists those that it may claim."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch

from torchtrip.oracles.compare.hazards import Hazard
from torchtrip.oracles.compare.operation import Mask, Operation, is_dense, non_finite
from torchtrip.oracles.types.stage import Aspect

UNSPECIFIED, EXTREMAL = "left-open-by-backend", "extremal-values"


@dataclass(frozen=True)
class Leeway:
    """How far a path may be from eager by design."""

    lost: frozenset[Aspect] = frozenset()
    undefined: tuple[Hazard, ...] = ()
    # Whether it may keep a value in float32 where eager rounds it to a half type.
    skips_half_casts: bool = False


def nan_into(operators: str, operand: str = "self", results: tuple[int, ...] | None = None) -> Hazard:
    """What these operators make of a NaN in this operand."""
    return Hazard(UNSPECIFIED, operators, lambda call: call[operand].isnan(), results, operand)


def _non_finite_into(operators: str, operand: str) -> Hazard:
    return Hazard(EXTREMAL, operators, lambda call: non_finite(call.get(operand)), operand=operand)


def _square_overflows(values: torch.Tensor) -> Mask:
    """Half types are to compute in float32, where their squares fit."""
    if values.dtype not in (torch.float32, torch.float64, torch.bfloat16) or not is_dense(values):
        return False
    return values.isfinite() & (values.abs() > math.sqrt(torch.finfo(values.dtype).max))


def _sum_may_overflow(call: Operation) -> Mask:
    values: torch.Tensor = call["self"]
    if values.dtype not in (torch.float32, torch.float64) or not is_dense(values):
        return False
    return values.isfinite() & (values.abs() > torch.finfo(values.dtype).max / max(values.numel(), 1))


_LINALG = """
    _linalg_det _linalg_slogdet _linalg_solve_ex linalg_inv_ex linalg_cholesky_ex linalg_solve_triangular
    linalg_lu_solve linalg_ldl_solve linalg_lstsq linalg_pinv linalg_matrix_exp linalg_householder_product
    _linalg_svd _linalg_eigh cholesky cholesky_solve cholesky_inverse triangular_solve
"""
_NORMS = "native_layer_norm native_group_norm native_batch_norm _native_batch_norm_legit"
# For the backends that decompose torch's operators.
WHEN_DECOMPOSED = (
    # torch's note on numerical accuracy: "Linear algebra", and "Extremal values".
    *(_non_finite_into(_LINALG, operand) for operand in ("self", "A", "B")),
    Hazard(
        EXTREMAL,
        "linalg_vector_norm norm var std var_mean std_mean",
        lambda a: _square_overflows(a["self"]),
        operand="self",
    ),
    Hazard(EXTREMAL, _NORMS, lambda a: _square_overflows(a["input"]), operand="input"),
    Hazard(EXTREMAL, "sum mean cumsum nansum", _sum_may_overflow, operand="self"),
    # pytorch#113175
    nan_into("argmax argmin"),
    nan_into("max min", results=(1,)),
)
