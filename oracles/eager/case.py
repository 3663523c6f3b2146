"""Loads a case file, and builds fresh, seeded models and calls from it."""

from __future__ import annotations

import ast
import contextlib
import difflib
import functools
import inspect
import itertools
import linecache
import os
import random
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from torchtrip.oracles.eager import copies, trees
from torchtrip.oracles.eager.before_call import BeforeCall
from torchtrip.oracles.eager.data_set import DataSet, UsedUp
from torchtrip.oracles.eager.functions import as_module
from torchtrip.oracles.eager.models import Models, WeightsSpoiled
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.settings import GATE_SETTINGS, HOOKS, SETTINGS, SettingError, Settings

MODEL_SEED = 0
INPUT_SEED = 1
RUN_SEED = 2

_serial = itertools.count()
_FUNCTIONS = "get_model get_init_inputs get_inputs get_calls"
CASE_NAMES = frozenset(("Model", *_FUNCTIONS.split(), *HOOKS, *SETTINGS))
_COMPILER_SETTING = re.compile(r"torch\._(inductor|functorch|dynamo)\.config(\.\w+)+")


class CaseError(Exception):
    """The file is not a usable case. The message names the cause."""

    # That of the `invalid` verdict.
    rule: str | None = None


class NoCase(CaseError):
    """Importing the file raises, or gives no model or no calls."""


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def copy(self, replaced: dict[int, torch.Tensor] | None = None) -> Call:
        with _blaming("copying the inputs"):
            return Call(*copies.copy_inputs((self.args, self.kwargs), replaced))

    def to(self, device: str) -> Call:
        return Call(*trees.with_memory_changed((self.args, self.kwargs), lambda data: data.to(device)))


def copies_of(originals: Sequence[Call]) -> Sequence[Call]:
    return copies.Copies(originals, Call.copy)


@dataclass(frozen=True)
class Case:
    """`model()` and `calls()` give new objects with the same contents every time."""

    model: Callable[[], torch.nn.Module]
    calls: Callable[[], Sequence[Call]]
    training: bool = False
    no_grad: bool = False
    # Parameter name or position -> the dimensions of that input whose size may change.
    dynamic_dims: Mapping[str | int, Sequence[int]] = field(default_factory=dict)
    # By their full names, as in "torch._inductor.config.cpp.simdlen".
    compiler_settings: Mapping[str, Any] = field(default_factory=dict)
    namespace: Mapping[str, Any] = field(default_factory=dict)
    before_call: BeforeCall | None = None
    # For the dimensions that have one, the torch.export.Dim, or the expression of one.
    dim_expressions: Mapping[tuple[str | int, int], Any] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    compare: Callable[[Any, Any], Any] | None = None
    # The outputs that `compare` accepts however wrong they are. They get the usual comparison.
    unread: frozenset[Where] = frozenset()
    # Why the file's `METRIC` or `compare` is taken for a helper of its own, and not for a tolerance.
    unused: tuple[str, ...] = ()
    # By name, what the file seems to mean as a setting: the name that torchtrip reads.
    misspelt: Mapping[str, str] = field(default_factory=dict)
    # To be called once forward is seen to write to its weights, which the models of a large case share.
    stop_sharing: Callable[[], None] = lambda: None
    # The same calls, for the gate, which does not keep them all.
    data: DataSet[Call] | None = None
    # By a saved file's name for an input or an output, the model's. Or a tensor, for an input that it lacks.
    file_names: Mapping[str, Any] = field(default_factory=dict)
    # The caches that the calls hold as plain tensors, as `eager.caches` has them.
    caches: Mapping[tuple[str | int, bool], Any] = field(default_factory=dict)

    @property
    def has_tolerance(self) -> bool:
        return self.settings.has_tolerance or self.compare is not None

    def ignores(self, output: Where) -> bool:
        return any(words.names_output(name, output) for name in self.settings.ignore_outputs)

    def given_calls(self) -> Sequence[Call]:
        """The calls, to look at and not to run."""
        calls = self.calls()
        return calls.originals if isinstance(calls, copies.Copies) else calls

    def on(self, device: str) -> Case:
        """The case with its model and its inputs on this device."""
        # Moving a model changes its weights in place.
        self.stop_sharing()
        with _blaming(f"moving the inputs to {device}"):
            calls = [call.to(device) for call in self.calls()]
        return replace(self, model=lambda: self.model().to(device), calls=lambda: copies_of(calls))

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
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(value)
    random.seed(value if python_value is None else python_value)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(value)


@contextlib.contextmanager
def keeping_default_dtype() -> Iterator[None]:
    """A model that changes it would have the next one built, and the next call made, in another dtype."""
    before = torch.get_default_dtype()
    try:
        yield
    finally:
        torch.set_default_dtype(before)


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
        with keeping_default_dtype():
            _execute(source, filename, module)
            case = _describe(vars(module), is_users=origin is not None)
            yield replace(case, misspelt=_misspelt(vars(module), source)) if origin else case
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
    # A file that parses its arguments at import must not see those of the program that loads it.
    arguments, sys.argv = sys.argv, [module.__file__ or filename]
    try:
        with _blaming("importing the file", NoCase):
            exec(code, vars(module))
    finally:
        sys.argv = arguments


