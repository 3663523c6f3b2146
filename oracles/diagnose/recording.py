"""Runs a case eagerly for the reducer, and reports what it computed as source text.

A request is `{"ask": NAME, "source": CASE}`, with a name from `_ANSWERS`.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

from torchtrip.oracles.compat import control_flow
from torchtrip.oracles.diagnose.source_printer import LARGEST_LITERAL, SourcePrinter, is_in_case, tensor_value
from torchtrip.oracles.eager import ill_formed
from torchtrip.oracles.eager.case import RUN_SEED, Call, Case, load_case, seed
from torchtrip.oracles.eager.observe import REPEATS
from torchtrip.oracles.types import records

Json = dict[str, Any]

_NOTED = (
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.ListComp),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp),
)
_LIBRARIES = {"torch", *sys.stdlib_module_names}
# Of all `while` loops together. A case that needs more is merely judged without the eager check.
_MOST_TURNS = 2000
# The instrumented case finds its log here.
value_logs: dict[int, Callable[[str, Any], Any]] = {}


def record(request: Json, origin: str | None = None) -> Json:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _ANSWERS[request["ask"]](request["source"], origin)


def _runs(source: str, origin: str | None) -> Json:
    """Whether call 0 returns, and whether it breaks the contract of an operator on the way."""
    loop = functools.partial(control_flow.while_loop, most_turns=_MOST_TURNS)
    try:
        bounded = _with_bounded_loops(source) if "while" in source else source
        with (
            mock.patch.object(torch, "while_loop", loop, create=True),
            load_case(bounded, origin) as case,
        ):

            def run() -> bool:
                return _run(case, case.model(), case.calls()[0], 0)

            return {"runs": (runs := run()), "is_ill_formed": runs and ill_formed.is_in(source, run)}
    except Exception:
        return {"runs": False}


def _with_bounded_loops(source: str) -> str:
    """An edit can make a loop endless. It then raises at once, where a timeout would cost seconds."""
    tree = ast.parse(source)
    compiled = {inner for node in ast.walk(tree) if _is_compiled(node) for inner in ast.walk(node)}
    for loop in [node for node in ast.walk(tree) if isinstance(node, ast.While) and node not in compiled]:
        loop.body.insert(0, ast.parse("next(_torchtrip_turns)").body[0])
    return _with_prologue(tree, f"_torchtrip_turns = iter(range({_MOST_TURNS}))")


def _run(case: Case, model: torch.nn.Module, call: Call, index: int) -> bool:
    seed(RUN_SEED)
    try:
        with torch.set_grad_enabled(not case.no_grad):
            if case.before_call:
                case.before_call(model, index)
            model(*call.args, **call.kwargs)
    except Exception:
        return False
    return True


def _values(source: str, origin: str | None, largest: int = LARGEST_LITERAL) -> Json:
    """What each expression held, keyed by its span, while the case was built and in each call."""
    printer = SourcePrinter(largest)
    log = _ValueLog(printer)
    value_logs[id(log)] = log.note
    try:
        # torch's own control flow would compile the notes in its bodies, and fail.
        with control_flow.plain(), load_case(_instrument(source, id(log)), origin) as case:
            with printer.watching():
                model = case.model()
            calls = case.calls()
            answer = {
                "calls": [_call_source(printer, call) for call in calls],
                "state": _state(printer, model),
            }
            for index, call in enumerate(calls):
                log.phase = str(index)
                _run(case, model, call, index)
    finally:
        del value_logs[id(log)]
    return {**answer, "values": log.pages, "imports": sorted(printer.imports)}


class _ValueLog:
    def __init__(self, printer: SourcePrinter) -> None:
        self.phase = "build"
        self.pages: dict[str, dict[str, Json]] = {}
        self._printer = printer
        self._is_noting = False
        # Holding each object keeps its id from being reused.
        self._identities: dict[int, tuple[int, Any]] = {}

    def note(self, span: str, value: Any) -> Any:
        # Reading a value may run the case's own code, such as __torch_function__, which is noted too.
        if not self._is_noting:
            self._is_noting = True
            try:
                self._note(span, value)
            finally:
                self._is_noting = False
        return value

    def _note(self, span: str, value: Any) -> None:
        page = self.pages.setdefault(span, {})
        entry = page.get(self.phase)
        if entry is None:
            identity = self._identities.setdefault(id(value), (len(self._identities), value))[0]
            page[self.phase] = {**self._describe(value), "identity": identity, "varies": False}
        elif not entry["varies"]:
            entry["varies"] = "tensor" in entry or self._describe(value).get("source") != entry.get("source")

    def _describe(self, value: Any) -> Json:
        with contextlib.suppress(Exception):
            if isinstance(value, torch.Tensor):
                return {"kind": "tensor", "tensor": records.dump(tensor_value(value, self._printer.largest))}
            if isinstance(value, torch.nn.Module):
                if self.phase == "build":
                    return {"kind": "module", "source": self._printer.source(value)}
            elif not callable(value):
                kind = type(value).__name__ if _is_constant(value) else "container"
                return {"kind": kind, "source": self._printer.source(value)}
        return {"kind": "other"}


def _is_constant(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, int | float | complex | str | torch.dtype)


def _instrument(source: str, log: int) -> str:
    tree = ast.parse(source)
    # What the user's own modules hold is noted, so that it can be written out.
    imported = {
        (alias.asname or alias.name).partition(".")[0]
        for line in ast.walk(tree)
        if isinstance(line, ast.Import | ast.ImportFrom)
        for alias in line.names
        if (getattr(line, "module", None) or alias.name).partition(".")[0] in _LIBRARIES
    }

    def visit(node: Any, noted: bool = True) -> Any:
        if isinstance(node, list):
            return [visit(item) for item in node]
        if not isinstance(node, ast.AST) or isinstance(node, ast.JoinedStr | ast.pattern | ast.arguments):
            return node
        if _is_compiled(node):
            return node
        root = node
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(root, ast.Name) and root.id in (*imported, "super"):
            return node
        for field, child in ast.iter_fields(node):
            if field not in ("annotation", "returns", "decorator_list", "bases"):
                setattr(node, field, visit(child, noted=field != "func"))
        if not (
            noted and isinstance(node, _NOTED) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        ):
            return node
        span = f"{node.lineno}:{node.col_offset}:{node.end_lineno}:{node.end_col_offset}"
        return ast.Call(ast.Name("_torchtrip_note", ast.Load()), [ast.Constant(span), node], [])

    visit(tree)
    return _with_prologue(
        tree, f"_torchtrip_note = __import__('sys').modules[{__name__!r}].value_logs[{log}]"
    )


def _with_prologue(tree: ast.Module, line: str) -> str:
    futures = (
        i + 1 for i, s in enumerate(tree.body) if isinstance(s, ast.ImportFrom) and s.module == "__future__"
    )
    tree.body.insert(max(futures, default=0), ast.parse(line).body[0])
    return ast.unparse(tree)


def _is_compiled(node: ast.AST) -> bool:
    """TorchScript compiles these as the file loads, and could not compile what the recorder adds."""
    decorators = node.decorator_list if isinstance(node, ast.FunctionDef | ast.ClassDef) else []
    return any(word in ast.unparse(decorator) for decorator in decorators for word in ("script", "interface"))


def _call_source(printer: SourcePrinter, call: Call) -> Json | None:
    try:
        return {
            "args": [printer.source(value) for value in call.args],
            "kwargs": {key: printer.source(value) for key, value in call.kwargs.items()},
        }
    except Exception:
        return None


def _state(printer: SourcePrinter, model: torch.nn.Module) -> dict[str, str]:
    """The weights of each child of the model that has few enough to spell out."""
    states = {name: _weights(printer, child) for name, child in model.named_children()}
    return {name: state for name, state in states.items() if state}


def _weights(printer: SourcePrinter, module: torch.nn.Module) -> str | None:
    with contextlib.suppress(Exception):
        state = dict(module.state_dict())
        if 0 < len(state) <= 16 and all(tensor_value(t).values is not None for t in state.values()):
            return printer.source(state)
    return None


def _buffers(source: str, origin: str | None) -> Json:
    """The values that each of the model's own buffers takes over the runs that a verdict makes."""
    held: dict[str, list[Json]] = {}
    with load_case(source, origin) as case:
        model = case.model()
        for index in sorted(REPEATS * list(range(len(case.calls())))):
            _run(case, model, case.calls()[index], index)
            for name, buffer in model.named_buffers(recurse=False):
                if (value := records.dump(tensor_value(buffer.detach()))) not in held.setdefault(name, []):
                    held[name].append(value)
    return held


