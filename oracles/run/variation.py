"""Makes new calls from a case's example call: other values, and other sizes where sizes may change.

A variation is JSON: `{"values": {INPUT: STYLE}, "sizes": [SIZE or None, ...], "seed": N}`. The input
"*" stands for every input, and there is one size for each of `describe()`'s dimensions.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from torchtrip.oracles.compare.differences import pieces
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call, Case, copies_of, require_values
from torchtrip.oracles.eager.observe import Observation, Observer
from torchtrip.oracles.eager.trees import move_input
from torchtrip.oracles.run.dimensions import Dimensions, Size, label, name_of
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.mismatch import Where

Json = dict[str, Any]

# Stands for the variations that every check tries.
USUAL: Json = {"usual": True}


@dataclass(frozen=True)
class _Wish:
    """One further call, and the variations that would do for it, the best first."""

    name: str
    variations: list[Json]
    # The free sizes, by position, that it is there to change.
    resizes: tuple[int, ...] = ()


@dataclass
class Extended:
    """Eager's runs of a case with its further calls."""

    reference: Reference
    # How each further call, by its index, differs from call 0.
    changes: dict[int, str] = field(default_factory=dict)
    # Which calls could not be made, and why.
    notes: list[str] = field(default_factory=list)
    # The dynamic dimensions that have one size in all the calls, and those that are 1 in the example.
    untried: list[str] = field(default_factory=list)
    of_size_one: list[str] = field(default_factory=list)


def extend(case: Case, variations: Sequence[Json]) -> Case:
    """The case with one more call for each variation that the model itself accepts."""
    return extended(case, variations).reference.case if variations else case


def extended(case: Case, variations: Sequence[Json]) -> Extended:
    if not variations:
        return Extended(Reference(case))
    require_values(given := case.given_calls(), "the inputs")
    dimensions, is_usual = Dimensions(case), list(variations) == [USUAL]
    # A file that is meant to differ may be calibrated for inputs of one sign, as images are.
    floats = [x for x in dimensions.example.values() if x.is_floating_point() and x.numel()]
    negates = bool(floats) and not ((case.bar or case.compare) and any(x.min() >= 0 for x in floats))
    wishes = (
        list(_usual(dimensions, negates))
        if is_usual
        else [_Wish("", [variation]) for variation in variations]
    )

    def with_calls(chosen: Sequence[Json]) -> Case:
        calls = [*given, *(_vary(given[0], dimensions, variation) for variation in chosen)]
        at_two = {
            len(given) + n: functools.partial(_vary, given[0], dimensions, twin)
            for n, variation in enumerate(chosen)
            if (twin := _at_two(dimensions, variation))
        }
        return dataclasses.replace(case, calls=lambda: copies_of(calls), at_two=at_two)

    # Mostly the model takes them all, and then eager need not run twice.
    chosen = [wish.variations[0] for wish in wishes]
    found = Extended(Reference(with_calls(chosen)))
    example, *runs = found.reference.first_runs
    objections = [None if example.error else _objection(example, run) for run in runs[len(given) - 1 :]]
    if any(objections):

        def accepts(variation: Json) -> bool:
            trial = with_calls([variation])
            *_, run = Observer(trial, gradients=False, aliases=False).observe(trial.model(), [0, -1])
            return not _objection(example, run)

        chosen = []
        for wish, objection in zip(wishes, objections, strict=True):
            taken = list(itertools.islice(filter(accepts, wish.variations[1:]), 1)) if objection else []
            if objection and not taken and len(wish.resizes) > 1:
                singles = (_resizing(dimensions, {at: _other(dimensions.free[at])}) for at in wish.resizes)
                taken = list(filter(accepts, singles))
            if objection and not taken and wish.name:
                found.notes.append(f"no call was made with {wish.name}, since eager {objection}")
            chosen += taken if objection else wish.variations[:1]
        found.reference = Reference(with_calls(chosen))
    found.changes = {len(given) + n: _changes(dimensions, variation) for n, variation in enumerate(chosen)}
    if is_usual:
        _note_what_never_changes(found, dimensions)
    found.of_size_one = [
        name_of(at) for at in dimensions.formulas if dimensions.example[at[0]].size(at[1]) == 1
    ]
    return found


