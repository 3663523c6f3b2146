"""The catalogue of calls to what Dynamo re-implements. Valid calls are found by trial, with no signature."""

from __future__ import annotations

import ast
import collections
import contextlib
import dataclasses
import functools
import importlib
import re
from collections.abc import Hashable, Iterator, Sequence, Sized
from typing import Any

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.chooser import Chooser, Table
from torchtrip.generators.base.generated import Generated
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.mined import python_case, python_functions, python_trial
from torchtrip.generators.mined.python_functions import Function
from torchtrip.generators.mined.python_trial import Call, Outcome, Unread
from torchtrip.generators.mined.register import Catalogue, register

NAME = "python-calls"
_CALLS_TO_A_CASE, _MOST_POSITIONS = 12, 4
# Trials for each keyword, and how many valid calls with the same slots are looked at closely.
_TRIES, _OF_A_SORT = 300, 40
# Against the 1 of each other kind of value.
_WEIGHTS = {"int": 20, "list": 12, "function": 12, "constant": 5, "iterator": 6, "tensor": 3, "slice": 5}
_WEIGHTS |= {"tuple": 2, "str": 3, "float": 2, "ordered": 3, "empty": 2, "dict": 2, "symbol": 10}
_FOR_TORCH = {"tensor": 40, "tensors": 15, "float": 8, "option": 5, "Size": 5}
# Dynamo folds these unless they are given a symbol, which costs a second compile.
_ON_NUMBERS = re.compile(r"math\.|operator\.|torch\.fx|(abs|divmod|float|int|max|pow|range|round|sum)$")
_TRACED = re.compile(r"\b([xyn]|for|Row)\b")

# What is to be said for a call. Each reason counts for less with each chosen call that has it.
Reasons = dict[Hashable, float]


@functools.lru_cache(maxsize=1024)
def _relatives(text: str) -> list[str]:
    """The value itself and, of a container, its elements and others that are nearly equal to it."""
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
def _alike() -> dict[str, list[str]]:
    return {text: texts for texts in python_case.stock().values() for text in texts}


