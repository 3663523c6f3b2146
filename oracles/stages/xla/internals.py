"""Private names of torch_xla."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import torch


def why_no_xla() -> str | None:
    try:
        import_module("torch_xla")
        # Before eager's first backward: see xla_can_differentiate.
        xla_device()
    except Exception as error:
        return (
            f"torch_xla does not start beside torch {torch.__version__}; their versions must match: {error}"
        )
    return None


def import_module(module: str) -> Any:
    # The default cache grows without end on ever new programs.
    os.environ.setdefault("XLA_COMPILATION_CACHE_SIZE", "16")
    if "torch_xla" not in sys.modules:
        with _undoing_xla_patches():
            importlib.import_module("torch_xla")
    return importlib.import_module(module)


@contextlib.contextmanager
def _undoing_xla_patches() -> Iterator[None]:
    """Importing torch_xla changes eager and export too: its nn.GRU does not run on the CPU."""
    patched = (
        ("torch.nn", "GRU"),
        ("torch.nn.utils", "clip_grad_norm_"),
        ("torch._dynamo.config", "automatic_dynamic_shapes"),
        ("torch._dynamo.config", "specialize_float"),
        ("torch._functorch.config", "view_replay_for_aliased_outputs"),
    )
    owners = [(importlib.import_module(module), name) for module, name in patched]
    saved = [(owner, name, getattr(owner, name)) for owner, name in owners if hasattr(owner, name)]
    try:
        yield
    finally:
        for owner, name, value in saved:
            setattr(owner, name, value)


@functools.cache
def xla_device() -> Any:
    return import_module("torch_xla.core.xla_model").xla_device()


@functools.cache
def xla_can_differentiate() -> bool:
    """Autograd counts the devices at its first backward, and fails on any that come later."""
    leaf = torch.zeros((), device=xla_device(), requires_grad=True)
    try:
        with torch.enable_grad():
            torch.autograd.grad(leaf + 1, leaf)
    except RuntimeError:
        return False
    return True


def xla_metrics() -> Any:
    return import_module("torch_xla.debug.metrics")


def xla_seed(value: int) -> None:
    import_module("torch_xla.core.xla_model").set_rng_state(value)


def xla_graph(tensors: list[torch.Tensor]) -> str:
    on_device = [tensor for tensor in tensors if tensor.device.type == "xla"]
    return str(import_module("torch_xla")._XLAC._get_xla_tensors_text(on_device))