@contextlib.contextmanager
def _blaming(step: str, kind: type[CaseError] = CaseError) -> Iterator[None]:
    try:
        yield
    except (CaseError, KeyboardInterrupt):
        raise
    except WeightsSpoiled:
        raise CaseError(
            "the weights are written to, and there is no other copy of them. Build the model in get_model()."
        ) from None
    except BaseException as error:
        hint = ""
        if isinstance(error, ImportError) and "relative import" in str(error):
            hint = ". Name a model inside a package as MODULE:FUNCTION, such as package.model:build."
        raise kind(f"{step} raised {type(error).__name__}: {error}{hint}") from error


def _describe(names: dict[str, Any], is_users: bool) -> Case:
    if "get_model" not in names and "Model" not in names:
        raise NoCase("the file defines neither a class Model nor a function get_model()")
    if "get_calls" not in names and "get_inputs" not in names:
        raise NoCase("the file defines neither get_inputs() nor get_calls()")
    training = bool(names.get("TRAINING", False))
    dynamic_dims, expressions = read_dynamic_dims(names.get("DYNAMIC_DIMS", {}))
    given, unused = {name: names.get(name) for name in (*SETTINGS, "compare")}, []
    if given["METRIC"] and not re.search(r"(?i)top.?\d|cos|snr|[<>=]", str(given["METRIC"]).strip("<>")):
        unused.append(f"METRIC = {given.pop('METRIC')!r:.40} names none of torchtrip's metrics")
    if given["compare"] is not None and not _takes_two(given["compare"]):
        unused.append("compare does not take (expected, actual)")
        del given["compare"]
    try:
        settings = Settings.of(*map(given.get, GATE_SETTINGS))
    except SettingError as error:
        raise CaseError(str(error)) from None
    holds_module = any(isinstance(value, torch.nn.Module) for value in names.values())
    models = Models(
        lambda: in_mode(build_model(names), training),
        is_repeatable=not (is_users or holds_module or "get_model" in names),
        may_share=not training and "before_call" not in names,
    )
    data = DataSet(lambda: _read_calls(names, models))
    originals = functools.cache(lambda: list(each_call(data)))
    case = Case(
        model=_blaming("building the model")(models),
        calls=lambda: copies_of(originals()),
        training=training,
        no_grad=bool(names.get("NO_GRAD", False)),
        dynamic_dims=dynamic_dims,
        compiler_settings=_read_compiler_settings(names.get("COMPILER_SETTINGS", {})),
        namespace=names,
        dim_expressions=expressions,
        settings=settings,
        compare=given.get("compare"),
        unused=tuple(unused),
        data=data,
        file_names=read_file_names(names.get("FILE_NAMES", {})),
        stop_sharing=_blaming("building the model")(models.stop_sharing),
    )
    if "before_call" not in names:
        return case

    def hook(model: torch.nn.Module, index: int) -> None:
        with _blaming(f"before_call(model, {index})"):
            names["before_call"](model, index)

    before_call = BeforeCall(hook, names, lambda: len(originals()))
    return replace(case, model=lambda: before_call.build(case.model), before_call=before_call)


def _misspelt(names: Mapping[str, Any], source: str) -> dict[str, str]:
    """A name that the file never reads was meant for torchtrip, and so are export's for dynamic sizes."""
    found = {}
    for name, value in names.items():
        if name.startswith("_") or callable(value) or inspect.ismodule(value) or name in SETTINGS:
            continue
        if name.upper() in ("DYNAMIC_DIMS", "DYNAMIC_SHAPES", "DYNAMIC_AXES"):
            meant = ["DYNAMIC_DIMS"] if value else []
        else:
            is_read = len(re.findall(rf"\b{re.escape(name)}\b", source)) != 1
            meant = [] if is_read else difflib.get_close_matches(name.upper(), SETTINGS, 1, 0.85)
        if meant and meant[0] not in names:
            found[name] = meant[0]
    return found


def _takes_two(function: Any) -> bool:
    """A file may have a helper of its own under the name `compare`."""
    if not callable(function):
        return False
    try:
        inspect.signature(function).bind(0, 0)
    except TypeError:
        return False
    except ValueError:
        # One that is written in C, such as torch.equal, has no signature.
        pass
    return True


def _read_compiler_settings(given: Any) -> dict[str, Any]:
    """Stages write them as source, so each value must be a literal."""
    with contextlib.suppress(ValueError, SyntaxError):
        settings = ast.literal_eval(repr(given))
        if isinstance(settings, dict) and all(_COMPILER_SETTING.fullmatch(str(name)) for name in settings):
            return settings
    raise CaseError(
        "COMPILER_SETTINGS must map full names in the config of torch._inductor, torch._functorch or "
        'torch._dynamo to literals, as in {"torch._inductor.config.cpp.simdlen": 256}'
    )


