"""`xla`: torch_xla on the CPU, with a check for hidden host syncs."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from torchtrip.oracles.compare.differences import differences, node_differences
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import observe, trees
from torchtrip.oracles.eager.case import Call, CaseError
from torchtrip.oracles.stages.source import lines
from torchtrip.oracles.stages.xla import cpu_tensors, family, internals
from torchtrip.oracles.stages.xla.host_sync import SyncWatch, metric_count
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Audit
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Aspect, AuditFailure, Rule, Usual
from torchtrip.oracles.types.verdicts import Kind

SHARED_INPUTS = Rule(
    "xla-inputs-share-memory",
    "inputs become separate dense tensors on a device, and eager gives another result for such copies",
)
NO_VALUE_CHECKS = Rule(
    "xla-no-value-checks",
    "a device cannot raise on the values in a tensor without a host sync",
    r"(?<!Dimension )(?<!list index )(?<!tuple index )out of (range|bounds)(?! for tensor of size)"
    r"|RuntimeError: ZeroDivisionError|Class values must be"
    r"|all elements of \w+ should be|_LinAlgError",
)


_UNSEEN = frozenset({Aspect.ALIASING})
_RULES = (
    SHARED_INPUTS,
    cpu_tensors.RULE,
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
    if any(map(_is_shared_or_strided, capture.calls)) and _needs_its_layout(capture):
        raise SHARED_INPUTS.refusal()
    if capture.eager[0].gradients and not internals.xla_can_differentiate():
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


def _is_shared_or_strided(call: Call) -> bool:
    inputs = {
        id(x): x for x in trees.tensors((call.args, call.kwargs)) if x.numel() and x.layout == torch.strided
    }
    is_shared = len(set(map(dispatch.storage_id, inputs.values()))) < len(inputs)
    return is_shared or not all(x.is_contiguous() for x in inputs.values())


def _needs_its_layout(capture: Capture) -> bool:
    """Whether a write reaches other elements once the inputs are copied as they are for the device."""

    def copy(tensor: torch.Tensor) -> torch.Tensor:
        layout = torch.contiguous_format if tensor.layout == torch.strided else torch.preserve_format
        return trees.move_input(tensor, lambda data: data.clone(memory_format=layout))

    def is_written(call: Call, run: observe.Observation) -> bool:
        given = (x.detach() for x in trees.tensors((call.args, call.kwargs)))
        before, after = (dict(trees.walk(list(side))) for side in (given, trees.tensors(run.inputs)))
        return any(node_differences("inputs", before, after))

    calls = range(len(capture.calls))
    as_given, copied = (
        list(observe.Observer(capture.case, place, gradients=False).observe(capture.case.model(), calls))
        for place in (None, copy)
    )
    return any(
        bool(first.error) != bool(second.error)
        or (
            (is_written(call, first) or is_written(call, second)) and any(differences(first, second, _UNSEEN))
        )
        for call, first, second in zip(capture.calls, as_given, copied, strict=True)
    )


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
    usual=Usual({"runner_code": ""}, 'model(*(x.to("xla") for x in args))'),
    probe=internals.why_no_xla,
    packages="torch_xla=={torch}",
    other_packages="setuptools",
    imports=("torch_xla", "torch_xla.core.xla_model", "torch_xla.debug.metrics"),
    importer=internals.import_module,
    rules=_RULES,
    unchecked=NO_VALUE_CHECKS,
    loses={*_UNSEEN, Aspect.RANDOM},
    audit=_audit_syncs,
    tags=("foreign", "lazy"),
    groups={"default": "xla", "xla-all": "xla"},
)
