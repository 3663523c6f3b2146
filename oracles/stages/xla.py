"""`xla`, and the two stages that make findings of its fallbacks and recompiles."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles import compat, trees
from torchtrip.oracles.observe import Observer
from torchtrip.oracles.paths import MODULE
from torchtrip.oracles.sensitivity import move_input
from torchtrip.oracles.stage import Aspect, Capture, Flaw, Rule, Stage, Unsupported
from torchtrip.oracles.stages.host_sync import SyncWatch, metric_count
from torchtrip.oracles.verdicts import Kind

_FALLBACK = "fallback "
_RECOMPILES = "recompiles"

SHARED_INPUTS = Rule(
    "xla-inputs-share-memory", "views of one tensor become separate tensors when moved to a device"
)
NO_VALUE_CHECKS = Rule(
    "xla-no-value-checks",
    "a device cannot raise on the values in a tensor without a host sync",
    r"out of (range|bounds)|ZeroDivisionError|Class values must be|all elements of \w+ should be|_LinAlgError",
)
_RULES = (
    SHARED_INPUTS,
    Rule(
        "xla-cpu-tensor",
        "the model makes or holds a CPU tensor, which must be moved to the device of its inputs",
        r"(is not an XLA tensor|Expected (all tensors in the given list to be )?XLA tensor).{0,200}"
        r"(torch\.\w+Tensor|CPU\w+Type)|Expected all tensors to be on the same device",
    ),
)


def _move(model: torch.nn.Module, capture: Capture) -> torch.nn.Module:
    for call in capture.case.calls():
        inputs = {id(tensor): tensor for tensor in trees.tensors((call.args, call.kwargs)) if tensor.numel()}
        if len({compat.storage_id(tensor) for tensor in inputs.values()}) < len(inputs):
            raise Unsupported(SHARED_INPUTS)
    # Moving a module to XLA unties shared tensors, as its documentation warns. They are tied again here.
    held = [
        (module, name, tensor)
        for module in model.modules()
        for name, tensor in (
            *module.named_parameters("", False, False),
            *module.named_buffers("", False, False),
        )
    ]
    model.to(compat.xla_device())
    moved: dict[int, torch.Tensor] = {}
    for module, name, tensor in held:
        setattr(module, name, moved.setdefault(id(tensor), getattr(module, name)))
    return model


def _place(tensor: torch.Tensor) -> torch.Tensor:
    return move_input(tensor, lambda data: data.to(compat.xla_device()))


def _runner(model: torch.nn.Module, capture: Capture) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        output = model(*args, **kwargs)
        # One step for all results. Reading them one by one would compile a graph for each.
        compat.xla_sync([*trees.tensors((output, args, kwargs)), *model.buffers()])
        return output

    vars(run)["named_buffers"] = model.named_buffers
    return run


def _audit_syncs(model: torch.nn.Module, capture: Capture) -> None:
    watch = SyncWatch()
    compiles = metric_count("CompileTime")
    for _ in Observer(capture.case, _place, gradients=False, aliases=False).observe(
        _runner(model, capture), [0]
    ):
        # Call 0 has run before, so its graph should be in the cache.
        if recompiles := metric_count("CompileTime") - compiles:
            capture.counts[_RECOMPILES] = recompiles
    args, kwargs = trees.map_tensors(_place, (capture.example().args, capture.example().kwargs))
    with torch.set_grad_enabled(not capture.case.no_grad), watch:
        model(*args, **kwargs)
    capture.counts.update({_FALLBACK + name: count for name, count in watch.fallbacks.items()})
    if watch.hidden:
        operator = watch.hidden[0]
        raise Flaw(
            Kind.HOST_SYNC, f"{operator} waits for the device and copies to the host", operator=operator
        )


def _audit_fallbacks(model: torch.nn.Module, capture: Capture) -> None:
    for name in capture.counts:
        if name.startswith(_FALLBACK):
            operator = name.removeprefix(_FALLBACK)
            raise Flaw(Kind.HOST_SYNC, f"{operator} falls back to the CPU", operator=operator)


def _audit_recompiles(model: torch.nn.Module, capture: Capture) -> None:
    if _RECOMPILES in capture.counts:
        raise Flaw(Kind.HOST_SYNC, "a repeated call is compiled again")


STAGES = (
    Stage(
        "xla",
        MODULE,
        "xla",
        _move,
        _runner,
        probe=compat.why_no_xla,
        rules=_RULES,
        unchecked=(NO_VALUE_CHECKS,),
        loses=frozenset({Aspect.ALIASING}),
        imports=("torch_xla", "torch_xla.core.xla_model", "torch_xla.debug.metrics"),
        code='import os\nos.environ.setdefault("PJRT_DEVICE", "CPU")\nimport torch_xla\nmodel = model.to("xla")',
        place=_place,
        audit=_audit_syncs,
    ),
    Stage("no-fallback", "xla", "xla", lambda model, capture: model, _runner, audit=_audit_fallbacks),
    Stage("no-recompile", "xla", "xla", lambda model, capture: model, _runner, audit=_audit_recompiles),
)
