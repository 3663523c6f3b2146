"""`compile` and `aoti`. Each runs a C++ compiler, and takes seconds a case."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.stages.export import guards
from torchtrip.oracles.stages.export.export import DECOMPOSED, EXPORTED
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Aspect, Capture, Stage, Unloadable


def _compile(model: torch.nn.Module, capture: Capture) -> Any:
    return torch.compile(model)


def _compiled_runner(compiled: Any, capture: Capture) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        return compiled(*args, **kwargs)

    # The wrapper's own names for the buffers have a prefix.
    vars(run)["named_buffers"] = capture.artifacts[0].named_buffers
    return run


@dataclass(frozen=True)
class Package:
    data: bytes


def _package(program: Any, capture: Capture) -> Package:
    with tempfile.TemporaryDirectory(prefix="torchtrip-") as folder:
        path = os.path.join(folder, "model.pt2")
        compat_export.compile_aoti(program, path)
        with open(path, "rb") as file:
            return Package(file.read())


def _package_runner(package: Package, capture: Capture) -> Callable[..., Any]:
    with tempfile.TemporaryDirectory(prefix="torchtrip-") as folder:
        path = os.path.join(folder, "model.pt2")
        with open(path, "wb") as file:
            file.write(package.data)
        try:
            loaded = compat_export.load_aoti(path)
        except Exception as error:
            raise Unloadable from error
    return guards.guarded(loaded, capture)


STAGES = (
    Stage(
        "compile",
        MODULE,
        "compiled",
        _compile,
        _compiled_runner,
        probe=compat_export.why_no_compiler,
        loses=frozenset({Aspect.ALIASING, Aspect.EXCEPTIONS}),
        imports=("torch._dynamo",),
        settings=compat_export.inductor_in_this_process,
        code="model = torch.compile(model)",
    ),
    Stage(
        "aoti",
        EXPORTED,
        "aoti",
        _package,
        _package_runner,
        probe=compat_export.why_no_aoti,
        loses=DECOMPOSED,
        settings=compat_export.inductor_in_this_process,
        code="import torch._inductor\n"
        "model = torch._inductor.aoti_load_package(torch._inductor.aoti_compile_and_package(model))",
        simpler=("decompose",),
    ),
)
