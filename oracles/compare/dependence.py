"""Which elements of an operator's outputs depend on given elements of its operands."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator, Mapping

import torch

from torchtrip.oracles.compare.noise import operator_names
from torchtrip.oracles.compare.operation import Mask, Operation, is_dense
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees

# By the id of an operand, the elements in question, in its shape.
Chosen = Mapping[int, torch.Tensor]

# Pointwise, though not tagged so in every torch.
_POINTWISE = operator_names("_to_copy copy fill floor_divide heaviside __and __or __xor __lshift __rshift")
# These pass on an operand or do not, as another operand says.
_SELECTORS = {"where": "condition", "masked_fill": "mask", "threshold_backward": "self"}
# One element can move every other one along the dimension.
_ORDERING = operator_names("sort topk kthvalue median nanmedian mode argmax argmin cummax cummin")
_ADDRESSES = operator_names("index indices target offsets mask repeats sorter lengths max_indices")
_READS = {"embedding": "weight", **dict.fromkeys(operator_names("index index_select gather take"), "self")}
_POOL_BACKWARD = re.compile(r"max_pool(\d)d(_with_indices)?_backward")
_LINEAR_ALGEBRA = re.compile(r"linalg_(?!vector_norm|cross)|cholesky|^lu_|triangular_solve")
# A few trial values say little about these, or are not safe to give them.
_OPAQUE = re.compile(r"hist|isin|grid_sampler|searchsorted|ctc_")


def dependent(call: Operation, chosen: Chosen) -> list[Mask]:
    """A mask for each output. The last one stands for any further outputs too."""
    try:
        return _dependent(call, chosen)
    except (RuntimeError, IndexError, ValueError):
        # A trial value left the operator's domain.
        return [True]


def _by_matrix(call: Operation, chosen: Chosen) -> list[Mask]:
    """For linear algebra, whose batches are the leading dimensions of its first operand."""
    batch = call.args[0].shape[:-2]
    if not batch or any(mask.shape[: len(batch)] != batch for mask in chosen.values()):
        return [True]
    flags = functools.reduce(torch.logical_or, (mask.reshape(*batch, -1).any(-1) for mask in chosen.values()))
    # LAPACK is not safe with trial values, so only the shapes of the results are used.
    results = call.try_with({})
    return [
        x.shape[: len(batch)] != batch or flags.view(*batch, *[1] * (x.dim() - len(batch))) for x in results
    ]


def _dependent(call: Operation, chosen: Chosen) -> list[Mask]:
    operands = trees.tensors((call.args, call.kwargs))
    if dispatch.is_aten(call.func) and _LINEAR_ALGEBRA.search(call.name):
        return _by_matrix(call, chosen)
    if not (dispatch.is_aten(call.func) and all(map(is_dense, operands))) or _OPAQUE.search(call.name):
        return [True]
    if selector := _SELECTORS.get(call.name):
        return [mask | chosen.get(id(call[selector]), False) for mask in _moved_by_trials(call, chosen)]
    if call.name in _POINTWISE or dispatch.is_pointwise(call.func):
        return [functools.reduce(torch.logical_or, chosen.values())]
    if call.name in _ORDERING:
        dim = call.get("dim")
        return [dim is None or chosen[id(call["self"])].any(dim, keepdim=True)]
    given = trees.tensors([call[name] for name in _ADDRESSES if name in call.named])
    addresses = {id(x): chosen[id(x)] for x in given if id(x) in chosen and not x.is_floating_point()}
    data = {key: mask for key, mask in chosen.items() if key not in addresses}
    reached = bool(addresses) and _reached(call, addresses, data)
    return [mask | reached for mask in _moved_by_trials(call, data)] if data else [reached]


def _reached(call: Operation, addresses: Chosen, data: Chosen) -> Mask:
    """What would change if these indices pointed elsewhere."""
    if call.name in _READS:
        source = call[_READS[call.name]]
        numbers = torch.arange(source.numel(), dtype=torch.float64, device=source.device)
        places = {id(source): numbers.reshape(source.shape)}
        indices = [x for x in trees.tensors(call.args) if id(x) in addresses]
        first, second = (
            call.try_with({**places, **{id(x): x.masked_fill(addresses[id(x)], to) for x in indices}})[0]
            for to in (0, 1)
        )
        return first != second
    if call.name in ("scatter", "scatter_add", "scatter_reduce"):
        dim, index = call["dim"], call["index"]
        lines = torch.zeros(call["self"].shape, dtype=torch.int64, device=index.device)
        return lines.scatter_add(dim, index * 0, addresses[id(index)].long()).any(dim, keepdim=True)
    if pool := _POOL_BACKWARD.search(call.name):
        values, indices = (call[name].flatten(-int(pool[1])) for name in ("self", "indices"))
        is_open = addresses[id(call["indices"])].flatten(-int(pool[1]))
        # Among fixed values, the gradient can go only to an equal of the one that was picked.
        equals: torch.Tensor = (
            torch.isin(values.double(), values.gather(-1, indices)[is_open].double()) | values.isnan()
        )
        planes: torch.Tensor = is_open.any(-1, keepdim=True)
        return (planes & (equals | (id(call["self"]) in data))).reshape(call["self"].shape)
    return True


def _moved_by_trials(call: Operation, chosen: Chosen) -> list[torch.Tensor]:
    """Run the operator with other values in those elements. A NaN shows in nearly all that reads it."""
    operands = [x for x in trees.tensors((call.args, call.kwargs)) if id(x) in chosen]
    plain = call.try_with({})
    moved = [torch.zeros(output.shape, dtype=torch.bool, device=output.device) for output in plain]
    for values in zip(*map(_trial_values, operands), strict=True):
        replaced = {id(x): torch.where(chosen[id(x)], v, x) for x, v in zip(operands, values, strict=True)}
        for mask, before, after in zip(moved, plain, call.try_with(replaced), strict=True):
            mask |= (before != after) & ~(before.isnan() & after.isnan())
    return moved


def _trial_values(like: torch.Tensor) -> Iterator[torch.Tensor]:
    extremes: tuple[float, ...]
    if like.is_floating_point() or like.is_complex():
        # Large, yet within float16.
        extremes = math.nan, 1e4, -1e4
    elif like.dtype == torch.bool:
        extremes = 1, 0, 1
    else:
        extremes = torch.iinfo(like.dtype).max, torch.iinfo(like.dtype).min, 1
    yield from (torch.tensor(value, dtype=like.dtype) for value in (*extremes, 0))
    # Equal values in every element could cancel.
    yield torch.randint(5, like.shape, generator=torch.Generator().manual_seed(0)).to(like)
