"""The two ONNX exporters, on onnxruntime."""

from torchtrip.oracles.types.backend import (
    EXPORT,
    REWRITTEN,
    Backend,
    Component,
    Form,
    OperatorList,
    Package,
    Profile,
    SavedFormat,
    Sweep,
)

# onnxruntime reports to its makers unless this is set before it starts.
SETUP = 'import os\nos.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")'

_SCRIPT, _RUNTIME = "microsoft/onnxscript", "microsoft/onnxruntime"
_RUNTIME_FORM = Form(
    "Describe the issue",
    advice="Use the General form, and add your system's version.",
    answers=(
        ("Platform and architecture", "{platform}"),
        ("ONNX Runtime Installation", "Released Package"),
        ("ONNX Runtime Version or Commit ID", "{onnxruntime}"),
        ("ONNX Runtime API", "Python"),
        ("Execution Provider", "Default CPU"),
    ),
)
_TRANSLATED = OperatorList("onnxscript", "function_libs/torch_lib/ops/*.py", r'"aten::(\w+)')
_EXPORTER = Package(
    "ONNX export",
    (
        "torch/onnx/_internal/exporter",
        *(f"onnxscript/{part}" for part in ("function_libs/torch_lib", "optimizer", "rewriter")),
    ),
)

BACKEND = Backend(
    modules=("onnx", "onnx_legacy"),
    components={
        ("onnx",): Component("ONNX export"),
        ("onnx", "translation"): Component("ONNX export", _SCRIPT, Form()),
        ("onnx", "onnxscript optimizer"): Component("onnxscript's optimizer", _SCRIPT, Form()),
        ("onnx", "onnxruntime optimizer"): Component("ONNX Runtime's optimizer", _RUNTIME, _RUNTIME_FORM),
        ("onnx", "onnxruntime kernel"): Component("ONNX Runtime", _RUNTIME, _RUNTIME_FORM),
        ("onnx-legacy",): Component("ONNX export (dynamo=False)", is_maintained=False),
    },
    profiles={
        "onnx": Profile(
            favour=REWRITTEN,
            # onnxruntime takes these for only some operators.
            rare=("double", "bfloat16", "small-integers", "complex", "empty"),
            sweep=Sweep(seconds=0.4, operators=_TRANSLATED),
            rewrites=f"{__name__}.rewrites:default_rules",
        ),
        "onnx-legacy": Profile(ends_sweep=True),
    },
    setup_of_packages={"onnxruntime": SETUP},
    saved_formats={"saved:stage": SavedFormat((".onnx", ".ort"))},
    former_blame={("onnx", "onnxruntime kernel"): "translation"},
    covers={"onnx": (EXPORT, _EXPORTER)},
    order=5,
)
