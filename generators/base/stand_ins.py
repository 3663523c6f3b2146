"""Plain Python for the parts of torch that start Dynamo even in eager, or register something for good."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import Any

from torchtrip.oracles.compat import control_flow

__all__ = ["REPLACEMENTS", "checkpoint", "control_flow", "custom_op", "flex"]

Function = Callable[..., Any]

# `(real and plain)` raises where this torch lacks the real one, which rejects the statement.
REPLACEMENTS = {
    "@torch.jit.interface\n": "",
    "@torch.compiler.disable\n": "",
    "@torch.compiler.disable(recursive=False)\n": "",
    "torch._dynamo.graph_break()": "pass",
    "torch.cond(": "_stand_ins.control_flow.cond(",
    "torch.while_loop(": "(torch.while_loop and _stand_ins.control_flow.while_loop)(",
    "torch._higher_order_ops.scan(": "(torch._higher_order_ops.scan and _stand_ins.control_flow.scan)(",
    "torch._higher_order_ops.map(": "(torch._higher_order_ops.map and _stand_ins.control_flow.map_rows)(",
    "torch.library.custom_op(": "(torch.library.custom_op and _stand_ins.custom_op)(",
}
flex = control_flow if importlib.util.find_spec(control_flow.FLEX_ATTENTION) else None


def checkpoint(function: Function, *arguments: Any, **options: Any) -> Any:
    return function(*arguments)


def custom_op(name: str, mutates_args: Any) -> Function:
    def register(function: Function) -> Function:
        vars(function).update(dict.fromkeys(("register_fake", "register_autograd"), lambda *_, **__: None))
        return function

    return register
