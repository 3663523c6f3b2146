"""Statements that keep a variable's shape and dtype, and so may be skipped or repeated."""

from __future__ import annotations

from torchtrip.generators.base.journal import require
from torchtrip.generators.catalogue import forms
from torchtrip.generators.emit import arithmetic, operands, operators, writes
from torchtrip.generators.program import memory
from torchtrip.generators.program.scope import Scope, Variable

_MAX_INDENT = 2


def carried(scope: Scope) -> Variable:
    """A tensor variable that may be assigned to."""
    candidates = [variable for variable in scope.tensors() if variable.name.isidentifier()]
    x = scope.choose(candidates) if candidates else operands.operand(scope)
    # Forward's parameters keep their names, so that the device and sizes of the inputs stay at hand.
    return scope.bind(x.name, x.value) if scope.is_entry and x in scope.parameters else x


def assign(scope: Scope, x: Variable) -> None:
    scope.rebind(x, *operators.similar(scope, x))


def step(scope: Scope, x: Variable) -> None:
    """One operator call that changes x: in place, or by assignment."""
    in_place = scope.is_writable(x.value) and not memory.overlaps_itself(x.value)
    if not (in_place and scope.program.uses("in-place", 0.5)):
        assign(scope, x)
    else:
        writes.write(scope, x)


def body(scope: Scope, x: Variable, reserve: int = 0) -> None:
    """A step or two, leaving room for `reserve` more operator calls."""
    step(scope, x)
    if scope.program.remaining > reserve and scope.chooser.chance(0.3):
        if scope.indent < _MAX_INDENT and scope.program.uses("if", 0.5):
            with scope.block(f"if {condition(scope)}:"):
                step(scope, x)
        else:
            step(scope, x)


def condition(scope: Scope) -> str:
    program, chooser = scope.program, scope.chooser
    x = chooser.pick(scope.tensors())
    if program.uses("value-branches", 0.7):
        require(not x.value.is_complex())
        test = "{$x.sum() > 0|bool(($x > 0).any())|not ($x >= 1).all()|float($x.sum()) < 0.5}"
        return forms.expand(test, chooser, lambda hole: x.name)
    if scope.owner and chooser.chance(0.3):
        if chooser.chance(0.3):
            return chooser.pick(("self.training", "not self.training"))
        return operands.attribute(scope, "enabled", chooser.pick(("True", "False")))
    return arithmetic.boolean(scope)


def returning(scope: Scope, x: Variable) -> None:
    """The rest of a function that returns a tensor like x."""
    if scope.program.remaining > 1 and scope.program.uses("early-return", 0.8):
        with scope.block(f"if {condition(scope)}:"):
            scope.write(f"return {operators.similar(scope, x)[0]}")
    elif scope.program.remaining > 1 and scope.chooser.chance(0.3):
        step(scope, x)
    scope.write(f"return {operators.similar(scope, x)[0]}")
