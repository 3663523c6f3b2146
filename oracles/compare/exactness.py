"""Finds the results of arithmetic that are exact, and so the same in every correct implementation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees

_SUMS_OF_PRODUCTS = frozenset(("sum", "cumsum", "dot", "mv", "mm", "bmm", "addmm"))
# Multiples of this add up exactly in any order, as long as the total has bits enough.
_QUANTUM = 1 / 16
# Larger operands are not looked at, since their copies in float64 would cost more than the run.
_MOST_ELEMENTS = 2**20


def exact_elements(func: Any, args: Any, kwargs: Any, terms: Sequence[torch.Tensor]) -> torch.Tensor | None:
    """Judged before the operator runs. None if no element is. `terms` has the sizes of a sum's terms."""
    name = dispatch.operator_name(func)
    if name not in ("add", "sub", "rsub", "mul", "div") and name not in _SUMS_OF_PRODUCTS:
        return None
    named, tensors = dispatch.named_arguments(func, args, kwargs), trees.tensors(args)
    is_plain = all(dispatch.is_in_memory(x) and not (x.is_complex() or x.is_quantized) for x in tensors)
    has_extras = any(named.get(key, 1) != 1 for key in ("alpha", "beta")) or named.get("out") is not None
    if max(x.numel() for x in tensors) > _MOST_ELEMENTS:
        return None
    if not is_plain or has_extras or named.get("dtype") or any(isinstance(x, complex) for x in args):
        return None
    if name in _SUMS_OF_PRODUCTS:
        is_whole = tensors[0].is_floating_point() and all(
            not (x.double() / _QUANTUM).frac().any() for x in tensors
        )
        return (
            terms[0].double() * torch.finfo(tensors[0].dtype).eps < _QUANTUM**2
            if is_whole and terms
            else None
        )
    # A write in place rounds to its first operand's dtype.
    dtype = args[0].dtype if dispatch.written_arguments(func, named) else torch.result_type(*args[:2])
    if not dtype.is_floating_point:
        return None
    first, second = (torch.as_tensor(x, dtype=torch.float64) for x in args[:2])
    result, is_exact = _in_float64(name, first, second)
    is_exact = is_exact & _fits(first, dtype) & _fits(second, dtype) & _fits(result, dtype)
    return is_exact if is_exact.any() else None


def _in_float64(name: str, first: torch.Tensor, second: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The result, and whether float64 holds it whole."""
    if name == "div":
        # A compiler may multiply by the reciprocal.
        return first / second, _is_power_of_two(second)
    if name == "mul":
        has_few_bits = _fits(first, torch.float32) & _fits(second, torch.float32)
        return first * second, has_few_bits | _is_power_of_two(first) | _is_power_of_two(second)
    second = second if name == "add" else -second
    total = first + second
    return total, (total - first == second) & (total - second == first)


def _fits(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return values.to(dtype).double() == values


def _is_power_of_two(values: torch.Tensor) -> torch.Tensor:
    return values.frexp().mantissa.abs() == 0.5
