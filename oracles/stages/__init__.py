"""The table of stages: ours, and those that other packages add through the `torchtrip.stages` entry point."""

from __future__ import annotations

import functools
import importlib.metadata

from torchtrip.oracles.stages.compile import compile
from torchtrip.oracles.stages.executorch import executorch
from torchtrip.oracles.stages.export import export
from torchtrip.oracles.stages.onnx import onnx
from torchtrip.oracles.stages.torchscript import freeze, lite, script, trace
from torchtrip.oracles.stages.xla import xla
from torchtrip.oracles.types.stage import Stage

ENTRY_POINT = "torchtrip.stages"
_MODULES = (trace, script, freeze, lite, xla, export, onnx, executorch, compile)


@functools.cache
def all_stages() -> tuple[Stage, ...]:
    ours = [stage for module in _MODULES for stage in module.STAGES]
    return (*ours, *map(_load_plugin, importlib.metadata.entry_points(group=ENTRY_POINT)))


def _load_plugin(entry: importlib.metadata.EntryPoint) -> Stage:
    """A broken plug-in becomes an unavailable stage, and leaves the others working."""
    try:
        stage = entry.load()
        if isinstance(stage, Stage):
            return stage
        problem = f"{entry.value} is not a torchtrip.Stage"
    except Exception as error:
        problem = f"importing {entry.value} raised {type(error).__name__}: {error}"
    return Stage(entry.name, "module", "nothing", lambda model, capture: model, probe=lambda: problem)


@functools.cache
def why_unavailable(stage: Stage) -> str | None:
    return stage.probe()
