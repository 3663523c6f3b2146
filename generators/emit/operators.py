"""Turns a template into a call on the tensors of a scope."""

from __future__ import annotations

import re
from typing import Any

import torch

from torchtrip.generators.base.journal import require
from torchtrip.generators.catalogue.op_template import OpTemplate
from torchtrip.generators.emit import operands, spelling
from torchtrip.generators.emit.holes import Holes
from torchtrip.generators.program import recipes
from torchtrip.generators.program.recipes import kind
from torchtrip.generators.program.scope import Scope, Variable, is_like

# About two templates in five keep their operand's shape and dtype.
_TRIES = 10
_WANTED_ODDS = 0.3


def draw_template(scope: Scope) -> OpTemplate:
    policy, chooser = scope.program.policy, scope.chooser
    if policy.options.only_ops:
        named = policy.templates_named(policy.options.only_ops)
        require(named)
        return chooser.pick(chooser.pick(named))
    if (named := policy.templates_named(policy.options.enable)) and chooser.chance(_WANTED_ODDS):
        return chooser.pick(chooser.pick(named))
    return chooser.weighted(chooser.weighted(policy.groups))


def fits(template: OpTemplate, tensor: torch.Tensor) -> bool:
    low, high = template.ranks
    # OpInfo's options were never tried on an empty tensor, and some kernels crash on one.
    risky = template.shape is not None and low == high and not tensor.numel()
    return (
        low <= tensor.dim() <= high
        and kind(tensor.dtype) in template.takes
        and not template.exact
        and not risky
    )


def operand_for(scope: Scope, template: OpTemplate) -> Variable:
    candidates = [variable for variable in scope.tensors() if fits(template, variable.value)]
    low, high = template.ranks
    if template.shape is None or (low != high and (candidates or not scope.chooser.chance(0.3))):
        return (
            scope.choose(candidates)
            if candidates
            else operands.operand(scope, template.takes, template.ranks)
        )
    if candidates and not scope.chooser.chance(0.25):
        return scope.choose(candidates)
    dtype = recipes.draw_dtype(scope.program, template.takes)
    require(operands.has_room_for_input(scope))
    values = ("positive" if kind(dtype) == "i" else "plain") if template.exact else ""
    variable = operands.new_input(scope, template.shape, dtype, values)
    if template.exact:
        scope.journal.append(scope.program.read_only, variable.value)
    return variable


def expression(scope: Scope, template: OpTemplate, x: Variable) -> str:
    """Count one call of the template's operator or layer on x, and return its source."""
    scope.program.spend(template.name)
    holes = Holes(scope, x)
    if template.call:
        layer = operands.attribute(scope, role(template), construct(scope, template, holes, x))
        randomize(scope, layer)
        return holes.expand(template.call.replace("$layer", layer))
    return spelling.respell(holes.expand(template.form), template, x.name, scope.program)


def construct(scope: Scope, template: OpTemplate, holes: Holes, x: Variable) -> str:
    text = "torch." + holes.expand(template.form)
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
        operands.initialize(
            scope, f"{layer}.running_mean.normal_()", f"{layer}.running_var.uniform_(0.5, 2.0)"
        )
    for name in ("weight", "bias"):
        if getattr(module, name, None) is not None:
            operands.initialize(scope, f"torch.nn.init.normal_({layer}.{name})")


def role(layer: OpTemplate) -> str:
    """What to call an instance of this layer."""
    stem = re.sub(r"\dd$", "", layer.name).replace("ReLU", "Relu").replace("LU", "lu")
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", stem).lower()


def apply(scope: Scope, template: OpTemplate, x: Variable | None = None) -> Variable:
    """Write `result = operator(x)`."""
    require(x is None or fits(template, x.value))
    text = expression(scope, template, x or operand_for(scope, template))
    value = scope.evaluate(text)
    require(scope.program.policy.admits(value))
    return scope.bind(text, value, sealed="static" in template.never)


def call(scope: Scope, operator: str, form: str, x: Variable, **given: str) -> str:
    """Count one call of `operator`, and return `form` with its holes filled."""
    scope.program.spend(operator)
    return Holes(scope, x, **given).expand(form)


def similar(scope: Scope, x: Variable) -> tuple[str, Any]:
    """One operator call on x that keeps its shape and dtype: the source, and the value."""

    def attempt() -> tuple[str, Any]:
        template = draw_template(scope)
        if scope.owner and scope.program.uses("layers", 0.3):
            template = scope.chooser.weighted(scope.program.policy.op_table.layers)
        require(
            fits(template, x.value)
            and "static" not in template.never
            and "$x" in (template.call or template.form)
        )
        text = expression(scope, template, x)
        value = scope.evaluate(text)
        require(is_like(value, x.value) and scope.program.policy.admits(value))
        return text, value

    require(scope.program.remaining)
    return scope.journal.first_of(_TRIES, attempt)
