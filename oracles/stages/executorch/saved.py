"""A .pte file, on ExecuTorch's runtime."""

from __future__ import annotations

import contextlib
import functools
import importlib
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees
from torchtrip.oracles.stages import saved_file
from torchtrip.oracles.stages.executorch import family
from torchtrip.oracles.stages.saved_file import Inputs, Slot
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Aspect, Stage

_REJECTED = (
    r"Error resizing tensor at input|Attempted to resize a (static|bounded) tensor"
    r"|Input \d+ has unexpected scalar type|input of method should have"
)
# The numbers of c10::ScalarType, which ExecuTorch shares.
_SCALAR_TYPES = "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool"


def stage(file: str) -> Stage:
    def load(capture: Capture) -> Any:
        runtime = importlib.import_module("executorch.runtime").Runtime.get()
        with family.explaining_errors():
            if data := _data_beside(Path(file)):
                saved_file.remark(capture, f"it is loaded with {data.name}")
                module = importlib.import_module(family.BINDINGS)._load_for_executorch(file, str(data))
                name = _method_name(module.method_names())
                execute = functools.partial(module.run_method, name)
                return types.SimpleNamespace(metadata=module.method_meta(name), execute=execute)
            # The method reads the program's memory, and does not keep it alive.
            program = capture.names["program"] = runtime.load_program(file)
            return program.load_method(_method_name(list(program.method_names)))

    def runner(method: Any, capture: Capture) -> Callable[..., Any]:
        slots = [_slot(method.metadata, n) for n in range(method.metadata.num_inputs())]
        written = _written_inputs(capture)

        def run(values: dict[int, Any]) -> Any:
            given = [x.detach() if torch.is_tensor(x) else x for x in values.values()]
            with family.explaining_errors():
                # The inputs that the model writes to are returned too, ahead of its own outputs.
                return method.execute(given)[written:]

        return Inputs(capture, slots, is_export=True).calling(run, _REJECTED)

    return saved_file.stage(
        file,
        "executorch",
        load,
        loses=[Aspect.MUTATION],
        runner=runner,
        packages=("executorch",),
        setup_code=family.SETUP,
        probe=family.probe,
        rules=family.RULES,
        undefined=family.UNDEFINED,
    )


def _method_name(names: list[str]) -> str:
    return names[0] if len(names) == 1 else "forward"


def _data_beside(file: Path) -> Path | None:
    """The file with its weights. ExecuTorch's own name for it does not follow that of the program."""
    if (namesake := file.with_suffix(".ptd")).is_file():
        return namesake
    others = [other for other in file.parent.glob("*.ptd") if not other.with_suffix(".pte").exists()]
    return others[0] if len(others) == 1 else None


def _slot(metadata: Any, position: int) -> Slot:
    """A size is only an upper bound, and the runtime checks it."""
    try:
        tensor = metadata.input_tensor_meta(position)
    except RuntimeError:
        return Slot()
    name = dict(enumerate(_SCALAR_TYPES.split())).get(tensor.dtype())
    return Slot("", getattr(torch, name), (None,) * len(tensor.sizes())) if name else Slot()


def _written_inputs(capture: Capture) -> int:
    call = capture.example()
    tensors = trees.tensors((call.args, call.kwargs))
    before = list(map(dispatch.write_count, tensors))
    with torch.no_grad(), contextlib.suppress(Exception):
        capture.case.model()(*call.args, **call.kwargs)
    return sum(dispatch.write_count(tensor) != count for tensor, count in zip(tensors, before, strict=True))
