"""Writes a pattern's steps into a scope."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence

import torch

from torchtrip.generators.base.chooser import Table
from torchtrip.generators.base.feature import feature
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.catalogue.pattern import Pattern
from torchtrip.generators.emit import operands, spelling, writes
from torchtrip.generators.emit.holes import Holes
from torchtrip.generators.program import memory, recipes
from torchtrip.generators.program.policy import BATCH
from torchtrip.generators.program.scope import Scope, Variable, is_ordinary

_BY_SYMBOL = {
    type(ast.parse(f"a {symbol} b", mode="eval").body.op): name  # type: ignore[attr-defined]
    for name, symbol in spelling.SYMBOLS.items()
    if name not in ("eq", "ne", "lt", "le", "gt", "ge")
} | {ast.Lt: "lt", ast.Gt: "gt", ast.GtE: "ge"}
# A value that is also used outside the pattern is the near miss that every pass has to check for.
_SECOND_USE_ODDS = 0.15


def family(name: str, odds: float, summary: str, patterns: Sequence[Pattern], never: str = "jit") -> None:
    """Register a feature that writes one of these patterns."""

    @feature(name, odds, summary, weight=4, never=never)
    def build(scope: Scope) -> None:
        tags = scope.program.policy.tags
        write(scope, scope.chooser.weighted(Table((p, p.weight) for p in patterns if not p.never & tags)))


def write(scope: Scope, pattern: Pattern) -> None:
    program = scope.program
    if scope.is_entry and not program.policy.options.ops:
        # Most programs are smaller than a pattern, and grow to hold it.
        scope.journal.assign(program, "size", max(program.size, len(program.operators) + len(pattern.steps)))
    x, holes = _operand(scope, pattern)
    results = [x]
    for number, step in enumerate(pattern.steps, 1):
        text = holes.expand(step)
        results.append(_write_step(scope, text) if text else results[-1])
        holes.filled[str(number)] = holes.filled["_"] = results[-1].name
    if len(results) > 2 and scope.chooser.chance(_SECOND_USE_ODDS):
        scope.journal.assign(scope.chooser.pick(results[1:-1]), "read", False)


def _operand(scope: Scope, pattern: Pattern) -> tuple[Variable, Holes]:
    if pattern.shape:
        sizes = Holes(scope, Variable("", torch.zeros(())))
        given = {name: sizes.define(name, form) for name, form in pattern.let}
        x = _of_shape(scope, tuple(int(given[name]) for name in pattern.shape.split(",")))
        return x, Holes(scope, x, **given)
    if pattern.writes_operand:
        x = writes.target(scope, pattern.ranks)
        require(recipes.kind(x.value.dtype) in pattern.takes)
    else:
        x = operands.operand(scope, pattern.takes, pattern.ranks)
    holes = Holes(scope, x, x.value if pattern.writes_operand else None)
    for name, form in pattern.let:
        holes.define(name, form)
    return x, holes


def _of_shape(scope: Scope, sizes: tuple[int, ...]) -> Variable:
    if fitting := [v for v in operands.fitting(scope, "f") if v.value.shape[1:] == sizes]:
        return scope.choose(fitting)
    require(operands.has_room_for_input(scope))
    batch = BATCH if "new-sizes" in scope.program.policy.on else scope.chooser.pick((2, 1))
    return operands.new_input(scope, (batch, *sizes), recipes.draw_dtype(scope.program, "f"))


def _write_step(scope: Scope, text: str) -> Variable:
    target, _, statement = text.rpartition("! ")
    scope.program.spend(_operator(scope, statement))
    if target:
        written = scope.peek(target)
        require(not memory.overlaps_itself(written.value))
        writes.commit(scope, statement, written)
        return written
    value = scope.evaluate(text)
    if not isinstance(value, list | tuple):
        require(is_ordinary(value) and scope.program.policy.admits(value))
        return scope.bind(text, value)
    # The parts stay together, since passes look at how a whole list is used.
    require(not scope.indent and not scope.program.policy.varies(len(value)))
    name = scope.name("parts")
    scope.write(f"{name} = {text}")
    return scope.let(name, value)


def _operator(scope: Scope, statement: str) -> str:
    """The name that the outermost call of a step counts under."""
    name = _outermost(statement)
    return type(scope.evaluate(name)).__name__ if name.startswith("self.") else name


@functools.lru_cache(maxsize=4096)
def _outermost(statement: str) -> str:
    match ast.parse(statement).body[0]:
        case ast.Assign() | ast.AugAssign():
            return "setitem"
        case ast.Expr(ast.Subscript()):
            return "getitem"
        case ast.Expr(ast.BinOp(op=symbol) | ast.Compare(ops=[symbol])):
            return _BY_SYMBOL[type(symbol)]
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("self"), layer))):
            return f"self.{layer}"
        case ast.Expr(ast.Call(ast.Attribute(attr=name))):
            return name.rstrip("_")
    raise Reject
