"""What the control-flow operators are documented to mean. torch's compile their bodies, and refuse modes."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves, tree_map

Function = Callable[..., Any]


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


@contextlib.contextmanager
def plain() -> Iterator[None]:
    operators = importlib.import_module("torch._higher_order_ops")
    with (
        mock.patch.multiple(torch, create=True, cond=cond, while_loop=while_loop),
        mock.patch.multiple(operators, create=True, scan=scan, map=map_rows),
    ):
        yield
