"""A speed patch for Triton's interpreter, which spends half its time on describing the same few types."""

from __future__ import annotations

import contextlib
import importlib
import operator
from collections.abc import Callable
from typing import Any

_is_wanted = False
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
    if _is_wanted:
        with contextlib.suppress(ImportError, AttributeError):
            _apply(patch)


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
