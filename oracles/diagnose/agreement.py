"""Whether eager, on a changed case, gives the wrong result of a mismatch."""

from __future__ import annotations

import dataclasses
from typing import Any

import torch

from torchtrip.oracles.compare import summary
from torchtrip.oracles.compare.differences import as_reals
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.types.mismatch import Mismatch

# How much nearer to the wrong result it must be than the right result is.
_NEARER = 100
# Where the shape or the dtype is wrong, the values have no error to go by.
_RELATIVE = 1e-5


def gives_actual(reference: Reference, mismatch: Mismatch) -> bool:
    # Only what forward writes to is observed, and the change may have taken that write out.
    runs = (run for run in reference.runs if run.call == mismatch.call and not run.error)
    places = ({**reference.weights, **run.output, **run.inputs, **run.state} for run in runs)
    return any(mismatch.where in nodes and _agrees(nodes[mismatch.where], mismatch) for nodes in places)


def _agrees(node: Any, mismatch: Mismatch) -> bool:
    ours, theirs, worst = summary.value(node), mismatch.actual, mismatch.elements
    if not theirs or not isinstance(node, torch.Tensor):
        return ours == theirs
    if dataclasses.replace(ours, preview=theirs.preview) != theirs or node.is_complex():
        return False
    pairs = list(zip(ours.preview, theirs.preview, strict=True))
    if worst is None:
        return all(_near(a, b, _RELATIVE * abs(_number(b))) for a, b in pairs)
    pairs.append((repr(float(as_reals(node.detach())[worst.index])), worst.actual))
    return all(_near(a, b, (worst.absolute or 0) / _NEARER) for a, b in pairs)


def _near(ours: str, theirs: str, bound: float) -> bool:
    return ours == theirs or abs(_number(ours) - _number(theirs)) <= bound


def _number(text: str) -> float:
    return float(text == "True") if text in ("True", "False") else float(text)
