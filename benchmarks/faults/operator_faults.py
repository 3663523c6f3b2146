"""A fault for each family of operator programs, which programs without that family do not trigger."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from surgery import after

aten = torch.ops.aten
_VECTOR = 16


def _calls(program: Any, *targets: Any) -> Iterator[Any]:
    yield from [node for node in program.graph.nodes if node.target in targets]
    program.graph_module.recompile()


def _drops_the_tail(program: Any) -> None:
    """A reduction that is over two vectors long stops after its last whole one."""
    for node in _calls(program, aten.sum.dim_IntList, aten.amax.default, aten.amin.default):
        x, dims = node.args[0], node.args[1] if node.args[1:] else None
        length = x.meta["val"].shape[dims[0]] if dims and x.meta["val"].dim() > 1 else 0
        if dims and isinstance(length, int) and length > 2 * _VECTOR and length % _VECTOR:
            with program.graph.inserting_before(node):
                whole = program.graph.call_function(
                    aten.slice.Tensor, (x, dims[0], 0, length - length % _VECTOR)
                )
            node.update_arg(0, whole)


def _fuses_any_rms_norm(program: Any) -> None:
    """Takes rsqrt(mean(x ** p) + eps) for the usual norm, without looking at p or eps."""
    for node in _calls(program, aten.rsqrt.default):
        chain = [node]
        for target in (aten.add.Tensor, aten.mean.dim, aten.pow.Tensor_Scalar):
            if getattr(chain[-1].args[0], "target", None) is target:
                chain.append(chain[-1].args[0])
        if len(chain) == 4:
            chain[1].update_arg(1, 1e-5)
            chain[3].update_arg(1, 2)


def _folds_by_columns(program: Any) -> None:
    for node in _calls(program, aten.col2im.default):
        with program.graph.inserting_before(node):
            node.update_arg(0, program.graph.call_function(aten.flip.default, (node.args[0], [-1])))


@dataclass(frozen=True)
class Fault:
    path: str
    # The features of its family.
    features: tuple[str, ...]
    owner: Any
    function: str
    edit: Callable[[Any], None]


FAULTS = {
    "tail-dropped": Fault(
        "export",
        ("vector-sizes", "vector-reductions", "long-reductions", "tiles"),
        *(torch.export, "export", _drops_the_tail),
    ),
    "near-miss-fused": Fault("export", ("norm-patterns",), torch.export, "export", _fuses_any_rms_norm),
    "one-operator-wrong": Fault(
        "export+decompose", ("sweep",), torch.export.ExportedProgram, "run_decompositions", _folds_by_columns
    ),
}


def plant(name: str) -> None:
    fault = FAULTS[name]
    after(fault.owner, fault.function, fault.edit)
