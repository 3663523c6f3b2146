"""What the control-flow operators are documented to mean. torch's compile their bodies, and refuse modes."""

from __future__ import annotations

import contextlib
import importlib
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves, tree_map

Function = Callable[..., Any]
FLEX_ATTENTION = "torch.nn.attention.flex_attention"


def cond(pred: Any, true_fn: Function, false_fn: Function, operands: Any = ()) -> Any:
    return true_fn(*operands) if pred else false_fn(*operands)


def while_loop(cond_fn: Function, body_fn: Function, carried_inputs: Any, most_turns: int = 100_000) -> Any:
    """Noise or an edit can make a loop endless."""
    for _ in range(most_turns):
        if not cond_fn(*carried_inputs):
            return carried_inputs
        carried_inputs = body_fn(*carried_inputs)
    raise RuntimeError("the loop does not end")


def scan(combine_fn: Function, init: Any, xs: Any, *, dim: int = 0, reverse: bool = False) -> Any:
    if dim:
        raise NotImplementedError("releases differ in where they stack the results")
    results, order = [], -1 if reverse else 1
    for row in _rows(xs)[::order]:
        init, result = combine_fn(init, row)
        results.append(result)
    return init, _stacked(results[::order])


def map_rows(f: Function, xs: Any, *args: Any) -> Any:
    return _stacked([f(row, *args) for row in _rows(xs)])


def _rows(xs: Any) -> list[Any]:
    def row(at: int) -> Any:
        return tree_map(lambda tensor: tensor[at], xs)

    return list(map(row, range(len(tree_leaves(xs)[0]))))


def _stacked(results: list[Any]) -> Any:
    return tree_map(lambda *rows: torch.stack(rows), *results)


def create_block_mask(mask_mod: Function, *sizes: Any, **options: Any) -> Any:
    return types.SimpleNamespace(mask_mod=mask_mod)


def flex_attention(
    query: Any,
    key: Any,
    value: Any,
    score_mod: Function | None = None,
    block_mask: Any = None,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if enable_gqa:
        key, value = (each.repeat_interleave(query.size(1) // key.size(1), 1) for each in (key, value))
    scores = query @ key.mT * (query.size(-1) ** -0.5 if scale is None else scale)
    places = torch.meshgrid(
        *(torch.arange(size, device=query.device) for size in scores.shape), indexing="ij"
    )
    if score_mod:
        scores = score_mod(scores, *places)
    if block_mask:
        scores = scores.masked_fill(~block_mask.mask_mod(*places), -torch.inf)
    # A query that may attend to nothing gives zeros.
    is_idle = (scores == -torch.inf).all(-1, keepdim=True)
    return scores.masked_fill(is_idle, 0).softmax(-1).masked_fill(is_idle, 0) @ value


@contextlib.contextmanager
def plain() -> Iterator[None]:
    operators = importlib.import_module("torch._higher_order_ops")
    # A case that has not imported it does not use it.
    attention = sys.modules.get(FLEX_ATTENTION, types.SimpleNamespace())
    with (
        mock.patch.multiple(
            attention, create=True, flex_attention=flex_attention, create_block_mask=create_block_mask
        ),
        mock.patch.multiple(torch, create=True, cond=cond, while_loop=while_loop),
        mock.patch.multiple(operators, create=True, scan=scan, map=map_rows),
    ):
        yield
