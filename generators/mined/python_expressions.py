"""The catalogue of hypothesmith's expressions, nested in one another over a program's variables."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Sequence
from typing import Any

from torchtrip.generators.base import cache, sandbox
from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.base.generated import Generated
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.catalogue.expression_forms import HOLE
from torchtrip.generators.mined import python_case
from torchtrip.generators.mined.python_case import Step, described
from torchtrip.generators.mined.register import Catalogue, register

NAME = "python-expressions"
_FORMS_TO_A_CASE, _INNER, _TRIES = 10, 60, 250
# No sets, whose order would show, and nothing that an expression can change.
_VARIABLES = {
    **{"one": "int", "other": "int", "real": "float", "flag": "constant", "word": "str", "table": "dict"},
    **{"items": "list", "numbers": "ordered", "group": "tuple", "steps": "range", "thing": "Item"},
    "pairs": "items",
}
# All that an expression may call.
_FUNCTIONS = ("len", "max", "sum", "dict", "(lambda *rest, **named: (rest, named))")
# Each expression starts with these anew. They show what it evaluated, and in which order.
_STATE = {"last": "0", "ticks": "iter(range(9))"}
_BINDER = re.compile(r"\b[ijk]\b")
# An operand may become a power or a number of repeats, so it has two digits at most.
_LARGE = re.compile(r"(?<![\d.])\d{3}")


@functools.cache
def _forms() -> dict[str, list[str]]:
    drawn: dict[str, list[str]] = cache.load("expression_forms") or {}
    return {rule: forms for rule, forms in drawn.items() if forms}


def _value(text: str, names: dict[str, Any]) -> Any:
    state = {name: eval(python_case.compiled(start)) for name, start in _STATE.items()}
    return sandbox.evaluate(text, {**names, **state})


def _filled(form: str, operands: Sequence[str], chooser: Chooser) -> str:
    """A name that the form binds is an operand too. A lambda is called, and a generator is read."""
    bound = sorted({*_BINDER.findall(form)})
    if form.startswith("lambda"):
        form = f"({form})({', '.join([HOLE] * chooser.below(4))}{chooser.pick(('', '', f', j={HOLE}'))})"
    elif form.startswith("(") and " for " in form:
        form = f"list{form}"

    def operand(hole: re.Match[str]) -> str:
        if hole.start() == 0 and form.startswith(f"{HOLE}("):
            return chooser.pick(_FUNCTIONS)
        if bound and chooser.chance(0.5):
            return chooser.pick((*bound, *(f"({name} - one)" for name in bound), f"({', '.join(bound)},)"))
        return chooser.pick(operands)

    return re.sub(HOLE, operand, form)


def _inner(variables: list[str], names: dict[str, Any], chooser: Chooser) -> list[str]:
    """Expressions that are fit to be operands."""
    found = []
    for _ in range(_INNER):
        with contextlib.suppress(Reject):
            text = _filled(chooser.pick(chooser.pick([*_forms().values()])), variables, chooser)
            require(":=" not in text and len(text) < 40)
            shown = str(described(_value(text, names)))
            require("'set'" not in shown and not _LARGE.search(shown))
            found.append(f"({text})")
    return found


def _best(form: str, operands: list[str], names: dict[str, Any], chooser: Chooser) -> str:
    """Of the first few fillings that have a value, the one with the most to show."""
    found = {}
    for _ in range(_TRIES):
        with contextlib.suppress(Reject):
            text = _filled(form, operands, chooser)
            value = _value(text, names)
            text = f"list({text})" if isinstance(value, range) else text
            found[text] = len({*re.findall(r"[\w.]+", str(described(value)))})
            if len(found) > 3:
                break
    return max(found, key=found.__getitem__, default="")


def _step(text: str, values: dict[str, str]) -> Step:
    variables = {name: start for name, start in (values | _STATE).items() if python_case.uses(name, text)}
    effects = [
        shown for name, shown in (("last", "last"), ("ticks", "next(ticks, None)")) if name in variables
    ]
    return Step(variables, [f"r = ({text})"], effects)


def _write(forms: tuple[str, ...], round_: int, chooser: Chooser, options: GeneratorOptions) -> Generated:
    values = {name: chooser.pick(python_case.stock()[kind]) for name, kind in _VARIABLES.items()}
    with sandbox.isolated():
        names = python_case.new_names()
        names |= {name: sandbox.evaluate(text, names) for name, text in values.items()}
        variables = [*values, "one", "other", "numbers", "x", "y"]
        inner = _inner(variables, names, chooser)[: len(variables)]
        operands = [*variables, *inner, "next(ticks)", "next(ticks)", "last", "(last := other)"]
        steps = [_step(text, values) for form in forms if (text := _best(form, operands, names, chooser))]
    return Generated(python_case.source(steps, (), options), ("add",), (NAME,))


def _items(options: GeneratorOptions) -> Sequence[tuple[str, ...]]:
    if not python_case.suits(options):
        return []
    # A rule with few forms, such as the conditional, has each of them several times.
    forms = [form for drawn in _forms().values() for form in drawn * max(1, 8 // len(drawn))]
    count = len(forms) // _FORMS_TO_A_CASE
    return [tuple(forms[at::count]) for at in range(count)]


register(
    Catalogue(NAME, "Expressions from hypothesmith's grammar, over tensors and containers.", _items, _write)
)
