"""The lite interpreter's formats: `lite`, `flatbuffer` and `backport`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torchtrip.oracles.compat import jit
from torchtrip.oracles.stages.torchscript import module_info
from torchtrip.oracles.stages.torchscript.script import PYTHON_CALL, SAVE_OPTIMIZED, saving_and_loading
from torchtrip.oracles.stages.torchscript.trace import calling_as_traced
from torchtrip.oracles.types.stage import Aspect, Capture, Rule, Stage, Unloadable

# The oldest version that torch can write. Getting there takes every step of the backport.
OLDEST_BYTECODE = 4

_RULES = (
    PYTHON_CALL,
    SAVE_OPTIMIZED,
    Rule(
        "lite-instruction",
        "the lite interpreter has no instructions for with blocks, forks or interface calls",
        r"(ENTER|EXIT|FORK|WAIT|INTERFACE_CALL|AWAITABLE) is not supported in mobile module",
    ),
    Rule(
        "lite-class",
        "the lite interpreter has no classes of the user's own",
        r"__torch__ types other than custom c\+\+ classes|Workaround: instead of using arbitrary class type",
    ),
    Rule(
        "lite-container-of-objects",
        "the lite interpreter has no lists or dicts of objects",
        r"Retur(n|in)ing a list or dictionary with pytorch class type is not supported in mobile module",
    ),
)


@dataclass(frozen=True)
class LiteFile:
    data: bytes
    # The parameters of forward, with their defaults: a lite module takes no keywords.
    parameters: dict[str, Any]

    def load(self) -> Callable[..., Any]:
        try:
            module = jit.load_lite(self.data)
        except Exception as error:
            raise Unloadable from error

        def run(*args: Any, **kwargs: Any) -> Any:
            rest = list(self.parameters)[len(args) :]
            if unknown := set(kwargs) - set(rest):
                raise TypeError(f"the saved forward has no parameter {min(unknown)!r}")
            given = max((position + 1 for position, name in enumerate(rest) if name in kwargs), default=0)
            return module(*args, *(kwargs.get(name, self.parameters[name]) for name in rest[:given]))

        return run


def _save(module: Any, capture: Capture, **options: bool) -> LiteFile:
    arguments = jit.script_method(module, "forward").schema.arguments[1:]
    with saving_and_loading(capture):
        return LiteFile(jit.save_lite(module, **options), {a.name: a.default_value for a in arguments})


def _backport(module: Any, capture: Capture) -> LiteFile:
    file = _save(module, capture)
    return LiteFile(jit.backport_lite(file.data, OLDEST_BYTECODE), file.parameters)


def _runner(file: LiteFile, capture: Capture) -> Callable[..., Any]:
    with saving_and_loading(capture):
        return calling_as_traced(file.load(), capture)


def _audit_module_info(file: LiteFile, capture: Capture) -> None:
    # The saved module has not run, so both files start from the same state.
    annotated = _save(capture.artifacts[-2], capture, debug_info=True)
    module_info.check_operators(annotated.data, capture)
    module_info.check_runs(_runner(file, capture), _runner(annotated, capture), capture)


_CODE = """import io
import torch.jit.mobile
if kwargs:
    rest = model.forward.schema.arguments[1 + len(args):]
{saving}
model = torch.jit.mobile._load_for_lite_interpreter(io.BytesIO(data))"""
_RUNNER_CODE = """if kwargs:
    lite = model
    model = lambda *args, **kwargs: lite(*args, *(kwargs.get(a.name, a.default_value) for a in rest))"""


def _stage(name: str, apply: Callable[[Any, Capture], LiteFile], saving: str, **options: Any) -> Stage:
    options.update(code=_CODE.format(saving=saving), runner_code=_RUNNER_CODE)
    return Stage(name, "torchscript", "lite", apply, _runner, loses=frozenset({Aspect.GRADIENT}), **options)


STAGES = (
    _stage(
        "lite",
        _save,
        "data = model._save_to_buffer_for_lite_interpreter()",
        rules=_RULES,
        audit=_audit_module_info,
        simpler=("save",),
    ),
    _stage(
        "flatbuffer",
        lambda module, capture: _save(module, capture, flatbuffer=True),
        "data = model._save_to_buffer_for_lite_interpreter(_use_flatbuffer=True)",
        rules=_RULES,
        simpler=("save", "lite"),
    ),
    _stage(
        "backport",
        _backport,
        "data = model._save_to_buffer_for_lite_interpreter()\n"
        f"data = torch.jit.mobile._backport_for_mobile_to_buffer(io.BytesIO(data), {OLDEST_BYTECODE})",
        rules=_RULES,
        simpler=("save", "lite"),
    ),
)