class _Search:
    def __init__(self, function: Function, chooser: Chooser, has_symbols: bool) -> None:
        self.function, self.chooser = function, chooser
        self.stock, self.names = python_case.stock(), python_case.new_names()
        if function.module:
            self.names[function.module.partition(".")[0]] = importlib.__import__(function.module)
        weights = _WEIGHTS | (_FOR_TORCH if function.name.startswith(("torch.", "Tensor.")) else {})
        weights["symbol"] *= has_symbols
        self.kinds = Table((kind, weights.get(kind, 1)) for kind in self.stock)

    def value(self, others: Sequence[str] = ()) -> str:
        if others and self.chooser.chance(0.25):
            return self.chooser.pick(_relatives(self.chooser.pick(others)))
        return self.chooser.pick(self.stock[self.chooser.weighted(self.kinds)])

    def changed(self, call: Call, slot: int | str) -> Call:
        if slot == 0 and self.function.receiver:
            text = self.chooser.pick(self.stock[self.function.receiver])
        elif call.arguments.get(slot) in _alike() and self.chooser.chance(0.5):
            text = self.chooser.pick(_alike()[call.arguments[slot]])
        else:
            text = self.value(list(call.arguments.values()))
        in_order = sorted({**call.arguments, slot: text}.items(), key=lambda pair: isinstance(pair[0], str))
        return Call(self.function, dict(in_order))

    def next_call(self, valid: Sequence[Call]) -> Call:
        """Mostly a valid call with one argument changed or added, since few wholly random calls are valid."""
        function, chooser, is_open = self.function, self.chooser, "..." in self.function.form
        if valid and chooser.chance(0.8):
            call = chooser.pick(valid)
            count = sum(isinstance(at, int) for at in call.arguments)
            more: list[int | str] = [*[count] * (is_open and count < _MOST_POSITIONS), *function.keywords]
            return self.changed(
                call, chooser.pick(more if more and chooser.chance(0.4) else [*call.arguments])
            )
        call = Call(function, {})
        for at in range(max(1, function.operands + is_open * chooser.pick((0, 1, 1, 2, 2, 2, 3)))):
            call = self.changed(call, at)
        return call

    def run(self, call: Call) -> tuple[Call, Outcome]:
        try:
            return call, python_trial.run(call, self.names)
        except Unread as unread:
            reading = self.chooser.pick(unread.readings).format(f"({self.value()})", f"({self.value()})")
            call = dataclasses.replace(call, reading=reading)
            return call, python_trial.run(call, self.names)

    def candidates(self, effort: float) -> Iterator[tuple[Call, Outcome, Reasons]]:
        # By their slots, so that a call with many arguments is varied as often as one with few.
        valid: dict[tuple[int | str, ...], list[Call]] = {}
        found, usual = collections.Counter[Hashable](), set[Hashable]()
        for tried in range(int(_TRIES * effort * min(2 + len(self.function.keywords), 5))):
            if tried > _TRIES and not found:
                return
            with contextlib.suppress(Reject):
                call, outcome = self.run(self.next_call(self.chooser.pick([*valid.values()] or [[]])))
                slots, is_telling = tuple(call.arguments), _is_telling(outcome)
                types = {(at, type(value)) for at, value in outcome.values.items()}
                if is_telling:
                    usual |= types
                else:
                    # A call that raises, or does nothing, takes any nonsense. Operators raise only later.
                    require(types <= usual or not (usual or outcome.error or self.function.polyfill))
                    require(not (outcome.error and any(kind is torch.Tensor for _, kind in types)))
                found[sort := (slots, outcome.error, is_telling, outcome.result == "True")] += 1
                require(found[sort] <= (_OF_A_SORT * effort if is_telling else 4))
                yield call, outcome, self.reasons(call, outcome)
                if is_telling or (not outcome.error and not valid):
                    valid.setdefault(slots, []).append(call)

    def differs(self, outcome: Outcome, call: Call, **changes: Any) -> bool:
        try:
            return python_trial.run(call, self.names, **changes) != outcome
        except Reject:
            return True

    def reasons(self, call: Call, outcome: Outcome) -> Reasons:
        """Raises Reject if the outcome depends on the order of a set, or if a later `n` makes it raise."""
        function, text = call.function, " ".join([*call.arguments.values(), call.reading])
        # To read only the first item shows how far a source was read, and little else.
        is_partial = call.reading.startswith("next")
        require(outcome.changed or not is_partial)
        if any(isinstance(value, set | frozenset) for value in outcome.values.values()):
            require(not self.differs(outcome, call, prepare=python_trial.with_sets_reversed))
        require(not re.search(r"\{[^:]*\}|set\(", call.reading))
        if has_symbol := python_case.uses("n", text):
            for number in python_case.NUMBERS[1:]:
                require(python_trial.run(call, {**self.names, "n": number}).error in ("", outcome.error))
        traits = {at: _trait(value, outcome.values[0]) for at, value in outcome.values.items()}
        traced = bool(_TRACED.search(text))
        if outcome.error:
            return {(outcome.error,): 5, (outcome.error, *traits.values()): 0.5 + traced}
        last = max(at for at in call.arguments if isinstance(at, int))
        optional = [
            at for at in call.arguments if isinstance(at, str) or at == last >= max(1, function.operands)
        ]
        matters = all(self.differs(outcome, call.without(at)) for at in optional)
        # For a function that sorts or picks, this says that there is a tie.
        has_order = self.differs(outcome, call, prepare=python_trial.with_sequences_reversed)
        slots, kind = frozenset(call.arguments), _kind(outcome.result)
        reasons: Reasons = {
            (slots, matters, has_order): 2 + 4 * matters,
            (kind, bool(outcome.changed)): 2,
            (traced, has_symbol, slots): 1 + 2 * traced + has_symbol,
            (*traits.items(), kind): 1 + matters + min(len(str([outcome.result, outcome.changed])) / 60, 1),
            **{(slots, at, trait, matters): (1 + 2 * matters) / len(traits) for at, trait in traits.items()},
        }
        # A lazy function takes anything beside an empty iterable, and equal operands hide a swap.
        is_varied = len({*call.arguments.values()}) == len(traits) or kind in ("True", "False")
        if not (is_usual := is_varied and _is_telling(outcome) and not is_partial):
            reasons = {why: worth / 4 for why, worth in reasons.items()}
        reasons["partial"] = 10 * is_partial
        if function.polyfill:
            # A polyfill is plain Python, so far more calls can be tried on it here than can be compiled.
            with python_trial.branches(function.polyfill) as taken:
                disagrees = self.differs(outcome, call, instead=function.polyfill)
            reasons["disagrees"] = disagrees * (20 if is_usual else 4)
            reasons |= dict.fromkeys(taken, 0.5)
        return reasons


