"""Makes new calls from a case's example call: other values, and other sizes where sizes may change.

A variation is JSON: `{"values": {INPUT: STYLE}, "sizes": [SIZE or None, ...], "seed": N}`. The input
"*" stands for every input, and there is one size for each of `describe()`'s dimensions.
"""

from __future__ import annotations

import collections
import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call, Case, CaseError, require_values
from torchtrip.oracles.eager.observe import Observer
from torchtrip.oracles.eager.trees import move_input
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Where

Json = dict[str, Any]
# The places that must keep one size, each an input and one of its dimensions.
Dimension = list[tuple[Where, int]]

# Stands for the variations that every check tries.
USUAL: Json = {"usual": True}


def extend(case: Case, variations: Sequence[Json]) -> Case:
    """The case with one more call for each variation that the model itself accepts."""
    if not variations:
        return case
    require_values(case.calls(), "the inputs")
    names = _parameter_names(case)
    dimensions = _dimensions(case, names)
    if list(variations) == [USUAL]:
        variations = _usual(case, names, dimensions)

    def with_calls(chosen: Sequence[Json]) -> Case:
        def calls() -> list[Call]:
            # A call may write to its inputs, so each one starts from an example of its own.
            return [*case.calls(), *(_vary(case.calls()[0], names, dimensions, v) for v in chosen)]

        return dataclasses.replace(case, calls=calls)

    return with_calls([v for v in variations if _accepts_last_call(with_calls([v]))])


def describe(case: Case) -> Json:
    """What a search can vary: the example's tensors, and its dimensions with their sizes."""
    names = _parameter_names(case)
    example = _tensors(case.calls()[0], names)
    dimensions = [
        {"name": f"dimension {places[0][1]} of {_label(places[0][0])}", "size": _size(example, places)}
        for places in _dimensions(case, names)
    ]
    return {"inputs": list(map(_label, example)), "dimensions": dimensions}


def calls_source(case: Case) -> str:
    """The source of a `get_calls` with the same calls, for a file that must stand alone."""
    calls, statements, names = [(call.args, call.kwargs) for call in case.calls()], [], {}
    for group in trees.sharing_memory(calls):
        memory = f"memory{len(statements)}"
        statements.append(f"{memory} = {_tensor_source(trees.memory_of(group[0]))}")
        for x in group:
            view = f"{memory}.as_strided({list(x.shape)}, {list(x.stride())}, {x.storage_offset()})"
            names[id(x)] = view + ".requires_grad_()" * x.requires_grad
    uses = collections.Counter(map(id, trees.tensors(calls)))

    def write(tensor: torch.Tensor) -> _Source:
        text = names.get(id(tensor)) or _tensor_source(tensor)
        if uses[id(tensor)] == 1:
            return _Source(text)
        statements.append(f"{(name := f'tensor{len(statements)}')} = {text}")
        return _Source(name)

    body = f"return {trees.map_tensors(write, calls)!r}"
    text = "import torch\n\n\ndef get_calls():\n" + "".join(f"    {line}\n" for line in (*statements, body))
    if case.before_call:
        guard = f"if index < {case.before_call.count}:\n        given(model, index)"
        text += f"\n\ndef before_call(model, index, given=before_call):\n    {guard}\n"
    return text


class _Source(str):
    def __repr__(self) -> str:
        return str(self)


def _tensor_source(tensor: torch.Tensor) -> str:
    values = repr(tensor.flatten().tolist()).replace("nan", "torch.nan").replace("inf", "torch.inf")
    text = f"torch.tensor({values}, dtype={tensor.dtype}).reshape({list(tensor.shape)})"
    return text + ".requires_grad_()" * tensor.requires_grad


def _usual(case: Case, names: list[str], dimensions: list[Dimension]) -> list[Json]:
    example = _tensors(case.calls()[0], names)
    # A branch on a sign or a threshold turns round when the values are negated or much larger.
    variations: list[Json] = [{"values": {"*": "fresh"}}]
    if any(tensor.is_floating_point() for tensor in example.values()):
        variations += [{"values": {"*": "negated"}}]
    if dimensions:
        sizes = [_size(example, places) + 1 + position for position, places in enumerate(dimensions)]
        variations += [{"values": {"*": "fresh"}, "sizes": sizes}]
    return variations


def _accepts_last_call(case: Case) -> bool:
    """A call that makes the model raise, or turns its results into NaN, is outside its domain."""
    observer = Observer(case, gradients=False, aliases=False)
    example, varied = observer.observe(case.model(), [0, -1])

    def finite(output: Mapping[Where, Any]) -> bool:
        return all(
            _widened(t.to_dense()).isfinite().all() for t in output.values() if isinstance(t, torch.Tensor)
        )

    return varied.error is None and (finite(varied.output) or not finite(example.output))