def _note_what_never_changes(found: Extended, dimensions: Dimensions) -> None:
    calls = list(map(dimensions.tensors, found.reference.case.given_calls()))
    for key, dim in dimensions.formulas:
        sizes = {call[key].size(dim) for call in calls if key in call and call[key].dim() > dim}
        found.untried += [name_of((key, dim))] * (len(sizes) == 1)
    for key, example in dimensions.example.items():
        is_plain = type(example) is torch.Tensor and not example.is_quantized and example.element_size() > 1
        if (
            is_plain
            and example.numel()
            and example.is_floating_point()
            and not any(c[key].any() for c in calls if key in c)
        ):
            found.notes.append(f"{label(key)} is all zeros in every call, which hides wrong weights")


def describe(case: Case) -> Json:
    """What a search can vary: the example's tensors, and the sizes that are free."""
    dimensions = Dimensions(case)
    sizes = [{"name": s.name, "size": s.seen[0], "least": s.least, "most": s.most} for s in dimensions.free]
    return {"inputs": list(map(label, dimensions.example)), "dimensions": sizes}


def calls_source(case: Case) -> str:
    """The source of a `get_calls` with the same calls, for a file that must stand alone."""
    calls, statements, names = [(call.args, call.kwargs) for call in case.calls()], list[str](), {}
    for group in trees.sharing_memory(calls):
        memory = f"memory{len(statements)}"
        statements.append(f"{memory} = {tensor_source(trees.memory_of(group[0]))}")
        for x in group:
            view = f"{memory}.as_strided({list(x.shape)}, {list(x.stride())}, {x.storage_offset()})"
            names[id(x)] = view + ".requires_grad_()" * x.requires_grad
    uses = collections.Counter(map(id, trees.tensors(calls)))

    def write(tensor: torch.Tensor) -> Source:
        text = names.get(id(tensor)) or tensor_source(tensor)
        if uses[id(tensor)] == 1:
            return Source(text)
        statements.append(f"{(name := f'tensor{len(statements)}')} = {text}")
        return Source(name)

    body = f"return {trees.map_tensors(write, calls)!r}"
    text = "import torch\n\n\ndef get_calls():\n" + "".join(f"    {line}\n" for line in (*statements, body))
    if case.before_call:
        guard = f"if index < {case.before_call.count()}:\n        given(model, index)"
        text += f"\n\ndef before_call(model, index, given=before_call):\n    {guard}\n"
    return text


class Source(str):
    def __repr__(self) -> str:
        return str(self)


def tensor_source(tensor: torch.Tensor) -> str:
    values = repr(tensor.flatten().tolist()).replace("nan", "torch.nan").replace("inf", "torch.inf")
    text = f"torch.tensor({values}, dtype={tensor.dtype}).reshape({list(tensor.shape)})"
    return text + ".requires_grad_()" * tensor.requires_grad


def _usual(dimensions: Dimensions, negates: bool) -> Iterator[_Wish]:
    yield _Wish("new values", [{"values": {"*": "fresh"}}])
    # A branch on a sign or a threshold turns round when the values are negated.
    if negates:
        yield _Wish("the floats negated", [{"values": {"*": "negated"}}])
    free = dict(enumerate(dimensions.free))
    if free:
        # An equal step keeps an offset that nothing has told of, and an equal factor keeps a ratio.
        stepped = {position: _other(size) for position, size in free.items()}
        doubled = {at: 2 * size.seen[0] for at, size in free.items() if size.allows(2 * size.seen[0])}
        tries = [_resizing(dimensions, sizes) for sizes in (stepped, doubled) if sizes]
        yield _Wish("new sizes", tries, tuple(free))
    for position, size in free.items():
        if size.least == 1 and 1 not in size.seen and size.seen[0]:
            shifted = {
                at: s.seen[0] - size.seen[0] + 1 for at, s in free.items() if s.is_loose and size.is_loose
            }
            # The nearest sizes are the likeliest to be related, as a mask is to its past.
            others = sorted((at for at, new in shifted.items() if new > 1), key=shifted.__getitem__)
            groups = [others[:count] for count in range(len(others) + 1)]
            tries = [_resizing(dimensions, {position: 1, **{at: shifted[at] for at in g}}) for g in groups]
            tries = [found for found in tries if min(dimensions.resized(found["sizes"]).values()) > 0]
            yield from [_Wish(f"{size.name} at 1", tries)] * bool(tries)


def _other(size: Size) -> int:
    """The nearest size that no call has, and that export would not take for a constant."""
    example = size.seen[0]
    nearby = (*range(example + 1, example + len(size.seen) + 2), *range(example - 1, 1, -1))
    return next((n for n in nearby if size.allows(n) and n not in size.seen), example)


def _resizing(dimensions: Dimensions, sizes: dict[int, int]) -> Json:
    return {"values": {"*": "fresh"}, "sizes": [sizes.get(at) for at in range(len(dimensions.free))]}


