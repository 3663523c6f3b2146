"""`freeze`: torch.jit.freeze."""

from __future__ import annotations

from typing import Any

from torchtrip.oracles.stages.torchscript import family, graphs
from torchtrip.oracles.stages.torchscript.freezing import (
    RULES,
    Pass,
    graph_passes,
    module_passes,
    require_eval,
)
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Audit
from torchtrip.oracles.types.stage import AuditFailure
from torchtrip.oracles.types.verdicts import Kind

_PATHS = ("trace+freeze", "script+freeze")
_SHOWING_THE_CALL = """print(model.graph)
assert "prim::CallMethod" not in str(model.graph), "a call is left in the frozen graph\""""


def _code(capture: Capture) -> str:
    require_eval(capture)
    # A frozen module has lost its `training` flag, without which torch.jit.freeze fails.
    is_frozen = any(
        stage.name in ("freeze", "optimize", "mobile") for stage in capture.stages[: capture.position]
    )
    return "" if is_frozen else "model = torch.jit.freeze(model)"


def _audit_forks(module: Any, capture: Capture) -> None:
    """Freezing promises to inline every interface call, also those that a fork makes."""
    for fork in module.graph.findAllNodes("prim::fork"):
        for node in graphs.nodes(fork.g("Subgraph")):
            if node.kind() == "prim::CallMethod" and node.inputsAt(0).type().kind() == "InterfaceType":
                summary = "an interface call is left in a fork after freezing"
                raise AuditFailure(
                    Kind.METADATA, Audit(summary, f"{summary}: {node.s('name')}", _SHOWING_THE_CALL)
                )


def _passes() -> list[Pass]:
    folds = ("fold_frozen_conv_bn", "fold_frozen_conv_add_or_sub", "fold_frozen_conv_mul_or_div")
    return [
        *module_passes("_freeze_module"),
        *graph_passes("concat_frozen_linear", *folds, "fold_frozen_linear_bn"),
    ]


STAGE = family.stage(
    "freeze",
    code=_code,
    rules=RULES,
    audit=_audit_forks,
    passes=_passes,
    groups={"default": _PATHS, "torchscript": _PATHS},
)
