"""Samples for an operator that no sample reaches: from its relatives' arguments, or else from its schema."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.catalogue import aten_call, sample_table
from torchtrip.generators.catalogue.aten_call import Arguments
from torchtrip.generators.catalogue.sample_table import Operand, Sample
from torchtrip.generators.sweep import moves, values
from torchtrip.oracles.compat import tables

_SHAPE = (3, 19)
_MOST_TRIES, _MOST_SAMPLES = 24, 4


def can_draw(operator: str) -> bool:
    """A case has only the prims that come with `import torch`."""
    func = aten_call.overload(operator)
    if func is None or (func.namespace == "prims" and not hasattr(torch._prims, aten_call.stem(operator))):
        return False
    return tables.runs_on_cpu(func) and not func._schema.is_mutable


def choices(parameter: Any, kind: str, operator: str) -> list[Any]:
    """For a parameter with no default."""
    name = str(parameter.real_type).replace("SymInt", "int")
    tensors = [Operand(_SHAPE), Operand(_SHAPE, "", "range", (1, 5)), Operand((), "", "listed", [3])]
    tensors = tensors[1:] if "shift" in operator or (kind == "i" and "pow" in operator) else tensors
    number = 3 if kind == "i" else 1.75
    by_type: dict[str, list[Any]] = {
        "Tensor": tensors,
        "List[Tensor]": [[x, dataclasses.replace(x, shape=(2, 19))] for x in tensors if x.shape],
        "number": [number, 3],
        "List[number]": [[number, 0.25 if kind == "f" else 2]],
        "float": [0.25, 1.75],
        "int": [3, 1],
        "List[int]": [[1], [2, 19], [1, 2]],
        "bool": [False, True],
        "str": ["a message"],
        "ScalarType": [torch.float64, torch.int64],
        "Device": ["cpu"],
    }
    if name == "Optional[Tensor]" and not moves.is_checked(operator):
        # It may read the tensor all the same.
        return []
    if name.startswith("Optional"):
        # A generator cannot be an argument in a graph, and without one this is another overload.
        return [] if "Generator" in name else [None]
    return by_type.get(name, [])


def _relatives(operator: str, kind: str) -> list[Sample]:
    """Those of operators whose name is in this one's, the longest names and the largest samples first."""
    table, name = sample_table.by_operator(), aten_call.stem(operator)
    found = [other for other in table if f"_{sample_table.family(other)}_" in f"_{name}_"]
    samples = [s for other in found if ("backward" in other) == ("backward" in name) for s in table[other]]
    parameters = aten_call.parameters(aten_call.overload(operator))
    return sorted(
        (s for s in samples if s.kind == kind and s.operands and all(0 not in x.shape for x in s.operands)),
        key=lambda s: (
            -len(sample_table.family(s.operator)),
            -len(parameters.keys() & s.arguments),
            -len(s.operands[0].shape),
        ),
    )


def _attempts(operator: str, kind: str) -> Iterator[Arguments]:
    parameters = aten_call.parameters(aten_call.overload(operator))
    required = {
        name: choices(each, kind, operator)
        for name, each in parameters.items()
        if not each.has_default_value()
    }

    def completed(given: Arguments) -> Iterator[Arguments]:
        missing = [name for name in required if name not in given]
        for drawn in itertools.product(*(required[name] for name in missing)):
            both = given | dict(zip(missing, drawn, strict=True))
            yield {name: both[name] for name in parameters if name in both}

    def lent(sample: Sample) -> Arguments:
        theirs = {
            name: each.default_value for name, each in sample.parameters.items() if each.has_default_value()
        }
        given = {name: value for name, value in theirs.items() if name in required} | sample.arguments
        types = {
            name: str(each.type).removeprefix("Optional[").removesuffix("]")
            for name, each in parameters.items()
        }
        return {n: v for n, v in given.items() if n in types and types[n] in str(sample.parameters[n].type)}

    # One that trusts its caller may read a tensor that its relative can do without.
    whole = [
        s
        for s in _relatives(operator, kind)
        if moves.is_checked(operator) or None not in s.arguments.values()
    ]
    borrowed = filter(None, map(lent, whole[:_MOST_TRIES]))
    yield from itertools.chain.from_iterable(itertools.islice(completed(given), 2) for given in borrowed)
    # Nor is it given sizes of our own, unless all its operands are alike.
    if moves.is_checked(operator) or not any("int" in str(each.type) for each in parameters.values()):
        yield from itertools.islice(completed({}), _MOST_TRIES)


def valid(operator: str, kind: str, attempts: Iterable[Arguments]) -> Iterator[tuple[int, Sample]]:
    """Those that eager takes, each with its merit."""
    for arguments in attempts:
        sample = Sample(operator, aten_call.stem(operator), kind, arguments, False, (), (), (), ())
        with contextlib.suppress(Exception):
            given = values.evaluated(sample, values.PLAIN[kind])
            traced, differentiable = aten_call.differentiated(aten_call.overload(operator), given)
            forward, backward = aten_call.names(traced.forward), aten_call.names(traced.backward)
            known = dataclasses.replace(
                sample,
                differentiable=list(differentiable),
                forward=forward,
                backward=backward,
                leaves=forward,
            )
            yield moves.merit(traced), known


@functools.cache
def samples(operator: str) -> list[Sample]:
    found = []
    with sandbox.isolated():
        for kind in "fi":
            best = sorted(valid(operator, kind, _attempts(operator, kind)), key=lambda pair: -pair[0])
            found += [sample for merit, sample in best[:_MOST_SAMPLES] if merit == best[0][0]]
    return found
