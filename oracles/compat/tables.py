"""The private tables of the compilers and exporters: what each holds, and where an entry's use is seen.

A `watch_` function gives a context in which each use is passed to `note`. It changes no result.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

Note = Callable[[str], None]
Watch = contextlib.AbstractContextManager[Any]

_module = importlib.import_module
_PASSES = ("pre_grad", "joint_graph", "post_grad")
_PATTERN_ENTRIES = ("LoweringPatternEntry", "GraphPatternEntry", "ReplacementPatternEntry")
# An opcode that Python never runs, or that Dynamo's own code stands in for.
_NO_BYTECODE = ("CACHE",)


def after(owner: Any, name: str, seen: Callable[..., object]) -> Watch:
    """`seen` is given the result and the positional arguments of each call that returns."""
    real = getattr(owner, name)

    @functools.wraps(real)
    def watched(*args: Any, **kwargs: Any) -> Any:
        result = real(*args, **kwargs)
        seen(result, *args)
        return result

    return mock.patch.object(owner, name, watched)


@contextlib.contextmanager
def _all_of(*watches: Watch) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for watch in watches:
            stack.enter_context(watch)
        yield


def _overloads(table: Any) -> set[str]:
    return {str(key) for key in table if isinstance(key, torch._ops.OpOverload)}


@functools.cache
def core_aten() -> set[str]:
    names = {
        schema.name[6:] for schema in torch._C._jit_get_all_schemas() if schema.name.startswith("aten::")
    }
    packets = filter(None, (getattr(torch.ops.aten, name, None) for name in names if name[:2] != "__"))
    overloads = (getattr(packet, overload) for packet in packets for overload in packet.overloads())
    return {str(overload) for overload in overloads if torch.Tag.core in overload.tags}


def watch_tracing(traced: Note, decomposed: Note) -> Watch:
    """Every graph of ATen operators is traced through here, whoever asks for it."""

    def seen(result: Any, mode: Any, operator: Any, *_: Any) -> None:
        if torch.Tag.core in operator.tags:
            traced(str(operator))
        if result is not NotImplemented:
            decomposed(str(operator))

    return after(_module("torch.fx.experimental.proxy_tensor"), "maybe_handle_decomp", seen)


def export_decompositions() -> set[str]:
    """Without the composite operators, which are taken apart before any table is asked."""
    tables = _module("torch._decomp")
    table = getattr(tables, "_core_aten_decompositions_post_autograd", tables.core_aten_decompositions)()
    return _reachable(table)


def inductor_decompositions() -> set[str]:
    return _reachable(_module("torch._inductor.decomposition").select_decomp_table())


def _reachable(table: Any) -> set[str]:
    """A graph is functional by the time that it is decomposed or lowered."""
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    return _overloads(
        key
        for key in table
        if isinstance(key, torch._ops.OpOverload)
        and key.namespace in ("aten", "prims")
        and torch._C._dispatch_has_kernel(key.name())
        and not key._schema.is_mutable
        and not torch._C._dispatch_has_kernel_for_dispatch_key(key.name(), composite)
    )


def lowerings() -> set[str]:
    """Without the operators for which Inductor only calls eager's kernel."""
    lowering = _module("torch._inductor.lowering")
    return _reachable(lowering.lowerings) - _overloads(lowering.fallbacks) - inductor_decompositions()


def watch_lowerings(note: Note) -> Watch:
    graph = _module("torch._inductor.graph").GraphLowering
    return after(graph, "call_function", lambda result, self, target, *_: note(str(target)))


def _passes() -> list[Any]:
    return [_module(f"torch._inductor.fx_passes.{name}") for name in _PASSES]


@functools.cache
def _searched_by(check: Any) -> Any:
    return inspect.getclosurevars(check).nonlocals.get("search_fn")


def _pattern_name(entry: Any) -> str:
    """The function that it was made from. Variants for other dtypes and for training share the name."""
    function = getattr(entry, "handler", None) or _searched_by(entry.extra_check)
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(entry).__name__))


def patterns() -> set[str]:
    """Those that the default passes have so far. Inductor adds most when it first compiles.

    Asking it to add them sooner would make it fail later, on finding them there.
    """
    matcher, found = _module("torch._inductor.pattern_matcher"), set[str]()
    for module in _passes():
        for value in vars(module).values():
            for each in value if isinstance(value, list) else [value]:
                if isinstance(each, matcher.PatternMatcherPass):
                    found |= {_pattern_name(entry) for entries in each.patterns.values() for entry in entries}
    return found


def watch_patterns(note: Note) -> Watch:
    matcher = _module("torch._inductor.pattern_matcher")
    return _all_of(
        *(
            after(getattr(matcher, name), "apply", lambda result, entry, *_: note(_pattern_name(entry)))
            for name in _PATTERN_ENTRIES
        )
    )


def around_pattern_setup(context: Callable[[], Watch]) -> Watch:
    """Inductor traces its own patterns once in each process, and those operators are not the program's."""

    def wrapped(real: Any) -> Any:
        @functools.wraps(real)
        def lazy_init(*args: Any, **kwargs: Any) -> Any:
            with context():
                return real(*args, **kwargs)

        return lazy_init

    return _all_of(*(mock.patch.object(m, "lazy_init", wrapped(m.lazy_init)) for m in _passes()))


def _dynamo() -> tuple[Any, Any, Any]:
    variables = _module("torch._dynamo.variables")
    translator = _module("torch._dynamo.symbolic_convert").InstructionTranslatorBase
    return translator, variables.BuiltinVariable, variables.base.VariableTracker


def dynamo_handlers() -> set[str]:
    """What it has for each bytecode, each builtin function and each kind of Python value."""
    translator, builtin, variable = _dynamo()
    functions = {*vars(_module("builtins")), *vars(_module("operator"))}
    kinds, unseen = set(), [variable]
    while unseen:
        kind = unseen.pop()
        unseen += kind.__subclasses__()
        kinds.add(kind.__name__)
    opcodes = (name for name in _module("dis").opmap if name not in _NO_BYTECODE)
    return {
        *(f"bytecode {name}" for name in opcodes if hasattr(translator, name)),
        *(f"builtin {name}" for name in functions if hasattr(builtin, f"call_{name}")),
        *(f"value {name}" for name in kinds - {variable.__name__}),
    }


def watch_dynamo_handlers(note: Note) -> Watch:
    translator, builtin, variable = _dynamo()
    kinds: set[type] = set()

    def made(result: Any, value: Any, *_: Any) -> None:
        # The type's own, since a lazy value that is asked for anything is realized.
        if (kind := type(value)) not in kinds:
            kinds.add(kind)
            for base in kind.__mro__:
                note(f"value {base.__name__}")

    return _all_of(
        after(translator, "step", lambda result, self: note(f"bytecode {self.current_instruction.opname}")),
        after(builtin, "call_function", lambda result, self, *_: note(f"builtin {self.fn.__name__}")),
        after(variable, "__init__", made),
    )
