"""The two ONNX exporters, on onnxruntime."""
