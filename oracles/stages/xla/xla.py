"""`xla`: torch_xla on the CPU, with a check for hidden host syncs."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from torchtrip.oracles.compare.differences import node_differences
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.compat import xla as compat_xla
from torchtrip.oracles.eager import observe, trees
from torchtrip.oracles.eager.case import CaseError
from torchtrip.oracles.stages.source import lines
from torchtrip.oracles.stages.xla import family
from torchtrip.oracles.stages.xla.host_sync import SyncWatch, metric_count
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Audit
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Aspect, AuditFailure, Rule
from torchtrip.oracles.types.verdicts import Kind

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


_RULES = (
    SHARED_INPUTS,
    family.CPU_TENSOR,
    Rule(
        "xla-split-indices",
        "tensor_split is documented to need its tensor of indices on the CPU",
        r"tensor_split expected tensor_indices_or_sections to be on cpu",
    ),
)


# We sync only a call's own tensors. Reusing their old memory would free what other tensors need.
_SETUP = """import os
os.environ.setdefault("PJRT_DEVICE", "CPU")
os.environ.setdefault("XLA_ENABLE_PARAM_ALIASING", "0")"""


def _code(capture: Capture) -> str:
    for call, eager in zip(capture.calls, capture.eager, strict=True):
        given = trees.tensors((call.args, call.kwargs))
        inputs = {id(tensor): tensor for tensor in given if tensor.numel()}
        if len({dispatch.storage_id(tensor) for tensor in inputs.values()}) < len(inputs):
            raise SHARED_INPUTS.refusal()
        if any(map(_is_strided_and_written, given, trees.tensors(eager.inputs))):
            raise SHARED_INPUTS.refusal()
    if capture.eager[0].gradients and not compat_xla.xla_can_differentiate():
        raise CaseError(
            "this process ran a backward before XLA started, so XLA can give no gradients. "
            "Use the `torchtrip check` command, or inputs that do not require grad."
        )
    return lines("import torch_xla", 'model = model.to("xla")', *_ties(capture.artifacts[0]))


def _ties(model: torch.nn.Module) -> Iterator[str]:
    """Moving a module to XLA unties shared tensors, as its documentation warns."""
    first: dict[int, str] = {}
    for path, module in model.named_modules():
        owner = f"model.get_submodule({path!r})" if path else "model"
        for name, tensor in (
            *module.named_parameters("", False, False),
            *module.named_buffers("", False, False),
        ):
            if id(tensor) in first:
                yield f"setattr({owner}, {name!r}, {first[id(tensor)]})"
            first.setdefault(id(tensor), f"getattr({owner}, {name!r})")


def _is_strided_and_written(before: torch.Tensor, after: torch.Tensor) -> bool:
    is_strided = before.layout == torch.strided and not before.is_contiguous()
    return is_strided and any(node_differences("inputs", {(): before.detach()}, {(): after}))


def _audit_syncs(model: torch.nn.Module, capture: Capture) -> None:
    watch = SyncWatch()
    compiles = metric_count("CompileTime")
    observer = observe.Observer(capture.case, family.place, gradients=False, aliases=False)
    for _ in observer.observe(family.runner(capture.names["model"], capture), [0]):
        # Call 0 has run before, so its graph should be in the cache.
        if recompiles := metric_count("CompileTime") - compiles:
            capture.counts[family.RECOMPILES] = recompiles
    example = family.placed_example(capture)
    with torch.set_grad_enabled(not capture.case.no_grad), watch:
        family.call(model, example)
    capture.counts.update({family.FALLBACK + name: count for name, count in watch.fallbacks.items()})
    if watch.hidden:
        summary = f"{watch.hidden[0]} waits for the device and copies to the host"
        raise AuditFailure(Kind.HOST_SYNC, Audit(summary, code=family.SHOWING_A_SYNC), watch.hidden[0])


STAGE = family.stage(
    "xla",
    MODULE,
    setup_code=_SETUP,
    code=_code,
    device="xla",
    probe=compat_xla.why_no_xla,
    packages="torch_xla=={torch}",
    other_packages="setuptools",
    imports=("torch_xla", "torch_xla.core.xla_model", "torch_xla.debug.metrics"),
    rules=_RULES,
    unchecked=NO_VALUE_CHECKS,
    loses={Aspect.ALIASING},
    audit=_audit_syncs,
    groups={"default": "xla"},
)
