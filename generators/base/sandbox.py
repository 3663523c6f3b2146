"""Runs the generator's own source eagerly, leaving nothing behind in the process."""

from __future__ import annotations

import builtins
import contextlib
import importlib
import typing
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from torchtrip.generators.base import stand_ins
from torchtrip.generators.base.journal import Reject

MODULES = (
    *("collections", "contextlib", "copy", "dataclasses", "enum"),
    *("functools", "itertools", "math", "operator", "types"),
)

_GLOBALS: dict[str, Any] = {
    **vars(builtins),
    **{name: getattr(typing, name) for name in ("Dict", "List", "NamedTuple", "Optional", "Tuple")},
    **{name: importlib.import_module(name) for name in MODULES},
    "__name__": __name__,
    "torch": torch,
    "F": torch.nn.functional,
    "checkpoint": stand_ins.checkpoint,
    "flex": stand_ins.flex,
    "_stand_ins": stand_ins,
}
RESERVED = frozenset(_GLOBALS)


def new_globals() -> dict[str, Any]:
    return dict(_GLOBALS)


def _runnable(code: str) -> str:
    for real, plain in stand_ins.REPLACEMENTS.items():
        code = code.replace(real, plain)
    return code


def execute(code: str, names: dict[str, Any]) -> None:
    try:
        exec(compile(_runnable(code), "<case>", "exec", dont_inherit=True), names)
    except Exception as error:
        raise Reject from error


def evaluate(code: str, names: dict[str, Any]) -> Any:
    try:
        return eval(_runnable(code), names)
    except Exception as error:
        raise Reject from error


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Neither depend on nor disturb the caller's random numbers, default dtype and grad mode."""
    state, dtype = torch.get_rng_state(), torch.get_default_dtype()
    torch.default_generator.manual_seed(0)
    torch.set_default_dtype(torch.float32)
    try:
        with warnings.catch_warnings(), torch.enable_grad():
            warnings.simplefilter("ignore")
            yield
    finally:
        torch.set_default_dtype(dtype)
        torch.set_rng_state(state)
