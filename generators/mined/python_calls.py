"""The catalogue of calls to what Dynamo re-implements. Picks those likeliest to show a mistake."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.base.generated import Generated
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.mined import python_case, python_functions, python_search, python_trial
from torchtrip.generators.mined.python_functions import Function
from torchtrip.generators.mined.python_search import Search
from torchtrip.generators.mined.python_trial import Call, Outcome
from torchtrip.generators.mined.register import Catalogue, register

NAME = "python-calls"
_MOST_CALLS, _MOST_TO_A_CASE, _MOST_WEIGHED = 14, 36, 150
# A call that adds less to those already picked is not worth its tracing.
_LEAST_WORTH = 2
# Dynamo folds these unless they are given a symbol, which costs a second compile.
_ON_NUMBERS = re.compile(r"math\.|operator\.|torch\.fx|(abs|divmod|float|int|max|pow|range|round|sum)$")
_TRACED = re.compile(r"\b([xyn]|for|Row)\b")

# What is to be said for a call. Each reason counts for less with each picked call that has it.
Reasons = dict[Hashable, float]


def _differs(search: Search, outcome: Outcome, call: Call, **changes: Any) -> bool:
    try:
        return python_trial.run(call, search.names, **changes) != outcome
    except Reject:
        return True


def _is_used(search: Search, call: Call, outcome: Outcome, slot: int | str) -> bool:
    """Whether another value of its kind gives another outcome."""
    others = python_search.alike().get(call.arguments[slot])
    changed = ({**call.arguments, slot: search.chooser.pick(others or ["5"])} for _ in range(4))
    return any(_differs(search, outcome, dataclasses.replace(call, arguments=each)) for each in changed)


def reasons(search: Search, call: Call, outcome: Outcome) -> Reasons:
    """Raises Reject if the outcome depends on the order of a set, or if a later `n` makes it invalid."""
    text = " ".join([*call.arguments.values(), call.reading])
    require(not re.search(r"\{[^:]*\}|set\(", call.reading))
    if any(isinstance(value, set | frozenset) for value in outcome.values.values()):
        require(not _differs(search, outcome, call, prepare=python_trial.with_sets_reversed))
    if has_symbol := python_case.uses("n", text):
        # Arithmetic on a symbol runs in the graph, where the program cannot catch its errors.
        require(not any(python_trial.run(call, {**search.names, "n": n}).error for n in python_case.NUMBERS))
    traits, slots = python_search.traits(call, outcome), frozenset(call.arguments)
    last = max(at for at in slots if isinstance(at, int))
    optional = [at for at in slots if isinstance(at, str) or at == last >= max(1, call.function.operands)]
    is_off_default = all(_differs(search, outcome, call.without(at)) for at in optional)
    if outcome.error:
        return {(outcome.error, slots, is_off_default): 4 * is_off_default, (outcome.error,): 2}
    # For a function that sorts or picks, this says that there is a tie.
    has_order = _differs(search, outcome, call, prepare=python_trial.with_sequences_reversed)
    is_traced = bool(_TRACED.search(text))
    found: Reasons = {
        (slots, is_off_default, has_order): 2 + 4 * is_off_default,
        (outcome.sort,): 2,
        (slots, is_traced, has_symbol): 1 + is_traced + has_symbol,
        (*traits.items(), outcome.sort): 1,
        # The last trait says how an argument is related to the first.
        **{(at, trait[-1], outcome.sort): 3 for at, trait in traits.items() if at and trait[-1]},
        **{(traits[0], at, trait[0], outcome.sort): 1.5 for at, trait in traits.items() if at},
        **{(at, trait[0], is_off_default): 1.5 for at, trait in traits.items()},
        **{(at, trait, is_off_default): 1 + is_off_default for at, trait in traits.items()},
    }
    with python_trial.NoValues():
        has_graph_break = _differs(search, outcome, call)
    is_symmetric = len({*call.arguments.values()}) < len(slots) and outcome.result not in ("True", "False")
    is_idle = not all(_is_used(search, call, outcome, at) for at in call.arguments)
    # To read only the first item shows how far a source was read, and little else.
    is_partial = call.reading.startswith("next")
    share = 0.5 ** (2 * has_graph_break + is_symmetric + is_idle + is_partial + (not outcome.is_telling))
    found = {why: worth * share for why, worth in found.items()}
    found["lazy"] = 8 * (is_partial and bool(outcome.changed))
    if polyfill := call.function.polyfill:
        # A polyfill is plain Python, so far more calls can be tried on it here than can be compiled.
        with python_trial.branches(polyfill) as taken:
            found["disagrees"] = 30 * share * _differs(search, outcome, call, instead=polyfill)
        found |= dict.fromkeys(taken, share)
    return found


def _sensible(calls: list[tuple[Call, Outcome]]) -> Iterator[tuple[Call, Outcome]]:
    """A call that raises, or does nothing, takes any nonsense. Those with the types of another call stay."""
    telling = [(call, outcome) for call, outcome in calls if outcome.is_telling]
    usual = {(at, type(value)) for _, outcome in telling for at, value in outcome.values.items()}
    reading = next((call.reading for call, _ in telling if not call.reading.startswith("next")), "r")
    for call, outcome in calls:
        types = {(at, type(value)) for at, value in outcome.values.items()}
        if not outcome.error and (types <= usual or (not usual and len(types) == 1)):
            yield call, outcome
        # Dynamo leaves an operator's errors for later, and a generator's until it is read.
        elif types <= usual and not any(kind is torch.Tensor for _, kind in types):
            yield dataclasses.replace(call, reading=reading), outcome


def _picked(search: Search, sharing: int) -> Iterator[tuple[Call, Outcome]]:
    """The best calls of a function that shares its case with this many, itself included."""
    effort, weighed, seen = min(1, 2 / sharing), [], collections.Counter[Hashable]()
    for call, outcome in search.chooser.shuffled(_sensible(search.calls(effort)))[
        : int(_MOST_WEIGHED * effort)
    ]:
        with contextlib.suppress(Reject):
            weighed.append((call, outcome, reasons(search, call, outcome)))
    for _ in range(min(len(weighed), _MOST_CALLS, _MOST_TO_A_CASE // sharing)):
        scores = [sum(worth / 4 ** seen[why] for why, worth in each[2].items()) for each in weighed]
        if seen and max(scores) < _LEAST_WORTH:
            return
        call, outcome, why = weighed.pop(scores.index(max(scores)))
        seen.update(each for each in why if why[each])
        yield call, outcome


def _write(
    group: tuple[Function, ...], round_: int, chooser: Chooser, options: GeneratorOptions
) -> Generated:
    has_symbols = chooser.chance(0.3) if round_ else any(_ON_NUMBERS.match(each.name) for each in group)
    with sandbox.isolated():
        picked = [pair for each in group for pair in _picked(Search(each, chooser, has_symbols), len(group))]
    # A case shows only its first difference, so a known bug must not always come first.
    picked = chooser.shuffled(picked) if round_ else sorted(picked, key=lambda pair: bool(pair[1].error))
    steps = [python_trial.step(call, outcome, chooser.chance(0.25)) for call, outcome in picked]
    modules = [call.function.module for call, _ in picked if call.function.module]
    return Generated(python_case.source(steps, modules, options), ("add",), (NAME,))


def _items(options: GeneratorOptions) -> Sequence[tuple[Function, ...]]:
    return python_functions.groups() if python_case.suits(options) else []


def _names(group: tuple[Function, ...]) -> Iterator[str]:
    for function in group:
        yield from (function.name.rpartition(".")[2], function.name.replace(".", "_"))


register(
    Catalogue(NAME, "Calls of each function and method that Dynamo re-implements.", _items, _write, _names)
)
