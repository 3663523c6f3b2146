"""The stages that freeze a TorchScript module and rewrite its graph: `freeze`, `optimize` and `mobile`."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.compat import jit
from torchtrip.oracles.stages.torchscript import graphs
from torchtrip.oracles.stages.torchscript.script import on_torchscript
from torchtrip.oracles.types.stage import Aspect, AuditFailure, Capture, Rule, Unsupported
from torchtrip.oracles.types.verdicts import Kind

Pass = tuple[str, Callable[[Any], Any]]

TRAINING = Rule("freeze-training", "freezing is for modules in eval mode")
_RULES = (
    TRAINING,
    Rule(
        "freeze-indexed-container",
        "a ModuleList or ModuleDict that is indexed through an interface cannot be frozen",
        r"Freezing modules containing prim::ModuleContainerIndex is not supported",
    ),
    Rule(
        "freeze-interface-assignment",
        "a module that assigns to an attribute of interface type cannot be frozen",
        r"Freezing does not support SetAttr on an interface type",
    ),
    Rule(
        "freeze-overlapping-attributes",
        "attributes that partly share memory cannot be frozen",
        r"module contains attributes values that overlaps",
    ),
)


def _require_eval(capture: Capture) -> None:
    if capture.case.training:
        raise Unsupported(TRAINING)


def _is_frozen(module: Any) -> bool:
    return not hasattr(module, "training")


def _freeze(module: Any, capture: Capture) -> Any:
    _require_eval(capture)
    return module if _is_frozen(module) else torch.jit.freeze(module)


def _optimize(module: Any, capture: Capture) -> Any:
    _require_eval(capture)
    return torch.jit.optimize_for_inference(module)


def _optimize_for_mobile(module: Any, capture: Capture) -> Any:
    _require_eval(capture)
    return importlib.import_module("torch.utils.mobile_optimizer").optimize_for_mobile(module)


def _audit_forks(module: Any, capture: Capture) -> None:
    """Freezing promises to inline every interface call, also those that a fork makes."""
    for fork in module.graph.findAllNodes("prim::fork"):
        for node in graphs.nodes(fork.g("Subgraph")):
            if node.kind() == "prim::CallMethod" and node.inputsAt(0).type().kind() == "InterfaceType":
                summary = "an interface call is left in a fork after freezing"
                raise AuditFailure(Kind.METADATA, summary, f"{summary}: {node.s('name')}")


def _graph_passes(*names: str) -> list[Pass]:
    def run(function: Callable[..., Any], module: Any) -> Any:
        function(module.graph)
        return module

    found = [(name, jit.jit_pass(name)) for name in names]
    return [(f"_jit_pass_{name}", functools.partial(run, function)) for name, function in found if function]


def _module_passes(*names: str) -> list[Pass]:
    found = [(name, jit.on_script_module(name)) for name in names]
    return [(name, function) for name, function in found if function]


def _freeze_passes() -> list[Pass]:
    folds = ("fold_frozen_conv_bn", "fold_frozen_conv_add_or_sub", "fold_frozen_conv_mul_or_div")
    return [
        *_module_passes("_freeze_module"),
        *_graph_passes("concat_frozen_linear", *folds, "fold_frozen_linear_bn"),
    ]


def _optimize_passes() -> list[Pass]:
    names = ("fuse_frozen_conv_add_relu", "convert_frozen_ops_to_mkldnn", "transpose_frozen_linear")
    return [
        ("freeze", lambda module: module if _is_frozen(module) else torch.jit.freeze(module)),
        *_graph_passes(*names),
    ]


def _mobile_passes() -> list[Pass]:
    return [
        *_graph_passes("transform_conv1d_to_conv2d"),
        *_module_passes("_jit_pass_fold_convbn", "_freeze_module", "_jit_pass_insert_prepacked_ops"),
        *_module_passes("_jit_pass_fuse_clamp_w_prepacked_linear_conv", "_jit_pass_fold_prepacking_ops"),
        *_module_passes("_jit_pass_remove_dropout"),
        *_graph_passes("fuse_add_relu"),
    ]


# oneDNN's and XNNPACK's packed operators are for inference, and have no derivatives.
_INFERENCE_ONLY = frozenset({Aspect.GRADIENT})

STAGES = (
    on_torchscript(
        "freeze",
        _freeze,
        rules=_RULES,
        audit=_audit_forks,
        passes=_freeze_passes,
        code="model = torch.jit.freeze(model)",
    ),
    on_torchscript(
        "optimize",
        _optimize,
        rules=_RULES,
        loses=_INFERENCE_ONLY,
        passes=_optimize_passes,
        simpler=("freeze",),
        code="model = torch.jit.optimize_for_inference(model)",
    ),
    on_torchscript(
        "mobile",
        _optimize_for_mobile,
        probe=jit.why_no_mobile_optimizer,
        rules=_RULES,
        loses=_INFERENCE_ONLY,
        passes=_mobile_passes,
        simpler=("freeze",),
        code="from torch.utils.mobile_optimizer import optimize_for_mobile\n"
        "model = optimize_for_mobile(model)",
    ),
)
