"""The private tables of ATen: what each holds, and where an entry's use is seen."""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

from torchtrip.oracles.types.reach import Note, Table, Watch

_module = importlib.import_module


def after(owner: Any, name: str, seen: Callable[..., object]) -> Watch:
    """`seen` is given the result and the positional arguments of each call that returns."""
    real = getattr(owner, name)

    @functools.wraps(real)
    def watched(*args: Any, **kwargs: Any) -> Any:
        result = real(*args, **kwargs)
        seen(result, *args)
        return result

    return mock.patch.object(owner, name, watched)


@contextlib.contextmanager
def all_of(*watches: Watch) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for watch in watches:
            stack.enter_context(watch)
        yield


def overloads(table: Any) -> set[str]:
    return {str(key) for key in table if isinstance(key, torch._ops.OpOverload)}


@functools.cache
def core_aten() -> set[str]:
    names = {
        schema.name[6:] for schema in torch._C._jit_get_all_schemas() if schema.name.startswith("aten::")
    }
    packets = filter(None, (getattr(torch.ops.aten, name, None) for name in names if name[:2] != "__"))
    found = (getattr(packet, overload) for packet in packets for overload in packet.overloads())
    return {str(overload) for overload in found if torch.Tag.core in overload.tags}


def _watch_tracing(is_noted: Callable[[Any, Any], bool], note: Note) -> Watch:
    """Every graph of ATen operators is traced through here, whoever asks for it."""

    def seen(result: Any, mode: Any, operator: Any, *_: Any) -> None:
        if is_noted(operator, result):
            note(str(operator))

    return after(_module("torch.fx.experimental.proxy_tensor"), "maybe_handle_decomp", seen)


def decompositions(table: Callable[[], Any]) -> Table:
    watch = functools.partial(_watch_tracing, lambda operator, result: result is not NotImplemented)
    return Table("decompositions", functools.cache(lambda: reachable(table())), watch, has_operators=True)


def _export_decompositions() -> Any:
    """Without the composite operators, which are taken apart before any table is asked."""
    tables = _module("torch._decomp")
    return getattr(tables, "_core_aten_decompositions_post_autograd", tables.core_aten_decompositions)()


def runs_on_cpu(operator: Any) -> bool:
    """Whether eager has a kernel for it there."""
    name, has_kernel = operator.name(), torch._C._dispatch_has_computed_kernel_for_dispatch_key
    return torch._C._dispatch_has_kernel(name) and any(has_kernel(name, key) for key in ("CPU", "MkldnnCPU"))


def reachable(table: Any) -> set[str]:
    """Those that a graph on the CPU can still have when it is decomposed or lowered.

    By then it is functional, and what is composite has been taken apart.
    """
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    return overloads(
        key
        for key in table
        if isinstance(key, torch._ops.OpOverload)
        and key.namespace in ("aten", "prims")
        and runs_on_cpu(key)
        and not key._schema.is_mutable
        # Functionalization refuses the views among the prims.
        and not (key.namespace == "prims" and key.is_view)
        and not torch._C._dispatch_has_kernel_for_dispatch_key(key.name(), composite)
    )


def watch_arguments(note: Note) -> Watch:
    """Notes each argument that does something. Lines cannot tell `x * beta` from `x` while beta is 1."""

    def seen(result: Any, mode: Any, operator: Any, args: Any = (), kwargs: Any = None, *_: Any) -> None:
        declared = operator._schema.arguments if hasattr(operator, "_schema") else ()
        given = dict(zip((each.name for each in declared), args, strict=False)) | (kwargs or {})
        for each in declared:
            value = given.get(each.name)
            parts = value if isinstance(value, list | tuple) else [value]
            if parts and all(type(part) in (bool, int, float, str) for part in parts):
                is_default = each.has_default_value() and value == each.default_value
                if not is_default and (isinstance(value, bool) or not set(parts) <= {0, 1}):
                    note(f"{operator}({each.name}={value if isinstance(value, str | bool) else '...'})")

    return after(_module("torch.fx.experimental.proxy_tensor"), "maybe_handle_decomp", seen)


CORE_ATEN = Table(
    "Core ATen operators",
    core_aten,
    functools.partial(_watch_tracing, lambda operator, result: torch.Tag.core in operator.tags),
    has_operators=True,
)
DECOMPOSED = (CORE_ATEN, decompositions(_export_decompositions))
