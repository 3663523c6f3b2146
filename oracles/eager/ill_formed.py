"""Calls that eager takes only because it does not check them. What a backend makes of one is no bug.

This only keeps the generator and the reducer from writing such a call. It excuses no failure.
"""

from __future__ import annotations

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from torchtrip.oracles.compat import control_flow, dispatch
from torchtrip.oracles.eager import trees

Arguments = dict[str, Any]
# The operator, its positional arguments and its keywords.
Call = tuple[Any, Any, Any]

_PUBLIC = (torch, torch.Tensor, torch.nn.functional, torch.linalg, torch.special, torch.fft)
_CALLED = re.compile(r"\btorch\.(?:ops\.(?:aten|prims)\.|_C\._nn\.)?(\w+)(?:\.\w+)?\(")
_GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def _scales_contradict_size(given: Arguments) -> bool:
    """`interpolate` works the size out from the scales."""
    scales = [value for name, value in given.items() if name.startswith("scales")]
    if not any(scales):
        return False
    sizes = given["input_size"] if "input_size" in given else given["self"].shape
    triples = zip(sizes[2:], scales, given["output_size"], strict=False)
    return any(scale and math.floor(size * scale) != wanted for size, scale, wanted in triples)


def _attends_outside_its_tensors(given: Arguments) -> bool:
    """The public function gives a kernel only what it can read."""
    has_gaps = any(given[name].stride(-1) != 1 for name in ("query", "key", "value"))
    return has_gaps or bool(given["key"].size(-2) != given["value"].size(-2))


def _has_statistics_of_another_rank(given: Arguments) -> bool:
    others = [given.get(name) for name in ("weight", "bias", "running_mean", "running_var")]
    return any(tensor.dim() != 1 for tensor in trees.tensors(others))


def _indexes_outside(given: Arguments) -> bool:
    """Only the indices that the mask leaves out may be out of range."""
    pairs = zip(given["indices"], given["self"].shape, strict=False)
    outside = [(index < -size) | (index >= size) for index, size in pairs if index is not None]
    mask = given["mask"]
    return any(bool((x & mask if x.dim() == mask.dim() else x.any() & mask).any()) for x in outside)


def _names_another_dtype(given: Arguments) -> bool:
    return "input_dtype" in given and bool(given["input_dtype"] != given["grad_output"].dtype)


# By a part of the operator's name.
_CHECKS: dict[str, Callable[[Arguments], bool]] = {
    "upsample": _scales_contradict_size,
    "scaled_dot_product": _attends_outside_its_tensors,
    "batch_norm": _has_statistics_of_another_rank,
    "dropout": lambda given: not 0 <= (given.get("p") or 0) <= 1,
    "unsafe_masked_index": _indexes_outside,
    "softmax_backward_data": _names_another_dtype,
}
_CHECKED = re.compile("|".join(_CHECKS))


def _forward_refuses(name: str, given: Arguments) -> bool:
    """A backward trusts that its forward has taken the same arguments."""
    forward: Any = getattr(torch.ops.aten, name.removesuffix("_backward"), None)
    if not (wanted := dispatch.argument_names(forward)) or not wanted <= {*given}:
        return False
    try:
        forward(**{each: given[each] for each in wanted})
    except RuntimeError:
        return True
    return False


def is_among(calls: Iterable[Call]) -> bool:
    """Whether one of these calls of ATen operators breaks its contract."""
    for func, args, kwargs in calls:
        name = dispatch.operator_name(func)
        checks = [check for part, check in _CHECKS.items() if part in name]
        checks += [functools.partial(_forward_refuses, name)] * name.endswith("_backward")
        if any(check(dispatch.named_arguments(func, args, kwargs)) for check in checks):
            return True
    return False


@functools.cache
def _is_internal(name: str) -> bool:
    """Whether it is an operator that torch does not document, and so calls only after checks of its own."""
    plain = re.sub(r"^(linalg|special|fft)_|^_foreach_|(?<=[^_])_$", "", name)
    found = (getattr(home, each) for home in _PUBLIC for each in (name, plain) if hasattr(home, each))
    is_documented = any(function.__doc__ for function in found)
    return not (is_documented or name.startswith("__")) and hasattr(torch.ops.aten, name)


def _has_other_gates(name: str, args: Any) -> bool:
    """The layers make their weights, and the operators cut up whatever they get."""
    if name not in _GATES or len(args) < 3 or not isinstance(weights := args[2], list | tuple):
        return False
    return bool(weights[0].size(0) != _GATES[name] * trees.tensors(args[1])[-1].size(-1))


class _IllFormed(BaseException):
    """It passes through the program's own handlers."""


class _Contracts(dispatch.TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if is_among([(func, args, kwargs or {})]):
            raise _IllFormed
        return func(*args, **(kwargs or {}))


class _OwnCalls(TorchFunctionMode):
    """Sees the calls that a program makes itself, and not those that torch makes for it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", "").partition(".")[0], kwargs or {}
        if not _is_internal(name):
            with _Contracts() if _CHECKED.search(name) else contextlib.nullcontext():
                return func(*args, **kwargs)
        # torch's rule for the shapes has the checks that its kernel leaves out.
        try:
            promised = dispatch.with_fake_tensors(func, args, kwargs)
        except Exception as error:
            raise _IllFormed from error
        if _has_other_gates(name, args):
            raise _IllFormed
        with _Contracts():
            result = func(*args, **kwargs)
        if promised is not NotImplemented and _shapes(promised) != _shapes(result):
            raise _IllFormed
        return result


def _shapes(result: Any) -> list[torch.Size]:
    """Another dtype is most often the fake kernel's own mistake."""
    return [tensor.shape for tensor in trees.tensors(result)]


def is_in(source: str, run: Callable[[], object]) -> bool:
    """Whether `run`, which runs this source, makes such a call."""
    if not (_CHECKED.search(source) or any(map(_is_internal, _CALLED.findall(source)))):
        return False
    try:
        with contextlib.suppress(Exception), control_flow.plain(), _OwnCalls():
            run()
    except _IllFormed:
        return True
    return False
