"""Sessions of onnxruntime that no reproducer shows: for a saved file, and for every tensor of a graph."""

from __future__ import annotations

import ast
import importlib
import os
import types
from typing import Any

import torch

from torchtrip.oracles.types.stage import Intermediate


def session(model: str | bytes, options: Any = None) -> Any:
    runtime = importlib.import_module("onnxruntime")
    options = options or runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def showing_intermediates(source: str | bytes, variables: dict[str, Any], seen: list[Intermediate]) -> Any:
    onnx, runtime = map(importlib.import_module, ("onnx", "onnxruntime"))
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if isinstance(source, str):
        model = onnx.load(source, load_external_data=False)
        folder = os.path.dirname(source)
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    else:
        model = onnx.load_from_string(source)
    made_in, read_in = {}, dict[str, list[str]]()
    for node in model.graph.node:
        scope = _scope(node)
        made_in.update(dict.fromkeys(filter(None, node.output), scope) if node.op_type != "Constant" else {})
        for name in node.input:
            read_in.setdefault(name, []).append(scope)
    names = [output.name for output in model.graph.output]
    count, names = len(names), names + [name for name in made_in if name not in names]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[count:])
    loaded = session(model.SerializeToString(), options)

    def run(wanted: None, feed: dict[str, Any]) -> Any:
        results = loaded.run(None, feed)
        seen[:] = [
            Intermediate(torch.from_numpy(value), made_in.get(name, ""), tuple(read_in.get(name, ())))
            for name, value in zip(names, results, strict=True)
            if hasattr(value, "dtype") and value.dtype.kind in "biuf"
        ]
        return results[:count]

    outputs = loaded.get_outputs()[:count]
    variables["session"] = types.SimpleNamespace(
        get_inputs=loaded.get_inputs, get_outputs=lambda: outputs, run=run
    )
    return variables["session"]


def _scope(node: Any) -> str:
    """The exporter notes the modules and then the operator. The legacy one names a node "/a/b/Add"."""
    for entry in getattr(node, "metadata_props", ()):
        if entry.key == "pkg.torch.onnx.name_scopes":
            return str(["", *ast.literal_eval(entry.value)][-2])
    return str(node.name.rpartition("/")[0].strip("/").replace("/", "."))
