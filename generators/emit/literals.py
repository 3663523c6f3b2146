"""Python scalars as operands."""

from __future__ import annotations

from torchtrip.generators.program import names
from torchtrip.generators.program.scope import Scope

_INTEGERS = ("2", "1", "3", "-1", "0", "-2", "7", "-3")
_FLOATS = ("0.5", "2.0", "1.0", "-1.5", "0.1", "0.0", "3.0", "-0.25", "2.5")
# Around the limits of the types that a constant may pass through.
_HUGE_INTEGERS = ("256", "-129", "65536", "16777217", "2147483648", "-2147483649", "9007199254740993")
_HUGE_FLOATS = ("1e5", "1e9", "3e9", "1e12", "-1e15", "1e19", "1e30", "1e-10", "1e-40", "1e300", "16777217.0")
_SPECIAL_FLOATS = ('float("inf")', 'float("-inf")', 'float("nan")', "-0.0")
_COMPLEX = ("1j", "2.5j", "(1 + 2j)", "(0.5 - 1j)")


def integer(scope: Scope) -> str:
    if scope.program.uses("huge-scalars", 0.4):
        return scope.chooser.pick(_HUGE_INTEGERS)
    return _odd(scope, "integers") or scope.chooser.pick(_INTEGERS)


def floating(scope: Scope) -> str:
    if scope.program.uses("huge-scalars", 0.6):
        return scope.chooser.pick(_HUGE_FLOATS)
    if scope.program.uses("special-values", 0.2):
        return scope.chooser.pick(_SPECIAL_FLOATS)
    return _odd(scope, "floats") or scope.chooser.pick(_FLOATS)


def _odd(scope: Scope, kind: str) -> str:
    drawn = names.fragments(kind)
    return scope.chooser.pick(drawn) if drawn and scope.program.uses("odd-literals", 0.5) else ""


def real(scope: Scope) -> str:
    """An int or a float: a literal, or a variable if there is one."""
    if (variables := scope.numbers(int, float)) and scope.chooser.chance(0.5):
        return scope.choose(variables).name
    return floating(scope) if scope.chooser.chance(0.5) else integer(scope)


def scalar(scope: Scope) -> str:
    if scope.program.uses("bool-scalars", 0.5):
        return scope.chooser.pick(("True", "False"))
    if scope.program.uses("complex-scalars", 0.5):
        return scope.chooser.pick(_COMPLEX)
    return real(scope)
