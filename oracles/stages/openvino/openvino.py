"""`openvino`: an exported program, converted by OpenVINO and run on its CPU plug-in."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtrip.oracles.eager import trees
from torchtrip.oracles.stages.flat import flat_stage
from torchtrip.oracles.stages.openvino import SETUP
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.stage import Rule

_NO_TRANSLATION = Rule(
    "openvino-no-translation",
    "OpenVINO has no translation of this operator, or of these arguments, and says so",
    r"No conversion rule found for operations"
    r"|\[PyTorch Frontend\] [^\n]*(not support|doesn't (allow|support)|[Uu]nsupported)",
)
_FLOAT64 = Rule("openvino-float64", "OpenVINO's CPU plug-in computes float64 in float32")
_INT64 = Rule(
    "openvino-int64", "OpenVINO's CPU plug-in computes int64 in int32, which cannot hold this input"
)
_COMPLEX = Rule("openvino-complex", "OpenVINO has no complex type for an input or an output")
# Left to itself it computes in bfloat16 where the CPU has that.
_CONVERTING = """import openvino
names = model.graph_signature.user_inputs
settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
model = openvino.compile_model(openvino.convert_model(model), "CPU", settings)
used = {name for port in model.inputs for name in port.names}  # it drops the other inputs"""
_CALLING = "runtime({name: x for name, x in zip(names, inputs) if name in used}).to_tuple()"
# The lines of an error that say only where it was raised, or what followed from it.
_WHERE = re.compile(
    r"(Check '.*' failed at|Exception from) src/|FrontEnd API failed|Model wasn't fully|Exception happened"
    r"|While validating node|Details:|Summary:|-- (?!No conversion rule)"
    r"|\w+ constant cannot be converted|This is OpenVINO internal type"
)


@contextlib.contextmanager
def _watch(capture: Capture, phase: Phase) -> Iterator[None]:
    if phase is Phase.CONVERT and len(capture.artifacts) == capture.position + 1:
        _refuse_dtypes(capture.artifacts[-1])
    try:
        yield
    except Exception as error:
        reason = next((line for line in str(error).splitlines() if line and not _WHERE.match(line)), "")
        if not (reason and _WHERE.match(str(error))):
            raise
        # Every error starts alike. The last line is the one by which a reproducer's error is known.
        raise RuntimeError(f"{reason}\n{error}\n{error_text.describe(error).headline}") from None


def _refuse_dtypes(program: torch.export.ExportedProgram) -> None:
    signature = program.graph_signature
    for node in program.graph.nodes:
        for tensor in trees.tensors(node.meta.get("val")):
            if tensor.dtype in (torch.float64, torch.complex128):
                raise _FLOAT64.refusal()
            if tensor.is_complex() and node.name in (*signature.user_inputs, *signature.user_outputs):
                raise _COMPLEX.refusal()


def _refusing_wide_integers(model: Callable[..., Any], capture: Capture) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if any(x.dtype == torch.int64 and (x.int() != x).any() for x in trees.tensors((args, kwargs))):
            raise _INT64.refusal()
        return model(*args, **kwargs)

    return call


STAGE = flat_stage(
    "openvino",
    code=_CONVERTING,
    call=_CALLING,
    arrays=True,
    rules=(_NO_TRANSLATION, _FLOAT64, _INT64, _COMPLEX),
    packages="openvino",
    setup_code=SETUP,
    imports="openvino",
    watch=_watch,
    runner=_refusing_wide_integers,
    tags=("foreign", "portable", "stateless", "float32"),
    avoid=("opinfo", "complex"),
    own_cases=True,
    groups={"export-all": "export+openvino"},
)
