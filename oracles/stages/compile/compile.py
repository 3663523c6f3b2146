"""`compile`: torch.compile."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from typing import Any

import torch

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.stages import source
from torchtrip.oracles.stages.source import lines
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Aspect, Stage

_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def _code(capture: Capture) -> str:
    options = dict(capture.options)
    module, _, function = options.get("backend", "").rpartition(".")
    if module:
        del options["backend"]
    backend = ", backend=backend" * bool(module)
    return lines(
        module and f"from {module} import {function} as backend",
        f"model = torch.compile(model{backend}{source.keywords(**options)})",
    )


def _runner_code(capture: Capture) -> str:
    """The compiled module's own names for the buffers have a prefix."""
    if not source.has_buffers(capture):
        return ""
    return lines(
        "compiled = model",
        "model = lambda *args, **kwargs: compiled(*args, **kwargs)",
        "model.named_buffers = compiled._orig_mod.named_buffers",
    )


def _probe(options: Mapping[str, Any]) -> str | None:
    backend = options.get("backend", "inductor")
    if "." in backend:
        try:
            found = pkgutil.resolve_name(":".join(backend.rsplit(".", 1)))
        except Exception as error:
            return f"the backend {backend} does not import: {error}. Install its package, or set PYTHONPATH."
        return None if callable(found) else f"the backend {backend} is not a function"
    if backend not in (known := torch.compiler.list_backends(exclude_tags=())):
        return f"torch has no backend {backend!r}. Install it, or name one of {', '.join(known)}."
    if backend != "inductor":
        return "the option mode is only for the backend inductor" if "mode" in options else None
    return compat_export.why_no_compiler()


STAGE = Stage(
    "compile",
    MODULE,
    "compiled",
    options={"backend": str, "dynamic": bool, "fullgraph": bool, "mode": _MODES},
    code=_code,
    runner_code=_runner_code,
    probe_options=_probe,
    other_packages=("setuptools",),
    imports=("torch._dynamo",),
    settings=compat_export.inductor_in_this_process,
    loses=frozenset({Aspect.ALIASING, Aspect.EXCEPTIONS}),
    cost="slow",
    tags=("dynamo", "foreign"),
)
