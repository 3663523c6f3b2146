"""Makes a call from another: with other values, and with other sizes where sizes may change."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping

import torch

from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.gate.dimensions import Dimensions
from torchtrip.oracles.gate.watching import is_integer
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.settings import Variation

# What attention adds to hide a position is at least this far below zero.
_HIDING = -1e4
_SCALES = {"negated": -1, "large": 1000, "small": 0.001}


def masks_among(inputs: Mapping[Where, torch.Tensor], indices: Collection[Where]) -> set[Where]:
    """Token ids of all ones look like a mask, so only the model's use of them tells."""

    def is_mask(key: Where, x: torch.Tensor) -> bool:
        is_named = "mask" in words.input_name(key).lower()
        if x.is_floating_point():
            x = widened(x)
            hides = x <= _HIDING
            return bool((hides | (x == 0)).all() and hides.any()) or (is_named and _is_binary(x))
        looks_so = x.dtype == torch.bool or (x.dtype in (torch.int32, torch.int64) and x.dim() > 1)
        return (is_named or (looks_so and key not in indices)) and _is_binary(x)

    return {key for key, x in inputs.items() if has_plain_values(x) and is_mask(key, x)}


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

    def change(key: Where, data: torch.Tensor) -> torch.Tensor:
        name = words.input_name(key)
        for (own, dim), size in resized.items():
            data = _resize(data, dim, max(size, 0), key in masks) if own == key and data.numel() else data
        style = variation.values.get(name, variation.values.get("*", "same"))
        if not has_plain_values(data):
            return data
        if style in ("zeros", "ones"):
            return torch.full_like(data, int(style == "ones"))
        if key in masks:
            return _other_mask(data) if style == "fresh" else data
        if not is_integer(data):
            return _floats(data, style, variation.scale, generator)
        if name in variation.ranges:
            return _integers_over(data, *variation.ranges[name], generator)
        if style == "fresh":
            return torch.empty_like(data).random_(int(data.min()), int(data.max()) + 1, generator=generator)
        return data

    replaced: dict[int, torch.Tensor] = {}
    for group in trees.sharing_memory((call.args, call.kwargs)):
        own = [keys.get(id(tensor)) for tensor in group]
        if own[0] and not any(key in own for key, _ in resized):
            replaced.update(trees.views_of(change(own[0], trees.memory_of(group[0])), group))
    for identity, key in keys.items():
        if identity not in replaced:
            replaced[identity] = trees.move_input(tensors[key], functools.partial(change, key))
    return call.copy(replaced)


def _resize(data: torch.Tensor, dim: int, size: int, is_mask: bool) -> torch.Tensor:
    if size == 1 and dim and is_mask:
        # A row with nothing to attend to has no right answer.
        return data.amax(dim, keepdim=True)
    resized = data.index_select(dim, torch.arange(size) % data.size(dim))
    is_last = data.dim() == 4 and not data.is_contiguous()
    is_last = is_last and data.is_contiguous(memory_format=torch.channels_last)
    return resized.contiguous(memory_format=torch.channels_last) if is_last else resized


def _other_mask(data: torch.Tensor) -> torch.Tensor:
    """Each row stays one that the model has been given. A mask of one value gets one of the other."""
    if not data.dim():
        return data
    mask = data.roll(1, 0)
    if mask.size(-1) > 1 and _is_binary(mask) and (mask.all() or not mask.any()):
        mask[(-1, ..., -1) if mask.dim() > 1 else -1] = not mask.any()
    return mask


def _integers_over(data: torch.Tensor, least: int, most: int, generator: torch.Generator) -> torch.Tensor:
    """Both ends, and one value from each of as many equal parts as there are other elements."""
    count = data.numel()
    steps = torch.arange(count) + torch.rand(count, generator=generator, dtype=torch.float64)
    values = (steps * ((most - least + 1) / count)).long().add_(least).clamp_(least, most)
    values[0], values[-1] = least, most
    # Offsets must stay in order.
    is_rising = data.dim() == 1 and bool((data.diff() >= 0).all() and data[0] < data[-1])
    order = slice(None) if is_rising else torch.randperm(count, generator=generator)
    return torch.empty_like(data).copy_(values[order].view(data.shape))


def _floats(data: torch.Tensor, style: str, scale: float, generator: torch.Generator) -> torch.Tensor:
    values = widened(data)
    if style in ("normal", "positive"):
        values = torch.randn(data.shape, generator=generator, dtype=values.dtype)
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
