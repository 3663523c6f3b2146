"""Makes a call from another: with other values, and with other sizes where sizes may change."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping

import torch

from torchtrip.oracles.compare.differences import HIDING
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.gate.dimensions import Dimensions, name_of
from torchtrip.oracles.gate.watching import is_integer
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.settings import Variation

_ENOUGH_INTEGERS = 10
_SCALES = {"negated": -1, "large": 1000, "small": 0.001}


def masks_among(inputs: Mapping[Where, torch.Tensor], indices: Collection[Where]) -> set[Where]:
    """Token ids of all ones look like a mask, so only the model's use of them tells."""

    def is_mask(key: Where, x: torch.Tensor) -> bool:
        is_named = _is_called_mask(key)
        if x.is_floating_point():
            x = widened(x)
            hides = x <= HIDING
            return bool((hides | (x == 0)).all() and hides.any()) or (is_named and _is_binary(x))
        has_rows = x.dim() > 1 and x.size(-1) > 1
        looks_so = x.dtype == torch.bool or (x.dtype in (torch.int32, torch.int64) and has_rows)
        return (is_named or (looks_so and key not in indices)) and _is_binary(x)

    return {key for key, x in inputs.items() if has_plain_values(x) and is_mask(key, x)}


def _is_called_mask(key: Where) -> bool:
    return "mask" in words.input_name(key).lower()


def has_plain_values(tensor: torch.Tensor) -> bool:
    is_number = tensor.is_floating_point() or tensor.is_complex() or is_integer(tensor)
    return bool(tensor.numel()) and (is_number or tensor.dtype == torch.bool)


def _is_binary(data: torch.Tensor) -> bool:
    return bool(((data == 0) | (data == 1)).all())


def vary(call: Call, dimensions: Dimensions, masks: Collection[Where], variation: Variation) -> Call:
    tensors = dimensions.tensors(call)
    keys = {id(tensor): key for key, tensor in tensors.items()}
    generator = torch.Generator().manual_seed(variation.seed)
    resized = dimensions.resized(dict(enumerate(variation.sizes)))

    resized |= {p: tensors[p[0]].size(p[1]) + 1 for p in dimensions.formulas if name_of(p) in variation.apart}

    def change(key: Where, data: torch.Tensor) -> torch.Tensor:
        return change_on_cpu(key, data.cpu()).to(data.device)

    def change_on_cpu(key: Where, data: torch.Tensor) -> torch.Tensor:
        name = words.input_name(key)
        data = _resized(
            data,
            {dim: max(size, 0) for (own, dim), size in resized.items() if own == key},
            key in masks,
            name,
        )
        style = variation.values.get(name, variation.values.get("*", "same"))
        if not has_plain_values(data) or key[0] in variation.kept:
            return data
        if style in ("zeros", "ones"):
            return torch.full_like(data, int(style == "ones"))
        if key in masks:
            return (
                ~data
                if style == "flipped" and is_flag(key, data)
                else _other_mask(data)
                if style == "fresh"
                else data
            )
        if not is_integer(data):
            return _floats(data, style, variation.scale, generator)
        if ranges := variation.ranges.get(name):
            columns = data.split(1, -1) if len(ranges) > 1 else [data]
            parts = [
                _integers(x, *ends, variation.seed, generator)
                for x, ends in zip(columns, ranges, strict=False)
            ]
            return torch.cat(parts, -1) if len(ranges) > 1 else parts[0]
        return _integers(data, int(data.min()), int(data.max()), 0, generator) if style == "fresh" else data

    replaced: dict[int, torch.Tensor] = {}
    for group in trees.sharing_memory((call.args, call.kwargs)):
        own = [keys.get(id(tensor)) for tensor in group]
        if own[0] and not any(key in own for key, _ in resized):
            replaced.update(trees.views_of(change(own[0], trees.memory_of(group[0])), group))
    for identity, key in keys.items():
        if identity not in replaced:
            replaced[identity] = trees.move_input(tensors[key], functools.partial(change, key))
    return call.copy(replaced)


def is_flag(key: Where, data: torch.Tensor) -> bool:
    """One bool, or one for each sample."""
    is_column = data.dim() > 1 and data.size(-1) == 1 and not _is_called_mask(key)
    return data.dtype == torch.bool and (is_column or (data.numel() == 1 and data.dim() < 2))


