"""One call of a function that Dynamo re-implements: what it does in eager, and the lines that make it."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.mined.python_case import LONGEST, Step, compiled, described, is_lazy
from torchtrip.generators.mined.python_functions import Function

# What programs catch. A TypeError is mostly a call that no program would make.
_CAUGHT = (IndexError, KeyError, StopIteration, ValueError, ZeroDivisionError)
_MUTABLE = (list, dict, set, collections.deque, bytearray)
# A faulty polyfill may never end.
_MOST_LINES = 20_000


@dataclass(frozen=True)
class Call:
    function: Function
    # The source of each argument, by position or keyword. A method's receiver is at 0.
    arguments: Mapping[int | str, str]
    # Makes plain data of the result `r`.
    reading: str = "r"

    def statement(self, texts: list[str]) -> str:
        operands = self.function.operands
        given = [
            text if isinstance(at, int) else f"{at}={text}"
            for at, text in zip(self.arguments, texts, strict=True)
        ]
        return self.function.form.replace("...", "{}").format(*given[:operands], ", ".join(given[operands:]))

    def without(self, slot: int | str) -> Call:
        return dataclasses.replace(self, arguments={at: v for at, v in self.arguments.items() if at != slot})


@dataclass(frozen=True)
class Outcome:
    result: Any
    error: str
    # Of the arguments that the call changed or read from.
    changed: dict[int | str, Any]
    values: dict[int | str, Any] = dataclasses.field(compare=False)
    has_type_of_first: bool = dataclasses.field(compare=False)

    @property
    def sort(self) -> Hashable:
        result = self.result
        if isinstance(result, tuple):
            result = min(len(result), 3)
        elif result not in ("None", "True", "False", "0"):
            result = "negative" if result.startswith("-") else "other"
        return self.error, result, bool(self.changed)

    @property
    def is_telling(self) -> bool:
        is_empty = self.result == "None" or (isinstance(self.result, tuple) and len(self.result) == 1)
        return not self.error and (bool(self.changed) or not is_empty)


class Unread(Reject):
    """The result is no plain data. One of `readings` may make it so, with a value in place of its `{}`."""

    def __init__(self, *readings: str) -> None:
        self.readings = readings


def run(
    call: Call,
    names: dict[str, Any],
    prepare: Callable[[Any], Any] = lambda value: value,
    instead: Any = None,
) -> Outcome:
    """Raises Reject if no program should make this call. `instead` is called in the function's place."""
    try:
        return _run(call, names, prepare, instead)
    except Reject:
        raise
    except Exception as error:
        raise Reject from error


def _run(call: Call, names: dict[str, Any], prepare: Callable[[Any], Any], instead: Any) -> Outcome:
    def made() -> dict[str, Any]:
        return {f"a{at}": prepare(eval(compiled(text), names)) for at, text in call.arguments.items()}

    local, error = made(), ""
    statement = call.statement(list(local))
    if instead:
        statement, local["instead"] = statement.replace(call.function.name, "instead", 1), instead
    try:
        exec(compiled(statement, "exec"), names, local)
    except _CAUGHT as caught:
        error = type(caught).__name__
    result = None if error else _read(call.reading, local.get("r"), names)
    before, changed = made(), {}
    for at in call.arguments:
        if _has_state(value := local[f"a{at}"]) and not (error and is_lazy(value)):
            now, was = (
                described(list(each) if is_lazy(each) else each) for each in (value, before[f"a{at}"])
            )
            if now != was:
                changed[at] = now
    is_alike = isinstance(result, (*_MUTABLE, torch.Tensor)) and type(result) is type(local.get("a0"))
    values = {at: before[f"a{at}"] for at in call.arguments}
    return Outcome(described(result), error, changed, values, is_alike)


def _has_state(value: Any) -> bool:
    return isinstance(value, (*_MUTABLE, torch.Tensor, Iterator)) or type(value).__name__ in ("Item", "Row")


