"""Single calls of operators and layers."""

from __future__ import annotations

from torchtrip.generators.base.feature import feature
from torchtrip.generators.base.journal import require
from torchtrip.generators.catalogue import operator_table
from torchtrip.generators.catalogue.op_template import OpTemplate
from torchtrip.generators.emit import literals, operands, operators, spelling, writes
from torchtrip.generators.features import mutation
from torchtrip.generators.program.scope import Scope

_SYMBOLS = ("add", "sub", "mul", "div", "floor_divide", "remainder", "pow") * 3 + (
    "eq",
    "lt",
    "ge",
    "bitwise_and",
)

_IN_PLACE_ODDS = 0.25

SUBSCRIPTS = {"getitem": mutation.index_read, "setitem": mutation.index_write}


def use_template(scope: Scope, template: OpTemplate) -> None:
    if template in operator_table.IN_PLACE_ONLY:
        x = operands.operand(scope, template.takes, template.ranks)
        writes.write(scope, x if scope.is_writable(x.value) else scope.bind(f"{x.name}.clone()"), template)
    else:
        operators.apply(scope, template)


@feature("operators", 1, weight=5)
def any_operator(scope: Scope) -> None:
    """Calls of torch's operators, from the catalogue and from the installed OpInfo database."""
    only = scope.program.policy.options.only_ops
    if only and (name := scope.chooser.pick(only)) in SUBSCRIPTS:
        SUBSCRIPTS[name](scope)
        return
    template = operators.draw_template(scope)
    if scope.tensors() and not only:
        # Most templates should build on what is there, not start again from a new input.
        require(any(operators.fits(template, v.value) for v in scope.tensors()) or scope.chooser.chance(0.5))
    # Aimed at operators, no other feature writes statements, so their in-place forms come from here.
    is_wanted = only and not template.call and "in-place" not in scope.program.policy.options.disable
    if is_wanted and scope.chooser.chance(_IN_PLACE_ODDS):
        scope.program.note("in-place")
        writes.write(scope, writes.target(scope), template)
    else:
        use_template(scope, template)


@feature("layers", 0.3, weight=4, boost="freeze")
def layer(scope: Scope) -> None:
    """Layers of torch.nn, with their options and random statistics."""
    operators.apply(scope, scope.chooser.weighted(scope.program.policy.op_table.layers))


@feature("scalar-operands", 0.3, weight=2)
def scalar_operand(scope: Scope) -> None:
    """Arithmetic between a tensor and a Python scalar, on either side."""
    name = scope.chooser.pick(_SYMBOLS)
    scope.program.spend(name)
    x = operands.operand(scope)
    left, right = scope.chooser.shuffled([x.name, literals.scalar(scope)])
    # A compiler may take the result for a number, and each use of that would fail with a message of its own.
    sealed = (
        left != x.name and scope.program.has_tag("script") and scope.is_entry and scope.chooser.chance(0.8)
    )
    # An integer zero to a negative power is a division by zero, for which eager's 0 is one answer of many.
    require(name != "pow" or left not in ("0", "False") or x.value.is_floating_point())
    text = spelling.infix(left, name, right)
    value = scope.evaluate(text)
    require(scope.program.policy.admits(value))
    scope.bind(text, value, sealed=sealed)


@feature("repeats", 0.08, size=3)
def repeated_expression(scope: Scope) -> None:
    """One expression computed twice, with a write in between or after, which must not be merged."""
    x = operands.operand(scope)
    text, value = operators.similar(scope, x)
    scope.program.spend(scope.program.operators[-1])
    first = scope.bind(text, value)
    if scope.chooser.chance(0.5):
        writes.write(scope, scope.chooser.pick((first, x)))
        scope.bind(text)
    else:
        writes.write(scope, scope.chooser.pick((first, scope.bind(text))))


@feature("constants", 0.1, size=2)
def constant_operand(scope: Scope) -> None:
    """Tensors made from constants inside forward, which compilers fold and pool."""
    x = operands.operand(scope)
    name, form = scope.chooser.pick(CONSTANTS)
    constant = scope.bind(operators.call(scope, name, form, x))
    if scope.program.remaining > 1 and scope.chooser.chance(0.4):
        writes.write(scope, constant)
    name = scope.chooser.pick(("add", "mul", "div", "sub"))
    scope.program.spend(name)
    left, right = scope.chooser.shuffled([x.name, constant.name])
    scope.bind(spelling.infix(left, name, right))


CONSTANTS = (
    ("zeros", "torch.zeros($sizes$device)"),
    ("ones", "torch.ones($sizes$device)"),
    ("tensor", "torch.tensor({$float|$int|[$float]}$device)"),
    ("tensor", "torch.tensor($float{|, dtype=$fdtype}$device)"),
    ("full", "torch.full($sizes, $real$device)"),
    ("zeros_like", "torch.zeros_like($x)"),
)
