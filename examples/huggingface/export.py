"""Stands for your build: writes dinov2.onnx, and dinov2.int8.onnx with quantized weights."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnx
import torch
from dinov2_small import get_calls, get_model
from onnxruntime.quantization import QuantType, quantize_dynamic

(_, inputs), outputs = get_calls()[0], ["last_hidden_state", "pooler_output"]
shapes = {"pixel_values": {0: torch.export.Dim("batch")}}
torch.onnx.export(get_model(), (), "dinov2.onnx", kwargs=inputs, dynamic_shapes=shapes, output_names=outputs)
exported = onnx.load("dinov2.onnx")
# The quantizer transposes weights, and then trips over the exporter's notes of their shapes.
exported.graph.ClearField("value_info")
# Signed weights saturate on x86 CPUs that lack VNNI.
quantize_dynamic(exported, "dinov2.int8.onnx", ["MatMul"], weight_type=QuantType.QUInt8)
