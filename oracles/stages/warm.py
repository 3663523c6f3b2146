"""Tiny conversions for the parents of workers. Each backend spends seconds on its first one.

None runs a backward pass or a foreign runtime, whose threads a fork would lose.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

import torch

from torchtrip.oracles.compat import export as compat_export


def _model() -> tuple[torch.nn.Module, tuple[torch.Tensor]]:
    layers = torch.nn.Linear(3, 3), torch.nn.GELU(), torch.nn.Softmax(-1)
    return torch.nn.Sequential(*layers).eval().requires_grad_(False), (torch.ones(2, 3),)


def exported(strict: bool = False) -> Any:
    return torch.export.export(*_model(), strict=strict)


def for_executorch(options: Mapping[str, Any], partitioner: str = "") -> None:
    """A delegate's passes export the patterns that they look for, which takes XNNPACK ten seconds."""
    partitioners = [pkgutil.resolve_name(partitioner)()] if partitioner else []
    exir = importlib.import_module("executorch.exir")
    exir.to_edge_transform_and_lower(exported(), partitioner=partitioners).to_executorch()


def for_compile(options: Mapping[str, Any]) -> None:
    model, inputs = _model()
    backend = options.get("backend", "inductor")
    # A user's own backend may do anything.
    if not backend.startswith(("inductor", "aot_eager")) or "." in backend:
        backend = "eager"
    wrapper: Any = {"cpp_wrapper": True} if options.get("cpp_wrapper") else None
    with compat_export.inductor_in_this_process(), compat_export.size_guards_in_python():
        torch.compile(model, backend=backend, dynamic=True, options=wrapper)(*inputs)
    torch.compiler.reset()


def for_aoti(options: Mapping[str, Any]) -> None:
    with compat_export.inductor_in_this_process():
        importlib.import_module("torch._inductor").aoti_compile_and_package(exported())
