"""`freeze`, `optimize` and `mobile`: torch.jit.freeze, and the two optimizers that build on it."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtrip.oracles.compat import jit
from torchtrip.oracles.stages.torchscript import family
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.experiment import Experiment
from torchtrip.oracles.types.mismatch import Audit
from torchtrip.oracles.types.stage import Aspect, AuditFailure, Rule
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
        raise TRAINING.refusal()


def _first_failing(fails: Experiment, passes: list[Pass]) -> Iterator[str]:
    """The first pass after which the failure shows, of those that torch lets run singly."""

    def run(count: int, module: Any, capture: Capture) -> Any:
        for _, apply in passes[:count]:
            module = apply(module)
        return module

    for count, (name, _) in enumerate(passes, 1):
        # Should the process die, the label tells the controller how far the search had come.
        if fails(stage={"apply": functools.partial(run, count), "label": name}):
            yield name
            return


def _graph_passes(*names: str) -> list[Pass]:
    def run(function: Callable[..., Any], module: Any) -> Any:
        function(module.graph)
        return module

    found = [(name, jit.jit_pass(name)) for name in names]
    return [(f"_jit_pass_{name}", functools.partial(run, function)) for name, function in found if function]


def _module_passes(*names: str) -> list[Pass]:
    found = [(name, jit.on_script_module(name)) for name in names]
    return [(name, function) for name, function in found if function]


_FREEZE_PATHS = ("trace+freeze", "script+freeze")
_SHOWING_THE_CALL = """print(model.graph)
assert "prim::CallMethod" not in str(model.graph), "a call is left in the frozen graph\""""


def _freeze_code(capture: Capture) -> str:
    _require_eval(capture)
    # A frozen module has lost its `training` flag, without which torch.jit.freeze fails.
    is_frozen = any(
        stage.name in ("freeze", "optimize", "mobile") for stage in capture.stages[: capture.position]
    )
    return "" if is_frozen else "model = torch.jit.freeze(model)"


def _audit_forks(module: Any, capture: Capture) -> None:
    """Freezing promises to inline every interface call, also those that a fork makes."""
    # torch skips the forks in branches and loops. That known bug must not hide one that skips the others.
    for in_blocks, where in ((False, ", outside any branch or loop"), (True, "")):
        for method in _interface_calls_in_forks(module.graph, in_blocks):
            summary = f"an interface call is left in a fork after freezing{where}"
            raise AuditFailure(Kind.METADATA, Audit(summary, f"{summary}: {method}", _SHOWING_THE_CALL))


def _interface_calls_in_forks(graph: Any, in_blocks: bool) -> Iterator[str]:
    for fork in graph.findAllNodes("prim::fork", in_blocks):
        # The call may stand behind that of a method or a function.
        torch._C._jit_pass_inline(body := fork.g("Subgraph").copy())
        for call in body.findAllNodes("prim::CallMethod"):
            if call.inputsAt(0).type().kind() == "InterfaceType":
                yield call.s("name")
        yield from _interface_calls_in_forks(body, in_blocks)


def _freeze_passes() -> list[Pass]:
    folds = ("fold_frozen_conv_bn", "fold_frozen_conv_add_or_sub", "fold_frozen_conv_mul_or_div")
    return [
        *_module_passes("_freeze_module"),
        *_graph_passes("concat_frozen_linear", *folds, "fold_frozen_linear_bn"),
    ]


FREEZE = family.stage(
    "freeze",
    code=_freeze_code,
    rules=_RULES,
    audit=_audit_forks,
    culprit=lambda fails, options: _first_failing(fails, _freeze_passes()),
    groups={"default": _FREEZE_PATHS, "torchscript": _FREEZE_PATHS},
)


_OPTIMIZE_PATHS = ("trace+freeze+optimize", "script+freeze+optimize")


def _optimize_code(capture: Capture) -> str:
    _require_eval(capture)
    return "model = torch.jit.optimize_for_inference(model)"


def _optimize_passes() -> list[Pass]:
    names = ("fuse_frozen_conv_add_relu", "convert_frozen_ops_to_mkldnn", "transpose_frozen_linear")
    return [
        ("freeze", lambda module: torch.jit.freeze(module) if hasattr(module, "training") else module),
        *_graph_passes(*names),
    ]


OPTIMIZE = family.stage(
    "optimize",
    code=_optimize_code,
    rules=_RULES,
    # oneDNN's packed operators are for inference, and have no derivatives.
    loses={Aspect.GRADIENT},
    culprit=lambda fails, options: _first_failing(fails, _optimize_passes()),
    simpler="freeze",
    tags="freeze",
    groups={"default": _OPTIMIZE_PATHS, "torchscript": _OPTIMIZE_PATHS},
)


def _why_no_mobile_optimizer() -> str | None:
    try:
        if importlib.import_module("torch.backends.xnnpack").enabled:
            return None
    except ImportError:
        pass
    return f"torch {torch.__version__} is built without XNNPACK. Use --python with torch 2.9 or older."


def _mobile_code(capture: Capture) -> str:
    _require_eval(capture)
    return "from torch.utils.mobile_optimizer import optimize_for_mobile\nmodel = optimize_for_mobile(model)"


def _mobile_passes() -> list[Pass]:
    return [
        *_graph_passes("transform_conv1d_to_conv2d"),
        *_module_passes("_jit_pass_fold_convbn", "_freeze_module", "_jit_pass_insert_prepacked_ops"),
        *_module_passes("_jit_pass_fuse_clamp_w_prepacked_linear_conv", "_jit_pass_fold_prepacking_ops"),
        *_module_passes("_jit_pass_remove_dropout"),
        *_graph_passes("fuse_add_relu"),
    ]


MOBILE = family.stage(
    "mobile",
    code=_mobile_code,
    probe=_why_no_mobile_optimizer,
    rules=_RULES,
    # XNNPACK's packed operators are for inference, and have no derivatives.
    loses={Aspect.GRADIENT},
    culprit=lambda fails, options: _first_failing(fails, _mobile_passes()),
    simpler="freeze",
    tags="freeze",
    groups={"mobile-all": ("trace+mobile", "script+mobile")},
)
