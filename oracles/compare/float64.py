"""Runs the same program in float64, as the measure of what rounding does to it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch

from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.eager.observe import Observation, Observer

_WIDE = (torch.float64, torch.complex128)


class NoFloat64(Exception):
    """The model's weights are of a kind that has no float64, as quantized ones are."""


def widened(observer: Observer) -> Observer:
    case = observer.case
    example = case.given_calls()[0]
    dtypes = [x.dtype for x in trees.tensors((example.args, example.kwargs))]

    def model() -> torch.nn.Module:
        narrow = case.model()
        dtypes.extend(weight.dtype for weight in narrow.parameters())
        try:
            return narrow.double()
        except Exception as error:
            raise NoFloat64 from error

    wide = dataclasses.replace(case, model=model, calls=lambda: _Widened(case.calls))
    return dataclasses.replace(observer, case=wide, around=lambda: _default_float64(dtypes))


def in_float64(observer: Observer, schedule: Sequence[int]) -> Observation:
    wide = widened(observer)
    if observer.initial is not None:
        # Nothing runs after it, so what it leaves needs no copy. Nor does autograd need to keep anything.
        case = dataclasses.replace(wide.case, no_grad=wide.case.no_grad or not observer.gradients)
        wide = dataclasses.replace(wide, case=case, initial=None, copy=torch.Tensor.detach)
    return wide.last_of(wide.case.model(), schedule)


class _Widened(Sequence[Call]):
    """Makes only the call that is read."""

    def __init__(self, calls: Callable[[], Sequence[Call]]) -> None:
        self._calls = calls

    def __len__(self) -> int:
        return len(self._calls())

    def __getitem__(self, index: Any) -> Any:
        return _widen(self._calls()[index])


def _widen(call: Call) -> Call:
    """The call in float64. Strides and shared memory stay, or their loss would pass for rounding."""

    def widen(data: torch.Tensor) -> torch.Tensor:
        if data.is_complex():
            return data.to(torch.complex128)
        return data.double() if data.is_floating_point() else data

    return Call(*trees.with_memory_changed((call.args, call.kwargs), widen))


@contextlib.contextmanager
def _default_float64(dtypes: Sequence[torch.dtype]) -> Iterator[None]:
    """`dtypes` are those that the inputs and the weights had."""
    previous = torch.get_default_dtype()
    floats = [dtype for dtype in dtypes if dtype.is_floating_point and dtype.itemsize > 1] or [previous]
    is_wide = any(dtype in _WIDE for dtype in dtypes)
    torch.set_default_dtype(torch.float64)
    try:
        with contextlib.nullcontext() if is_wide else _limits_of(max(floats, key=floats.count)):
            yield
    finally:
        torch.set_default_dtype(previous)


@contextlib.contextmanager
def _limits_of(narrow: torch.dtype) -> Iterator[None]:
    """An eps that comes from the dtype stays as it was. With float64's, it would be another program."""
    finfo, rms_norm = torch.finfo, getattr(torch, "rms_norm", None)

    def narrow_finfo(dtype: torch.dtype = torch.float64) -> torch.finfo:
        return finfo(narrow if dtype in _WIDE else dtype)

    with mock.patch.object(torch, "finfo", narrow_finfo), contextlib.ExitStack() as stack:
        if rms_norm:
            stack.enter_context(mock.patch.object(torch, "rms_norm", _with_eps(rms_norm, narrow)))
        yield


@functools.cache
def _with_eps(rms_norm: Callable[..., torch.Tensor], narrow: torch.dtype) -> Callable[..., torch.Tensor]:
    # For a half type, releases differ in whether it is its own eps or float32's. The first would shrink this.
    is_own = rms_norm(torch.tensor([0.01], dtype=narrow), [1]) < 0.9
    default = torch.finfo(narrow if is_own else torch.float32).eps

    def call(input: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> torch.Tensor:
        return rms_norm(input, normalized_shape, weight, default if eps is None else eps)

    return call
