"""Loads a case file, and builds fresh, seeded models and calls from it."""

from __future__ import annotations

import contextlib
import itertools
import linecache
import os
import random
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.before_call import BeforeCall

MODEL_SEED = 0
INPUT_SEED = 1
RUN_SEED = 2

_serial = itertools.count()


class CaseError(Exception):
    """The file is not a usable case. The message names the cause."""


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class Case:
    """`model()` and `calls()` give new objects with the same contents every time."""

    model: Callable[[], torch.nn.Module]
    calls: Callable[[], list[Call]]
    training: bool = False
    no_grad: bool = False
    # Parameter name or position -> the dimensions of that input whose size may change.
    dynamic_dims: Mapping[str | int, Sequence[int]] = field(default_factory=dict)
    namespace: Mapping[str, Any] = field(default_factory=dict)
    before_call: BeforeCall | None = None

    def as_captured(self) -> Case:
        """The case as a snapshot of its model has it: `before_call` has run for call 0, and no more."""
        if (before_call := self.before_call) is None:
            return self

        def prepared() -> tuple[torch.nn.Module, bool]:
            model = self.model()
            with torch.set_grad_enabled(not self.no_grad):
                before_call(model, 0)
                return model, torch.is_grad_enabled()

        return replace(self, model=lambda: prepared()[0], no_grad=not prepared()[1], before_call=None)


def seed(value: int, python_value: int | None = None) -> None:
    # torch.manual_seed also queues work for every accelerator, which costs more than a small model.
    torch.default_generator.manual_seed(value)
    random.seed(value if python_value is None else python_value)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(value)


@contextlib.contextmanager
def load_case(source: str, origin: str | None = None) -> Iterator[Case]:
    """Run `source` as a module. `origin` is the file it came from, whose neighbours it may import."""
    # TorchScript caches classes by qualified name, so a reused name would run an earlier case's code.
    name = f"torchtrip_case_{next(_serial)}"
    filename = f"<{name}>"
    module = types.ModuleType(name)
    module.__file__ = origin or filename
    # Not splitlines(), which also splits on form feeds.
    linecache.cache[filename] = (len(source), None, [line + "\n" for line in source.split("\n")], filename)
    folder = os.path.dirname(os.path.abspath(origin)) if origin else None
    sys.modules[name] = module
    if folder:
        sys.path.insert(0, folder)
    try:
        # inspect finds a class's source through its module's file, and the case may read files beside itself.
        linecache.cache[module.__file__] = linecache.cache[filename]
        _execute(source, filename, module)
        yield _describe(vars(module))
    finally:
        sys.modules.pop(name, None)
        linecache.cache.pop(filename, None)
        linecache.cache.pop(origin or filename, None)
        if folder in sys.path:
            sys.path.remove(folder)


def _execute(source: str, filename: str, module: types.ModuleType) -> None:
    try:
        code = compile(source, filename, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise CaseError(f"syntax error on line {error.lineno}: {error.msg}") from None
    seed(MODEL_SEED)
    with _blaming("importing the file"):
        exec(code, vars(module))


@contextlib.contextmanager
def _blaming(step: str) -> Iterator[None]:
    try:
        yield
    except CaseError:
        raise
    except (Exception, SystemExit) as error:
        is_relative = isinstance(error, ImportError) and "relative import" in str(error)
        hint = (
            ". Name a model inside a package as MODULE:FUNCTION, such as package.model:build." * is_relative
        )
        raise CaseError(f"{step} raised {type(error).__name__}: {error}{hint}") from error


def _describe(names: dict[str, Any]) -> Case:
    if "get_model" not in names and "Model" not in names:
        raise CaseError("the file defines neither a class Model nor a function get_model()")
    if "get_calls" not in names and "get_inputs" not in names:
        raise CaseError("the file defines neither get_inputs() nor get_calls()")
    training = bool(names.get("TRAINING", False))
    dynamic_dims = names.get("DYNAMIC_DIMS", {})
    if not isinstance(dynamic_dims, dict) or not all(
        isinstance(d, list | tuple) for d in dynamic_dims.values()
    ):
        raise CaseError('DYNAMIC_DIMS must map each input to a list of dimensions, as in {"x": [0]}')
    case = Case(
        model=lambda: in_mode(_build_model(names), training),
        calls=lambda: _build_calls(names),
        training=training,
        no_grad=bool(names.get("NO_GRAD", False)),
        dynamic_dims=dynamic_dims,
        namespace=names,
    )
    if "before_call" not in names:
        return case

    def hook(model: torch.nn.Module, index: int) -> None:
        with _blaming(f"before_call(model, {index})"):
            names["before_call"](model, index)

    before_call = BeforeCall(hook, names, len(case.calls()))
    return replace(case, model=lambda: before_call.build(case.model), before_call=before_call)


def _build_model(names: dict[str, Any]) -> torch.nn.Module:
    seed(MODEL_SEED)
    with _blaming("building the model"):
        if "get_model" in names:
            model = names["get_model"]()
        else:
            model = names["Model"](*names.get("get_init_inputs", list)())
    if not isinstance(model, torch.nn.Module):
        raise CaseError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    return model


def in_mode(model: torch.nn.Module, training: bool) -> torch.nn.Module:
    if any(map(torch.nn.parameter.is_lazy, model.parameters())):
        raise CaseError("the model has lazy layers with no weights yet. Call it once before handing it over.")
    # A module that was made from an export keeps the mode that it was exported in, and says so.
    with contextlib.suppress(NotImplementedError):
        model.train(training)
    return model


def _build_calls(names: dict[str, Any]) -> list[Call]:
    seed(INPUT_SEED)
    if "get_calls" not in names:
        with _blaming("get_inputs()"):
            return [Call(as_arguments(names["get_inputs"]()), {})]
    with _blaming("get_calls()"):
        pairs = list(names["get_calls"]())
    if not pairs:
        raise CaseError("get_calls() returned no call")
    if not all(isinstance(p, list | tuple) and len(p) == 2 and isinstance(p[1], Mapping) for p in pairs):
        raise CaseError("get_calls() must return a list of (args, kwargs) pairs")
    return [Call(as_arguments(args), dict(kwargs)) for args, kwargs in pairs]


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    """A lone tensor is one argument, not a sequence of its rows."""
    if isinstance(inputs, torch.Tensor):
        return (inputs,)
    if not isinstance(inputs, list | tuple):
        raise CaseError(f"the inputs must be a list, a tuple or one tensor, not {type(inputs).__name__}")
    return tuple(inputs)


def require_values(held: Any, what: str) -> None:
    if any(tensor.is_meta for tensor in trees.tensors(held)):
        raise CaseError(
            f"{what} are on the meta device, and so have no values to compare. Put them on the CPU."
        )
