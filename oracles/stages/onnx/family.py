"""What the two ONNX stages share: the code that runs a file on onnxruntime."""

from __future__ import annotations

import contextlib
import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from torchtrip.oracles.eager import trees
from torchtrip.oracles.stages import flat, source
from torchtrip.oracles.stages.onnx import SETUP, evaluator, sessions
from torchtrip.oracles.stages.onnx.undefined import UNDEFINED
from torchtrip.oracles.stages.source import lines
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.experiment import Context, Experiment
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.stage import Aspect, Rule, Stage

LEVELS = {"none": "DISABLE_ALL", "basic": "ENABLE_BASIC", "extended": "ENABLE_EXTENDED", "all": "ENABLE_ALL"}
_MALFORMED = re.compile(r"INVALID_(ARGUMENT|GRAPH)|InferenceError|Type Error")

NO_KERNEL = Rule(
    "onnxruntime-no-kernel",
    "the file is valid, but onnxruntime has no CPU kernel for this operator and dtype",
    r"NOT_IMPLEMENTED : (Could not find an implementation|Failed to find kernel) for"
    r"|CPU execution provider: \w+ data type is not supported with",
)


OPSET = Rule(
    "onnx-opset", "the exporter cannot write this model in the opset that was asked for, and keeps another"
)

# NumPy has no bfloat16, so those go in and out as raw memory. 16 is its number in ONNX.
BFLOAT16 = """import ctypes
def to_runtime(x):
    if x.dtype != torch.bfloat16:
        return onnxruntime.OrtValue.ortvalue_from_numpy(x.numpy())
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(x.view(torch.int16).numpy(), 16)
def to_torch(y):
    if y.data_type() != "tensor(bfloat16)":
        return torch.tensor(y.numpy())
    x = torch.empty(y.shape(), dtype=torch.bfloat16)
    ctypes.memmove(x.data_ptr(), y.data_ptr(), x.nbytes)
    return x"""


def stage(name: str, takes: str, options: Mapping[str, Any], rules: Sequence[Rule], **fields: Any) -> Stage:
    return Stage(
        name,
        takes,
        "onnx",
        options={"opset": int, **options, "level": tuple(LEVELS)},
        setup_code=SETUP,
        load_code=_loading,
        runner=_on_the_providers,
        rules=(NO_KERNEL, OPSET, *rules),
        loses=frozenset(Aspect),
        undefined=UNDEFINED,
        checks_inputs=True,
        other_packages=("onnx",),
        graph=_graph,
        intermediates=sessions.showing_intermediates,
        **fields,
    )


def _loading(capture: Capture) -> str:
    level = LEVELS.get(capture.options.get("level", ""))
    return sessions.code(
        capture,
        level and f"options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_{level}",
    )


def _on_the_providers(model: Any, capture: Capture) -> Any:
    sessions.require_providers(capture.names["session"], capture)
    return model


def running(capture: Capture, *feeding: str) -> str:
    """`feeding` makes `feed` from the list `inputs`."""
    given = [x for call in capture.calls for x in trees.tensors((call.args, call.kwargs))]
    returned = [node for node in source.example_output(capture) if isinstance(node, torch.Tensor)]
    has_bfloat16 = any(x.dtype == torch.bfloat16 for x in (*given, *returned))
    # ONNX has no complex numbers, and the exporters write each as a pair.
    pairs = {position: x.dim() for position, x in enumerate(returned) if x.is_complex()}
    runner = flat.runner(
        capture,
        any(x.is_complex() for x in given)
        and "inputs = [torch.view_as_real(x) if x.is_complex() else x for x in inputs]",
        *feeding,
        "outputs = session.run_with_ort_values(None, {name: to_runtime(x) for name, x in feed.items()})"
        if has_bfloat16
        else "outputs = session.run(None, {name: x.numpy() for name, x in feed.items()})",
        pairs and f"outputs = [{'to_torch' if has_bfloat16 else 'torch.tensor'}(y) for y in outputs]",
        f"is_pair = lambda n, y: n in {pairs} and y.is_floating_point() and y.shape[{pairs}[n] :] == (2,)\n"
        "return [torch.complex(*y.unbind(-1)) if is_pair(n, y) else y for n, y in enumerate(outputs)]"
        if pairs
        else f"return [{'to_torch' if has_bfloat16 else 'torch.tensor'}(y) for y in outputs]",
    )
    return lines(has_bfloat16 and BFLOAT16, runner)


def in_the_runtime(fails: Experiment) -> Iterator[str]:
    """For a file that is right with onnxruntime's optimizer off: the first level that breaks it."""
    yield "onnxruntime optimizer"
    yield from next(([level] for level in list(LEVELS)[1:] if fails(level=level)), [])


def in_the_file(fails: Experiment, raised: Sequence[str], **options: Any) -> str:
    """With every optimizer off, ONNX's own evaluator tells a wrong file from a wrong kernel."""
    # The evaluator checks few of the specification's demands on shapes and types. onnxruntime does.
    if any(map(_MALFORMED.search, raised)):
        return "translation"
    with evaluator.in_place_of_the_runtime():
        return "onnxruntime kernel" if fails(level="none", **options) is False else "translation"


def errors(fails: Experiment, context: Context | None = None, **options: Any) -> list[str]:
    """What the stage raises with onnxruntime's optimizer off."""
    raised = []

    @contextlib.contextmanager
    def watch(capture: Capture, phase: Phase) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raised.append(str(error))
            raise

    fails(context, stage={"watch": watch}, level="none", **options)
    return raised


def require_opset(capture: Capture) -> None:
    """The exporter only logs that it could not convert, which would pass an opset that was never tested."""
    if (wanted := capture.options.get("opset")) is not None:
        written = [entry.version for entry in parse(capture.names["model"]).opset_import if not entry.domain]
        if written and written != [wanted]:
            raise OPSET.refusal(f"the file has opset {written[0]}")


def parse(data: bytes) -> Any:
    return importlib.import_module("onnx").load_from_string(data)


def _graph(data: bytes) -> str:
    return str(importlib.import_module("onnx.printer").to_text(parse(data)))