def _resized(data: torch.Tensor, sizes: Mapping[int, int], is_mask: bool, name: str) -> torch.Tensor:
    shape = [sizes.get(dim, size) for dim, size in enumerate(data.shape)]
    if not sizes:
        return data
    if not data.numel():
        return data.new_ones(shape)
    if is_mask and _is_causal(data) and shape[-1] == shape[-2]:
        square = data.new_full(shape, data[(0,) * data.dim()].item())
        return square.masked_fill_(
            square.new_ones(shape[-2:], dtype=torch.bool).triu(1), data[(0,) * (data.dim() - 1)][-1].item()
        )
    is_last = (
        data.dim() == 4 and not data.is_contiguous() and data.is_contiguous(memory_format=torch.channels_last)
    )
    for dim, size in sizes.items():
        if size == 1 and dim and is_mask:
            # A row with nothing to attend to has no right answer.
            data = (data.amin if _hides_with_true(data, name) else data.amax)(dim, keepdim=True)
        else:
            data = data.index_select(dim, torch.arange(size) % data.size(dim))
    return data.contiguous(memory_format=torch.channels_last) if is_last else data


def _hides_with_true(mask: torch.Tensor, name: str) -> bool:
    """A row of one value hides nothing. Without one, torch's own layers have such masks as `padding`."""
    rows = mask.reshape(-1, mask.size(-1))
    uniform = rows[(rows == rows[:, :1]).all(1)]
    return _is_binary(mask) and (
        not uniform.any() if len(uniform) else "pad" in name.lower() and mask.dtype == torch.bool
    )


def _is_causal(mask: torch.Tensor) -> bool:
    if mask.dim() < 2 or mask.size(-1) != mask.size(-2) or mask.size(-1) < 2:
        return False
    hidden = mask != mask[(0,) * mask.dim()]
    return bool((hidden == torch.ones(mask.shape[-2:], dtype=torch.bool).triu(1)).all())


def _other_mask(data: torch.Tensor) -> torch.Tensor:
    """Each row gets another length. It keeps some of both its values, so either may be the one that hides."""
    if not data.dim() or data.size(-1) < 2 or _is_causal(data):
        return data
    mask = data.roll(1, 0).contiguous() if data.dim() > 1 else data.clone()
    values = data.unique()
    for number, row in enumerate(mask.view(-1, mask.size(-1))):
        changes = (row[1:] != row[:-1]).nonzero()
        if not len(changes):
            others = values[values != row[0]]
            row[-min(1 + number % 3, len(row) - 1) :] = others[0] if len(others) else not row[0]
        elif (first := int(changes[0])) > 0:
            row[first] = row[first + 1]
        elif len(row) > 2:
            row[1] = row[0]
    return torch.empty_like(data).copy_(mask)


def _integers(
    data: torch.Tensor, least: int, most: int, turn: int, generator: torch.Generator
) -> torch.Tensor:
    """Both ends, zero, and values between them. A tensor with few elements takes them in turns."""
    count = data.numel()
    total = count * turns(count)
    steps = torch.arange(total) + torch.rand(total, generator=generator, dtype=torch.float64)
    values = (steps * ((most - least + 1) / total)).long().add_(least).clamp_(least, most)
    values[values.abs().argmin()] = min(max(0, least), most)
    values[0], values[-1] = least, most
    if data.dim() == 1 and (data.diff() >= 0).all() and data[0] < data[-1]:
        # Offsets must stay in order, and start where they did.
        values = values[torch.linspace(0, total - 1, count).long()]
    else:
        values = values.flip(0)[turn % turns(count) :: turns(count)][
            torch.randperm(count, generator=generator)
        ]
    return torch.empty_like(data).copy_(values.view(data.shape))


def turns(count: int) -> int:
    """How many calls a tensor of this many integers needs, to see enough of a range."""
    return -(-_ENOUGH_INTEGERS // count)


def _floats(data: torch.Tensor, style: str, scale: float, generator: torch.Generator) -> torch.Tensor:
    values = widened(data)
    if style in ("normal", "positive"):
        size = float(values.abs().nan_to_num(0, 0, 0).max()) / 2 or 1
        values = torch.randn(data.shape, generator=generator, dtype=values.dtype) * size
        values = values.abs() if style == "positive" else values
    elif style == "fresh":
        # A factor keeps each element's sign, and keeps zeros and infinities.
        values = values * torch.empty(data.shape).uniform_(0.25, 1.0, generator=generator)
    if (factor := scale * _SCALES.get(style, 1)) != 1:
        values = values * factor
    return data if values is data else torch.empty_like(data).copy_(values)


def widened(data: torch.Tensor) -> torch.Tensor:
    """The floats of 8 bits have no arithmetic."""
    return data.float() if data.element_size() == 1 else data
