"""What eager gives in float64 at the worst element of a mismatch."""

from __future__ import annotations

import math

import torch

from torchtrip.oracles.compare import float64
from torchtrip.oracles.compare.differences import as_reals
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager.observe import REPEATS, Observation
from torchtrip.oracles.types.mismatch import Mismatch

# The digits in which a mismatch holds its values.
_PRINTED = 1e-6


def in_float64(reference: Reference, mismatch: Mismatch) -> float | None:
    """None where the result is no narrower float, or where the model does not run in float64."""
    if not mismatch.elements or mismatch.call is None:
        return None
    observer, expected = (
        reference.observer_for(mismatch.kind, mismatch.where),
        float(mismatch.elements.expected),
    )
    # With state, each run of a call has other values.
    for position in range(mismatch.call * REPEATS, (mismatch.call + 1) * REPEATS):
        schedule = reference.up_to(position)
        narrow = _tensor(observer.last_of(observer.case.model(), schedule), mismatch)
        if narrow is None or narrow.dtype in (torch.float64, torch.complex128):
            return None
        seen = float(as_reals(narrow)[mismatch.elements.index])
        if math.isclose(seen, expected, rel_tol=_PRINTED) or (math.isnan(seen) and math.isnan(expected)):
            try:
                wide = _tensor(float64.in_float64(observer, schedule), mismatch)
            except float64.NoFloat64:
                return None
            is_wide = wide is not None and wide.shape == narrow.shape and wide.dtype != narrow.dtype
            return float(as_reals(wide)[mismatch.elements.index]) if is_wide else None
    return None


def _tensor(run: Observation, mismatch: Mismatch) -> torch.Tensor | None:
    node = {**run.output, **run.inputs, **run.state, **run.gradients}.get(mismatch.where)
    return (
        node if isinstance(node, torch.Tensor) and (node.is_floating_point() or node.is_complex()) else None
    )
