"""Lists the functions and methods that Dynamo re-implements, and how a program calls each."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.generators.mined import python_case
from torchtrip.oracles.compat import reimplemented

# Dynamo has code for nearly all of each, in too many places to read.
_MODULES = ("builtins", "itertools", "functools", "collections", "copy", "operator", "math")
_TORCH_MODULES = (
    *("torch", "torch.nn.functional", "torch.nn.modules.utils", "torch.overrides", "torch._C"),
    "torch.fx.experimental.symbolic_shapes",
)
# The generator calls the others with arbitrary arguments, in its own process.
_NEVER = re.compile(
    # These run code, wait, or change the process or a function.
    r"^(eval|exec|compile|breakpoint|input|print|open|help|exit|quit|copyright|credits|license)$|wrap|dispatch"
    r"|^_*(set|use|push|pop|skip)_|crement|cuda|stream|stack_at|torch_function|^total_ordering$|share_memory|^backward$"
    # Python or torch leaves the results of these open.
    r"|^(id|hash|dir|vars|locals|globals|is_|is_not|length_hint|new|random_|uniform_|_version)$|ptr$|resize"
    # Whether a size is a symbol is what these ask.
    r"|static|_hint|symbols$"
)
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^", "mod": "%"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_SYNTAX = {
    **{f"__{name}__": f"r = {{}} {symbol} {{}}" for name, symbol in (_SYMBOLS | _COMPARISONS).items()},
    **{f"__i{name}__": f"{{}} {symbol}= {{}}" for name, symbol in _SYMBOLS.items()},
    **{f"__{name}__": f"r = {name}({{}})" for name in ("len", "iter", "reversed", "repr", "abs", "int")},
    **{"__getitem__": "r = {}[{}]", "__setitem__": "{}[{}] = {}", "__delitem__": "del {}[{}]"},
    **{"__contains__": "r = {1} in {0}", "__neg__": "r = -{}", "__invert__": "r = ~{}"},
}
# How many methods share a case, for each kind of value. Dynamo folds those of constants, all in one way.
_METHODS_TO_A_CASE = {
    **dict.fromkeys(("list", "dict", "deque", "range", "tuple", "set"), 3),
    **dict.fromkeys(("OrderedDict", "frozenset", "Size", "keys", "items", "slice", "bytearray", "Point"), 6),
    **dict.fromkeys(
        ("defaultdict", "Counter", "values", "Stack", "Table", "str", "bytes", "int", "float"), 12
    ),
}


@dataclass(frozen=True)
class Function:
    name: str
    # A statement that leaves its result in `r`. Each `{}` is an operand, and `...` stands for any arguments.
    form: str
    keywords: tuple[str, ...] = ()
    # For a method, the kind of value that it belongs to.
    receiver: str = ""
    module: str = ""
    polyfill: Callable[..., Any] | None = None

    @property
    def operands(self) -> int:
        return self.form.count("{")


def _keywords(*functions: Any) -> tuple[str, ...]:
    """Any word that may be one. Many functions in C have no signature, but their docstring shows a call."""
    words: list[str] = []
    for function in filter(None, functions):
        try:
            parameters = inspect.signature(function).parameters.values()
            words += (p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
            words += ("rank" for p in parameters if p.kind is p.VAR_KEYWORD)
        except (TypeError, ValueError):
            calls = " ".join(re.findall(r"(?m)^\w+\((.*)\)", function.__doc__ or ""))
            words += re.findall(r"[a-z_]{3,}", calls.replace("**kwargs", "rank"))
    return tuple(word for word in dict.fromkeys(words) if word not in ("self", "tx"))


def _function(
    real: Any, modules: tuple[str, ...], own: Any = None, is_polyfill: bool = False
) -> Iterator[Function]:
    """Under the first of these modules that has it, if any does."""
    name = getattr(real, "__name__", "")
    for module in modules:
        with contextlib.suppress(ImportError):
            if getattr(importlib.import_module(module), name, None) is real and not _NEVER.search(name):
                full = f"{module}.{name}".removeprefix("builtins.")
                imported = "" if module == "builtins" else module
                polyfill = own if is_polyfill else None
                yield Function(full, f"r = {full}(...)", _keywords(real, own), "", imported, polyfill)
                return


def _method(kind: str, owner: type, name: str, handler: Any = None) -> Iterator[Function]:
    member, full = getattr(owner, name, None), f"{owner.__name__}.{name}"
    if member is None or _NEVER.search(name):
        return
    if name in _SYNTAX:
        yield Function(full, _SYNTAX[name], receiver=kind)
    elif not name.startswith("__"):
        form = f"r = {{}}.{name}(...)" if callable(member) else f"r = {{}}.{name}"
        yield Function(full, form, _keywords(member, handler), kind)


def _polyfilled(real: Any, polyfill: Any) -> Iterator[Function]:
    home = getattr(real, "__module__", None) or ""
    # A polyfill's file is named after the module that users know, as `os` for a function of `posix`.
    standard = {polyfill.__module__.rpartition(".")[2], home.lstrip("_"), home} & sys.stdlib_module_names
    modules = sorted(standard, key=lambda name: (name.startswith("_"), name)) or filter(None, [home])
    return _function(real, tuple(modules), polyfill, is_polyfill=True)


@functools.cache
def groups() -> list[tuple[Function, ...]]:
    """The functions that share a case."""
    polyfills, handlers = reimplemented.polyfills(), reimplemented.function_handlers()
    polyfilled = [each for pair in polyfills.items() for each in _polyfilled(*pair)]
    # Those of `operator` are a line each.
    found = python_case.chunks([each for each in polyfilled if each.module != "operator"], 1)
    found += python_case.chunks([each for each in polyfilled if each.module == "operator"], 4)
    homes = ("math", *_TORCH_MODULES)
    handled = [each for real, own in handlers.items() for each in _function(real, homes, own)]
    found += python_case.chunks(sorted(handled, key=lambda each: each.name), 3)
    for module in _MODULES:
        members = sorted(vars(importlib.import_module(module)).items())
        public = [real for name, real in members if name[0] != "_" and _is_plain(real, module)]
        rest = [real for real in public if real not in polyfills and real not in handlers]
        functions = [each for real in rest for each in _function(real, (module,))]
        found += python_case.chunks(functions, {"math": 10, "operator": 5}.get(module, 2))
    tensor = reimplemented.tensor_handlers().items()
    found += python_case.chunks([m for pair in tensor for m in _method("tensor", torch.Tensor, *pair)], 4)
    names = python_case.new_names()
    for kind, size in _METHODS_TO_A_CASE.items():
        owner = type(eval(python_case.stock()[kind][0], names))
        found += python_case.chunks([m for name in dir(owner) for m in _method(kind, owner, name)], size)
    return found


def _is_plain(member: Any, module: str) -> bool:
    """Not what the module has imported or been given, and no exception: those are another feature's."""
    is_error = isinstance(member, type) and issubclass(member, BaseException)
    is_added = str(getattr(member, "__module__", "")).lstrip("_") != module
    return callable(member) and not is_error and not is_added
