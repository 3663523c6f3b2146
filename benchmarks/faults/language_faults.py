"""Faults in Dynamo and AOTAutograd, each of which only one family of language features can trigger."""

from __future__ import annotations

import dis
import importlib
import operator
import re
from collections.abc import Callable
from typing import Any

EAGER, AOT_EAGER = "compile:backend=eager", "compile:backend=aot_eager"


def plant(name: str) -> None:
    FAULTS[name][1]()


def _module(name: str) -> Any:
    return importlib.import_module(f"torch{name and '.'}{name}")


def _lose_nonlocal_writes() -> None:
    table = _module("_dynamo.symbolic_convert").InliningInstructionTranslator.dispatch_table
    real = table[dis.opmap["STORE_DEREF"]]

    def store(translator: Any, instruction: Any) -> None:
        is_outer = instruction.argval in translator.f_code.co_freevars
        translator.pop() if is_outer else real(translator, instruction)

    table[dis.opmap["STORE_DEREF"]] = store


def _skip_guards_inside_arguments() -> None:
    kind = _module("_guards").Guard
    real = kind.create

    def create(guard: Any, builder: Any) -> Any:
        is_inside = re.search(r"L\['(?!self|___stack)\w+'\][\[.,]", guard.name or "")
        is_value = guard.inner_create_fn().__name__ in ("CONSTANT_MATCH", "EQUALS_MATCH")
        # In eager, scan and map compile functions of torch's own.
        is_the_models = "forward" in builder.f_code.co_name
        return None if is_inside and is_value and is_the_models else real(guard, builder)

    kind.create = create


def _overlook_overlapping_inputs() -> None:
    _module("_dynamo")
    _module("_functorch._aot_autograd.runtime_wrappers").compute_overlapping_inputs = lambda *_, **__: set()


def _ignore_custom_backwards() -> None:
    kind = _module("_dynamo.variables.misc").AutogradFunctionVariable
    real = kind.call_apply

    def call_apply(*args: Any, **kwargs: Any) -> Any:
        # Where no gradient is needed, Dynamo traces just the forward.
        with _module("").no_grad():
            return real(*args, **kwargs)

    kind.call_apply = call_apply


def _reverse_rows_of_loops() -> None:
    torch = _module("")
    real = torch.compile

    def backend(module: Any, inputs: Any) -> Any:
        for node in list(module.graph.nodes):
            loop = getattr(node.args[0], "target", None) if node.target is operator.getitem else None
            if getattr(loop, "__name__", "") in ("scan", "map_impl", "while_loop"):
                with module.graph.inserting_after(node):
                    flipped = module.graph.call_function(torch.flip, (node, [0]))
                node.replace_all_uses_with(flipped, lambda user, new=flipped: user is not new)
        module.recompile()
        return module.forward

    def broken(model: Any = None, **options: Any) -> Any:
        # These loops compile their own bodies in eager too, which must stay right.
        is_ours = isinstance(model, torch.nn.Module) and options.get("backend") == "eager"
        return real(model, **{**options, "backend": backend} if is_ours else options)

    torch.compile = broken


FAULTS: dict[str, tuple[str, Callable[[], None]]] = {
    "python": (EAGER, _lose_nonlocal_writes),
    "call-sequences": (EAGER, _skip_guards_inside_arguments),
    "shared-memory": (AOT_EAGER, _overlook_overlapping_inputs),
    "autograd": (EAGER, _ignore_custom_backwards),
    "dynamic-shapes": (EAGER, _reverse_rows_of_loops),
}