def _trait(value: Any, first: Any) -> Hashable:
    """Where mistakes lie: signs, zero, and the length of the first argument."""
    if isinstance(value, slice | range):
        return type(value), *(_trait(each, first) for each in (value.start, value.stop, value.step))
    if type(value) in (int, float):
        length = len(first) if isinstance(first, Sized) and getattr(first, "ndim", 1) else 2
        return type(value), value < 0, value == 0, abs(value) >= length, abs(value) > length
    return (
        value if isinstance(value, bool | None) else (type(value) is type(first), python_case.is_lazy(value))
    )


def _is_telling(outcome: Outcome) -> bool:
    is_empty = outcome.result == "None" or (isinstance(outcome.result, tuple) and len(outcome.result) == 1)
    return not outcome.error and (not is_empty or bool(outcome.changed))


def _kind(result: Any) -> Hashable:
    if isinstance(result, tuple):
        return min(len(result), 3)
    return result if result in ("None", "True", "False", "0") else result[0] == "-"


def _best(candidates: list[tuple[Call, Outcome, Reasons]], count: int) -> Iterator[tuple[Call, Outcome]]:
    seen = collections.Counter[Hashable]()
    for _ in range(min(count, len(candidates))):
        scores = [sum(worth / 4 ** seen[why] for why, worth in each[2].items()) for each in candidates]
        call, outcome, reasons = candidates[scores.index(max(scores))]
        yield call, outcome
        seen.update(why for why, worth in reasons.items() if worth)
        candidates = [each for each in candidates if each[0] != call]
        if not candidates:
            return


def _write(
    group: tuple[Function, ...], round_: int, chooser: Chooser, options: GeneratorOptions
) -> Generated:
    has_symbols = chooser.chance(0.3) if round_ else any(_ON_NUMBERS.match(each.name) for each in group)
    chosen: list[tuple[Call, Outcome]] = []
    with sandbox.isolated():
        for function in group:
            candidates = list(_Search(function, chooser, has_symbols).candidates(min(1, 2 / len(group))))
            chosen += _best(candidates, max(_CALLS_TO_A_CASE // len(group), 2))
        # A case shows only its first difference, so a known bug must not always come first.
        chosen = chooser.shuffled(chosen) if round_ else chosen
        steps = [python_trial.step(call, outcome, chooser.chance(0.25)) for call, outcome in chosen]
        modules = [call.function.module for call, _ in chosen if call.function.module]
        return Generated(python_case.source(steps, modules, options), ("add",), (NAME,))


def _items(options: GeneratorOptions) -> Sequence[tuple[Function, ...]]:
    return python_functions.groups() if python_case.suits(options) else []


register(Catalogue(NAME, "Calls of each function and method that Dynamo re-implements.", _items, _write))
