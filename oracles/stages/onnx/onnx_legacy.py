"""`onnx-legacy`: the ONNX exporter that traces, run on onnxruntime."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator

import torch

from torchtrip.oracles.compare.differences import node_differences
from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.eager import observe
from torchtrip.oracles.stages import flat, source
from torchtrip.oracles.stages.export import dynamic
from torchtrip.oracles.stages.export.family import NO_TENSOR_OUTPUT
from torchtrip.oracles.stages.onnx import family, internals
from torchtrip.oracles.stages.source import lines
from torchtrip.oracles.stages.torchscript import trace
from torchtrip.oracles.types import words
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Rule

LEGACY_STATE = Rule(
    "onnx-legacy-state",
    "exporting runs the model, so the file holds the buffers as that run left them, and an output reads them",
)


_RULES = (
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


# It has no translation of these, and of most that only OpInfo knows.
_UNTRANSLATED = """
    opinfo addcdiv as_strided_copy bitwise_left_shift bitwise_right_shift bitwise_xor expm1 frac
    scatter_reduce select_scatter smooth_l1_loss take_along_dim trunc view_as_real SmoothL1Loss
    HuberLoss SoftMarginLoss RMSNorm count_nonzero slice_scatter rms_norm cond
"""
_SIGNATURES = ("defaults", "optional-inputs", "keywords", "keyword-only", "var-args", "var-kwargs")
# It drops the inputs that the model does not use.
_FEEDING = "feed = {node.name: inputs[names.index(node.name)] for node in session.get_inputs()}"


def _code(capture: Capture) -> str:
    if source.returns_no_tensor(capture):
        raise NO_TENSOR_OUTPUT.refusal()
    call, is_plain = capture.calls[capture.example_index], _is_plain(capture)
    count = sum(map(torch.is_tensor, compat_export.leaves((call.args, call.kwargs))))
    names = [f"input_{position}" for position in range(count)]
    axes = zip(names, dynamic.axes_by_tensor(capture), strict=False)
    chosen = source.keywords(
        dynamic_axes={name: list(found.sizes) for name, found in axes if found.sizes} or None,
        opset_version=capture.options.get("opset"),
        dynamo=False if internals.has_two_exporters() else None,
    )
    # Folding takes the parameters to be constant.
    if capture.case.training:
        chosen += ", training=torch.onnx.TrainingMode.PRESERVE, do_constant_folding=False"
    return lines(
        "import io",
        # This exporter turns Python values into tensors, even defaults. An outer module keeps them from it.
        not is_plain and flat.tensors_only("model", source.output_tensors(capture), ".train(model.training)"),
        f"file, names = io.BytesIO(), {names}",
        f"torch.onnx.export(model, {'args' if is_plain else 'inputs'}, file, input_names=names{chosen})",
        "model = file.getvalue()",
    )


def _is_plain(capture: Capture) -> bool:
    """Whether the model takes just tensors, all of them by position, and returns one."""
    call, output = capture.calls[capture.example_index], source.example_output(capture)
    parameters = inspect.signature(capture.artifacts[0].forward).parameters
    return len(call.args) == len(parameters) and len(output) == 1 and all(map(torch.is_tensor, call.args))


@contextlib.contextmanager
def _watch(capture: Capture, phase: Phase) -> Iterator[None]:
    model = capture.artifacts[0]
    held = observe.buffers(model) if phase is Phase.CONVERT else {}
    before = {key: observe.snapshot(buffer) for key, buffer in held.items()}
    yield
    for changed in node_differences("state", before, observe.buffers(model)):
        # The model is now in the state that the file holds.
        (run,) = observe.Observer(capture.case, gradients=False).observe(model, [capture.example_index])
        if run.error or any(
            node_differences("output", capture.eager[capture.example_index].output, run.output)
        ):
            raise LEGACY_STATE.refusal(words.place(changed.key))
        break


def _fingerprint(data: bytes) -> str:
    graph = family.parse(data).graph
    for node in graph.node:
        node.ClearField("doc_string")
    return "".join(map(str, (*graph.input, *graph.node, *graph.initializer)))


STAGE = family.stage(
    "onnx-legacy",
    MODULE,
    options={},
    rules=_RULES,
    code=_code,
    runner_code=lambda capture: family.running(capture, _FEEDING),
    watch=_watch,
    probe=lambda: compat_export.why_not_importable("onnxruntime"),
    packages="onnxruntime",
    imports=("onnx", "torch.onnx"),
    simpler="trace",
    fingerprint=_fingerprint,
    specialized=trace.SPECIALIZED,
    tags=("onnx", "traced", "foreign", "portable", "stateless", "few-operators", "float32"),
    avoid=(*_UNTRANSLATED.split(), *_SIGNATURES),
    groups={"export-all": "onnx-legacy"},
)
