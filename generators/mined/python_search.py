"""Finds valid calls of a function by trial in eager, with no signature: one of each sort that there is."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import importlib
import re
from collections.abc import Hashable, Sequence, Sized
from typing import Any

import torch

from torchtrip.generators.base.chooser import Chooser, Table
from torchtrip.generators.base.journal import Reject
from torchtrip.generators.mined import python_case, python_trial
from torchtrip.generators.mined.python_functions import Function
from torchtrip.generators.mined.python_trial import Call, Outcome, Unread

_MOST_POSITIONS = 4
# The search ends after this many trials in all, or this many in a row that found nothing new.
_MOST_TRIES, _PATIENCE = 1500, 200
# Against the 1 of each other kind of value.
_WEIGHTS = {"int": 20, "list": 14, "function": 16, "symbol": 10, "iterator": 6, "constant": 5, "slice": 5}
_WEIGHTS |= {"str": 3, "word": 3, "ordered": 4, "tensor": 2, "tuple": 2, "float": 2, "empty": 2, "dict": 2}
# Torch's functions get no other kinds.
_FOR_TORCH = {"tensor": 16, "tensors": 6, "int": 8, "symbol": 4, "float": 3, "option": 2, "Size": 2}
_FOR_TORCH |= {"ordered": 2, "constant": 2, "slice": 2, "list": 1, "tuple": 1, "function": 1}


@functools.lru_cache(maxsize=1024)
def _relatives(text: str) -> list[str]:
    """The value itself and, of a container, one that is nearly equal to it, and its elements."""
    tree = ast.parse(text, mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(whole := node.value, str | bytes):
            return [text, *map(repr, (whole[:1], whole[1:3], whole[-2:]))]
        if isinstance(node, ast.Dict) and node.keys:
            keys = [ast.unparse(key) for key in node.keys if key]
            node.keys, node.values = node.keys[::-1], node.values[::-1]
            return [text, ast.unparse(tree), *keys]
        if isinstance(node, ast.List | ast.Tuple | ast.Set) and len(node.elts) > 1:
            # A call may write to an argument, and must leave the model's inputs alone.
            elements = [re.sub(r"^([xy])$", r"\1 * 1", ast.unparse(each)) for each in node.elts]
            node.elts.pop()
            return [text, ast.unparse(tree), *elements]
    return [text]


@functools.cache
def alike() -> dict[str, list[str]]:
    """For each value of the stock, all those of its kind."""
    return {text: texts for texts in python_case.stock().values() for text in texts}


def _trait(value: Any, first: Any) -> tuple[Hashable, ...]:
    """A broad class, and then where mistakes lie: signs, zero, and the length of the first argument."""
    if isinstance(value, slice | range):
        return type(value).__name__, *(each and each < 0 for each in (value.start, value.stop, value.step))
    if isinstance(value, int | float):
        length = len(first) if isinstance(first, Sized) and getattr(first, "ndim", None) != 0 else 3
        return isinstance(value, float), value < 0, value == 0, abs(value) >= length
    if isinstance(value, torch.Tensor):
        return "tensor", value.ndim > 0
    if python_case.is_lazy(value):
        return ("lazy",)
    if isinstance(value, Sized):
        return "sized", len(value) > 1, type(value) is type(first)
    return ("none" if value is None else "function" if callable(value) else "object",)


def traits(call: Call, outcome: Outcome) -> dict[int | str, tuple[Hashable, ...]]:
    related = _relatives(call.arguments[0])
    return {
        at: (
            *_trait(outcome.values[at], outcome.values[0]),
            text in related and min(related.index(text), 2) + 1,
        )
        for at, text in call.arguments.items()
    }


class Search:
    def __init__(self, function: Function, chooser: Chooser, has_symbols: bool) -> None:
        self.function, self.chooser = function, chooser
        self.stock, self.names = python_case.stock(), python_case.new_names()
        if function.module:
            self.names[function.module.partition(".")[0]] = importlib.__import__(function.module)
        is_torchs = function.name.startswith(("torch.", "Tensor."))
        weights = _FOR_TORCH if is_torchs else dict.fromkeys(self.stock, 1) | _WEIGHTS
        if function.module == "math":
            # A product of bytes, which starts at a list, would repeat it billions of times.
            weights = weights | {"bytes": 0, "bytearray": 0}
        self.kinds = Table(pair for pair in weights.items() if has_symbols or pair[0] != "symbol")

    def _value(self, others: Sequence[str] = ()) -> str:
        if others and self.chooser.chance(0.25):
            return self.chooser.pick(_relatives(self.chooser.pick(others)))
        return self.chooser.pick(self.stock[self.chooser.weighted(self.kinds)])

    def _changed(self, call: Call, slot: int | str) -> Call:
        if slot == 0 and self.function.receiver:
            text = self.chooser.pick(self.stock[self.function.receiver])
        elif call.arguments.get(slot) in alike() and self.chooser.chance(0.5):
            text = self.chooser.pick(alike()[call.arguments[slot]])
        else:
            text = self._value(list(call.arguments.values()))
        in_order = sorted({**call.arguments, slot: text}.items(), key=lambda pair: isinstance(pair[0], str))
        return Call(self.function, dict(in_order))

    def _next_call(self, valid: Sequence[Call]) -> Call:
        """Mostly a valid call with one argument changed or added, since few wholly random calls are valid."""
        function, chooser, is_open = self.function, self.chooser, "..." in self.function.form
        if valid and chooser.chance(0.75):
            call = chooser.pick(valid)
            count = sum(isinstance(at, int) for at in call.arguments)
            more: list[int | str] = [*[count] * (is_open and count < _MOST_POSITIONS), *function.keywords]
            return self._changed(
                call, chooser.pick(more if more and chooser.chance(0.4) else [*call.arguments])
            )
        call = Call(function, {})
        for at in range(max(1, function.operands + is_open * chooser.pick((0, 1, 1, 2, 2, 2, 3)))):
            call = self._changed(call, at)
        return call

    def run(self, call: Call) -> tuple[Call, Outcome]:
        try:
            return call, python_trial.run(call, self.names)
        except Unread as unread:
            reading = self.chooser.pick(unread.readings).format(f"({self._value()})", f"({self._value()})")
            call = dataclasses.replace(call, reading=reading)
            return call, python_trial.run(call, self.names)

    def calls(self, effort: float) -> list[tuple[Call, Outcome]]:
        found: dict[Hashable, tuple[Call, Outcome]] = {}
        # By the broad classes of their arguments, so that a rare sort is varied as often as a common one.
        valid: dict[Hashable, list[Call]] = {}
        last_new = 2 * _PATIENCE
        for tried in range(_MOST_TRIES):
            if tried > last_new + _PATIENCE * effort or (valid and tried > _MOST_TRIES * effort):
                break
            with contextlib.suppress(Reject):
                call, outcome = self.run(self._next_call(self.chooser.pick([*valid.values()] or [[]])))
                own = traits(call, outcome)
                functions = [call.arguments[at] for at, each in own.items() if each[0] == "function"]
                if (sort := (*own.items(), *functions, outcome.sort, call.reading[:4])) in found:
                    continue
                found[sort] = call, outcome
                # A call that does nothing takes any nonsense, so none is made from it.
                if outcome.is_telling:
                    valid.setdefault(tuple((at, each[0]) for at, each in own.items()), []).append(call)
                    last_new = tried + _PATIENCE * min(len(self.function.keywords), 2)
        return list(found.values())
