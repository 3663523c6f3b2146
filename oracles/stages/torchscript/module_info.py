"""Checks that a lite file's debug information names the module instance behind each operator."""

from __future__ import annotations

import functools
import io
import pickle
import re
import traceback
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtrip.oracles.compare import differences
from torchtrip.oracles.compare.sensitivity import Sensitivity
from torchtrip.oracles.compat import jit
from torchtrip.oracles.eager.observe import Observer
from torchtrip.oracles.stages.torchscript import graphs
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Audit
from torchtrip.oracles.types.stage import Aspect, AuditFailure
from torchtrip.oracles.types.verdicts import Kind

# An operator, and the instances on the call stack above it, outermost first.
Credit = tuple[str, tuple[str, ...]]


# The mobile optimizer turns a 1-d convolution into these around a 2-d one.
_AROUND_CONV1D = ("aten::unsqueeze", "aten::squeeze")
_SHOWING_CREDITS = """\
import pickle
import zipfile
archive = zipfile.ZipFile(io.BytesIO(data))
rows = pickle.loads(archive.read(next(name for name in archive.namelist() if "callstack_debug" in name)))
stacks = [stack for _, _, operator, stack in rows if operator == "{operator}"]
print("each {operator} should be credited to its caller. The call stacks are:", *stacks, sep="\\n")
assert stacks and all(repr(name) in repr(stack) for stack in stacks for name in {callers})"""
_SHOWING_THE_ERROR = """\
try:
    run(model)
except Exception as error:
    print(error)
    assert "({module})" in str(error), "the error does not name the module\""""


class _Unresolved(Exception):
    """A method is called on a module that is chosen at run time, or given to a fork."""


def check_operators(data: bytes, capture: Capture) -> None:
    try:
        called = list(_called(capture.artifacts[1], "forward", ()))
    except _Unresolved:
        return
    expected = Counter(credit for credit, _ in called)
    saved = Counter(_recorded(data))
    ran = functools.cache(lambda: _ran_in_eager(capture))
    expected_totals = Counter(name for name, _ in expected.elements())
    saved_totals = Counter(name for name, _ in saved.elements())
    for name, stack in saved - expected:
        # Passes may merge or drop operators, and bring in ones that no module called.
        if saved_totals[name] > expected_totals[name] or (
            name in _AROUND_CONV1D and ("aten::conv1d", stack[-1:]) in ran()
        ):
            continue
        # An unrolled loop repeats a module's own operators, and so may make up for one that was dropped.
        if ((name, stack), True) in called and _loops(capture.artifacts[1]) != _loops(capture.artifacts[-2]):
            continue
        # A branch that no call takes, such as batch norm's for training, calls nothing.
        callers = [other for operator, other in expected - saved if operator == name]
        if callers := [other for other in callers if (name, other[-1:]) in ran()]:
            # A call stack that has lost its outer part is another fault than one that names a stranger.
            is_cut = any(other[len(other) - len(stack) :] == stack for other in callers)
            summary = "an operator's call stack " + (
                "lacks outer modules" if is_cut else "names another module"
            )
            detail = f"{name} is credited to {_spell(stack)}, and was called by {_spell(min(callers))}"
            code = _SHOWING_CREDITS.format(operator=name, callers=list(min(callers)))
            raise AuditFailure(Kind.METADATA, Audit(summary, detail, code), name)
    capture.counts["operators with module information checked"] = saved.total()


def _loops(module: Any) -> list[int]:
    """For each loop, how many lie inside it. Unrolling any of them changes this."""
    graph = jit.script_method(module, "forward").inlined_graph
    return [len(next(loop.blocks()).findAllNodes("prim::Loop")) for loop in graph.findAllNodes("prim::Loop")]


def check_runs(plain: Callable[..., Any], annotated: Callable[..., Any], capture: Capture) -> None:
    observer = Observer(capture.case, gradients=False, aliases=False)
    calls = range(len(capture.eager))
    runs = zip(capture.eager, observer.observe(plain, calls), observer.observe(annotated, calls), strict=True)
    for eager, without, with_info in runs:
        found_all = differences.differences(without, with_info, frozenset({Aspect.ALIASING}))
        # Uninitialized memory differs between any two runs.
        sensitivity = Sensitivity(observer, [eager.call])
        differs = any(sensitivity.judge(found).left for found in found_all)
        if differs or bool(without.error) != bool(with_info.error):
            raise AuditFailure(Kind.METADATA, Audit("debug information changes the result"))
        if eager.error and with_info.error:
            _check_hierarchy(eager.error, with_info.error, capture, eager.call)


