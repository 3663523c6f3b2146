"""Spells a script's tensors, with their own values or with random ones of the same range."""

from __future__ import annotations

import dataclasses

import torch

from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.diagnose.source_printer import LARGEST_LITERAL, tensor_value
from torchtrip.oracles.eager import trees
from torchtrip.oracles.types.tensor_value import number_source

# Short runs of integers are mostly indices, sizes or masks, which random ones could not stand in for.
_FEW_INTEGERS = 64
# So many numbers that are all positive were meant to be.
_MANY = 12


def data_source(tensor: torch.Tensor, exact: bool) -> str:
    """The values and the strides of a dense tensor."""
    x = tensor.detach()
    is_integer = not (x.is_floating_point() or x.is_complex())
    value = tensor_value(x, LARGEST_LITERAL if exact else _FEW_INTEGERS if is_integer else 0)
    if value.values is not None and (x.is_contiguous() or value.axis_order or x.dim() == 1):
        return value.source()
    if x.is_contiguous():
        return _bytes(x.cpu()) if exact else _random(x.cpu())
    if order := value.axis_order:
        back = "t()" if len(order) == 2 else f"permute{tuple(map(order.index, range(len(order))))}"
        return f"({data_source(x.permute(order), exact)}).{back}"
    extent = 1 + sum((n - 1) * step for n, step in zip(x.shape, x.stride(), strict=True))
    memory = data_source(x.as_strided((extent,), (1,)), exact)
    return f"({memory}).as_strided({tuple(x.shape)}, {x.stride()})"


def _is_constant(x: torch.Tensor) -> bool:
    return x.numel() > 1 and bool((x == x.flatten()[0]).all())


def _bytes(x: torch.Tensor) -> str:
    """A list of many numbers would be parsed again for each candidate of a reduction."""
    if _is_constant(x):
        return _random(x)
    digits = bytes(x.flatten().view(torch.uint8).tolist()).hex()
    return f'torch.frombuffer(bytearray.fromhex("{digits}"), dtype={x.dtype}).reshape({tuple(x.shape)})'


def _random(x: torch.Tensor) -> str:
    blank = dataclasses.replace(tensor_value(x, 0), values=None)
    if _is_constant(x):
        return blank.filled(x.flatten()[0].item())
    text = blank.source()
    if not x.is_floating_point():
        return text
    if x.element_size() == 1:
        return f"{dataclasses.replace(blank, dtype='float32').source()}.to({x.dtype})"
    finite = x[x.isfinite()].double()
    if len(finite) >= _MANY:
        text = text.replace("randn", "rand") if finite.min() >= 0 else text
        scale = float(f"{finite.square().mean().sqrt():.0e}")
        text += "" if 0.2 < scale < 5 else f" * {number_source(scale)}"
    for found in (x.isnan(), x.isposinf(), x.isneginf()):
        if found.any():
            index, special = int(found.flatten().nonzero()[0]), number_source(x[found][0].item())
            text = f"({text}).put(torch.tensor([{index}]), torch.tensor([{special}], dtype={x.dtype}))"
    return text


def root_of(group: list[torch.Tensor]) -> torch.Tensor:
    """A tensor over all the memory that these share. One of the script's own keeps their gradients joined."""
    memory = trees.memory_of(group[0])
    known = (x for x in (*group, *map(dispatch.base_of, group)) if x is not None)
    whole = (x for x in known if x.is_contiguous() and (x.dtype, x.numel()) == (memory.dtype, len(memory)))
    return next(whole, memory)


def view_source(root: torch.Tensor, view: torch.Tensor) -> str:
    """What follows the name of `root`."""
    if view.stride() == root.stride() and view.dim() and view.numel():
        slices, rest = [], int(view.storage_offset())
        for size, whole, stride in zip(view.shape, root.shape, root.stride(), strict=True):
            start, rest = divmod(rest, stride)
            slices.append(f"{start or ''}:{'' if start + size == whole else start + size}")
            rest += start + size > whole
        if not rest:
            return f"[{', '.join(slices)}]".replace(", :]", "]")
    return f".as_strided({tuple(view.shape)}, {view.stride()}, {view.storage_offset()})"
