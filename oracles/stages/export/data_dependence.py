"""Tells whose code needed a value that export does not have: the model's, or torch's own."""

from __future__ import annotations

import re
import sys
import traceback
from types import FrameType
from typing import Any

import torch

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.stage import Rule

RULE = Rule(
    "export-data-dependent",
    "the model's own code branches on a tensor's values or needs one as a number, which a graph cannot hold; "
    "use torch.cond, torch.where or torch._check",
)
_MESSAGES = re.compile(
    r"GuardOnDataDependentSymNode|Could not guard on data-dependent expression|DataDependentOutputException"
    r"|Could not extract specialized integer from data-dependent|Data-dependent branching"
    r"|Dynamic control flow is not supported|Data dependent operator"
)
_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)
# These give Python a tensor's values, or a size that may depend on some.
_READERS = frozenset(
    [
        "__bool__",
        "__int__",
        "__float__",
        "__complex__",
        "__index__",
        "__len__",
        "__iter__",
        "__contains__",
        "__array__",
        "item",
        "tolist",
        "numpy",
        "is_nonzero",
        "equal",
        "allclose",
        "unbind",
    ]
)


def is_reported_by(error: BaseException) -> bool:
    return any(_MESSAGES.search(error_text.text_of(cause)) for cause in error_text.causes(error))


def is_the_models(error: BaseException) -> bool:
    """For the error of an export that ran the model's Python code: what was that code's last line doing?"""
    *_, root = error_text.causes(error)
    frames = [frame for frame, _ in traceback.walk_tb(root.__traceback__)]
    own = [position for position, frame in enumerate(frames) if not _is_torchs(frame)]
    return bool(own) and _needs_a_value(frames[own[-1] + 1 :])


def _is_torchs(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in ("torch", "sympy", *sys.stdlib_module_names) or frame.f_code.co_filename == "<string>"


def _needs_a_value(called: list[FrameType]) -> bool:
    if not called or called[0].f_code.co_name in _READERS:
        return True
    for frame in called:
        if frame.f_code.co_name == "__torch_function__":
            return _is_given_a_value(frame.f_locals["func"], frame.f_locals["args"], frame.f_locals["kwargs"])
        if frame.f_code.co_name == "forward":
            # One of torch's layers is at work.
            return False
    # Python itself was handed a symbolic number, as by range() or len().
    return not any(frame.f_code.co_name == "__torch_dispatch__" for frame in called)


def _is_given_a_value(func: Any, args: Any, kwargs: Any) -> bool:
    """A number that was read from a tensor, or a tensor of one integer that stands for one."""
    if getattr(func, "__name__", "") in _READERS:
        return True
    return any(map(_is_a_value, (*args, *(kwargs or {}).values())))


def _is_a_value(given: Any) -> bool:
    if isinstance(given, slice):
        return _is_a_value((given.start, given.stop, given.step))
    if isinstance(given, list | tuple):
        return any(map(_is_a_value, given))
    if isinstance(given, torch.Tensor):
        return given.dim() == 0 and not given.is_floating_point()
    return isinstance(given, _SYMBOLS) and compat_export.depends_on_data(given)
