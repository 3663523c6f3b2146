"""Makes a converted model show the tensors that it computes on the way to its result."""

from __future__ import annotations

import ast
import copy
import importlib
import os
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compat import saved
from torchtrip.oracles.eager import trees
from torchtrip.oracles.run.artifacts import fitting
from torchtrip.oracles.run.artifacts import onnx as onnx_file
from torchtrip.oracles.types.capture import Capture


@dataclass(frozen=True)
class Intermediate:
    tensor: torch.Tensor
    # The converter's names for the module that makes it, and for those that read it. Empty if it has none.
    made_in: str = ""
    read_in: tuple[str, ...] = ()


# What the last call computed.
Seen = list[Intermediate]


def showing(capture: Capture, seen: Seen) -> Callable[..., Any] | None:
    """The converted model, made to fill `seen` at each call. None for a format with no graph to look at."""
    last, artifact = capture.stages[-1], capture.artifacts[-1]
    file, names = capture.notes.get(fitting.FILE), dict(capture.names)
    if isinstance(artifact, torch.export.ExportedProgram):
        artifact = _exported(artifact, seen)
    elif last.gives == "onnx":
        artifact = names["session"] = _onnx(file or artifact, seen)
    elif last.gives == "torchscript" or (file and last.gives == "lite"):
        artifact = _torchscript(torch.jit.load(file) if last.gives == "lite" else artifact, seen)
    else:
        return None
    if not last.apply:
        artifact = capture.run(capture.runner_source(), {**names, "model": artifact})
    return last.runner(artifact, capture)


def _exported(program: Any, seen: Seen) -> Any:
    module = program.module()

    def scope(node: Any) -> str:
        stack = list((node.meta.get("nn_module_stack") or {}).values())
        return str(stack[-1][0]) if stack else ""

    def record(value: Any, made_in: str, read_in: tuple[str, ...]) -> None:
        seen.extend(Intermediate(x.detach().clone(), made_in, read_in) for x in trees.tensors(value))

    for node in [node for node in module.graph.nodes if node.op == "call_function"]:
        facts = node, scope(node), tuple(map(scope, node.users))
        with module.graph.inserting_after(node):
            module.graph.call_function(record, facts)
    module.recompile()
    module.register_forward_pre_hook(lambda module, args: seen.clear())
    stand_in = copy.copy(program)
    stand_in.module = lambda: module
    return stand_in


def _onnx(source: str | bytes, seen: Seen) -> Any:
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
        scope = _onnx_scope(node)
        made_in.update(dict.fromkeys(filter(None, node.output), scope) if node.op_type != "Constant" else {})
        for name in node.input:
            read_in.setdefault(name, []).append(scope)
    names = [output.name for output in model.graph.output]
    count, names = len(names), names + [name for name in made_in if name not in names]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[count:])
    session = onnx_file.session(model.SerializeToString(), options)

    def run(wanted: None, feed: dict[str, Any]) -> Any:
        results = session.run(None, feed)
        seen[:] = [
            Intermediate(torch.from_numpy(value), made_in.get(name, ""), tuple(read_in.get(name, ())))
            for name, value in zip(names, results, strict=True)
            if hasattr(value, "dtype") and value.dtype.kind in "biuf"
        ]
        return results[:count]

    outputs = session.get_outputs()[:count]
    return types.SimpleNamespace(get_inputs=session.get_inputs, get_outputs=lambda: outputs, run=run)


def _onnx_scope(node: Any) -> str:
    """The exporter notes the modules and then the operator. The legacy one names a node "/a/b/Add"."""
    for entry in getattr(node, "metadata_props", ()):
        if entry.key == "pkg.torch.onnx.name_scopes":
            return str(["", *ast.literal_eval(entry.value)][-2])
    return str(node.name.rpartition("/")[0].strip("/").replace("/", "."))


def _torchscript(module: Any, seen: Seen) -> Any:
    function, scopes = saved.returning_every_tensor(module)
    declared = module.forward.schema.arguments[1:]

    def call(*args: Any, **kwargs: Any) -> Any:
        rest = (kwargs.get(argument.name, argument.default_value) for argument in declared[len(args) :])
        result, *tensors = function(*args, *rest)
        pairs = zip(tensors, scopes, strict=True)
        seen[:] = [Intermediate(x.detach().to_dense(), made, tuple(read)) for x, (made, read) in pairs]
        return result

    vars(call)["forward"] = module.forward
    return call
