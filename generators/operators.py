"""Turns a row into a call on the tensors of a scope."""

from __future__ import annotations

import re
from typing import Any

import torch

from torchtrip.generators import recipes, spelling, supply
from torchtrip.generators.holes import Holes
from torchtrip.generators.journal import require
from torchtrip.generators.recipes import kind
from torchtrip.generators.row import Row
from torchtrip.generators.scope import Scope, Variable, is_like

# About two rows in five keep their operand's shape and dtype.
_TRIES = 10
_WANTED_ODDS = 0.3


def draw_row(scope: Scope) -> Row:
    policy, chooser = scope.program.policy, scope.chooser
    if policy.aim.only_ops:
        named = policy.rows_named(policy.aim.only_ops)
        require(named)
        return chooser.pick(chooser.pick(named))
    if (named := policy.rows_named(policy.aim.enable)) and chooser.chance(_WANTED_ODDS):
        return chooser.pick(chooser.pick(named))
    return chooser.weighted(chooser.weighted(policy.groups))


def fits(row: Row, tensor: torch.Tensor) -> bool:
    low, high = row.ranks
    # Harvested options were never tried on an empty tensor, and some kernels crash on one.
    risky = row.shape is not None and low == high and not tensor.numel()
    return low <= tensor.dim() <= high and kind(tensor.dtype) in row.takes and not row.exact and not risky


def operand_for(scope: Scope, row: Row) -> Variable:
    candidates = [variable for variable in scope.tensors() if fits(row, variable.value)]
    low, high = row.ranks
    if row.shape is None or (low != high and (candidates or not scope.chooser.chance(0.3))):
        return scope.choose(candidates) if candidates else supply.operand(scope, row.takes, row.ranks)
    if candidates and not scope.chooser.chance(0.25):
        return scope.choose(candidates)
    dtype = recipes.draw_dtype(scope.program, row.takes)
    require(supply.has_room_for_input(scope))
    values = ("positive" if kind(dtype) == "i" else "plain") if row.exact else ""
    variable = supply.new_input(scope, row.shape, dtype, values)
    if row.exact:
        scope.journal.append(scope.program.read_only, variable.value)
    return variable


def expression(scope: Scope, row: Row, x: Variable) -> str:
    """Count one call of the row's operator or layer on x, and return its source."""
    scope.program.spend(row.name)
    holes = Holes(scope, x)
    if row.call:
        layer = supply.attribute(scope, role(row), construct(scope, row, holes, x))
        randomize(scope, layer)
        return holes.expand(row.call.replace("{layer}", layer))
    return spelling.respell(holes.expand(row.form), row, x.name, scope.program)


def construct(scope: Scope, row: Row, holes: Holes, x: Variable) -> str:
    text = "torch." + holes.expand(row.form)
    call = spelling.parse(text, scope.program)
    text = call.function() if call else text
    is_unusual = kind(x.value.dtype) == "f" and x.value.dtype != torch.float32
    return f"{text}.to({x.value.dtype})" if is_unusual and scope.evaluate(text).state_dict() else text


def randomize(scope: Scope, layer: str) -> None:
    """A norm's default statistics and weights are neutral, and would hide a wrong fold."""
    module = scope.evaluate(layer)
    if "Norm" not in type(module).__name__:
        return
    if getattr(module, "running_mean", None) is not None:
        supply.initialize(scope, f"{layer}.running_mean.normal_()", f"{layer}.running_var.uniform_(0.5, 2.0)")
    for name in ("weight", "bias"):
        if getattr(module, name, None) is not None:
            supply.initialize(scope, f"torch.nn.init.normal_({layer}.{name})")


def role(layer: Row) -> str:
    """What to call an instance of this layer."""
    stem = re.sub(r"\dd$", "", layer.name).replace("ReLU", "Relu").replace("LU", "lu")
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", stem).lower()


def apply(scope: Scope, row: Row, x: Variable | None = None) -> Variable:
    """Write `result = operator(x)`."""
    require(x is None or fits(row, x.value))
    text = expression(scope, row, x or operand_for(scope, row))
    return scope.bind(text, sealed="static" in row.never)


def call(scope: Scope, operator: str, form: str, x: Variable, **given: str) -> str:
    """Count one call of `operator`, and return `form` with its holes filled."""
    scope.program.spend(operator)
    return Holes(scope, x, **given).expand(form)


def similar(scope: Scope, x: Variable) -> tuple[str, Any]:
    """One operator call on x that keeps its shape and dtype: the source, and the value."""

    def attempt() -> tuple[str, Any]:
        row = draw_row(scope)
        if scope.owner and scope.program.uses("layers", 0.3):
            row = scope.chooser.weighted(scope.program.policy.shelf.layers)
        require(fits(row, x.value) and "static" not in row.never and "{x}" in (row.call or row.form))
        text = expression(scope, row, x)
        value = scope.evaluate(text)
        require(is_like(value, x.value))
        return text, value

    require(scope.program.remaining)
    return scope.journal.first_of(_TRIES, attempt)
