"""Learns from one eager run which inputs are indices, and how much memory each operator takes."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from torchtrip.oracles.compare.noise import operator_names
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call, Case, keeping_default_dtype
from torchtrip.oracles.gate.dimensions import Dimensions
from torchtrip.oracles.types.mismatch import Where

# With these, and pointwise operators, an index stays an index. A sum of a mask is a position, and no mask.
_MOVING = operator_names("_to_copy cat stack repeat constant_pad_nd roll flip index index_select gather")


class Watched(dispatch.TorchDispatchMode):
    def __init__(self, inputs: Mapping[Where, torch.Tensor]) -> None:
        super().__init__()
        # For each input that is used as an index, the lengths of the tables that it reads.
        self.tables: dict[Where, set[int]] = collections.defaultdict(set)
        # The bytes that each operator made, by its name and by how often it had run before.
        self.bytes: dict[tuple[str, int], int] = {}
        self._runs = collections.Counter[str]()
        # By storage, the inputs that its integers come from. The tensor is kept so that the id is not reused.
        self._origins = {dispatch.storage_id(x): ({key}, x) for key, x in inputs.items() if is_integer(x)}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if dispatch.is_view(func):
            return result
        name, made = dispatch.operator_name(func), trees.tensors(result)
        self.bytes[name, self._runs[name]] = sum(x.numel() * x.element_size() for x in made)
        self._runs[name] += 1
        if origins := self._origins_of(args):
            for index, rows in _indices(name, dispatch.named_arguments(func, args, kwargs or {})):
                for key in self._origins_of(index):
                    self.tables[key].add(rows)
            if name in _MOVING or dispatch.is_pointwise(func):
                self._origins.update({dispatch.storage_id(x): (origins, x) for x in made if is_integer(x)})
        return result

    def _origins_of(self, value: Any) -> set[Where]:
        found = (self._origins.get(dispatch.storage_id(x)) for x in trees.tensors(value))
        return {key for origins in found if origins for key in origins[0]}


def watch(case: Case, dimensions: Dimensions, call: Call) -> Watched | None:
    """None if the model does not take the call."""
    model, call = case.model(), call.copy()
    watched = Watched(dimensions.tensors(call))
    with contextlib.suppress(Exception), torch.no_grad(), keeping_default_dtype(), watched:
        model(*call.args, **call.kwargs)
        return watched
    return None


def is_integer(tensor: torch.Tensor) -> bool:
    return tensor.dtype in (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


def _indices(name: str, named: dict[str, Any]) -> Iterator[tuple[Any, int]]:
    """Each index of an operator, with the number of values that it may take."""
    if "embedding" in name and "indices" in named and "weight" in named:
        yield named["indices"], named["weight"].size(0)
    elif "indices" in named and name.startswith("index"):
        pairs = zip(named["indices"], named["self"].shape, strict=False)
        yield from (
            (index, rows) for index, rows in pairs if index is not None and index.dtype != torch.uint8
        )
    elif "index" in named and "self" in named and named["self"].dim():
        yield named["index"], named["self"].size(named["dim"]) if "dim" in named else named["self"].numel()
    elif name.startswith("nll_loss"):
        yield named["target"], named["self"].size(min(1, named["self"].dim() - 1))
