"""`quantize`: pt2e quantization to int8. The converted model, run eagerly, is then the reference.

`prepare` is its first half, which folds batch norms and adds observers, and must still equal float eager.
"""

from __future__ import annotations

from typing import Any

from torchtrip.oracles.stages.export import family
from torchtrip.oracles.stages.export.exporting import export_again
from torchtrip.oracles.stages.quantization import speed
from torchtrip.oracles.stages.source import keywords, lines
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Aspect, Rule, Stage

NOTHING_QUANTIZED = Rule("nothing-quantized", "the quantizer took none of the operators")
TRAINING = Rule("quantize-training", "post-training quantization is for models in eval mode")
_PT2E = "torchao.quantization.pt2e.quantize_pt2e"
_QUANTIZER = "executorch.backends.xnnpack.quantizer.xnnpack_quantizer"
# An observer returns its input. Left running, it would raise on values that nobody calibrates with.
_IDLE_OBSERVERS = """for name, observer in model.named_children():
    if name.startswith("activation_post_process"):
        observer.forward = lambda x: x"""
_FOLLOWERS = ("", "+save", "+xnnpack", "+aoti")


def _preparing(capture: Capture, *imported: str) -> str:
    if capture.case.training:
        raise TRAINING.refusal()
    config = keywords(is_per_channel=capture.options.get("per_channel")).removeprefix(", ")
    return lines(
        f"from {_QUANTIZER} import XNNPACKQuantizer, get_symmetric_quantization_config",
        f"from {_PT2E} import {', '.join((*imported, 'prepare_pt2e'))}",
        f"quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config({config}))",
        "model = prepare_pt2e(model.module(), quantizer)",
    )


def _code(capture: Capture) -> str:
    return lines(
        "import copy",
        _preparing(capture, "convert_pt2e"),
        "model(*args, **kwargs)" if capture.calls[capture.example_index].kwargs else "model(*args)",
        "model = convert_pt2e(model)",
        "eager = copy.deepcopy(model)",
        export_again(capture),
    )


def _share(program: Any, capture: Capture) -> tuple[int, int]:
    """An operator is quantized when what it reads has just been dequantized."""

    def is_bookkeeping(node: Any) -> bool:
        return str(node.target).startswith("quantized_decomposed.")

    operators = [
        node for node in program.graph.nodes if node.op == "call_function" and not is_bookkeeping(node)
    ]
    return sum(any(map(is_bookkeeping, node.all_input_nodes)) for node in operators), len(operators)


QUANTIZE = family.stage(
    "quantize",
    options={"per_channel": bool},
    code=_code,
    replaces_eager=True,
    exact_part="prepare",
    share=_share,
    savings=(speed.keep_quantizer_patterns,),
    idle=NOTHING_QUANTIZED,
    rules=TRAINING,
    loses=family.DECOMPOSED,
    packages=("torchao", "executorch"),
    imports=(_PT2E, _QUANTIZER),
    tags=("freeze", "portable", "stateless", "few-operators", "float32"),
    # An observer cannot calibrate on an infinity.
    avoid=("training", "special-values", "count_nonzero"),
    own_cases=True,
    # Most of what its paths can find is a bug of the stage that follows.
    weight=0.25,
    groups={"maintained": [f"export+quantize{follower}" for follower in _FOLLOWERS]},
)
PREPARE = Stage(
    "prepare",
    family.EXPORTED,
    "prepared",
    code=lambda capture: lines(_preparing(capture), _IDLE_OBSERVERS),
    rules=TRAINING,
    # Folding replaces a batch norm's buffers.
    loses={*QUANTIZE.loses, Aspect.STATE},
    graph=lambda module: str(module.graph),
    setup=QUANTIZE.setup,
    fuzzing=QUANTIZE.fuzzing,
)
