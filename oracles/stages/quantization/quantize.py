"""`quantize`: pt2e quantization to int8. The converted model, run eagerly, is then the reference."""

from __future__ import annotations

from typing import Any

from torchtrip.oracles.stages.export import family
from torchtrip.oracles.stages.export.exporting import export_again
from torchtrip.oracles.stages.quantization import speed
from torchtrip.oracles.stages.source import keywords, lines
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Rule

NOTHING_QUANTIZED = Rule("nothing-quantized", "the quantizer took none of the operators")
TRAINING = Rule("quantize-training", "post-training quantization is for models in eval mode")
_PT2E = "torchao.quantization.pt2e.quantize_pt2e"
_QUANTIZER = "executorch.backends.xnnpack.quantizer.xnnpack_quantizer"
_FOLLOWERS = ("", "+save", "+xnnpack", "+aoti")


def _code(capture: Capture) -> str:
    if capture.case.training:
        raise TRAINING.refusal()
    config = keywords(is_per_channel=capture.options.get("per_channel")).removeprefix(", ")
    return lines(
        "import copy",
        f"from {_QUANTIZER} import XNNPACKQuantizer, get_symmetric_quantization_config",
        f"from {_PT2E} import convert_pt2e, prepare_pt2e",
        f"quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config({config}))",
        "model = prepare_pt2e(model.module(), quantizer)",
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


STAGE = family.stage(
    "quantize",
    options={"per_channel": bool},
    code=_code,
    replaces_eager=True,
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