def read_file_names(given: Any) -> Mapping[str, Any]:
    if isinstance(given, Mapping) and all(
        isinstance(name, str) and isinstance(meant, str | torch.Tensor) for name, meant in given.items()
    ):
        return given
    raise CaseError(
        'FILE_NAMES must map the names in a file to those of the model, as in {"k_*": "cache.*.key"}'
    )


def read_dynamic_dims(given: Any) -> tuple[dict[str | int, list[int]], dict[tuple[str | int, int], Any]]:
    """The dimensions of each input, and their expressions. Export's own forms are taken too."""
    problem = CaseError(
        'DYNAMIC_DIMS must map each input to a list of dimensions, as in {"x": [0]}, '
        'or to its torch.export.Dim expressions, as in {"x": {0: batch}}'
    )
    if not isinstance(given, Mapping) or not all(isinstance(d, list | tuple | dict) for d in given.values()):
        raise problem
    dims: dict[str | int, list[int]] = {}
    expressions = {}
    for name, marks in given.items():
        if not isinstance(marks, dict) and all(isinstance(mark, int) for mark in marks):
            dims[name] = list(marks)
            continue
        dims[name] = []
        for dim, mark in marks.items() if isinstance(marks, dict) else enumerate(marks):
            if mark is None or isinstance(mark, int) or "STATIC" in repr(mark):
                continue
            if not type(mark).__module__.startswith("torch.export"):
                raise problem
            dims[name].append(dim)
            expressions[name, dim] = mark
    return dims, expressions


def build_model(names: Mapping[str, Any]) -> torch.nn.Module:
    seed(MODEL_SEED)
    with _blaming("building the model"):
        if "get_model" in names:
            model = names["get_model"]()
        else:
            model = names["Model"](*names.get("get_init_inputs", list)())
        if callable(model) and not isinstance(model, torch.nn.Module | type):
            model = as_module(model)  # type: ignore[no-untyped-call]
    if not isinstance(model, torch.nn.Module):
        raise CaseError(f"the model must be a torch.nn.Module or a function, not {type(model).__name__}")
    return model


def in_mode(model: torch.nn.Module, training: bool) -> torch.nn.Module:
    if any(map(torch.nn.parameter.is_lazy, model.parameters())):
        raise CaseError("the model has lazy layers with no weights yet. Call it once before handing it over.")
    # A module that was made from an export keeps the mode that it was exported in, and says so.
    with contextlib.suppress(NotImplementedError):
        model.train(training)
    return model


def build_calls(names: Mapping[str, Any]) -> list[Call]:
    return list(_read_calls(names, lambda: build_model(names)))


def _read_calls(names: Mapping[str, Any], model: Callable[[], torch.nn.Module]) -> Iterable[Call]:
    seed(INPUT_SEED)
    if "get_calls" not in names:
        with _blaming("get_inputs()"):
            return [Call(as_arguments(names["get_inputs"]()), {})]
    with _blaming("get_calls()"):
        pairs = names["get_calls"]()
    if not (isinstance(pairs, Sequence | Mapping | torch.Tensor) and len(pairs)):
        return calls_in(pairs, model)
    if not all(isinstance(p, list | tuple) and len(p) == 2 and isinstance(p[1], Mapping) for p in pairs):
        raise CaseError("get_calls() must return a list of (args, kwargs) pairs")
    return [Call(as_arguments(args), dict(kwargs)) for args, kwargs in pairs]


def calls_in(
    batches: Iterable[Any], model: Callable[[], torch.nn.Module], source: str = "get_calls()"
) -> Iterator[Call]:
    """Each item is a pair of args and kwargs, or else a DataLoader's batch: a tensor, a list or a dict."""

    @functools.cache
    def room() -> int | None:
        """A batch may end in labels that forward has no parameter for."""
        kinds = [parameter.kind for parameter in inspect.signature(model().forward).parameters.values()]
        is_open = inspect.Parameter.VAR_POSITIONAL in kinds
        return None if is_open else sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)

    count = 0
    with _blaming(source):
        items = iter(batches)
    while True:
        with _blaming(source):
            item = next(items, items)
        if item is items:
            break
        if isinstance(item, Mapping):
            yield Call((), dict(item))
        elif isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[1], Mapping):
            yield Call(as_arguments(item[0]), dict(item[1]))
        else:
            yield Call(as_arguments(item)[: room()], {})
        # Each run of a model seeds the generators too, which would make every random batch the same.
        seed(INPUT_SEED + RUN_SEED + (count := count + 1))
    if not count:
        raise CaseError(f"{source} returned no call. An iterator can be read only once.")


def each_call(data: DataSet[Call]) -> Iterator[Call]:
    try:
        yield from data
    except UsedUp as error:
        raise CaseError(f"{error}. Each path and file needs a new pass over it.") from None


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
