"""A saved ONNX file, on onnxruntime. It is loaded by its path, so its weights may be in files beside it."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.stages import saved_file
from torchtrip.oracles.stages.onnx import SETUP, family, sessions
from torchtrip.oracles.stages.onnx.undefined import UNDEFINED
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.names import renamed
from torchtrip.oracles.types.stage import Aspect, Stage

_DTYPES = {"float": "float32", "double": "float64"}


def stage(file: str) -> Stage:
    def load(capture: Capture) -> Any:
        capture.run(sessions.code(capture), variables := {"model": file})
        capture.names["session"] = variables["session"]
        sessions.require_providers(variables["session"], capture)
        return variables["session"]

    return saved_file.stage(
        file,
        "onnx",
        load,
        loses=Aspect,
        undefined=UNDEFINED,
        runner=_runner,
        intermediates=sessions.showing_intermediates,
        packages=("onnxruntime",),
        setup_code=SETUP,
        probe=lambda: compat_export.why_not_importable("onnxruntime"),
        rules=(family.NO_KERNEL,),
    )


def _slot(node: Any) -> saved_file.Slot:
    element = re.fullmatch(r"tensor\((\w+)\)", node.type)
    dtype = getattr(torch, _DTYPES.get(element[1], element[1]), None) if element else None
    # A tensor of unknown rank has the shape of one with no dimension.
    shape = tuple(size if isinstance(size, int) and size >= 0 else None for size in node.shape or ())
    return saved_file.Slot(node.name, dtype, shape or None)


def _runner(loaded: Any, capture: Capture) -> Callable[..., Any]:
    meant = {node.name: renamed(node.name, capture.case.file_names) for node in loaded.get_inputs()}
    constants = {name: value for name, value in meant.items() if isinstance(value, torch.Tensor)}
    slots = [_slot(node) for node in loaded.get_inputs() if node.name not in constants]
    inputs = saved_file.Inputs(capture, slots)
    names = [node.name for node in loaded.get_outputs()]
    has_bfloat16 = any("bfloat16" in node.type for node in (*loaded.get_inputs(), *loaded.get_outputs()))
    convert: dict[str, Any] = {"torch": torch, "onnxruntime": importlib.import_module("onnxruntime")}
    exec(family.BFLOAT16, convert)

    def call(*args: Any, **kwargs: Any) -> dict[str, Any]:
        values = inputs.values(Call(args, kwargs))
        feed = {slots[at].name: value.detach().contiguous() for at, value in values.items()} | constants
        if has_bfloat16:
            results = loaded.run_with_ort_values(
                None, {name: convert["to_runtime"](x) for name, x in feed.items()}
            )
            return dict(zip(names, map(convert["to_torch"], results), strict=True))
        return dict(
            zip(names, loaded.run(None, {name: x.numpy(force=True) for name, x in feed.items()}), strict=True)
        )

    return call
