"""Programs one change away from one that fires a rewrite.

A condition that is too wide shows only on a program that the right condition rejects.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.mined.patterns import arguments
from torchtrip.generators.mined.patterns.sketch import Ref, Sketch, Step, Tensor, is_valid, schemas

Values = Mapping[str, Any]
_SIBLINGS = (("add", "sub"), ("mul", "div"), ("amax", "amin"), ("cat", "stack"), ("maximum", "minimum"))
# Others take a tensor for a number only by reading its value, which no export can follow.
_BINARY = ("add", "sub", "mul", "div", "clamp", "clamp_min", "clamp_max")
_OPTIONS = {"alpha": 2, "beta": 0.5, "keepdim": True, "rounding_mode": "floor"}
_DTYPES = (torch.float16, torch.float64, torch.int64, torch.bool)
# Each needs a run in eager.
_MOST_TRIED = 12


def near(sketch: Sketch, chooser: Chooser, dtypes: bool) -> Iterator[Sketch]:
    """Valid ones, of each kind of change in turn. Most conditions are about arguments and shapes."""
    kinds: list[Callable[[Sketch, Values, Chooser], Iterator[Sketch]]]
    kinds = [_argument, _shape, _operand, _second_user, _option, _tensor, _constant, *[_dtype] * dtypes]
    kinds = [*chooser.shuffled([_argument, _shape, _argument]), *chooser.shuffled(kinds)]
    values, seen = sketch.run(), [sketch]
    changes = {kind: kind(sketch, values, chooser) for kind in kinds}
    for kind in kinds * 2:
        for each in itertools.islice(changes[kind], _MOST_TRIED):
            changed = each.pruned()
            # With nothing but ones for sizes, no mistake would show.
            is_flat = changed.tensors and all(max(x.shape, default=1) == 1 for x in changed.tensors.values())
            if not is_flat and changed not in seen and is_valid(changed):
                seen.append(changed)
                yield changed
                break


def squared(sketch: Sketch, size: int) -> Sketch:
    """With one size for all dimensions, so that a change may mix them up and still be valid."""
    return _resized(sketch, {n: size for each in sketch.tensors.values() for n in each.shape if n > 1})


def _resized(sketch: Sketch, sizes: Mapping[int, int]) -> Sketch:
    sketch = sketch.with_tensors(
        {
            name: dataclasses.replace(each, shape=tuple(sizes.get(n, n) for n in each.shape))
            for name, each in sketch.tensors.items()
        }
    )
    for name, step in sketch.steps.items():
        if step.operator in ("view", "reshape", "expand", "full"):
            sketch = sketch.with_step(name, step.map(lambda n: sizes.get(n, n) if type(n) is int else n))
    return sketch


def _slots(sketch: Sketch) -> Iterator[tuple[str, int | str, Any]]:
    for name, step in sketch.steps.items():
        yield from ((name, at, value) for at, value in enumerate(step.args))
        yield from ((name, key, value) for key, value in step.kwargs.items())


def _is_open(sketch: Sketch, name: str, key: int | str, value: Any) -> bool:
    """A list of tensors is too, since a pattern says only what each item looks like."""
    return key in sketch.steps[name].holes or (isinstance(value, list) and bool(Step("", (value,)).refs()))


def _with(sketch: Sketch, name: str, key: int | str, value: Any) -> Sketch:
    step = sketch.steps[name]
    if isinstance(key, str):
        return sketch.with_step(name, dataclasses.replace(step, kwargs={**step.kwargs, key: value}))
    return sketch.with_step(
        name, dataclasses.replace(step, args=(*step.args[:key], value, *step.args[key + 1 :]))
    )


def _argument(sketch: Sketch, values: Values, chooser: Chooser) -> Iterator[Sketch]:
    """Of those that the pattern leaves open. First it is made equal to a like argument elsewhere."""
    slots = [slot for slot in chooser.shuffled(_slots(sketch)) if _is_open(sketch, *slot)]
    borrowed = (
        _with(sketch, name, key, other)
        for (name, key, value), (source, at, other) in itertools.permutations(slots, 2)
        if (sketch.steps[name].function, key) == (sketch.steps[source].function, at)
        and value != other
        and not Step("", (value,)).refs()
    )
    yield from itertools.islice(borrowed, 1)
    yield from _each_in_turn(sketch, slots, values, chooser)


def _constant(sketch: Sketch, values: Values, chooser: Chooser) -> Iterator[Sketch]:
    """An argument that the pattern spells out."""
    slots = [slot for slot in chooser.shuffled(_slots(sketch)) if not _is_open(sketch, *slot)]
    yield from _each_in_turn(sketch, slots, values, chooser)


def _each_in_turn(sketch: Sketch, slots: list[Any], values: Values, chooser: Chooser) -> Iterator[Sketch]:
    others = [
        [
            _with(sketch, name, key, each)
            for each in chooser.shuffled(_others(value, _rank(sketch, values, name), chooser))
        ]
        for name, key, value in slots
        # Real dropout could be compared only by its distribution.
        if key not in ("p", "training") and sketch.steps[name].operator not in ("getitem", "dropout")
    ]
    yield from filter(None, itertools.chain(*itertools.zip_longest(*others)))


def _rank(sketch: Sketch, values: Values, name: str) -> int:
    return max(
        (values[x].dim() for x in (name, *sketch.steps[name].refs()) if torch.is_tensor(values[x])), default=1
    )


def _others(value: Any, rank: int, chooser: Chooser) -> list[Any]:
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        # The last is the same dimension, counted from the other end.
        return [value + 1, value - 1, value + 3, -value, 0, value + rank if value < 0 else value - rank]
    if isinstance(value, float):
        return [-value, round(value + 0.25, 6), value * 2, 0.0, 1.0] if abs(value) < 1e9 else [-5.0, -value]
    if isinstance(value, torch.dtype):
        return [*arguments.FLOATS, torch.int32, torch.bool]
    if not (isinstance(value, list) and value):
        return []
    found = [value[::-1], [*value[1:], value[0]], [*value[:-2], *value[:-3:-1]]]
    if isinstance(value[0], Ref):
        return [*found, value[1:], value[:-1], [*value, value[0]], [*value[:-1], value[0]]]
    at = chooser.below(len(value))
    return found + [[*value[:at], each, *value[at + 1 :]] for each in _others(value[at], rank, chooser)]


def _shape(sketch: Sketch, values: Values, chooser: Chooser) -> Iterator[Sketch]:
    """An operand that broadcasts in another way, or a size that is 1, or differs where it was shared."""
    pairs = [
        (name, values[user].shape)
        for user, step in sketch.steps.items()
        for name in step.refs()
        if name in sketch.tensors and torch.is_tensor(values[user])
    ]
    for _ in range(4 * _MOST_TRIED if pairs else 0):
        name, result = chooser.pick(pairs)
        tensor = sketch.tensors[name]
        kept = tuple(size if chooser.chance(0.5) else 1 for size in result)
        shapes = [kept, kept[chooser.below(len(kept) + 1) :], (chooser.between(1, 2), *result), tuple(result)]
        if len(sketch.tensors) > 1:
            yield sketch.with_tensors({name: dataclasses.replace(tensor, shape=chooser.pick(shapes))})
        if tensor.shape:
            old, new = chooser.pick(tensor.shape), chooser.pick((1, 1, 7, 17))
            resized = _resized(sketch, {old: new})
            spared = {key: each for key, each in sketch.tensors.items() if chooser.chance(0.3)}
            yield resized.with_tensors(spared)


def _operand(sketch: Sketch, values: Values, chooser: Chooser) -> Iterator[Sketch]:
    """Operands in another order, another tensor for one that is used twice, or a tensor for a number."""
    found, order = [], list(values)
    for name, key, value in _slots(sketch):
        step, new = sketch.steps[name], f"x{len(values)}_"
        if key == 1 and isinstance(value, Ref | float):
            found.append(_with(_with(sketch, name, 0, value), name, 1, step.args[0]))
        if isinstance(value, Ref) and torch.is_tensor(like := values[value.name]):
            earlier = [
                x for x in order[: order.index(name)] if getattr(values[x], "shape", None) == like.shape
            ]
            found.append(_with(sketch, name, key, Ref(chooser.pick(earlier))))
            if sum(each.refs().count(value.name) for each in sketch.steps.values()) > 1:
                tensor = Tensor(tuple(like.shape), like.dtype)
                found.append(_with(sketch, name, key, Ref(new)).with_tensors({new: tensor}))
            found += [_with(sketch, name, key, chooser.pick(arguments.REALS))] if key == 1 else []
        elif (
            isinstance(value, float) and step.operator in _BINARY and torch.is_tensor(result := values[name])
        ):
            tensor = Tensor(tuple(result.shape[result.dim() - chooser.below(2) :]), result.dtype)
            found.append(_with(sketch, name, key, Ref(new)).with_tensors({new: tensor}))
    yield from chooser.shuffled(found)


def _second_user(sketch: Sketch, values: Values, chooser: Chooser) -> Iterator[Sketch]:
    for name in chooser.shuffled(each for each in sketch.steps if each not in sketch.outputs):
        yield dataclasses.replace(sketch, outputs=(*sketch.outputs, name))


def _option(sketch: Sketch, values: Values, chooser: Chooser) -> Iterator[Sketch]:
    """An optional tensor left out, an argument that the pattern does not mention, or a sibling operator."""
    for name, step in chooser.shuffled(sketch.steps.items()):
        for key in (key for key, value in step.kwargs.items() if isinstance(value, Ref)):
            rest = {other: value for other, value in step.kwargs.items() if other != key}
            yield sketch.with_step(name, dataclasses.replace(step, kwargs=rest))
        taken = (
            {each.name for schema in schemas(step.function) for each in schema.arguments}
            if "." in step.function
            else set()
        )
        yield from (_with(sketch, name, key, value) for key, value in _OPTIONS.items() if key in taken)
        for pair in (pair for pair in _SIBLINGS if step.operator in pair):
            function = step.function.replace(step.operator, pair[1 - pair.index(step.operator)])
            yield sketch.with_step(name, dataclasses.replace(step, function=function))


def _tensor(sketch: Sketch, values: Values, chooser: Chooser) -> Iterator[Sketch]:
    """Another layout, an input for a constant, or a constant that is or is not zero."""
    for name, each in chooser.shuffled(sketch.tensors.items()):
        changes: list[dict[str, Any]] = [{"is_transposed": not each.is_transposed}] * (len(each.shape) > 1)
        if each.is_constant:
            changes += [{"is_constant": False}, {"values": "any" if each.values == "zeros" else "zeros"}]
        for change in chooser.shuffled(changes)[:1]:
            yield sketch.with_tensors({name: dataclasses.replace(each, **change)})


def _dtype(sketch: Sketch, values: Values, chooser: Chooser) -> Iterator[Sketch]:
    """Of one tensor, or of all."""
    groups = [*([name] for name in sketch.tensors), list(sketch.tensors)]
    for names, dtype in chooser.shuffled(itertools.product(groups, _DTYPES)):
        yield sketch.with_tensors(
            {name: dataclasses.replace(sketch.tensors[name], dtype=dtype) for name in names}
        )
