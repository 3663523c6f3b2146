"""Runs an ONNX model on onnxruntime, with torch tensors in and out."""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from torchtrip.oracles.types.stage import Unloadable

_BFLOAT16 = 16  # in onnx.TensorProto.DataType
_FATAL_ONLY = 4


def load(data: bytes) -> Callable[[Sequence[torch.Tensor], Sequence[str] | None], list[torch.Tensor]]:
    """A function of the input tensors and, where the file may have dropped some, their names."""
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    try:
        session = runtime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise Unloadable from error
    wanted = [node.name for node in session.get_inputs()]

    def run(tensors: Sequence[torch.Tensor], names: Sequence[str] | None) -> list[torch.Tensor]:
        # The runtime's values borrow this memory.
        given = dict(zip(wanted if names is None else names, map(_dense, tensors), strict=True))
        feed = {name: _to_runtime(given[name], runtime) for name in wanted}
        return [tensor for value in session.run_with_ort_values(None, feed) for tensor in _to_torch(value)]

    return run


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    """ONNX has no strides, and the exporters spell a complex number as a pair."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    pairs = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return pairs.clone(memory_format=torch.contiguous_format)


def _to_runtime(tensor: torch.Tensor, runtime: Any) -> Any:
    if tensor.dtype == torch.bfloat16:
        return runtime.OrtValue.ortvalue_from_numpy_with_onnx_type(
            tensor.view(torch.int16).numpy(), _BFLOAT16
        )
    return runtime.OrtValue.ortvalue_from_numpy(tensor.numpy())


def _to_torch(value: Any) -> list[torch.Tensor]:
    if value.data_type() != "tensor(bfloat16)":
        return [torch.from_numpy(value.numpy().copy())] if value.is_tensor() else []
    # numpy has no such type.
    tensor = torch.empty(value.shape(), dtype=torch.bfloat16)
    if tensor.numel():
        ctypes.memmove(tensor.data_ptr(), value.data_ptr(), tensor.nbytes)
    return [tensor]