def _read(reading: str, result: Any, names: dict[str, Any]) -> Any:
    if reading == "r":
        if is_lazy(result):
            first = next(iter(result), None)
            if isinstance(first, tuple) and any(map(is_lazy, first)):
                raise Unread("[(k, list(v)) for k, v in r]")
            if len(list(itertools.islice(result, LONGEST))) == LONGEST:
                raise Unread("[v for _, v in zip(range(7), r)]")
            # The last leaves the rest unread, which shows how far the sources were read.
            raise Unread(*["list(r)"] * 5, "next(iter(r), None)")
        if isinstance(result, tuple) and any(map(is_lazy, result)):
            raise Unread("[list(v) for v in r]")
        if isinstance(result, range):
            raise Unread("list(r)")
        if isinstance(result, type):
            raise Unread("r.__name__")
        if isinstance(result, slice):
            raise Unread("r.indices(4)")
        if isinstance(result, Mapping) and not isinstance(result, dict):
            raise Unread("dict(r)")
        if callable(result):
            raise Unread("r({})", "r({}, {})", "sorted({}, key=r)")
        return result
    if isinstance(result, Iterator):
        result = itertools.islice(result, LONGEST + 1)
    return eval(compiled(reading), names, {"r": result})


class _Backwards:
    """A set that is read in the opposite order."""

    def __iter__(self: Any) -> Iterator[Any]:
        return iter(list(super().__iter__())[::-1])  # type: ignore[misc]

    def pop(self: Any) -> Any:
        self.remove(last := next(iter(self)))
        return last


_SETS = {kind: type(kind.__name__, (_Backwards, kind), {}) for kind in (set, frozenset)}


def with_sets_reversed(value: Any) -> Any:
    return _SETS[type(value)](value) if type(value) in _SETS else value


def with_sequences_reversed(value: Any) -> Any:
    if isinstance(value, Iterator):
        return iter(list(value)[::-1])
    return value[::-1] if type(value) in (list, tuple) else value


class NoValues(torch.overrides.TorchFunctionMode):
    """Refuses to make a number of a tensor. There Dynamo breaks the graph, and leaves the call to Python."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        require(func.__name__ not in ("__bool__", "__int__", "__float__", "__index__", "__contains__"))
        return func(*args, **(kwargs or {}))


@contextlib.contextmanager
def branches(function: Callable[..., Any]) -> Iterator[set[tuple[int, int]]]:
    """The pairs of lines that run in turn, in the file of this function."""
    found, lines, before = set(), [0], sys.gettrace()

    def trace(frame: Any, event: str, _: Any) -> Any:
        if frame.f_code.co_filename != function.__code__.co_filename:
            return None
        found.add((lines[-1], frame.f_lineno))
        lines.append(frame.f_lineno)
        require(len(lines) < _MOST_LINES)
        return trace

    sys.settrace(trace)
    try:
        yield found
    finally:
        sys.settrace(before)


def step(call: Call, outcome: Outcome, is_passed_in: bool) -> Step:
    """An argument with state is named and returned too. `is_passed_in` leaves the first to the caller."""
    variables, effects, texts = {}, [], []
    has_result = call.function.form.startswith("r = ")
    for name, (at, text) in zip("abcdefghijklm", call.arguments.items(), strict=False):
        value = outcome.values[at]
        if is_named := _has_state(value) or (at == 0 and bool(call.function.receiver)):
            variables[name] = text
        texts.append(name if is_named else f"({text})")
        if isinstance(value, Iterator):
            # How far a call has read when it raises is not specified.
            effects += [] if outcome.error else [f"list({name})"]
        elif _has_state(value) or (is_named and not has_result):
            effects.append(name)
    statements = [call.statement(texts), *([] if has_result else ["r = None"])]
    if call.reading != "r":
        statements.append(f"r = {call.reading}")
    elif outcome.has_type_of_first:
        effects.append("r is a")
    can_be_passed = isinstance(outcome.values[0], (*_MUTABLE, tuple)) and "a" in variables
    return Step(variables, statements, effects, "a" if is_passed_in and can_be_passed else "")
