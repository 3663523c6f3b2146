"""Rewrites a case as the ATen operators that it runs, so that the bug of one is known behind any caller."""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.diagnose.source_printer import SourcePrinter, Unprintable
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import RUN_SEED, Case, seed

# A longer program would cost more to reduce than a duplicate costs its reader.
_MOST_OPERATORS = 80
# Where a result lives follows from where the inputs are put.
_PLACEMENT = ("device", "layout", "pin_memory")

_CASE = """import torch


class Model(torch.nn.Module):
    def forward(self, {parameters}):
        {body}


def get_inputs():
    return [{inputs}]
"""


def lowered(case: Case) -> list[str]:
    """Call 0 as torch dispatches it, and again with torch's decompositions down to the core operators."""
    sources = []
    for decompose in (False, True):
        with contextlib.suppress(Exception):
            sources.append(_lower(case, decompose))
    return list(dict.fromkeys(sources))


def _lower(case: Case, decompose: bool) -> str:
    model, call = case.model(), case.calls()[0]
    given = trees.tensors((call.args, call.kwargs))
    transcript = _Transcript(decompose, {id(tensor) for tensor in given if tensor.requires_grad})
    seed(RUN_SEED)
    with torch.no_grad(), transcript:
        output = model(*call.args, **call.kwargs)
    return transcript.source(trees.tensors(output))


class _Transcript(dispatch.TorchDispatchMode):
    def __init__(self, decompose: bool, differentiated: set[int]) -> None:
        super().__init__()
        self._decompose, self._differentiated = decompose, differentiated
        # Each tensor is kept so that its id is not used again.
        self._names: dict[int, tuple[str, torch.Tensor]] = {}
        self._inputs: dict[str, str] = {}
        self._lines: list[str] = []

    def source(self, outputs: list[torch.Tensor]) -> str:
        lines = [*self._lines, f"return {', '.join(map(self._spell, outputs))}"]
        inputs = ", ".join(self._inputs.values())
        return _CASE.format(parameters=", ".join(self._inputs), body="\n        ".join(lines), inputs=inputs)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if in_aten := dispatch.primitive_in_aten(func):
            # Its operators would decompose into this primitive again.
            return self._enter(in_aten, args, kwargs, decompose=False)
        if self._decompose and (steps := dispatch.decomposition(func)):
            result = self._enter(steps, args, kwargs, decompose=True)
            if result is not NotImplemented:
                return result
        if len(self._lines) >= _MOST_OPERATORS:
            raise Unprintable
        named = (f"{key}={self._spell(value)}" for key, value in kwargs.items() if key not in _PLACEMENT)
        line = f"torch.ops.{func.overloadpacket}({', '.join([*map(self._spell, args), *named])})"
        result = func(*args, **kwargs)
        self._lines.append(self._bind(result) + line)
        return result

    def _enter(self, steps: Any, args: Any, kwargs: dict[str, Any], decompose: bool) -> Any:
        before, self._decompose = self._decompose, decompose
        try:
            with self:
                return steps(*args, **kwargs)
        finally:
            self._decompose = before

    def _bind(self, result: Any) -> str:
        if isinstance(result, torch.Tensor):
            return f"{self._name(result)} = "
        if isinstance(result, list | tuple) and result:
            return f"{', '.join('_' if item is None else self._name(item) for item in result)}, = "
        return ""

    def _name(self, tensor: torch.Tensor) -> str:
        return self._names.setdefault(id(tensor), (f"t{len(self._names)}", tensor))[0]

    def _spell(self, value: Any) -> str:
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self._spell, value))}]"
        if not isinstance(value, torch.Tensor):
            return SourcePrinter().source(value)
        if id(value) not in self._names:
            # Weights and constants become inputs too, so that a device's model has no CPU tensor.
            literal = SourcePrinter().source(value.detach().requires_grad_(id(value) in self._differentiated))
            self._inputs[self._name(value)] = literal
        return self._name(value)