def _submodules(source: str, origin: str | None) -> Json:
    """Each module that ran, outermost first: how to build it alone, and its first arguments in each call."""
    printer = SourcePrinter()
    with load_case(source, origin) as case:
        with printer.watching():
            model = case.model()
        modules = dict(model.named_modules())
        entries = {path: _describe_module(printer, path, module) for path, module in modules.items()}
        seen: set[str] = set()

        def hook(path: str) -> Callable[..., None]:
            def before(module: torch.nn.Module, args: tuple[Any, ...], kwargs: Json) -> None:
                if path not in seen:
                    seen.add(path)
                    entries[path].setdefault("signature", _signature([args, list(kwargs.values())]))
                    entries[path]["calls"].append(
                        _call_source(printer, _printable(printer, module, args, kwargs))
                    )

            return before

        with contextlib.ExitStack() as hooks:
            for path, module in modules.items():
                if not isinstance(module, torch.jit.ScriptModule):
                    hooks.enter_context(module.register_forward_pre_hook(hook(path), with_kwargs=True))
            for index, call in enumerate(case.calls()):
                seen.clear()
                _run(case, model, call, index)
    ran = [entry for entry in entries.values() if entry["calls"] and all(entry["calls"])]
    return {"submodules": ran, "modules": len(modules), "imports": sorted(printer.imports)}


