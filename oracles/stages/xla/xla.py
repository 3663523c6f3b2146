"""`xla`, and the two stages that make findings of its fallbacks and recompiles."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compare.differences import node_differences
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.compat import xla as compat_xla
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import RUN_SEED, Call, CaseError
from torchtrip.oracles.eager.observe import Observer
from torchtrip.oracles.eager.trees import move_input
from torchtrip.oracles.stages.xla.host_sync import SyncWatch, metric_count
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Aspect, AuditFailure, Capture, Rule, Stage, Unsupported
from torchtrip.oracles.types.verdicts import Kind

_FALLBACK = "fallback "
_RECOMPILES = "recompiles"

SHARED_INPUTS = Rule(
    "xla-inputs-share-memory",
    "views of one tensor, and strided inputs that are written to, become separate dense tensors on a device",
)
NO_VALUE_CHECKS = Rule(
    "xla-no-value-checks",
    "a device cannot raise on the values in a tensor without a host sync",
    r"out of (range|bounds)|ZeroDivisionError|Class values must be"
    r"|all elements of \w+ should be|_LinAlgError",
)
CPU_TENSOR = Rule(
    "xla-cpu-tensor",
    "the model makes or holds a CPU tensor, which must be moved to the device of its inputs",
    r"(is not an XLA tensor|Expected (all tensors in the given list to be )?XLA tensor).{0,200}"
    r"(torch\.\w+Tensor|CPU\w+Type)|Expected all tensors to be on the same device"
    r"|Expected tensor to have cpu Device, but got tensor with xla",
)
_RULES = (
    SHARED_INPUTS,
    CPU_TENSOR,
    Rule(
        "xla-split-indices",
        "tensor_split is documented to need its tensor of indices on the CPU",
        r"tensor_split expected tensor_indices_or_sections to be on cpu",
    ),
)


@dataclass(frozen=True)
class OnDevice:
    """XLA has a graph only while a call runs, so the model keeps its example beside it."""

    model: torch.nn.Module
    example: Callable[[], Call]

    def placed_example(self) -> Call:
        call = self.example()
        return Call(*trees.map_tensors(_place, (call.args, call.kwargs)))


def _graph(moved: OnDevice) -> str:
    call = moved.placed_example()
    return compat_xla.xla_graph(trees.tensors(moved.model(*call.args, **call.kwargs)))


def _is_strided_and_written(before: torch.Tensor, after: torch.Tensor) -> bool:
    is_strided = before.layout == torch.strided and not before.is_contiguous()
    return is_strided and any(node_differences("inputs", {"": before.detach()}, {"": after}))


def _move(model: torch.nn.Module, capture: Capture) -> OnDevice:
    for call, eager in zip(capture.case.calls(), capture.eager, strict=True):
        given = trees.tensors((call.args, call.kwargs))
        inputs = {id(tensor): tensor for tensor in given if tensor.numel()}
        if len({dispatch.storage_id(tensor) for tensor in inputs.values()}) < len(inputs):
            raise Unsupported(SHARED_INPUTS)
        if any(map(_is_strided_and_written, given, trees.tensors(eager.inputs))):
            raise Unsupported(SHARED_INPUTS)
    if capture.eager[0].gradients and not compat_xla.xla_can_differentiate():
        raise CaseError(
            "this process ran a backward before XLA started, so XLA can give no gradients. "
            "Use the `torchtrip check` command, or inputs that do not require grad."
        )
    # Moving a module to XLA unties shared tensors, as its documentation warns. They are tied again here.
    held = [
        (module, name, tensor)
        for module in model.modules()
        for name, tensor in (
            *module.named_parameters("", False, False),
            *module.named_buffers("", False, False),
        )
    ]
    model.to(compat_xla.xla_device())
    moved: dict[int, torch.Tensor] = {}
    for module, name, tensor in held:
        setattr(module, name, moved.setdefault(id(tensor), getattr(module, name)))
    return OnDevice(model, capture.example)


def _place(tensor: torch.Tensor) -> torch.Tensor:
    return move_input(tensor, lambda data: data.to(compat_xla.xla_device()))


def _fails_on_a_cpu_tensor(call: Callable[[], Any]) -> bool:
    """Each operator objects to a mix of devices in its own words, so this looks at what it was given."""
    mixed = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            try:
                return func(*args, **(kwargs or {}))
            except Exception:
                given = trees.tensors((args, kwargs))
                # Indices, masks and lone numbers may stay on the CPU.
                stray = any(t.is_cpu and t.dim() and t.is_floating_point() for t in given)
                mixed.append(stray and not all(t.is_cpu for t in given))
                raise

    with contextlib.suppress(Exception), Watch():
        call()
    return any(mixed[-1:])


def _call(model: torch.nn.Module, call: Call) -> Any:
    try:
        return model(*call.args, **call.kwargs)
    except Exception as error:
        if _fails_on_a_cpu_tensor(lambda: model(*call.args, **call.kwargs)):
            raise Unsupported(CPU_TENSOR, error_text.headline(error_text.text_of(error))[:200]) from None
        raise


def _runner(moved: OnDevice, capture: Capture) -> Callable[..., Any]:
    model = moved.model

    def run(*args: Any, **kwargs: Any) -> Any:
        # The device's seed is a lazy value too. Left alone, it makes each call's graph longer than the last.
        compat_xla.xla_seed(RUN_SEED)
        output = _call(model, Call(args, kwargs))
        # One step for all results. Reading them one by one would compile a graph for each.
        compat_xla.xla_sync([*trees.tensors((output, args, kwargs)), *model.buffers()])
        return output

    vars(run)["named_buffers"] = model.named_buffers
    return run


def _audit_syncs(moved: OnDevice, capture: Capture) -> None:
    watch = SyncWatch()
    compiles = metric_count("CompileTime")
    for _ in Observer(capture.case, _place, gradients=False, aliases=False).observe(
        _runner(moved, capture), [0]
    ):
        # Call 0 has run before, so its graph should be in the cache.
        if recompiles := metric_count("CompileTime") - compiles:
            capture.counts[_RECOMPILES] = recompiles
    call = moved.placed_example()
    with torch.set_grad_enabled(not capture.case.no_grad), watch:
        _call(moved.model, call)
    capture.counts.update({_FALLBACK + name: count for name, count in watch.fallbacks.items()})
    if watch.hidden:
        operator = watch.hidden[0]
        raise AuditFailure(
            Kind.HOST_SYNC, f"{operator} waits for the device and copies to the host", operator=operator
        )


def _audit_fallbacks(moved: OnDevice, capture: Capture) -> None:
    for name in capture.counts:
        if name.startswith(_FALLBACK):
            operator = name.removeprefix(_FALLBACK)
            raise AuditFailure(Kind.HOST_SYNC, f"{operator} falls back to the CPU", operator=operator)


def _audit_recompiles(moved: OnDevice, capture: Capture) -> None:
    if _RECOMPILES in capture.counts:
        raise AuditFailure(Kind.HOST_SYNC, "a repeated call is compiled again")


_CODE = """import os
os.environ.setdefault("PJRT_DEVICE", "CPU")
import torch_xla
model = model.to("xla")"""
_RUNNER_CODE = """from torch.utils._pytree import tree_leaves, tree_map_only
on_device = model
def model(*args, **kwargs):
    moved = tree_map_only(torch.Tensor, lambda x: x.to("xla"), (args, kwargs))
    output = on_device(*moved[0], **moved[1])
    for x, y in zip(tree_leaves((args, kwargs)), tree_leaves(moved)):
        if torch.is_tensor(x):
            x.data = y.cpu()
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, output)"""


def _stricter(name: str, audit: Callable[[OnDevice, Capture], None]) -> Stage:
    return Stage(
        name,
        "xla",
        "xla",
        lambda moved, capture: moved,
        _runner,
        audit=audit,
        graph=_graph,
        runner_code=_RUNNER_CODE,
    )


STAGES = (
    Stage(
        "xla",
        MODULE,
        "xla",
        _move,
        _runner,
        probe=compat_xla.why_no_xla,
        rules=_RULES,
        unchecked=(NO_VALUE_CHECKS,),
        loses=frozenset({Aspect.ALIASING}),
        imports=("torch_xla", "torch_xla.core.xla_model", "torch_xla.debug.metrics"),
        code=_CODE,
        runner_code=_RUNNER_CODE,
        place=_place,
        audit=_audit_syncs,
        graph=_graph,
    ),
    _stricter("no-fallback", _audit_fallbacks),
    _stricter("no-recompile", _audit_recompiles),
)
