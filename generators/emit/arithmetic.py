"""Expressions over Python's ints, floats and bools, and the sizes of tensors."""

from __future__ import annotations

import ast

from torchtrip.generators.base.journal import require
from torchtrip.generators.catalogue import forms
from torchtrip.generators.emit import literals, operands
from torchtrip.generators.emit.spelling import atom
from torchtrip.generators.program.program import CallSetup, Input
from torchtrip.generators.program.scope import Scope, Variable

# $i, $f and $b are an int, a float and a bool. The tracer turns a size into a tensor, which is documented,
# so it gets only the forms that mean the same for both.
_ANYWHERE = {
    "i": ("$i {+|-|*} $i", "$i // $i", "$i % $i", "$i ** {2|3|0|1}", "-$i", "{min|max}($i, $i)"),
    "f": ("$i / $i", "$f {+|-|*|/} {$f|$i}", "$i * $f", "-$f"),
    "b": ("$i {>|==|<|!=|>=|<=} $i", "$i % 2 == {0|1}", "not $b", "$b {and|or} $b"),
}
_UNTRACED = {
    "i": (
        *("abs($i)", "$i {&|^} $i", "$i {<<|>>} {1|3}", "int($f)", "int($b)", "round($f)"),
        *("math.{floor|ceil}($f)", "divmod($i, $i)[{0|1}]", "$i if $b else $i", "sum([$i, $i])"),
        *("sorted([$i, $i, $i])[{0|1|-1}]", "math.gcd($i, $i)"),
    ),
    "f": (
        *("$f {//|%} {$f|$i}", "$i {//|%} $f", "$f ** {2|-1}", "$i ** {-1|-2}", "float({$i|$b})"),
        *("abs($f)", "{min|max}($f, $f)", "math.sqrt({abs($f)|$i})", "math.{tanh|cos|fabs}($f)"),
        *("math.{fmod|copysign}($f, $f)", "math.log($i)"),
    ),
    "b": (
        "$f {<|>=|==} {$f|$i}",
        "$i {in|not in} [$i, $i]",
        "bool({$i|$f})",
        "{any|all}([$b, $b])",
    ),
}
_TYPES = {"i": int, "f": float, "b": bool}
_ARGUMENTS = {
    "i": ("2", "1", "3", "-1", "0", "-2", "0", "7"),
    "f": ("0.5", "2.0", "-1.5", "0.0", "1.0"),
    "b": ("True", "False"),
}
_INPUT_NAMES = {"i": "n m", "f": "alpha beta", "b": "flag"}
# TorchScript's ints are documented to have 64 bits.
_LIMIT = 2**62


def boolean(scope: Scope) -> str:
    return expression(scope, "b", 1)


def expression(scope: Scope, kind: str, depth: int) -> str:
    """An expression of this kind, "i", "f" or "b", with up to `depth` levels of operators."""
    chooser = scope.chooser
    if depth <= 0 and (kind != "b" or depth < 0):
        return _leaf(scope, kind)
    choices = _ANYWHERE[kind]
    if not scope.program.has_tag("traced") and chooser.chance(0.45):
        choices = _UNTRACED[kind]
    text = forms.expand(
        chooser.pick(choices),
        chooser,
        lambda hole: atom(expression(scope, hole, depth - 1 - chooser.below(2))),
    )
    value = scope.evaluate(text)
    require(-_LIMIT < value < _LIMIT and type(value) is _TYPES[kind])
    # Printing the tree drops needless parentheses, but would also respell an odd literal.
    return text if "odd-literals" in scope.program.policy.on else ast.unparse(ast.parse(text))


def _leaf(scope: Scope, kind: str) -> str:
    chooser = scope.chooser
    if (variables := scope.numbers(_TYPES[kind])) and chooser.chance(0.6):
        return scope.choose(variables).name
    if operands.has_room_for_input(scope) and scope.program.uses("scalar-inputs", 0.5):
        return new_input(scope, kind).name
    if kind == "b":
        return expression(scope, "b", 0)
    if kind == "f":
        return chooser.pick(_ARGUMENTS["f"])
    if not scope.tensors() or chooser.chance(0.4):
        return literals.integer(scope)
    x = chooser.pick(scope.tensors())
    dim = chooser.below(max(x.value.dim(), 1)) - chooser.below(2)
    sizes = (f"{x.name}.size({dim})", f"{x.name}.shape[{dim}]", f"{x.name}.size(0)", f"len({x.name})")
    return chooser.pick((*(sizes if x.value.dim() else ()), f"{x.name}.numel()", f"{x.name}.dim()"))


def new_input(scope: Scope, kind: str, *, has_default: bool = False) -> Variable:
    """A Python number as a parameter of forward."""
    program, chooser = scope.program, scope.chooser
    example = chooser.pick(_ARGUMENTS[kind])
    default = chooser.pick(_ARGUMENTS[kind]) if has_default else ""
    # The tracer takes no number, and export takes only the one that it has seen.
    omitted = has_default and (program.has_tag("traced") or chooser.chance(0.5))
    fixed = program.has_tag("traced static")

    def argument(setup: CallSetup) -> str | None:
        if setup.first or fixed:
            return None if omitted else example
        return None if has_default and chooser.chance(0.3) else chooser.pick(_ARGUMENTS[kind])

    new = Input(scope.name(_INPUT_NAMES[kind]), argument, _TYPES[kind].__name__, default)
    variable = operands.add_input(scope, new, default if omitted else example)
    scope.journal.append(scope.variables, variable)
    return variable
