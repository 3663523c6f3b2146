"""Runs a script with torch's converters intercepted, and writes a case for each thing that it converts.

What it compiles runs in eager, so the script gets past its own assertions and makes all its calls.
What it exports is really exported, since the script goes on to use the result.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from torchtrip.oracles.compat import user_state
from torchtrip.oracles.diagnose.source_printer import Unprintable
from torchtrip.oracles.eager import trees
from torchtrip.oracles.script import options
from torchtrip.oracles.script.modules import Births
from torchtrip.oracles.script.options import Options
from torchtrip.oracles.script.running import Script
from torchtrip.oracles.script.values import uncompiled
from torchtrip.oracles.script.writing import CaseWriter, positional_names
from torchtrip.oracles.stages.onnx.family import LEVELS
from torchtrip.oracles.types.script import Captured, Conversion

Function = Callable[..., Any]
Kwargs = Mapping[str, Any]

# The arguments that a case has, and those that only name, store or report things.
_OF_EXPORT = "mod f args kwargs dynamic_shapes strict"
_OF_ONNX = """model args kwargs opset_version dynamo optimize dynamic_shapes dynamic_axes
f input_names output_names external_data verbose report verify profile dump_exported_program artifacts_dir"""


class _Record:
    """One target with one set of options."""

    def __init__(self, births: Births, target: Function, line: int, chosen: Options) -> None:
        self.target, self.line, self.options = target, line, chosen
        self.paths = [chosen.path]
        # The options of each session that has run its ONNX file.
        self.endings: list[str] = []
        self._writers: list[CaseWriter] = []
        self._problem: str | None = None
        with self._writing():
            self._writers = [CaseWriter(births, exact, target) for exact in (True, False)]

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """The script must go on as it would have, since another of its conversions may be the one."""
        try:
            yield
        except Unprintable as error:
            self._problem = f"it needs {error}, which cannot be written as source"
        except Exception as error:
            self._problem = f"writing it as source raised {type(error).__name__}: {error}"

    @contextlib.contextmanager
    def call(self, args: tuple[Any, ...], kwargs: Kwargs) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            with self._writing():
                for writer in self._writers:
                    stack.enter_context(writer.call(args, kwargs, self.options.path.startswith("compile")))
            yield

    def add_call(self, args: tuple[Any, ...], kwargs: Kwargs) -> None:
        with self.call(args, kwargs):
            pass

    def conversions(self) -> Iterator[Conversion]:
        name = getattr(self.target, "__name__", type(self.target).__name__)
        made = Conversion(self.line, name, "", gaps=tuple(self.options.gaps))
        with self._writing():
            if not self._problem:
                exact, plain = (writer.source(self.options.settings) for writer in self._writers)
                made = dataclasses.replace(made, exact=exact, plain=plain, value_gaps=self._writers[0].gaps)
        for path in dict.fromkeys(self.paths):
            if not any(other.startswith(f"{path}+") for other in self.paths):
                for ending in dict.fromkeys(self.endings if self.endings and "onnx" in path else [""]):
                    yield dataclasses.replace(made, path=path + ending, problem=self._problem)


class _Compiled(torch.nn.Module):
    """Like the module that `torch.compile` returns, it has the attributes of the one inside."""

    def __init__(self, module: torch.nn.Module, run: Function) -> None:
        super().__init__()
        self._orig_mod = module
        vars(self).update(_torchtrip_eager=module, forward=run)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(vars(self).get("_torchtrip_eager"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._torchtrip_eager, name, value) if "forward" in vars(self) else super().__setattr__(
            name, value
        )


class _Capture:
    def __init__(self, script: Script, converts: bool) -> None:
        self._script, self._converts = script, converts
        self.births = Births(script)
        self.records: dict[Any, _Record] = {}
        self._settings = user_state.Settings()
        self._is_inside = False
        # By id, each exported program with its record and its path. A loaded one is the last that was saved.
        self._programs: dict[int, tuple[Any, _Record, str]] = {}
        self._saved: tuple[_Record, str] | None = None
        # The record of the last ONNX file, and the call that it was exported with.
        self._onnx: tuple[_Record, Any] | None = None

    def intercept(self) -> None:
        @functools.wraps(real := torch.compile)
        def compile_(model: Any = None, **given: Any) -> Any:
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if caller.startswith("torch.") and caller != torch.nn.Module.__module__:
                return real(model, **given)
            if model is None:
                return functools.partial(compile_, **given)
            return model if given.get("disable") else self._compiled(uncompiled(model), given)

        torch.compile = compile_
        self._replace(torch.export, "export", self._export)
        self._replace(torch.export, "save", self._save)
        self._replace(torch.export, "load", self._load)
        self._replace(torch.export.ExportedProgram, "run_decompositions", self._decompose)
        self._replace(torch.export.ExportedProgram, "module", self._module)
        self._replace(importlib.import_module("torch.onnx"), "export", self._to_onnx)
        self._replace(*user_state.aoti_function(), self._package)

    def _replace(self, owner: Any, name: str, handler: Callable[[Function, dict[str, Any]], Any]) -> None:
        """The handler gets a function that makes the real call, and that call's arguments by name."""
        if (real := getattr(owner, name, None)) is None:
            return

        @functools.wraps(real)
        def intercepted(*args: Any, **kwargs: Any) -> Any:
            if self._is_inside:
                return real(*args, **kwargs)
            bound = inspect.signature(real).bind(*args, **kwargs)
            bound.apply_defaults()
            with self._inside():
                return handler(
                    functools.partial(real, *args, **kwargs) if self._converts else sys.exit, bound.arguments
                )

        setattr(owner, name, intercepted)

    @contextlib.contextmanager
    def _inside(self) -> Iterator[None]:
        """What happens within a conversion, or within a call of its result, is part of that one."""
        watcher, self._is_inside = sys.getprofile(), True
        sys.setprofile(None)
        try:
            yield
        finally:
            self._is_inside = False
            sys.setprofile(watcher)

    def _compiled(self, model: Function, given: Kwargs) -> Function:
        line = self._script.line()

        def run(*args: Any, **kwargs: Any) -> Any:
            if self._is_inside:
                return model(*args, **kwargs)
            with self._inside():
                target, own = _bound(model, run, args)
                settings = self._settings.changed()
                # Dynamo keeps its graphs by the code, so compiling the same thing again goes on from them.
                owner, name = getattr(target, "__self__", target), getattr(target, "__name__", "")
                key = id(owner), name, repr((given, settings)), user_state.autocast()
                if key not in self.records:
                    chosen = options.of_compile(given, settings, (own, kwargs))
                    self.records[key] = _Record(self.births, target, line, chosen)
                with self.records[key].call(own, kwargs):
                    return model(*args, **kwargs)

        if isinstance(model, torch.nn.Module):
            return _Compiled(model, run)
        vars(functools.update_wrapper(run, model, updated=()))["_torchtrip_eager"] = model
        return run

    def _exporting(self, model: Any, args: Any, kwargs: Kwargs, path: str, shapes: Any) -> _Record:
        model = uncompiled(model)
        chosen = Options(path)
        try:
            if hasattr(shapes, "dynamic_shapes"):
                shapes = shapes.dynamic_shapes(model, args, kwargs)
            chosen.settings = options.dynamic_dims(shapes, positional_names(model, len(args)), args, kwargs)
        except (LookupError, TypeError, ValueError):
            chosen.gaps.append("its dynamic shapes do not fit the inputs, and are left out")
        record = _Record(self.births, model, self._script.line(), chosen)
        record.add_call(args, kwargs)
        self.records[record] = record
        return record

    def _export(self, convert: Function, given: dict[str, Any]) -> Any:
        model, args = list(given.values())[:2]
        path = "export-strict" if given["strict"] else "export"
        record = self._exporting(model, tuple(args), given["kwargs"] or {}, path, given["dynamic_shapes"])
        record.options.gaps += options.left_out(torch.export.export, given, _OF_EXPORT)
        return self._remember(convert(), (record, path))

    def _remember(self, program: Any, origin: tuple[_Record, str] | None) -> Any:
        if origin:
            self._programs[id(program)] = program, *origin
        return program

    def _longer(self, given: dict[str, Any], stage: str) -> tuple[_Record, str] | None:
        """Adds a stage to the path of the program that is the first argument."""
        if (known := self._programs.get(id(next(iter(given.values()))))) is None:
            return None
        _, record, path = known
        record.paths.append(path := f"{path}+{stage}")
        return record, path

    def _decompose(self, convert: Function, given: dict[str, Any]) -> Any:
        if (origin := self._longer(given, "decompose")) and given["decomp_table"] is not None:
            origin[0].options.gaps.append("the default decompositions stand in for the script's table")
        return self._remember(convert(), origin)

    def _save(self, convert: Function, given: dict[str, Any]) -> Any:
        self._saved = self._longer(given, "save")
        return convert()

    def _load(self, convert: Function, given: dict[str, Any]) -> Any:
        return self._remember(convert(), self._saved)

    def _package(self, convert: Function, given: dict[str, Any]) -> Any:
        if origin := self._longer(given, "aoti"):
            own = options.in_inductor(given.get("inductor_configs"))
            options.add_settings(origin[0].options, self._settings.changed() | own)
        return convert()

    def _module(self, convert: Function, given: dict[str, Any]) -> Any:
        def note(module: Any, args: tuple[Any, ...], kwargs: Kwargs) -> None:
            if known and not self._is_inside:
                with self._inside():
                    known[1].add_call(args, kwargs)

        module, known = convert(), self._programs.get(id(given["self"]))
        module.register_forward_pre_hook(note, with_kwargs=True, prepend=True)
        return module

    def _to_onnx(self, convert: Function, given: dict[str, Any]) -> Any:
        opset, model = given["opset_version"], given["model"]
        if given.get("dynamo") or isinstance(model, torch.export.ExportedProgram):
            path = options.part("onnx", opset=opset, optimize=None if given.get("optimize", True) else False)
        else:
            path = options.part("onnx-legacy", opset=opset)
        if isinstance(model, torch.export.ExportedProgram):
            origin = self._longer(given, path)
            self._onnx = origin and (origin[0], model.example_inputs)
        else:
            args, kwargs = given["args"], given.get("kwargs") or {}
            args = tuple(args) if isinstance(args, tuple | list) else (args,)
            if args and isinstance(args[-1], dict) and not kwargs:
                args, kwargs = args[:-1], args[-1]
            names, count = given["input_names"] or (), len(args) + len(kwargs)
            shapes = given.get("dynamic_shapes") or options.axes_as_shapes(
                given["dynamic_axes"] or {}, names, count
            )
            is_switched = not given.get("dynamo") and str(given.get("training")).endswith("EVAL")
            with _in_eval_mode(model) if is_switched else contextlib.nullcontext():
                self._onnx = self._exporting(model, args, kwargs, path, shapes), (args, kwargs)
        if self._onnx:
            self._onnx[0].options.gaps += options.left_out(torch.onnx.export, given, _OF_ONNX)
        with contextlib.suppress(ImportError):
            self._replace(importlib.import_module("onnxruntime").InferenceSession, "run", self._run_onnx)
        return convert()

    def _run_onnx(self, run: Function, given: dict[str, Any]) -> Any:
        level = given["self"].get_session_options().graph_optimization_level.name.removeprefix("ORT_")
        if self._onnx:
            names = (name for name, each in LEVELS.items() if each == level and name != "all")
            self._onnx[0].endings.append(options.part("", level=next(names, None)))
        feed = [given["input_feed"].get(node.name) for node in given["self"].get_inputs()]
        if self._onnx and len(trees.tensors(self._onnx[1])) == len(feed) and all(x is not None for x in feed):
            arrays = iter(feed)
            self._onnx[0].add_call(*trees.map_tensors(lambda _: torch.tensor(next(arrays)), self._onnx[1]))
        return run()


@contextlib.contextmanager
def _in_eval_mode(model: torch.nn.Module) -> Iterator[None]:
    """The legacy exporter does the same."""
    was_training = model.training
    model.eval()
    yield
    model.train(was_training)


def _bound(model: Any, compiled: Function, args: tuple[Any, ...]) -> tuple[Function, tuple[Any, ...]]:
    """The module or the method that a call is for, and the arguments that this takes."""
    name = getattr(model, "__name__", "")
    if args and name and inspect.getattr_static(type(args[0]), name, None) is compiled:
        return (args[0] if name == "forward" else getattr(args[0], name)), args[1:]
    # `module.compile()` compiles a method of torch's own.
    is_whole = inspect.ismethod(model) and user_state.is_module_call(model)
    return (model.__self__ if is_whole else model), args


def capture(script: Script, converts: bool) -> Captured:
    """Without `converts` the script ends at its first export, which could otherwise end the process."""
    capturing = _Capture(script, converts)
    capturing.intercept()
    with capturing.births.watching():
        ending = script.run()
    # A loop may build the same thing many times.
    found = dict.fromkeys(made for record in capturing.records.values() for made in record.conversions())
    return Captured(tuple(found), ending)
