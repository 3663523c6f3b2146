"""Plain Python for the parts of torch that start Dynamo even in eager, or register something for good."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

Function = Callable[..., Any]

# `(real and plain)` raises where this torch lacks the real one, which rejects the statement.
REPLACEMENTS = {
    "@torch.jit.interface\n": "",
    "@torch.compiler.disable\n": "",
    "torch._dynamo.graph_break()": "pass",
    "torch.cond(": "_stand_ins.cond(",
    "torch.while_loop(": "(torch.while_loop and _stand_ins.while_loop)(",
    "torch._higher_order_ops.scan(": "(torch._higher_order_ops.scan and _stand_ins.scan)(",
    "torch._higher_order_ops.map(": "(torch._higher_order_ops.map and _stand_ins.map_rows)(",
    "torch.library.custom_op(": "(torch.library.custom_op and _stand_ins.custom_op)(",
}


def cond(predicate: Any, yes: Function, no: Function, operands: Any) -> Any:
    return (yes if predicate else no)(*operands)


def while_loop(goes_on: Function, body: Function, carried: Any) -> Any:
    while goes_on(*carried):
        carried = body(*carried)
    return carried


def scan(combine: Function, carry: Any, rows: torch.Tensor, reverse: bool = False) -> Any:
    results = []
    for row in rows.flip(0) if reverse else rows:
        carry, result = combine(carry, row)
        results.append(result)
    return carry, torch.stack(results[::-1] if reverse else results)


def map_rows(body: Function, rows: torch.Tensor, *others: Any) -> torch.Tensor:
    return torch.stack([body(row, *others) for row in rows])


def checkpoint(function: Function, *arguments: Any, **options: Any) -> Any:
    return function(*arguments)


def custom_op(name: str, mutates_args: Any) -> Function:
    def register(function: Function) -> Function:
        vars(function).update(dict.fromkeys(("register_fake", "register_autograd"), lambda *_, **__: None))
        return function

    return register
