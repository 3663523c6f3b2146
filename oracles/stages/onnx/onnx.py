"""`onnx`, which starts from an export, and `onnx-legacy`, which traces. onnxruntime runs both."""

from __future__ import annotations

import importlib
import io
from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.compare import differences
from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.eager import observe, trees
from torchtrip.oracles.stages import capturing
from torchtrip.oracles.stages.export import dynamic, guards
from torchtrip.oracles.stages.export.export import EXPORTED, NO_TENSOR_OUTPUT
from torchtrip.oracles.stages.onnx import onnx_runtime
from torchtrip.oracles.stages.torchscript import trace
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Aspect, Capture, Rule, Stage, Unsupported

NO_KERNEL = Rule(
    "onnxruntime-no-kernel",
    "the file is valid, but onnxruntime has no CPU kernel for this operator and dtype",
    r"NOT_IMPLEMENTED : (Could not find an implementation|Failed to find kernel) for",
)
LEGACY_STATE = Rule(
    "onnx-legacy-state",
    "exporting runs the model, so the file holds the buffers as that run left them, and never updates them",
)
_RULES = (
    NO_KERNEL,
    Rule(
        "onnx-no-translation",
        "the exporter has no ONNX translation of this operator",
        r"DispatchError: No ONNX function found for",
    ),
)
_LEGACY_RULES = (
    NO_KERNEL,
    NO_TENSOR_OUTPUT,
    LEGACY_STATE,
    trace.SPECIALIZED,
    trace.GRAD_CONSTANT,
    trace.CONTROL_FLOW_OPERATOR,
    Rule(
        "onnx-legacy-complex",
        "the legacy exporter has no complex numbers",
        r"ScalarType Complex\w+ is an unexpected tensor scalar type|Unknown number type: complex",
    ),
    Rule(
        "onnx-legacy-no-translation",
        "the legacy exporter has no ONNX translation of this operator, or of these arguments",
        r"^UnsupportedOperatorError: |Unsupported: ONNX export of |ONNX export does NOT support ",
    ),
)


def _translate(program: Any, capture: Capture) -> bytes:
    translated = importlib.import_module("torch.onnx").export(program, dynamo=True, verbose=False)
    return bytes(translated.model_proto.SerializeToString())


def _runner(data: bytes, capture: Capture) -> Callable[..., Any]:
    run = onnx_runtime.load(data)
    return guards.guarded(
        lambda *args, **kwargs: _as_eager(run(_inputs(args, kwargs), None), capture), capture
    )


def _inputs(args: Any, kwargs: Any) -> list[torch.Tensor]:
    return [leaf for leaf in compat_export.leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]


def _as_eager(outputs: list[torch.Tensor], capture: Capture) -> list[torch.Tensor]:
    """Join the pairs that stand for complex numbers."""
    eager = [node for node in capturing.example_output(capture) if isinstance(node, torch.Tensor)]
    for position, (given, wanted) in enumerate(zip(outputs, eager, strict=False)):
        if wanted.is_complex() and given.is_floating_point() and given.shape[wanted.dim() :] == (2,):
            outputs[position] = torch.view_as_complex(given)
    return outputs


class _TensorsOnly(torch.nn.Module):
    """The legacy exporter turns Python values into tensors, even defaults. This keeps them from it."""

    def __init__(self, model: torch.nn.Module, args: Any, kwargs: Any) -> None:
        super().__init__()
        self.model, self.training = model, model.training
        self.call = args, kwargs

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = iter(tensors)
        args, kwargs = compat_export.map_leaves(
            lambda leaf: next(given) if isinstance(leaf, torch.Tensor) else leaf, self.call
        )
        return tuple(trees.tensors(self.model(*args, **kwargs)))


def _names(count: int) -> list[str]:
    return [f"input_{position}" for position in range(count)]