def _at_two(dimensions: Dimensions, variation: Json) -> Json | None:
    sizes = variation.get("sizes", ())
    if 1 not in sizes or set(dimensions.resized(sizes).values()) <= {1}:
        return None
    return {**variation, "sizes": [size and size + 1 for size in sizes]}


def _changes(dimensions: Dimensions, variation: Json) -> str:
    pairs = zip(dimensions.free, variation.get("sizes", ()), strict=False)
    sizes = [f"{free.name} at {size}" for free, size in pairs if size not in (None, free.seen[0])]
    is_negated = variation.get("values") == {"*": "negated"}
    return " and ".join(sizes) or ("the floats negated" if is_negated else "new values")


def _objection(example: Observation, run: Observation) -> str | None:
    """A call that makes the model raise, or turns its results into NaN, is outside its domain."""

    def is_finite(seen: Observation) -> bool:
        tensors = (x.to_dense() for x in seen.output.values() if isinstance(x, torch.Tensor))
        return all(_widened(piece).isfinite().all() for x in tensors for (piece,) in pieces(x))

    if run.error:
        return f"raised {error_text.describe(run.error).line[:150]}"
    return "gave a NaN or an infinity" if not is_finite(run) and is_finite(example) else None


def _vary(call: Call, dimensions: Dimensions, variation: Json) -> Call:
    tensors = dimensions.tensors(call)
    keys = {id(tensor): key for key, tensor in tensors.items()}
    generator = torch.Generator().manual_seed(variation.get("seed", 0))
    styles, resized = variation.get("values", {}), dimensions.resized(variation.get("sizes", ()))

    def change(key: Where, data: torch.Tensor) -> torch.Tensor:
        for (own, dim), size in resized.items():
            data = _resize(data, dim, max(size, 0)) if own == key and data.numel() else data
        return _restyle(data, styles.get(label(key), styles.get("*", "same")), generator)

    replaced: dict[int, torch.Tensor] = {}
    for group in trees.sharing_memory((call.args, call.kwargs)):
        own = [keys.get(id(tensor)) for tensor in group]
        if own[0] and not any(key in own for key, _ in resized):
            replaced.update(trees.views_of(change(own[0], trees.memory_of(group[0])), group))
    for identity, key in keys.items():
        if identity not in replaced:
            replaced[identity] = move_input(tensors[key], functools.partial(change, key))
    return call.copy(replaced)


def _resize(data: torch.Tensor, dim: int, size: int) -> torch.Tensor:
    resized = data.index_select(dim, torch.arange(size) % data.size(dim))
    if size == 1 and dim and _is_mask(data):
        # A row with nothing to attend to has no right answer.
        return data.amax(dim, keepdim=True)
    is_last = data.dim() == 4 and not data.is_contiguous()
    is_last = is_last and data.is_contiguous(memory_format=torch.channels_last)
    return resized.contiguous(memory_format=torch.channels_last) if is_last else resized


def _is_mask(data: torch.Tensor) -> bool:
    is_whole = data.dtype in (torch.bool, torch.int32, torch.int64)
    return is_whole and data.dim() > 1 and bool(((data == 0) | (data == 1)).all())


def _restyle(data: torch.Tensor, style: str, generator: torch.Generator) -> torch.Tensor:
    if style == "same" or not data.numel():
        return data
    if style in ("zeros", "ones"):
        return torch.full_like(data, int(style == "ones"))
    if not (data.is_floating_point() or data.is_complex()):
        if style != "fresh":
            return data
        if _is_mask(data):
            # Each row stays one that the model has been given. A mask that hides nothing gets some padding.
            mask = data.roll(1, 0)
            if mask.size(-1) > 1 and mask.all():
                mask[-1, ..., -1] = 0
            return mask
        if data.dtype not in (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64):
            return data
        # Integers are ids or indices, so they keep to the example's range.
        return torch.empty_like(data).random_(int(data.min()), int(data.max()) + 1, generator=generator)
    if style != "fresh":
        return (_widened(data) * {"negated": -1, "large": 1000, "small": 0.001}[style]).to(data.dtype)
    # Each element moves by a factor, which keeps its sign, and keeps zeros and infinities as masks have them.
    factor = torch.empty(data.shape).uniform_(0.25, 1.0, generator=generator)
    if data.dtype == factor.dtype and data.stride() == factor.stride():
        return factor.mul_(data)
    return torch.empty_like(data).copy_(_widened(data) * factor)


def _widened(data: torch.Tensor) -> torch.Tensor:
    """The floats of 8 bits have no arithmetic."""
    return data.float() if data.element_size() == 1 else data
