"""Stands for your build: writes model.onnx, and model.int8.onnx with quantized weights."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnx
import torch
from model import get_inputs, get_model
from onnxruntime.quantization import QuantType, quantize_dynamic

batch = torch.export.Dim("batch")
torch.onnx.export(
    get_model().eval(), tuple(get_inputs()), "model.onnx", dynamo=True, dynamic_shapes=[{0: batch}]
)
exported = onnx.load("model.onnx")
# The quantizer transposes weights, and then trips over the exporter's notes of their shapes.
exported.graph.ClearField("value_info")
# Signed weights saturate on x86 CPUs that lack VNNI.
quantize_dynamic(exported, "model.int8.onnx", weight_type=QuantType.QUInt8)
