"""torch.compile promises eager's strides for its outputs (`keep_output_stride`, pytorch#130394)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.eager.observe import Observer
from torchtrip.oracles.stages.source import PYTREE
from torchtrip.oracles.types import words
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Audit
from torchtrip.oracles.types.stage import AuditFailure
from torchtrip.oracles.types.verdicts import Kind

# Later calls seldom have another layout, and each costs a run on both sides.
_CALLS = 3
_SHOWING = f"""{PYTREE}
def strides(model):
    tensors = filter(torch.is_tensor, pytree.tree_leaves(run(model)))
    return [[stride for size, stride in zip(x.shape, x.stride()) if size > 1] for x in tensors if x.numel()]
with torch.compiler.set_stance("force_eager"):
    expected = strides(model)
actual = strides(model)
print("eager:", expected, "compiled:", actual)
assert expected == actual"""


def audit(compiled: Callable[..., Any], capture: Capture) -> None:
    # The compiled module has run by now, and a fresh one would be in another state.
    if capture.writes_state or any(run.error for run in capture.eager):
        return
    observer, eager = (
        Observer(capture.case, gradients=False, aliases=False, copy=_layout),
        capture.case.model(),
    )
    for call in range(min(len(capture.eager), _CALLS)):
        expected, actual = (observer.run(model, call).output for model in (eager, compiled))
        for place, ours in expected.items():
            theirs = actual.get(place)
            if (
                isinstance(ours, tuple)
                and isinstance(theirs, tuple)
                and ours[0] == theirs[0]
                and ours != theirs
            ):
                detail = f"call {call}, {words.place(place)}: expected strides {ours[1]}, got {theirs[1]}"
                raise AuditFailure(
                    Kind.METADATA, Audit("an output has other strides", detail, _SHOWING), call=call
                )


def _layout(tensor: torch.Tensor) -> tuple[torch.Size, list[int]] | None:
    """The stride of a dimension of size 1 means nothing, nor any of an empty tensor."""
    if tensor.layout != torch.strided or not tensor.numel():
        return None
    return tensor.shape, [
        stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1
    ]
