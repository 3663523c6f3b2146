"""For campaigns: a budget for Triton's interpreter, and a memory of the types that it keeps describing."""

from __future__ import annotations

import contextlib
import importlib
import operator
import time
from collections.abc import Callable, Iterator
from typing import Any

# For a campaign's case. A large random result is drawn hundreds of times, which would pass for a hang.
_BUDGET_SECONDS = 30.0
_is_wanted = False
# The CPU seconds of this conversion's launches.
_spent = 0.0
# The attributes that a constructor has set, by what they follow from.
_blocks: dict[tuple[str, tuple[int, ...]], dict[str, Any]] = {}
_tensors: dict[str, dict[str, Any]] = {}
_numpy_types: dict[str, Any] = {}


def remember_types() -> None:
    """It takes effect in `apply`, so that no other path imports Triton."""
    global _is_wanted
    _is_wanted = True


def apply(patch: Callable[[Any, str, Any], None]) -> None:
    """It does nothing on a Triton that lacks the names."""
    global _spent
    _spent = 0.0
    if _is_wanted:
        with contextlib.suppress(ImportError, AttributeError):
            _apply(patch)


@contextlib.contextmanager
def timing() -> Iterator[None]:
    global _spent
    started = time.process_time()
    yield
    _spent += time.process_time() - started


def is_over_budget() -> bool:
    """It is asked between launches, so a kernel that never ends is still a hang."""
    return _is_wanted and _spent > _BUDGET_SECONDS


def _apply(patch: Callable[[Any, str, Any], None]) -> None:
    core, semantic, interpreter = (
        importlib.import_module(f"triton.{name}")
        for name in ("language.core", "language.semantic", "runtime.interpreter")
    )
    new_block, new_tensor = core.block_type.__init__, core.tensor.__init__
    numpy_type, broadcast = interpreter._get_np_dtype, semantic.TritonSemantic.broadcast_impl_value

    def block(self: Any, element_ty: Any, shape: Any) -> None:
        if (key := (element_ty.name, tuple(map(operator.index, shape)))) not in _blocks:
            new_block(self, element_ty, shape)
            _blocks[key] = dict(vars(self))
        vars(self).update(_blocks[key], element_ty=element_ty)

    def tensor(self: Any, handle: Any, type: Any) -> None:
        if type.name not in _tensors:
            new_tensor(self, None, type)
            _tensors[type.name] = dict(vars(self))
        vars(self).update(_tensors[type.name], handle=handle, type=type, dtype=type.scalar)

    def in_numpy(kind: Any) -> Any:
        if kind.name not in _numpy_types:
            _numpy_types[kind.name] = numpy_type(kind)
        return _numpy_types[kind.name]

    def broadcast_if_needed(self: Any, left: Any, right: Any) -> Any:
        is_alike = list(getattr(left.type, "shape", ())) == list(getattr(right.type, "shape", ()))
        return (left, right) if is_alike else broadcast(self, left, right)

    patch(core.block_type, "__init__", block)
    patch(core.tensor, "__init__", tensor)
    patch(interpreter, "_get_np_dtype", in_numpy)
    patch(semantic.TritonSemantic, "broadcast_impl_value", broadcast_if_needed)
