"""Statements that change a tensor in place, stepping around the writes whose result is undefined."""

from __future__ import annotations

import torch

from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.catalogue import library, operator_table
from torchtrip.generators.catalogue.op_template import MAX_RANK, OpTemplate
from torchtrip.generators.emit import operands, operators, spelling
from torchtrip.generators.emit.holes import Holes
from torchtrip.generators.program import memory
from torchtrip.generators.program.scope import Scope, Variable, is_ordinary

_TRIES = 6
_CONSTANT_FILLS = (("zero", "$x.zero_()"), ("fill", "$x.fill_($fill)"))


def target(scope: Scope, ranks: tuple[int, int] = (0, MAX_RANK)) -> Variable:
    """A variable that may be written to. If there is none, one is computed."""
    candidates = [v for v in operands.fitting(scope, ranks=ranks) if scope.is_writable(v.value)]
    if candidates:
        return scope.choose(candidates)
    x = operands.operand(scope, ranks=ranks)
    if scope.is_writable(x.value) and x.name.isidentifier():
        return x
    if not scope.program.policy.options.only_ops:
        scope.program.spend("clone")
    return scope.bind(f"{x.name}.clone()")


def commit(scope: Scope, statement: str, written: Variable) -> None:
    require(scope.is_writable(written.value))
    scope.run(statement)
    scope.touch(written.value)
    inputs = [v.value for v in scope.parameters if v in scope.tensors()] if scope.is_entry else []
    if memory.shares(written.value, inputs):
        scope.program.uses("input-writes")


def write(scope: Scope, x: Variable, template: OpTemplate | None = None) -> None:
    """One in-place operator call on x."""
    require(scope.is_writable(x.value) and scope.program.remaining)
    scope.journal.first_of(_TRIES, lambda: commit(scope, _statement(scope, x, template), x))


def _statement(scope: Scope, x: Variable, template: OpTemplate | None) -> str:
    program, holes = scope.program, Holes(scope, x, x.value)
    if memory.overlaps_itself(x.value):
        # Only a constant is sure to end up the same in an element that is written twice.
        name, form = scope.chooser.pick(_CONSTANT_FILLS)
        program.spend(name)
        return holes.expand(form)
    template = template or _draw_template(scope)
    require(operators.fits(template, x.value))
    program.spend(template.name)
    text = holes.expand(template.form)
    if template in operator_table.IN_PLACE_ONLY:
        return text
    call = spelling.parse(text, program)
    if call is None or call.arguments[0] != x.name:
        raise Reject
    # Where the result does not fit, some in-place kernels resize their target, and mvlgamma_ crashes.
    result = scope.evaluate(text)
    require(
        is_ordinary(result) and result.shape == x.value.shape and torch.can_cast(result.dtype, x.value.dtype)
    )
    return spelling.in_place(call, program)


def _draw_template(scope: Scope) -> OpTemplate:
    chooser, policy = scope.chooser, scope.program.policy
    if chooser.chance(0.5):
        return chooser.weighted(policy.op_table.writers)
    if chooser.chance(0.4):
        return chooser.pick(
            [template for template in operator_table.IN_PLACE_ONLY if library.suits(template, policy.tags)]
        )
    return chooser.pick(operator_table.ARITHMETIC)
