"""Moves a sample's sizes and arguments off their defaults, by its schema. Eager says what is valid."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.catalogue import aten_call, sample_table
from torchtrip.generators.catalogue.aten_call import Arguments, Trace
from torchtrip.generators.catalogue.sample_table import Operand, Sample
from torchtrip.generators.sweep import values
from torchtrip.oracles.eager import ill_formed

# These trust their caller, and would read outside a tensor. Only their floats are moved.
_UNCHECKED = re.compile(
    r"\._(?!_|foreach|(log_|safe_)?softmax\.|to_copy|adaptive|upsample)|native_|backward|as_strided|resize"
    r"|unpool|fractional|mkldnn|\.(lstm|gru|rnn_)|grid_sampler_|embedding_bag|empty_|prims\.(?!sum|var|rev)"
)
# Promises about the operands, and what changes no result or makes it random.
_LEFT_ALONE = re.compile(
    "assume_unique|sorted|hermitian|sparse.*|.*cudnn.*|non_blocking|pin_memory|implicit|half_to_float|dropout.*"
    "|benchmark|deterministic|allow_tf32|requires_grad|unsafe|output_mask|is_result|self_is_result|assert_msg"
    # These have to agree with the output's size.
    "|scales(_[dhw])?"
)
# Where an index that repeats leaves the result open.
_OVERWRITING = re.compile(r"\.(scatter|index_copy|index_put|put)\.")
_DIMENSION = re.compile(r"dim\d?|dims|dimension|axis\d?|source|destination|start_dim|end_dim")
_SIGNED = re.compile("offset|diagonal|shifts|start|end|index|decimals|k|pad|padding_idx")
_SIZES = ("size", "shape", "normalized_shape", "output_size")
_COUNTS = ("steps", "window_length", "bins", "row", "col")
_PAIRS = (("min", "max"), ("min_val", "max_val"), ("lower", "upper"), ("from", "to"))
# On both sides of 0 and of 1. Like all these floats they are quarters, which a later call's values equal.
_BOUNDS = ((-1.25, 0.75), (0.25, 1.75), (-2.5, -0.75), (1.25, 2.5), (0.25, 0.75), (-3, 2), (2, 5))
# One turn takes them in this order and the next from the end, so that a step is above a size and then below.
_FLOATS = (0.75, 1.75, 2.5, 0.25, 3.0, -1.25, -0.75, 1.25)
_INTEGERS = (3, 2, 5, 1, 4)
_SMALL = (1, 2, 0, 1, 0, 0, 1)
# For which a lowering often has a shorter way. Later rounds add them.
_EDGES = (0.0, 1.0, -1.0, 0.5, 2.0)
_MOST_TRIES, _MOST_ELEMENTS = 16, 40_000


@dataclass(frozen=True)
class Aim:
    """What a moved sample must still do."""

    dtype: str
    reaches: Collection[str]
    gradients: bool = False


def _harms_eager(sample: Sample) -> bool:
    """Whether eager would take the call, and then corrupt or exhaust its memory."""
    if (pool := re.search(r"max_pool(\d)d", sample.operator)) and sample.operands:
        # A window that steps over the whole input has an index outside it, to which the backward writes.
        sizes = sample.operands[0].shape[-int(pool[1]) :]
        steps = itertools.cycle(tree_leaves(sample.arguments.get("dilation") or 1))
        pads = itertools.cycle(tree_leaves(sample.arguments.get("padding") or 0))
        return any(pad and step > size for size, step, pad in zip(sizes, steps, pads, strict=False))
    if "combinations" in sample.operator:
        # It first builds every tuple.
        return bool(math.prod(sample.operands[0].shape) ** sample.arguments.get("r", 2) > 10 * _MOST_ELEMENTS)
    return False


def run(sample: Sample, aim: Aim) -> Trace | None:
    """None if eager refuses it, or it misses its aim."""
    if _harms_eager(sample):
        return None
    try:
        arguments = values.evaluated(sample, aim.dtype, sample.differentiable if aim.gradients else ())
        traced = aten_call.trace(aten_call.overload(sample.operator), arguments)
    except Exception:
        return None
    if ill_formed.is_among(traced.forward):
        return None
    reached = {sample.operator, *aten_call.names(traced.forward + traced.backward)}
    is_small = all(
        x.numel() <= _MOST_ELEMENTS and x.layout == torch.strided for x in aten_call.tensors(traced.result)
    )
    return traced if is_small and reached.issuperset(aim.reaches) else None


def merit(traced: Trace | None) -> int:
    """How much a result can show: 0 if there is none, then empty, mostly NaN, all one value, and varied."""
    if traced is None:
        return 0
    results = aten_call.tensors(traced.result)[:1]
    if not (results and results[0].numel()):
        return 1
    result = results[0].detach().resolve_conj().flatten()
    if result.isfinite().sum() < 0.9 * len(result):
        return 2
    return 3 if bool((result == result[0]).all()) else 4


def is_checked(operator: str) -> bool:
    return not _UNCHECKED.search(operator)


def _first_valid(sample: Sample, aim: Aim, changes: Iterable[Arguments]) -> Sample:
    least = 0
    for change in itertools.islice(changes, _MOST_TRIES):
        # New memory has no merit of its own.
        least = least or max(1 if "empty" in sample.operator else merit(run(sample, aim)), 1)
        if merit(run(moved := sample.with_arguments(change), aim)) >= least:
            return moved
    return sample


def resized(sample: Sample, aim: Aim, length: int, along_dim: bool = False) -> Sample:
    """With sizes that differ from each other, and this length last or along the dimension that it names."""
    if not (is_checked(sample.operator) and sample.operands and (shape := sample.operands[0].shape)):
        return sample
    if len(shape) == 1 and torch.Tag.pointwise in aten_call.overload(sample.operator).tags:
        # One row has too few values to meet every threshold.
        rows = aten_call.replaced(sample.arguments, Operand, _in_rows)
        sample = _first_valid(sample, aim, [rows])
        shape = sample.operands[0].shape
    dim = sample.arguments.get("dim", getattr(sample.parameters.get("dim"), "default_value", None))
    dim = dim[0] if isinstance(dim, list) and dim else dim
    long = dim % len(shape) if along_dim and isinstance(dim, int) else len(shape) - 1
    for axis in range(len(shape)):
        now = sample.operands[0].shape
        if axis != long and now[axis] > 1 and (now.count(now[axis]) > 1 or along_dim or now[axis] > 8):
            free = [
                size
                for size in ((2, 3, 1) if along_dim else (3, 4, 2, 6, 7))
                if size not in now[:axis] + now[axis + 1 :]
            ][:2]
            sample = _first_valid(sample, aim, (c for size in free for c in _resizings(sample, axis, size)))
    return _first_valid(sample, aim, _resizings(sample, long, length))


def thinned(sample: Sample, aim: Aim) -> Sample:
    """With a single row in as many operands as eager takes, for which a compiler often has a shorter way."""
    ways = (filter(None, (len(x.shape) > 1 and _stretched(sample, x, 0, 1), x)) for x in sample.operands)
    changes = (_with_operands(sample, operands) for operands in itertools.product(*ways))
    return _first_valid(sample, aim, changes) if is_checked(sample.operator) else sample


def _with_operands(sample: Sample, operands: Iterable[object]) -> Arguments:
    remaining = iter(operands)
    arguments: Arguments = aten_call.replaced(sample.arguments, Operand, lambda _: next(remaining))
    return arguments


def is_optional(sample: Sample, name: str) -> bool:
    parameter = sample.parameters[name]
    return parameter.has_default_value() and parameter.default_value is None


def without(sample: Sample, aim: Aim, names: Collection[str]) -> Sample:
    return _first_valid(sample, aim, [dict.fromkeys(names)]) if is_checked(sample.operator) else sample


def _in_rows(x: Operand) -> Operand:
    return dataclasses.replace(x, shape=(3, *x.shape)) if x.shape and x.kind in ("any", "range") else x


def _resizings(sample: Sample, axis: int, size: int) -> Iterator[Arguments]:
    """Other operands and lists of sizes may have to follow. First come the ways in which most of them do."""
    first, *others = sample.operands
    old, place = first.shape[axis], axis - len(first.shape)

    def ways(x: Operand) -> list[int | None]:
        fitting = [at for at in range(-len(x.shape), 0) if x.shape[at] == old]
        return [*sorted(fitting, key=lambda at: at != place), None]

    lists = {
        name: [size if item == old else item for item in value]
        for name, value in sample.arguments.items()
        if name in _SIZES and isinstance(value, list) and old in value
    }
    shapes = list(dict.fromkeys(x.shape for x in others))
    for axes in itertools.product(*(ways(Operand(shape)) for shape in shapes)):
        follows = dict(zip(shapes, axes, strict=True))
        new = [
            _stretched(sample, first, place, size),
            *(_stretched(sample, x, follows[x.shape], size) for x in others),
        ]
        if all(x and math.prod(x.shape) <= _MOST_ELEMENTS for x in new):
            change = _with_operands(sample, new)
            yield from (change | lists, change) if lists else (change,)


def _stretched(sample: Sample, x: Operand, axis: int | None, size: int) -> Operand | None:
    if axis is None:
        return x
    shape = list(x.shape)
    shape[axis] = size
    if x.kind not in ("listed", "distinct"):
        return dataclasses.replace(x, shape=tuple(shape))
    if len(x.values) < 2 or "sorter" in sample.arguments or _OVERWRITING.search(sample.operator):
        return None
    return Operand(tuple(shape), x.dtype, "range", (min(x.values), max(x.values)))


@functools.cache
def _modes_seen() -> dict[tuple[str, str], dict[Any, None]]:
    found: dict[tuple[str, str], dict[Any, None]] = {}
    for sample in itertools.chain(*sample_table.by_operator().values()):
        for name, value in sample.encoded.items():
            if aten_call.is_mode(name, value):
                found.setdefault((aten_call.stem(sample.operator), name), {})[value] = None
    return found


def modes(sample: Sample, name: str) -> list[Any]:
    """Those of this argument in any sample of the operator, and last its default."""
    found = list(_modes_seen().get((aten_call.stem(sample.operator), name), ()))
    parameter = sample.parameters[name]
    if _type(parameter) not in ("str", "int"):
        return []
    if name == "reduction":
        found += (0, 2, 1) if _type(parameter) != "str" else ()
    defaults = [parameter.default_value] if found and parameter.has_default_value() else []
    return list(dict.fromkeys((*found, *defaults)))


def _type(parameter: Any) -> str:
    return re.sub(r"^Optional\[(.*)\]$", r"\1", str(parameter.real_type)).replace("SymInt", "int")


def _candidates(sample: Sample, name: str, turn: int) -> list[Any]:
    parameter, step = sample.parameters[name], -1 if turn % 2 else 1
    kind, current = _type(parameter), sample.arguments.get(name, parameter.default_value)
    if _LEFT_ALONE.fullmatch(name) or (name == "p" and "margin" in sample.operator):
        return []
    if kind == "float" or (kind == "number" and sample.kind in "fc"):
        return [0.25, 0.125, 0.75] if "eps" in name else list(_FLOATS[::step])
    if not is_checked(sample.operator):
        return []
    if kind == "number":
        return [3, -2, 5, 2][::step] if "shift" not in sample.operator else [3, 2][::step]
    if found := modes(sample, name):
        return found
    if kind == "bool":
        return [True, False]
    if kind == "ScalarType":
        # The first turn keeps the dtype whose kernels are used most.
        return [torch.float64] if turn == 1 else []
    if kind == "Tensor" and current is None and name in ("weight", "pos_weight") and sample.operands:
        shape = sample.operands[0].shape
        return [Operand(sizes, "", "range", (0.5, 2)) for sizes in (shape, shape[1:2])]
    if kind not in ("int", "List[int]"):
        return []
    count = max(len(current) if isinstance(current, list) else 0, parameter.N or 0, 1)
    if _DIMENSION.fullmatch(name):
        rank = len(sample.operands[0].shape) if sample.operands else 1
        # The last dimension and then another, as kernels loop differently over each.
        dims = [-1, *range(rank - 1, 0, -1), 0] if step == 1 else [-2, *range(rank), -1]
        lists = [[a, b] for a, b in itertools.combinations(dims, 2) if a % max(rank, 1) != b % max(rank, 1)]
        return dims if kind == "int" else [*lists[: step == -1], *([dim] for dim in dims), *lists]
    pool = [*_INTEGERS[::step], *_SMALL]
    if _SIGNED.fullmatch(name):
        pool.insert(step == 1, -2)
    if kind == "int":
        longer = [(19, 7)[turn % 2]] if name in _COUNTS else []
        return list(dict.fromkeys([*longer, *pool, *([current] if current else [])]))
    lists = [[pool[(at + each) % len(pool)] for each in range(count)] for at in range(len(pool))]
    return [[*lists[0][1:], 41 if step == 1 else 11], *lists] if name in _SIZES else lists


def movable(sample: Sample) -> list[str]:
    return [name for name in sample.parameters if _candidates(sample, name, 1)]


def _flags(sample: Sample) -> list[str]:
    return [name for name in movable(sample) if _type(sample.parameters[name]) == "bool"]


def parts_flags(sample: Sample, turn: int) -> bool:
    """One flag can hide the code for another, so they leave their defaults together and then by turns."""
    return turn in (1, 2) and len(_flags(sample)) > 1


def turns(sample: Sample) -> int:
    """How many calls it takes to give each mode, flags apart, and bounds on either side of 0 and 1."""
    has_bounds = any(low in sample.parameters and high in movable(sample) for low, high in _PAIRS)
    least = 3 if has_bounds or len(_flags(sample)) > 1 else 1
    return max([least, *(len(modes(sample, name)) for name in sample.parameters)])


def moved(
    sample: Sample, aim: Aim, turn: int, names: Collection[str], seen: set[str], chooser: Chooser | None
) -> Sample:
    """It prefers values that `seen` lacks, no default, and none that another argument has.

    Without a chooser, the turn alone orders the rest.
    """
    left, taken = [name for name in sample.parameters if name in names], set[str]()
    for low, high in _PAIRS:
        if low in left and high in left and _type(sample.parameters[low]) in ("number", "float"):
            bounds = [pair for pair in _BOUNDS if sample.kind == "f" or isinstance(pair[0], int)]
            at = chooser.below(len(bounds)) if chooser else turn
            sample = _first_valid(sample, aim, ({low: a, high: b} for a, b in bounds[at:] + bounds[:at]))
            left = [name for name in left if name not in (low, high)]

    flags = _flags(sample) if parts_flags(sample, turn) else []
    for name in left:
        candidates = _candidates(sample, name, turn)
        if name in flags:
            candidates = [bool(sample.parameters[name].default_value) ^ (flags.index(name) % 2 != turn % 2)]
        sample = _with_one_moved(sample, aim, name, candidates, taken, seen, chooser)
    return sample


def _with_one_moved(
    sample: Sample,
    aim: Aim,
    name: str,
    candidates: list[Any],
    taken: set[str],
    seen: set[str],
    chooser: Chooser | None,
) -> Sample:
    parameter, key = sample.parameters[name], f"{sample.operator} {sample.kind} {name}"
    is_switch = _type(parameter) == "bool" or bool(modes(sample, name))
    if chooser:
        has_edges = candidates and isinstance(candidates[0], float) and "eps" not in name
        candidates = chooser.shuffled([*candidates, *(_EDGES if has_edges else ())])

    def meaning(value: Any) -> str:
        if _DIMENSION.fullmatch(name) and isinstance(value, int) and sample.operands:
            return f"dimension {value % max(len(sample.operands[0].shape), 1)}"
        return f"{name} {value}" if is_switch else str(value)

    def dullness(value: Any) -> tuple[bool, ...]:
        is_neutral = not (chooser or is_switch or _DIMENSION.fullmatch(name)) and value in (0, 1)
        is_default = aten_call.is_default(parameter, value)
        return meaning(value) in taken, is_neutral, f"{key} {value}" in seen, is_default

    sample = _first_valid(sample, aim, [{name: value} for value in sorted(candidates, key=dullness)])
    value = sample.arguments.get(name, parameter.default_value)
    seen.add(f"{key} {value}")
    taken.add(meaning(value))
    return sample