def _signature(value: Any) -> str:
    """Equal for arguments that differ only in the values of their tensors."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_signature, value))}]"
    if isinstance(value, torch.Tensor) and not value.is_nested:
        return f"{value.dtype}{tuple(value.shape)}"
    return type(value).__name__


def _describe_module(printer: SourcePrinter, path: str, module: torch.nn.Module) -> Json:
    entry: Json = {
        "path": path,
        "class": type(module).__name__,
        "in_case": is_in_case(type(module)),
        "modules": sum(1 for _ in module.modules()),
        "weights": _weights(printer, module),
        "calls": [],
        "constructor": None,
        "arguments": None,
    }
    with contextlib.suppress(Exception):
        entry["constructor"] = printer.source(module)
        entry["arguments"] = printer.arguments(module, positional=True)
    return entry


def _printable(printer: SourcePrinter, module: torch.nn.Module, args: tuple[Any, ...], kwargs: Json) -> Call:
    """The call without keywords that are at their defaults, or that no source rebuilds (such as a cache)."""
    parameters = inspect.signature(module.forward).parameters

    def kept() -> Iterator[tuple[str, Any]]:
        for key, value in kwargs.items():
            if key not in parameters or value is not parameters[key].default:
                with contextlib.suppress(Exception):
                    printer.source(value)
                    yield key, value

    return Call(tuple(map(_detached, args)), {key: _detached(value) for key, value in kept()})


def _detached(value: Any) -> Any:
    """An activation requires grad because weights do, which says nothing of what the module needs."""
    if type(value) in (list, tuple):
        return type(value)(map(_detached, value))
    return value.detach() if isinstance(value, torch.Tensor) and not value.is_leaf else value


_ANSWERS: dict[str, Callable[[str, str | None], Json]] = {
    "runs": _runs,
    "values": _values,
    # To write out what a case has read from a file. This many fill a few megabytes of source.
    "large values": functools.partial(_values, largest=1 << 18),
    "buffers": _buffers,
    "submodules": _submodules,
}
