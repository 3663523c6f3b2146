"""Files from torch.jit.save, and for the lite interpreter."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.compat import jit
from torchtrip.oracles.stages import saved_file
from torchtrip.oracles.stages.saved_file import Inputs, Misfit, Slot
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Stage

_REJECTED = r"forward\(\) Expected a value of type|input of method should have"


def torchscript(file: str) -> Stage:
    members = saved_file.members(file)
    if members and not any(name.endswith("constants.pkl") for name in members):
        raise Misfit(
            f"{file} is from torch.save, and holds no converted model. "
            "Load such weights in the case file, and give a file from torch.jit.save here."
        )
    return saved_file.stage(
        file,
        "torchscript",
        lambda capture: torch.jit.load(file, map_location="cpu"),
        runner=lambda module, capture: _by_schema(capture, module.forward.schema, module),
        setup_code=jit.public_names_code,
    )


def lite(file: str) -> Stage:
    def runner(module: Any, capture: Capture) -> Callable[..., Any]:
        try:
            # A lite module does not tell its inputs, and most such files hold the whole module too.
            schema = torch.jit.load(file).forward.schema
        except Exception:
            schema = None
        return _by_schema(capture, schema, module)

    return saved_file.stage(
        file,
        "lite",
        lambda capture: importlib.import_module("torch.jit.mobile")._load_for_lite_interpreter(file),
        runner=runner,
        setup_code=jit.public_names_code,
    )


def _by_schema(capture: Capture, schema: Any, module: Any) -> Callable[..., Any]:
    example = capture.calls[0]
    declared = schema.arguments[1:] if schema else []
    slots = [Slot(argument.name, is_optional=argument.has_default_value()) for argument in declared]
    slots = slots or [Slot()] * (len(example.args) + len(example.kwargs))

    def run(values: dict[int, Any]) -> Any:
        count = max(values, default=-1) + 1
        return module(*(values[n] if n in values else declared[n].default_value for n in range(count)))

    model = Inputs(capture, slots, takes_containers=True).calling(run, _REJECTED)
    return saved_file.with_buffers(capture, module, model)