def _check_hierarchy(eager: Exception, lite: Exception, capture: Capture, call: int) -> None:
    text = str(lite)
    if str(eager).split("\n")[0] not in text:
        # Another operator failed first, or this one words its error differently.
        return
    frames = (
        frame for frame, _ in traceback.walk_tb(eager.__traceback__) if frame.f_code.co_name == "_call_impl"
    )
    called = [type(frame.f_locals["self"]).__name__ for frame in frames][1:]
    hierarchy = re.search(r"Module hierarchy:(.*)", text)
    missing = [name for name in called if not hierarchy or f"({name})" not in hierarchy[1]]
    if missing:
        line = error_text.headline(error_text.text_of(lite))
        detail = f"the error in {'.'.join(called)} does not name {missing[0]}: {line}"
        summary, code = "an error in a nested module does not name its hierarchy", _SHOWING_THE_ERROR
        raise AuditFailure(Kind.METADATA, Audit(summary, detail, code.format(module=missing[0])), call=call)
    capture.counts["error hierarchies checked"] = capture.counts.get("error hierarchies checked", 0) + bool(
        called
    )


def _ran_in_eager(capture: Capture) -> set[Credit]:
    """The operators that the calls reach, each with the innermost instance only."""
    model = capture.case.model()
    ran: set[Credit] = set()
    stack: list[str] = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            ran.add((f"aten::{getattr(func, '__name__', '')}", tuple(stack[-1:])))
            return func(*args, **(kwargs or {}))

    def enter(name: str, *_: Any) -> None:
        stack.append(name)

    def leave(*_: Any) -> None:
        stack.pop()

    for path, module in model.named_modules():
        if path:
            module.register_forward_pre_hook(functools.partial(enter, path.split(".")[-1]))
            module.register_forward_hook(leave, always_call=True)
    list(Observer(capture.case, gradients=False, around=Watch).observe(model, range(len(capture.eager))))
    return ran


def _spell(stack: tuple[str, ...]) -> str:
    return ".".join(("top", *stack))


def _called(
    module: Any, method: str, stack: tuple[str, ...], in_loop: bool = False
) -> Iterator[tuple[Credit, bool]]:
    """Each operator of the module as first captured, and whether it lies in a loop.

    This follows the calls itself, and does not rely on the inliner's call stacks.
    """
    graph = jit.script_method(module, method).graph.copy()
    if graph.findAllNodes("prim::fork"):
        raise _Unresolved
    for node in [node for node in graphs.nodes(graph) if node.kind() == "prim::CallMethod"]:
        route = _route(node.inputsAt(0), graph)
        callee = module
        for name in route:
            callee = getattr(callee, name)
        if not isinstance(callee, torch.nn.Module):
            raise _Unresolved
        # torch names a callee by its last attribute alone: `self.layers[0]` is `0`.
        yield from _called(callee, node.s("name"), (*stack, *route[-1:]), in_loop or _is_in_a_loop(node))
        stand_in = graph.create("prim::Uninitialized").insertBefore(node)
        stand_in.output().setType(node.output().type())
        node.output().replaceAllUsesWith(stand_in.output())
        node.destroy()
    jit.inline_calls(graph)
    for node in graphs.nodes(graph):
        if node.kind().startswith("aten::"):
            yield (node.kind(), stack), in_loop or _is_in_a_loop(node)


def _is_in_a_loop(node: Any) -> bool:
    owner = node.owningBlock().owningNode()
    return owner is not None and (owner.kind() == "prim::Loop" or _is_in_a_loop(owner))


def _route(value: Any, graph: Any) -> list[str]:
    if value.unique() == next(graph.inputs()).unique():
        return []
    if value.node().kind() != "prim::GetAttr":
        raise _Unresolved
    return [*_route(value.node().input(), graph), value.node().s("name")]


class _Built:
    """Stands for whatever a file asks to build. torch wraps its lists in calls, which give the list."""

    def __new__(cls, *arguments: Any) -> Any:
        return arguments[0] if arguments and isinstance(arguments[0], list) else super().__new__(cls)

    def __setstate__(self, state: Any) -> None:
        pass


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _Built

    def persistent_load(self, key: Any) -> None:
        return None


def _recorded(data: bytes) -> Iterator[Credit]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = {name.split("/", 1)[1]: name for name in archive.namelist()}
        bytecode, handles, rows = (
            _PlainUnpickler(io.BytesIO(archive.read(names[name]))).load() if name in names else ()
            for name in ("bytecode.pkl", "mobile_debug_handles.pkl", "callstack_debug_map.pkl")
        )
    if not handles or not rows:
        raise AuditFailure(
            Kind.METADATA, Audit("the file has no debug information although it was asked for")
        )
    stacks = {row[0]: row[3] for row in rows}
    for (name, code, *_), (_, debug) in zip(bytecode[1:], handles[1:], strict=True):
        if not name.endswith(".forward"):
            continue
        tables = dict(code)
        for instruction, handle in zip(
            tables["instructions"], dict(debug)["function_debug_handles"][0], strict=False
        ):
            if instruction[0] in ("OP", "OPN"):
                yield tables["operators"][instruction[1]][0], _instances(stacks.get(handle))


def _instances(callstack: Any) -> tuple[str, ...]:
    if callstack is None:
        return ()
    # Free functions have no instance, and a module's own methods are `SELF`.
    own = (callstack[0][1],) if callstack[0] and callstack[0][1] != "SELF" else ()
    return (*own, *_instances(callstack[2]))
