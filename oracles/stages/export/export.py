"""`export`, which runs the model on fake tensors, and `export-strict`, which goes through Dynamo."""

from __future__ import annotations

import re

from torchtrip.oracles.stages import contexts
from torchtrip.oracles.stages.export import exporting
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Rule

_SORTED = Rule(
    "export-sorted-tensors",
    "Dynamo sorts only by constants, and says so",
    r"Unsupported: sort with non-constant keys",
)
_GRAPH_BREAK = Rule(
    "export-strict-graph-break",
    "Dynamo lists these as graph breaks: some Python functions of a dynamic size, and a strided out=",
    r"Unsupported: Attempted to call op with non-contiguous `out=`",
)
_UNTRACED_FUNCTION = re.compile(
    r"Unsupported: (Failed to trace builtin operator|torch\.\* op returned non-Tensor.*built-in function)",
    re.DOTALL,
)


def _refuse_in_strict(error: Exception, capture: Capture) -> None:
    exporting.refuse_the_models_own(error, capture, ran_the_model=False)
    is_untraced = _UNTRACED_FUNCTION.search(error_text.text_of(error))
    if is_untraced and not exporting.error_of(capture, strict=True, static=True):
        raise _GRAPH_BREAK.refusal(error_text.describe(error).line[:200]) from error


EXPORT = exporting.stage(
    "export", strict=False, watch=contexts.on_conversion_error(exporting.refuse_the_models_own), tags="static"
)
EXPORT_STRICT = exporting.stage(
    "export-strict",
    strict=True,
    rules=(_SORTED, _GRAPH_BREAK),
    watch=contexts.on_conversion_error(_refuse_in_strict),
    simpler="export",
    tags=("export", "static", "dynamo"),
)
