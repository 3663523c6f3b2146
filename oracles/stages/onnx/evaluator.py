"""ONNX's own reference evaluator, behind the interface of an onnxruntime session."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
from typing import Any
from unittest import mock

# Its number in ONNX.
_BFLOAT16 = 16


def in_place_of_the_runtime() -> contextlib.AbstractContextManager[Any]:
    return mock.patch.object(importlib.import_module("onnxruntime"), "InferenceSession", _Session)


class _Session:
    def __init__(self, data: bytes, *_: Any, **__: Any) -> None:
        self._model = importlib.import_module("onnx").load_from_string(data)
        reference = importlib.import_module("onnx.reference")
        self._evaluator = reference.ReferenceEvaluator(self._model, new_ops=[_sigmoid_by_tanh()])

    def get_inputs(self) -> list[Any]:
        constants = {constant.name for constant in self._model.graph.initializer}
        return [node for node in self._model.graph.input if node.name not in constants]

    def run(self, names: Any, feed: dict[str, Any]) -> Any:
        return self._evaluator.run(names, feed)

    def run_with_ort_values(self, names: Any, feed: dict[str, Any]) -> list[Any]:
        return [_to_runtime(y) for y in self.run(names, {name: _to_numpy(x) for name, x in feed.items()})]


def _to_numpy(value: Any) -> Any:
    if value.element_type() != _BFLOAT16:
        return value.numpy()
    dtype = importlib.import_module("onnx.helper").tensor_dtype_to_np_dtype(_BFLOAT16)
    array = importlib.import_module("numpy").empty(value.shape(), dtype)
    ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array


def _to_runtime(result: Any) -> Any:
    values = importlib.import_module("onnxruntime").OrtValue
    array = importlib.import_module("numpy").array(result, order="C")
    if array.dtype.name != "bfloat16":
        return values.ortvalue_from_numpy(array)
    return values.ortvalue_from_numpy_with_onnx_type(array.view("int16"), _BFLOAT16)


def _sigmoid_by_tanh() -> type:
    """As runtimes compute it, to an ulp of 1. A file that takes the logarithm of that is itself at fault."""

    def run(self: Any, x: Any) -> tuple[Any]:
        return (((1 + importlib.import_module("numpy").tanh(x / 2)) / 2).astype(x.dtype),)

    return type("Sigmoid", (importlib.import_module("onnx.reference.op_run").OpRun,), {"_run": run})
