"""All that a failure can depend on: how to find it in a case, how to do without it, and what to call it.

Stored keys hold these texts, so none may change.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

# Whole floats from here on do not fit 32 bits, which is where printers and parsers start to disagree.
LARGE = 2**31


@dataclass(frozen=True)
class Finder:
    """What shows a need. One with no finder is reported by name, in reducer/features.py or constructs.py."""

    syntax: tuple[type[ast.AST], ...] = ()
    # By their dotted names.
    calls: tuple[str, ...] = ()
    # By the last parts of their names.
    decorators: tuple[str, ...] = ()
    bases: tuple[str, ...] = ()
    # A test of the Python numbers that the model computes with.
    number: Callable[[complex], bool] | None = None
    # Only Dynamo takes it. It then counts in the whole file, and not only in code that a call runs.
    dynamo: bool = False


class Need(str):
    """An operator, as "cumsum", or a feature, as "py:fork", "data:int64" and "option:padding"."""

    # A noun for a title.
    phrase: str
    finder: Finder
    # The name of a function in reducer/removers.py.
    remover: str
    # A cause leaves these out beside this one, or it would differ by how a program is spelled.
    implies: frozenset[str]
    # Few real models have it, so its bugs come later in a list.
    is_rare: bool
    # Many unrelated bugs need it, so it says little about whether two are alike.
    is_common: bool
    # A stage reads or prints it in one place, whichever operator it goes to. An error's key names it alone.
    stands_alone: bool

    @property
    def family(self) -> str:
        """One of py, data, option, setting, class and any. An operator has none."""
        return self.rpartition(":")[0]

    @property
    def name(self) -> str:
        return self.rpartition(":")[2]

    @property
    def is_operator(self) -> bool:
        return ":" not in self

    def __reduce__(self) -> tuple[Callable[[str], Need], tuple[str]]:
        return named, (str(self),)


REGISTERED: dict[str, Need] = {}


def _register(
    text: str,
    phrase: str,
    finder: Finder | None = None,
    remover: str = "recorded",
    *,
    implies: Iterable[str] = (),
    rare: bool = False,
    common: bool = False,
    alone: bool = False,
) -> Need:
    need = Need(text)
    need.phrase, need.finder, need.remover = phrase, finder or Finder(), remover
    need.implies, need.is_rare, need.is_common, need.stands_alone = frozenset(implies), rare, common, alone
    return REGISTERED.setdefault(text, need)


def named(text: str) -> Need:
    """The need with this text. Operators and the open families below are registered on first use."""
    if text in REGISTERED:
        return REGISTERED[text]
    family, _, name = text.rpartition(":")
    if family == "option":
        return _register(text, f"`{name}`", remover="without_option", common=True)
    if family == "setting":
        return _register(text, f"the setting `{name}`", remover="without_setting")
    if text.startswith("py:func-"):
        return _func(name.removeprefix("func-"))
    if text.startswith("py:changing-"):
        phrase = "an argument that changes between calls"
        return _register(text, phrase, remover="same_in_each_call")
    return _register(text, f"`{name}`" if family == "py" else name, common=family in ("data", "any"))


def operators(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(str(text) for text in texts if named(text).is_operator)


def dtype(name: str) -> Need:
    return named(f"data:{name}")


def option(keyword: str) -> Need:
    return named(f"option:{keyword}")


def compiler_setting(name: str) -> Need:
    return named(f"setting:{name.partition('.config.')[2]}")


def library_class(name: str) -> Need:
    return named(f"class:{name}")


def special_method(name: str) -> Need:
    return named(f"py:{name}")


def transform(name: str) -> Need:
    """A function of torch.func."""
    return named(f"py:func-{name.removesuffix('_and_value').replace('_', '-')}")


def changing(kind: str) -> Need:
    return named(f"py:changing-{kind}")


def _func(name: str, *implies: str) -> Need:
    phrase = f"torch.func.{name.replace('-', '_')}"
    return _register(f"py:func-{name}", phrase, remover="unwrapped_call", implies=implies)


def _syntax(*kinds: type[ast.AST], dynamo: bool = False) -> Finder:
    return Finder(syntax=kinds, dynamo=dynamo)


def _calls(*paths: str, dynamo: bool = False) -> Finder:
    return Finder(calls=paths, dynamo=dynamo)


def _decorators(*names: str) -> Finder:
    return Finder(decorators=names)


def _number(name: str, phrase: str, kind: type, test: Callable[..., bool], alone: bool = False) -> None:
    finder = Finder(number=lambda value: isinstance(value, kind) and test(value))
    _register(f"py:{name}", phrase, finder, "plain_number", rare=True, alone=alone)


# Where no one operator is needed. Without them a cause such as "data:bool" would claim every bug of bools.
ANY_ARITHMETIC = _register("any:arithmetic", "arithmetic", common=True)
ANY_OPERATOR = _register("any:operator", "any operator", common=True)
ANY_PROGRAM = _register("any:program", "any model", common=True)

# Data. Real models have the dtypes of weights, indices and masks.
_USUAL_DTYPES = ("float32", "float16", "bfloat16", "int64", "int32", "uint8", "bool")
_RARE_DTYPES = ("float64", "complex64", "complex128", "int8", "int16", "uint16", "uint32", "uint64")
DTYPES = {
    _register(f"data:{name}", name, remover="float32", rare=name in _RARE_DTYPES, common=True)
    for name in (*_USUAL_DTYPES, *_RARE_DTYPES)
}
ZERO_DIM = _register("data:0-d", "a 0-d tensor", remover="ordinary_shapes", rare=True, common=True)
EMPTY = _register("data:empty", "an empty tensor", remover="ordinary_shapes", rare=True, common=True)
NAN = _register("data:nan", "NaN", remover="finite", rare=True, common=True)
INF = _register("data:inf", "infinity", remover="finite", rare=True, common=True)
STRIDED = _register("data:strided", "a non-contiguous tensor", remover="contiguous", common=True)
REQUIRES_GRAD = _register("data:requires-grad", "requires_grad", remover="without_gradients", common=True)
# By the variable of a case file.
SETTINGS = {
    "TRAINING": _register("data:training", "training mode", common=True),
    "NO_GRAD": _register("data:no-grad", "no_grad", common=True),
    "DYNAMIC_DIMS": _register("data:dynamic-dims", "dynamic shapes", common=True),
}

# Python numbers and names
_number("complex-scalar", "a complex scalar", complex, lambda value: True, alone=True)
_number("nan-scalar", "a NaN scalar", float, math.isnan)
_number("inf-scalar", "an infinite scalar", float, math.isinf)
_number("large-float", "a large float", float, lambda value: LARGE <= abs(value) < math.inf, alone=True)
_number("large-int", "a large int", int, lambda value: abs(value) >= LARGE, alone=True)
_number("negative-zero", "-0.0", float, lambda value: repr(value) == "-0.0")
BOOL_SCALAR = _register("py:bool-scalar", "a bool scalar", remover="int_for_bool", rare=True, alone=True)
SCALAR_LEFT = _register("py:scalar-left", "a number on the left", remover="tensor_on_the_left", alone=True)
SCALAR_ARITHMETIC = _register("py:scalar-arithmetic", "Python numbers")
_register("py:scalar-cast", "a cast to a Python number", _calls("int", "float", "bool", "complex"))
NON_ASCII_STRING = _register(
    "py:non-ascii-string", "a string with an unusual character", None, "renamed", rare=True, alone=True
)
RESERVED_NAME = _register(
    "py:reserved-name", "a reserved word as a name", None, "renamed", rare=True, alone=True
)

# Tensors and a module's state
IN_PLACE = _register("py:in-place", "an in-place write", remover="out_of_place", common=True)
VIEW = _register("py:view", "a view", remover="copy_for_view", common=True)
FACTORY = _register("py:factory", "a tensor made in forward", common=True)
PARAMETER = _register("py:parameter", "a parameter", _calls("torch.nn.Parameter"), "as_input", common=True)
BUFFER = _register("py:buffer", "a buffer", _calls("self.register_buffer"), "as_input", common=True)
BUFFER_WRITE = _register("py:buffer-write", "a write to a buffer", implies=[BUFFER])
BUFFER_REBIND = _register(
    "py:buffer-rebind", "an assignment to a buffer", remover="copy_into", implies=[BUFFER_WRITE, BUFFER]
)
TIED_BUFFER = _register("py:tied-buffer", "one buffer under two names", remover="untied", implies=[BUFFER])
ATTRIBUTE_WRITE = _register("py:attribute-write", "a write to an attribute")
NON_ASCII_NAME = _register(
    "py:non-ascii-name",
    "a non-ASCII name",
    None,
    "renamed",
    implies=[BUFFER, PARAMETER],
    rare=True,
    alone=True,
)
_PARAMETRIZING = (
    *(f"torch.nn.utils.parametrizations.{name}" for name in ("weight_norm", "spectral_norm", "orthogonal")),
    "torch.nn.utils.parametrize.register_parametrization",
)
_register("py:parametrization", "a parametrized weight", _calls(*_PARAMETRIZING))
_register("py:sequential", "a Sequential", _calls("torch.nn.Sequential"), "unpacked")
_register("py:module-list", "a ModuleList", _calls("torch.nn.ModuleList"), "unpacked")
_register("py:module-dict", "a ModuleDict", _calls("torch.nn.ModuleDict"), "unpacked")

# Calls of the model
KEYWORD_CALL = _register("py:keyword-call", "inputs given by keyword", remover="positional_inputs")
ALIASED_INPUTS = _register("py:aliased-inputs", "inputs that share memory", remover="separate_inputs")
BEFORE_CALL = _register("py:before-call", "a change between calls", remover="deleted")
OPTIONAL = _register("py:optional", "an Optional argument")

# Control flow
_register("py:for", "a `for` loop", _syntax(ast.For), "unwrapped_block", common=True)
_register("py:while", "a `while` loop", _syntax(ast.While), "unwrapped_block")
_register("py:if", "a branch", _syntax(ast.If, ast.IfExp), "unwrapped_block", common=True)
_register("py:break", "`break`", _syntax(ast.Break))
_register("py:continue", "`continue`", _syntax(ast.Continue))
_register("py:assert", "`assert`", _syntax(ast.Assert))
_register("py:raise", "`raise`", _syntax(ast.Raise))
_register("py:logic", "a boolean operator", _syntax(ast.BoolOp))
WITH = _register("py:with", "a `with` block", _syntax(ast.With), "unwrapped_block")
TRY = _register("py:try", "a `try` block", _syntax(ast.Try), "unwrapped_block")
FINALLY = _register("py:finally", "a `finally` clause", remover="without_finally", implies=[TRY])
_MATCH = _register("py:match", "`match`", _syntax(ast.Match, dynamo=True), "unwrapped_block")
_register("py:match-class", "a class pattern", _syntax(ast.MatchClass, dynamo=True), implies=[_MATCH])
_register("py:match-mapping", "a mapping pattern", _syntax(ast.MatchMapping, dynamo=True), implies=[_MATCH])
_register(
    "py:match-sequence", "a sequence pattern", _syntax(ast.MatchSequence, dynamo=True), implies=[_MATCH]
)
FORKS, WAITS = ("torch.jit.fork", "torch.jit._fork"), ("torch.jit.wait", "torch.jit._wait")
_register("py:fork", "a fork", _calls(*FORKS, *WAITS), "without_forks", alone=True)
GRAPH_BREAK = _register("py:graph-break", "a graph break", _calls("torch._dynamo.graph_break", dynamo=True))

# Containers and builtins
LIST_INDEX = _register("py:list-index", "an index into a list", common=True)
CONTAINER_METHOD = _register("py:container-method", "a list or dict method")
_register("py:dict", "a dict", _syntax(ast.Dict))
_register("py:set", "a set", Finder((ast.Set, ast.SetComp), ("set", "frozenset"), dynamo=True))
_register(
    "py:comprehension", "a comprehension", _syntax(ast.ListComp, ast.DictComp, ast.SetComp), "unwrapped_block"
)
_register("py:generator", "a generator expression", _syntax(ast.GeneratorExp), "unwrapped_block")
_register("py:star", "starred unpacking", _syntax(ast.Starred))
_register("py:del", "`del`", _syntax(ast.Delete))
_register("py:walrus", "`:=`", _syntax(ast.NamedExpr, dynamo=True), "without_walrus")
_F_STRING = _register("py:f-string", "an f-string", _syntax(ast.JoinedStr))
IS = _register("py:is", "`is`")
# These count in the inputs too.
CONTAINERS = {
    "collections.deque": _register("py:deque", "a deque", remover="unwrapped_call"),
    "collections.OrderedDict": _register("py:ordered-dict", "an OrderedDict", remover="unwrapped_call"),
    "collections.defaultdict": _register("py:default-dict", "a defaultdict", remover="unwrapped_call"),
    "collections.Counter": _register("py:counter", "a Counter", remover="unwrapped_call"),
}
for _name in ("zip", "enumerate", "isinstance", "sorted", "reversed", "str", "print"):
    _register(f"py:{_name}", f"`{_name}`", _calls(_name))
TYPE = _register("py:type", "`type`", _calls("type", dynamo=True))
for _name in ("next", "callable", "issubclass", "vars", "getattr", "setattr", "hasattr"):
    _register(f"py:{_name}", f"`{_name}`", _calls(_name, dynamo=True))
_register("py:iter", "an iterator", _calls("iter", dynamo=True), "unwrapped_call")
for _name in ("map", "filter"):
    _register(f"py:{_name}", f"`{_name}`", _calls(_name, dynamo=True), "unwrapped_call")

# Functions
LAMBDA = _register("py:lambda", "a lambda", _syntax(ast.Lambda))
CLOSURE = _register("py:closure", "a closure", remover="inlined")
_register("py:nonlocal", "`nonlocal`", _syntax(ast.Nonlocal, dynamo=True), "inlined", implies=[CLOSURE])
GLOBAL = _register("py:global", "a global", _syntax(ast.Global, dynamo=True), "localized")
_YIELD = _register("py:yield", "a generator", _syntax(ast.Yield, dynamo=True))
_register("py:yield-from", "`yield from`", _syntax(ast.YieldFrom, dynamo=True), implies=[_YIELD])
_register("py:contextmanager", "a contextmanager", _decorators("contextmanager"), implies=[_YIELD, WITH])
_register("py:singledispatch", "singledispatch", _decorators("singledispatch"))
_register("py:wraps", "functools.wraps", _decorators("wraps"), "deleted")
_register("py:disable", "torch.compiler.disable", _decorators("disable"), "deleted")

# Classes
LOCAL_CLASS = _register("py:local-class", "a local class")
CLASS_ATTRIBUTE = _register("py:class-attribute", "a class attribute", remover="localized")
INHERITANCE = _register("py:inheritance", "inheritance", remover="deleted")
SUPER = _register("py:super", "`super()`", implies=[INHERITANCE])
_PROPERTY = _register("py:property", "a property", Finder((), ("property",), ("property",), dynamo=True))
_register("py:setter", "a property's setter", _decorators("setter"), implies=[_PROPERTY])
_register("py:deleter", "a property's deleter", _decorators("deleter"), implies=[_PROPERTY])
_register("py:cached-property", "a cached_property", _decorators("cached_property"), "deleted")
_register("py:classmethod", "a classmethod", _decorators("classmethod"), "deleted")
_register("py:dataclass", "a dataclass", _decorators("dataclass"), "deleted")
_register("py:dict-subclass", "a dict subclass", Finder(bases=("dict", "OrderedDict")))
for _name in ("list", "tuple", "set", "Tensor"):
    _register(f"py:{_name.lower()}-subclass", f"a {_name} subclass", Finder(bases=(_name,)))
# TorchScript's kinds of class, by a part of a base's or a decorator's name.
CLASS_KINDS = {
    "interface": _register("py:interface", "a module interface", remover="without_interface", alone=True),
    "NamedTuple": _register("py:named-tuple", "a NamedTuple", alone=True),
    "Enum": _register("py:enum", "an enum", alone=True),
    "jit.script": _register("py:class", "a scripted class"),
}

# Modes
NO_GRAD = _register("py:no-grad", "no_grad", Finder(calls=("torch.no_grad",), decorators=("no_grad",)))
_MODES = _decorators("inference_mode", "autocast", "enable_grad")
_register("py:mode-decorator", "a mode as a decorator", _MODES, "deleted")
_register("py:function-mode", "a TorchFunctionMode", Finder(bases=("TorchFunctionMode",)))
_register("py:random-generator", "a torch.Generator", _calls("torch.Generator", dynamo=True))
_register("py:fork-rng", "fork_rng", _calls("torch.random.fork_rng", dynamo=True))
_BLOCK = WITH, special_method("__exit__")
_register("py:__enter__", "a context manager", implies=_BLOCK)
_register("autocast", "autocast", implies=_BLOCK)
_register("inference_mode", "inference_mode", implies=_BLOCK)

# Autograd, and the parts of torch that are handed a function
_BODY = LAMBDA, CLOSURE
AUTOGRAD_FUNCTION = _register(
    "py:autograd-function",
    "an autograd.Function",
    Finder(bases=("Function",)),
    implies=["apply", "save_for_backward"],
)
_GRAD = _calls("torch.autograd.grad", dynamo=True)
_register("py:autograd-grad", "autograd.grad", _GRAD, implies=["sum", "requires_grad", "enable_grad", WITH])
BACKWARD_HOOK = _register("py:backward-hook", "a backward hook", implies=_BODY)
_CHECKPOINT = _calls("checkpoint", "torch.utils.checkpoint.checkpoint", dynamo=True)
CHECKPOINT = _register(
    "py:checkpoint", "activation checkpointing", _CHECKPOINT, "unwrapped_call", implies=_BODY
)
_CUSTOM_OP = _calls("torch.library.custom_op", dynamo=True)
_register("py:custom-op", "a custom operator", _CUSTOM_OP, implies=[_F_STRING, LAMBDA])
_register("py:scan", "scan", _calls("torch._higher_order_ops.scan", dynamo=True), implies=_BODY)
_register(
    "py:map-rows", "the map operator", _calls("torch._higher_order_ops.map", dynamo=True), implies=_BODY
)
_register("while_loop", "torch.while_loop", implies=_BODY)
_register("cond", "torch.cond")
# As bare words these would not read as operators.
_register("tensor", "torch.tensor")
_register("to", "Tensor.to")
_func("grad", "sum", *_BODY)
for _name in ("vmap", "vjp", "jvp", "jacrev"):
    _func(_name, *_BODY)

# The finders, by what they look for.
_FINDERS = [(need, need.finder) for need in REGISTERED.values()]
RUNNING_SYNTAX = {kind: need for need, by in _FINDERS if not by.dynamo for kind in by.syntax}
RUNNING_CALLS = {path: need for need, by in _FINDERS if not by.dynamo for path in by.calls}
DYNAMO_SYNTAX = {kind: need for need, by in _FINDERS if by.dynamo for kind in by.syntax}
DYNAMO_CALLS = {path: need for need, by in _FINDERS if by.dynamo for path in by.calls}
DECORATORS = {name: need for need, by in _FINDERS for name in by.decorators}
BASES = {name: need for need, by in _FINDERS for name in by.bases}
_NUMBERS = [(need, by.number) for need, by in _FINDERS if by.number]


def of_number(value: complex | None) -> list[Need]:
    return [] if value is None else [need for need, test in _NUMBERS if test(value)]
