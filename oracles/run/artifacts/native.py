"""Saved files of torch's own formats: export, AOTInductor, ExecuTorch, TorchScript and lite."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch

from torchtrip.oracles.compat import dispatch, jit, saved
from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.run.artifacts import fitting
from torchtrip.oracles.run.artifacts.fitting import Inputs, Slot
from torchtrip.oracles.stages.executorch import family as executorch_family
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Aspect, Stage

# How each runtime says that an input is not of the kind that the file was made for.
_REJECTED = re.compile(
    r"Guard failed: |Expected input (at )?\S+ to |Expected input at |Unexpected number of dimensions"
    r"|Trying to flatten user inputs|kwarg keyword mismatch|input_handles\[\d+\]: "
    r"|Runtime assertion failed for expression [^u\n]* on|Error resizing tensor at input"
    r"|Attempted to resize a (static|bounded) tensor"
    r"|Input \d+ has unexpected scalar type|forward\(\) Expected a value of type|input of method should have"
)
# The numbers of c10::ScalarType, which ExecuTorch shares.
_SCALAR_TYPES = "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool"


def _calling(capture: Capture, inputs: Inputs, run: Callable[[dict[int, Any]], Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        given = Call(args, kwargs)
        values = inputs.values(given)
        try:
            return run(values)
        except Exception as error:
            if _REJECTED.search(error_text.text_of(error)):
                raise inputs.rejection(given, error) from None
            raise

    return call


def _by_spec(
    capture: Capture, slots: Sequence[Slot], keywords: Sequence[str], model: Any
) -> Callable[..., Any]:
    """An export takes some inputs by position, and the last ones by keyword."""

    def run(values: dict[int, Any]) -> Any:
        given, count = list(values.values()), len(slots) - len(keywords)
        return model(*given[:count], **dict(zip(keywords, given[count:], strict=True)))

    return _calling(capture, Inputs(capture, slots, takes_containers=True), run)


def exported(file: str) -> Stage:
    def load(capture: Capture) -> Any:
        with compat_export.raising_what_was_logged():
            return torch.export.load(file)

    def runner(program: Any, capture: Capture) -> Callable[..., Any]:
        names, keywords, examples = saved.exported_inputs(program)
        slots = [
            Slot(name, x.dtype, tuple(n if isinstance(n, int) else None for n in x.shape))
            if isinstance(x, torch.Tensor)
            else Slot(name)
            for name, x in zip(names, examples, strict=True)
        ]
        return _by_spec(capture, slots, keywords, program.module())

    return fitting.stage(file, "exported", load, runner=runner, settings=compat_export.size_guards_in_python)


def aoti(file: str) -> Stage:
    def runner(model: Any, capture: Capture) -> Callable[..., Any]:
        count, keywords = saved.aoti_inputs(model)
        return _by_spec(
            capture, [*[Slot()] * count, *map(Slot, keywords)], keywords, _explaining_errors()(model)
        )

    return fitting.stage(
        file,
        "aoti",
        lambda capture: saved.load_aoti(file),
        runner=runner,
        probe=saved.why_no_aoti_loader,
        # Without this, the compiled code reads an input of another size as if it had the right one.
        settings=lambda: mock.patch.dict(os.environ, AOTI_RUNTIME_CHECK_INPUTS="1"),
    )


@contextlib.contextmanager
def _explaining_errors() -> Iterator[None]:
    """Some versions of AOTInductor raise only that a call failed, and write the reason to standard error."""
    with tempfile.TemporaryFile("w+", errors="replace") as log, open(os.dup(2)) as before:
        os.dup2(log.fileno(), 2)
        try:
            yield
        except RuntimeError as error:
            log.seek(0)
            raise RuntimeError(f"{log.read()}{error}") from None
        finally:
            os.dup2(before.fileno(), 2)


def executorch(file: str) -> Stage:
    def load(capture: Capture) -> Any:
        runtime = importlib.import_module("executorch.runtime").Runtime.get()
        with executorch_family.explaining_errors():
            # The method reads the program's memory, and does not keep it alive.
            program = capture.names["program"] = runtime.load_program(file)
            names = sorted(program.method_names)
            return program.load_method(names[0] if len(names) == 1 else "forward")

    def runner(method: Any, capture: Capture) -> Callable[..., Any]:
        slots = [_executorch_slot(method.metadata, n) for n in range(method.metadata.num_inputs())]
        written = _written_inputs(capture)

        def run(values: dict[int, Any]) -> Any:
            given = [x.detach() if torch.is_tensor(x) else x for x in values.values()]
            with executorch_family.explaining_errors():
                # The inputs that the model writes to are returned too, ahead of its own outputs.
                return method.execute(given)[written:]

        return _calling(capture, Inputs(capture, slots, is_export=True), run)

    return fitting.stage(
        file,
        "executorch",
        load,
        loses=[Aspect.MUTATION],
        runner=runner,
        packages=("executorch",),
        setup_code=executorch_family.SETUP,
        probe=lambda: compat_export.why_not_importable(compat_export.EXECUTORCH),
        rules=executorch_family.RULES,
    )


def _executorch_slot(metadata: Any, position: int) -> Slot:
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


def torchscript(file: str) -> Stage:
    return fitting.stage(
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

    return fitting.stage(
        file, "lite", lambda capture: saved.load_lite(file), runner=runner, setup_code=jit.public_names_code
    )


def _by_schema(capture: Capture, schema: Any, module: Any) -> Callable[..., Any]:
    example = capture.calls[0]
    declared = schema.arguments[1:] if schema else []
    slots = [Slot(argument.name, is_optional=argument.has_default_value()) for argument in declared]
    slots = slots or [Slot()] * (len(example.args) + len(example.kwargs))

    def run(values: dict[int, Any]) -> Any:
        count = max(values, default=-1) + 1
        return module(*(values[n] if n in values else declared[n].default_value for n in range(count)))

    return _calling(capture, Inputs(capture, slots, takes_containers=True), run)