def _parameter_names(case: Case) -> list[str]:
    forward = case.model().forward
    try:
        parameters = inspect.signature(forward).parameters.values()
    except ValueError:
        raise CaseError(
            "the model's forward is not Python code. Give the module that it was made from."
        ) from None
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _name(position: int, names: list[str]) -> str:
    return names[position] if position < len(names) else f"argument {position}"


def _tensors(call: Call, names: list[str]) -> dict[Where, torch.Tensor]:
    arguments = {**{_name(i, names): value for i, value in enumerate(call.args)}, **call.kwargs}
    nodes = (pair for name, value in arguments.items() for pair in trees.walk(value, (name,)))
    return {
        key: node for key, node in nodes if isinstance(node, torch.Tensor) and node.layout == torch.strided
    }


def _size(tensors: dict[Where, torch.Tensor], places: Dimension) -> int:
    return tensors[places[0][0]].shape[places[0][1]]


def _dimensions(case: Case, names: list[str]) -> list[Dimension]:
    """Those marked, and those that differ between calls. Ones that are always equal change together."""
    calls = [_tensors(call, names) for call in case.calls()]
    marked = {_name(k, names) if isinstance(k, int) else k: dims for k, dims in case.dynamic_dims.items()}
    for name, dims in marked.items():
        _check_mark(name, dims, case, calls[0])
    groups: dict[tuple[int, ...], Dimension] = {}
    for key, tensor in calls[0].items():
        alike = [call[key] for call in calls if key in call and call[key].dim() == tensor.dim()]
        for dim in range(tensor.dim()):
            sizes = tuple(other.shape[dim] for other in alike)
            if len(set(sizes)) > 1 or {dim, dim - tensor.dim()} & set(marked.get(str(key[0]), ())):
                groups.setdefault(sizes, []).append((key, dim))
    return list(groups.values())


def _label(key: Where) -> str:
    return f"{key[0]}{words.subscripts(key[1:])}"


def _check_mark(name: str, dims: Sequence[int], case: Case, example: dict[Where, torch.Tensor]) -> None:
    """A mark that fits nothing would let a check pass without a new size ever being tried."""
    ranks = [tensor.dim() for key, tensor in example.items() if key[0] == name]
    if not ranks and name not in inspect.signature(case.model().forward).parameters:
        raise CaseError(f"{name!r} is marked as dynamic, but forward has no such input")
    for dim in dims if ranks else ():
        if not isinstance(dim, int) or not -max(ranks) <= dim < max(ranks):
            raise CaseError(f"dimension {dim!r} of {name} is marked as dynamic, but it has only {max(ranks)}")


def _vary(call: Call, names: list[str], dimensions: list[Dimension], variation: Json) -> Call:
    keys = {id(tensor): key for key, tensor in _tensors(call, names).items()}
    generator = torch.Generator().manual_seed(variation.get("seed", 0))
    styles = variation.get("values", {})
    resized = [
        (key, dim, size)
        for places, size in zip(dimensions, variation.get("sizes", ()), strict=False)
        for key, dim in places
        if size is not None
    ]

    def change(key: Where, data: torch.Tensor) -> torch.Tensor:
        for dim, size in (place[1:] for place in resized if place[0] == key and data.numel()):
            data = data.index_select(dim, torch.arange(size) % data.shape[dim])
        return _restyle(data, styles.get(_label(key), styles.get("*", "same")), generator)

    shared: dict[int, torch.Tensor] = {}
    for group in trees.sharing_memory((call.args, call.kwargs)):
        own = [keys.get(id(tensor)) for tensor in group]
        if own[0] and not any(place[0] in own for place in resized):
            shared.update(trees.views_of(change(own[0], trees.memory_of(group[0])), group))

    def vary(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) in shared:
            return shared[id(tensor)]
        key = keys.get(id(tensor))
        return tensor if key is None else move_input(tensor, lambda data: change(key, data))

    return Call(*trees.map_tensors(vary, (call.args, call.kwargs)))


def _restyle(data: torch.Tensor, style: str, generator: torch.Generator) -> torch.Tensor:
    if style == "same" or not data.numel():
        return data
    if style in ("zeros", "ones"):
        return torch.full_like(data, int(style == "ones"))
    if not (data.is_floating_point() or data.is_complex()):
        if style != "fresh" or data.dtype not in (torch.int32, torch.int64):
            return data
        # Integers are ids, indices or masks, so they keep to the example's range.
        return torch.empty_like(data).random_(int(data.min()), int(data.max()) + 1, generator=generator)
    if style != "fresh":
        return (_widened(data) * {"negated": -1, "large": 1000, "small": 0.001}[style]).to(data.dtype)
    # Each element moves by a factor, which keeps its sign, and keeps zeros and infinities as masks have them.
    factor = torch.empty(data.shape).uniform_(0.25, 1.0, generator=generator)
    return torch.empty_like(data).copy_(_widened(data) * factor)


def _widened(data: torch.Tensor) -> torch.Tensor:
    """The floats of 8 bits have no arithmetic."""
    return data.float() if data.element_size() == 1 else data
