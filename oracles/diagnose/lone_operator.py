"""Finds the ATen operator that a backend gets wrong by itself, by sending each through the path alone."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager.case import Call, Case
from torchtrip.oracles.run.path_run import run_path
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types.mismatch import Mismatch

# Each costs a conversion. A reduced case has far fewer.
_MOST_OPERATORS = 16


def at_fault(reference: Reference, path: str, mismatch: Mismatch) -> str | None:
    stages = registry.resolve(path)
    # The backend's own decomposition may be what fails, or may leave no ATen operator.
    ways = filter(None, (stages[-1].diagnosis.decompose, torch.export.ExportedProgram.run_decompositions))
    calls = (
        call for way in ways for call in itertools.islice(_operators(reference.case, way), _MOST_OPERATORS)
    )
    for operator, case in calls:
        alone = Reference(case)
        found = None if alone.runs[0].error else run_path(alone, path, stages).mismatch
        if found and (found.kind, found.phase) == (mismatch.kind, mismatch.phase):
            return str(operator)
    return None


def _operators(case: Case, decompose: Callable[[Any], Any]) -> list[tuple[Any, Case]]:
    """Each call of the decomposed program, with the values that it is given on the example."""
    found: list[tuple[Any, Case]] = []

    class Recording(torch.fx.Interpreter):
        def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
            if getattr(target, "namespace", "") == "aten":
                found.extend((target, alone) for alone in _alone(target, args, dict(kwargs)))
            return super().call_function(target, args, kwargs)

    example = case.calls()[0]
    with contextlib.suppress(Exception), torch.no_grad():
        program = torch.export.export(case.model(), example.args, example.kwargs, strict=False)
        Recording(decompose(program).module()).run(*example.args, *example.kwargs.values())
    return found


def _alone(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Case]:
    leaves, structure = torch.utils._pytree.tree_flatten((args, kwargs))
    tensors = {at: leaf.detach().clone() for at, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)}

    class Alone(torch.nn.Module):
        def forward(self, *inputs: torch.Tensor) -> Any:
            given = dict(zip(tensors, inputs, strict=True))
            filled = [given.get(at, leaf) for at, leaf in enumerate(leaves)]
            args, kwargs = torch.utils._pytree.tree_unflatten(filled, structure)
            return operator(*args, **kwargs)

    # What `empty_like` returns differs on any backend.
    if tensors and not operator._schema.is_mutable and not re.search("assert|empty", str(operator)):
        yield Case(Alone, lambda: [Call(tuple(x.clone() for x in tensors.values()), {})], no_grad=True)
