"""What the stages that freeze a module share: their limits, and running their passes singly."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from torchtrip.oracles.compat import jit
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Rule

Pass = tuple[str, Callable[[Any], Any]]

TRAINING = Rule("freeze-training", "freezing is for modules in eval mode")
RULES = (
    TRAINING,
    Rule(
        "freeze-indexed-container",
        "a ModuleList or ModuleDict that is indexed through an interface cannot be frozen",
        r"Freezing modules containing prim::ModuleContainerIndex is not supported",
    ),
    Rule(
        "freeze-interface-assignment",
        "a module that assigns to an attribute of interface type cannot be frozen",
        r"Freezing does not support SetAttr on an interface type",
    ),
    Rule(
        "freeze-overlapping-attributes",
        "attributes that partly share memory cannot be frozen",
        r"module contains attributes values that overlaps",
    ),
)


def require_eval(capture: Capture) -> None:
    if capture.case.training:
        raise TRAINING.refusal()


def graph_passes(*names: str) -> list[Pass]:
    def run(function: Callable[..., Any], module: Any) -> Any:
        function(module.graph)
        return module

    found = [(name, jit.jit_pass(name)) for name in names]
    return [(f"_jit_pass_{name}", functools.partial(run, function)) for name, function in found if function]


def module_passes(*names: str) -> list[Pass]:
    found = [(name, jit.on_script_module(name)) for name in names]
    return [(name, function) for name, function in found if function]
