"""A saved ONNX file, on onnxruntime. It is loaded by its path, so its weights may be in files beside it."""

from __future__ import annotations

import ctypes
import importlib
import re
from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.run.artifacts import fitting
from torchtrip.oracles.stages.onnx import family
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Aspect, Stage

_DTYPES = {"float": "float32", "double": "float64"}
# The number of bfloat16 in ONNX. NumPy has none, so those go in and out as raw memory.
_BFLOAT16 = 16


def stage(file: str) -> Stage:
    return fitting.stage(
        file,
        "onnx",
        lambda capture: session(file),
        loses=Aspect,
        runner=_runner,
        packages=("onnxruntime",),
        setup_code=family.SETUP,
        probe=lambda: compat_export.why_not_importable("onnxruntime"),
        rules=(family.NO_KERNEL,),
    )


def session(model: str | bytes, options: Any = None) -> Any:
    runtime = importlib.import_module("onnxruntime")
    options = options or runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _slot(node: Any) -> fitting.Slot:
    element = re.fullmatch(r"tensor\((\w+)\)", node.type)
    dtype = getattr(torch, _DTYPES.get(element[1], element[1]), None) if element else None
    # A tensor of unknown rank has the shape of one with no dimension.
    shape = tuple(size if isinstance(size, int) and size >= 0 else None for size in node.shape or ())
    return fitting.Slot(node.name, dtype, shape or None)


def _runner(loaded: Any, capture: Capture) -> Callable[..., Any]:
    slots = list(map(_slot, loaded.get_inputs()))
    inputs = fitting.Inputs(capture, slots)
    names = [node.name for node in loaded.get_outputs()]
    has_bfloat16 = any("bfloat16" in node.type for node in (*loaded.get_inputs(), *loaded.get_outputs()))

    def call(*args: Any, **kwargs: Any) -> dict[str, Any]:
        values = inputs.values(Call(args, kwargs))
        feed = {slots[at].name: value.detach().contiguous() for at, value in values.items()}
        if has_bfloat16:
            results = loaded.run_with_ort_values(None, {name: _to_runtime(x) for name, x in feed.items()})
            return dict(zip(names, map(_to_torch, results), strict=True))
        return dict(
            zip(names, loaded.run(None, {name: x.numpy(force=True) for name, x in feed.items()}), strict=True)
        )

    return call


def _to_runtime(tensor: torch.Tensor) -> Any:
    value = importlib.import_module("onnxruntime").OrtValue
    if tensor.dtype != torch.bfloat16:
        return value.ortvalue_from_numpy(tensor.numpy())
    return value.ortvalue_from_numpy_with_onnx_type(tensor.view(torch.int16).numpy(), _BFLOAT16)


def _to_torch(value: Any) -> torch.Tensor:
    if value.data_type() != "tensor(bfloat16)":
        return torch.tensor(value.numpy())
    tensor = torch.empty(value.shape(), dtype=torch.bfloat16)
    ctypes.memmove(tensor.data_ptr(), value.data_ptr(), tensor.nbytes)
    return tensor