def _trace_to_onnx(model: torch.nn.Module, capture: Capture) -> bytes:
    output = capturing.example_output(capture)
    if output and not any(isinstance(node, torch.Tensor) for node in output):
        raise Unsupported(NO_TENSOR_OUTPUT)
    example = capture.example()
    tensors = _inputs(example.args, example.kwargs)
    names = _names(len(tensors))
    dims = dynamic.dims_by_tensor(capture.case, model, capture.example_index)
    file = io.BytesIO()
    before = {key: observe.snapshot(buffer) for key, buffer in observe.buffers(model).items()}
    compat_export.export_legacy_onnx(
        _TensorsOnly(model, example.args, example.kwargs),
        tuple(tensors),
        file,
        input_names=names,
        dynamic_axes={name: found for name, found in zip(names, dims, strict=False) if found},
        training=importlib.import_module("torch.onnx").TrainingMode.PRESERVE,
        # Folding takes the parameters to be constant.
        do_constant_folding=not model.training,
    )
    for changed in differences.node_differences("state", before, observe.buffers(model)):
        raise Unsupported(LEGACY_STATE, changed.key)
    return file.getvalue()


def _legacy_runner(data: bytes, capture: Capture) -> Callable[..., Any]:
    run = onnx_runtime.load(data)
    order = list(capture.example().kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        tensors = _inputs(args, [kwargs[name] for name in order if name in kwargs])
        return _as_eager(run(tensors, _names(len(tensors))), capture)

    return call


def _graph(data: bytes) -> str:
    onnx = importlib.import_module("onnx")
    return str(importlib.import_module("onnx.printer").to_text(onnx.load_from_string(data)))


def _fingerprint(data: bytes) -> str:
    graph = importlib.import_module("onnx").load_from_string(data).graph
    for node in graph.node:
        node.ClearField("doc_string")
    return "".join(map(str, (*graph.input, *graph.node, *graph.initializer)))


_SESSION_CODE = """import onnxruntime
from torch.utils._pytree import tree_leaves
session = onnxruntime.InferenceSession(data)
def model(*args, **kwargs):
    inputs = [x.detach().numpy() for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)]
    outputs = session.run(None, {node.name: x for node, x in zip(session.get_inputs(), inputs)})
    return [torch.from_numpy(y) for y in outputs]"""
_LEGACY_CODE = """import inspect, io
import torch.onnx.utils
file, signature = io.BytesIO(), inspect.signature(model.forward)
names = list(signature.bind(*args, **kwargs).arguments)
if dynamic_shapes:
    axes = {name: list(dims) for name, dims in dynamic_shapes.items() if dims}
    torch.onnx.utils.export(model, (*args, kwargs), file, input_names=names, dynamic_axes=axes)
else:
    torch.onnx.utils.export(model, (*args, kwargs), file, input_names=names)"""
# This exporter drops the inputs that the model does not use.
_LEGACY_SESSION_CODE = """import onnxruntime
session = onnxruntime.InferenceSession(file.getvalue())
def model(*args, **kwargs):
    inputs = signature.bind(*args, **kwargs).arguments
    feed = {node.name: torch.as_tensor(inputs[node.name]).detach().numpy() for node in session.get_inputs()}
    return [torch.from_numpy(y) for y in session.run(None, feed)]"""

STAGES = (
    Stage(
        "onnx",
        EXPORTED,
        "onnx",
        _translate,
        _runner,
        probe=compat_export.why_no_onnx_from_export,
        rules=_RULES,
        loses=frozenset(Aspect),
        imports=("onnx", "onnxscript", "torch.onnx"),
        code="data = torch.onnx.export(model, dynamo=True, verbose=False).model_proto.SerializeToString()",
        runner_code=_SESSION_CODE,
        simpler=("decompose",),
        graph=_graph,
    ),
    Stage(
        "onnx-legacy",
        MODULE,
        "onnx",
        _trace_to_onnx,
        _legacy_runner,
        probe=lambda: compat_export.why_not_importable("onnx", "onnxruntime", extra="onnx"),
        rules=_LEGACY_RULES,
        loses=frozenset(Aspect),
        imports=("onnx", "torch.onnx"),
        code=_LEGACY_CODE,
        runner_code=_LEGACY_SESSION_CODE,
        simpler=("trace",),
        graph=_graph,
        fingerprint=_fingerprint,
        specialized=trace.SPECIALIZED,
    ),
)
