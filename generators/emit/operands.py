"""Where operands come from: a variable that fits, or else a new input, parameter or buffer."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.catalogue.op_template import MAX_RANK
from torchtrip.generators.program import names, recipes
from torchtrip.generators.program.policy import BATCH
from torchtrip.generators.program.program import CallSetup, Input, Owner
from torchtrip.generators.program.recipes import Recipe, Shape, kind
from torchtrip.generators.program.scope import Scope, Variable

# More parameters than this no longer read as a model that someone wrote.
_MAX_INPUTS = 4
_CASTS = {"f": ".float()", "b": ".to(torch.bool)"}

Arguments = Callable[[CallSetup], str]


def owner_of(scope: Scope) -> Owner:
    if scope.owner is None:
        raise Reject
    return scope.owner


def initialize(scope: Scope, *lines: str) -> None:
    """Add lines to __init__, and run them."""
    owner = owner_of(scope)
    sandbox.execute("\n".join(lines), {"__builtins__": scope.program.globals, "self": owner.instance})
    for line in lines:
        scope.journal.append(owner.init, line)


def attribute(scope: Scope, role: str, source: str, *, buffer: bool = False) -> str:
    """Give the module an attribute. Returns the expression that reads it."""
    owner = owner_of(scope)
    name = names.fresh(scope.program, owner.taken, role)
    initialize(scope, f'self.register_buffer("{name}", {source})' if buffer else f"self.{name} = {source}")
    scope.journal.on_rejection(lambda: delattr(owner.instance, name))
    if isinstance(held := getattr(owner.instance, name), torch.nn.Module):
        held.train(scope.program.has_tag("training"))
    return f"self.{name}"


def add_method(scope: Scope, name: str, text: str) -> None:
    owner = owner_of(scope)
    defined = {"__builtins__": scope.program.globals}
    sandbox.execute(text, defined)
    setattr(owner.instance, name, types.MethodType(sandbox.evaluate(name, defined), owner.instance))
    scope.journal.on_rejection(lambda: delattr(owner.instance, name))
    scope.journal.append(owner.methods, text)


def has_room_for_input(scope: Scope) -> bool:
    return scope.is_entry and len(scope.program.inputs) < _MAX_INPUTS


def add_input(scope: Scope, new: Input, example: str) -> Variable:
    """Give forward a parameter, whose value here is that of `example`."""
    require(scope.is_entry)
    scope.journal.append(scope.program.inputs, new)
    variable = scope.let(new.name, scope.evaluate(example))
    scope.journal.append(scope.parameters, variable)
    return variable


def arguments_like(scope: Scope, recipe: Recipe) -> Arguments:
    """The source of a tensor argument in each call."""
    example = recipes.source(recipe, scope.chooser)
    varies = scope.program.policy.varies

    def argument(setup: CallSetup) -> str:
        shape = tuple(size // BATCH * setup.batch if varies(size) else size for size in recipe.shape)
        later = dataclasses.replace(recipe, shape=shape)
        return example if setup.first else recipes.source(later, scope.chooser)

    return argument


def new_input(scope: Scope, shape: Shape, dtype: torch.dtype, values: str = "") -> Variable:
    program = scope.program
    needs_grad = kind(dtype) in "fc" and program.uses("gradients", 0.8)
    values = values or recipes.draw_values(program, dtype)
    argument = arguments_like(
        scope, Recipe(shape, dtype, values, recipes.draw_layout(program, shape), needs_grad)
    )
    batched = bool(shape) and program.policy.varies(shape[0])
    variable = add_input(
        scope, Input(scope.name(names.INPUTS), argument, batched=batched), argument(CallSetup())
    )
    scope.journal.append(scope.variables, variable)
    if needs_grad or "input-writes" not in program.policy.on:
        scope.journal.append(program.read_only, variable.value)
    return variable


def new_weight(
    scope: Scope, shape: Shape, dtype: torch.dtype, values: str = "", grad: bool = True
) -> Variable:
    """A parameter, buffer or plain tensor attribute that nothing writes to."""
    program = scope.program
    require(not any(map(program.policy.varies, shape)))
    # Loading a state dict writes to each weight, which an expanded tensor refuses.
    layout = recipes.draw_layout(program, shape).replace("expanded", "offset")
    values = values or recipes.draw_values(program, dtype)
    source = recipes.source(Recipe(shape, dtype, values, layout), scope.chooser)
    role = "mask" if dtype == torch.bool else "weight" if len(shape) > 1 else "bias" if shape else "scale"
    if grad and kind(dtype) in "fc" and scope.chooser.chance(0.4):
        name = attribute(scope, role, f"torch.nn.Parameter({source})")
    else:
        # Moving a module to a device leaves its plain attributes behind.
        unregistered = not program.policy.target.names_device and scope.chooser.chance(0.15)
        name = attribute(scope, role, source, buffer=not unregistered)
    variable = scope.peek(name)
    scope.journal.append(program.read_only, variable.value)
    return variable


def new_tensor(
    scope: Scope, shape: Shape, dtype: torch.dtype, values: str = "", grad: bool = True
) -> Variable:
    varies = any(map(scope.program.policy.varies, shape))
    may_need_grad = "gradients" in scope.program.policy.on
    if (
        has_room_for_input(scope)
        and (grad or not may_need_grad)
        and (varies or not scope.chooser.chance(0.5))
    ):
        return new_input(scope, shape, dtype, values)
    return new_weight(scope, shape, dtype, values, grad)


def device(scope: Scope) -> str:
    """The keyword that puts a tensor made in forward beside the others, where that needs saying."""
    if not scope.program.policy.target.names_device:
        return ""
    require(scope.tensors())
    return f", device={scope.tensors()[-1].name}.device"


def constant(scope: Scope, role: str, source: str) -> str:
    """A tensor whose values matter, such as an index. It is no operand, so nothing writes to it."""
    if source.startswith("torch.tensor(") and (scope.owner is None or scope.chooser.chance(0.25)):
        return f"{source[:-1]}{device(scope)})"
    if has_room_for_input(scope) and scope.chooser.chance(0.3):
        return add_input(scope, Input(scope.name(role), lambda setup: source), source).name
    return attribute(scope, role, source, buffer=True)


def fitting(scope: Scope, kinds: str = "bifc", ranks: tuple[int, int] = (0, MAX_RANK)) -> list[Variable]:
    low, high = ranks
    return [v for v in scope.tensors() if low <= v.value.dim() <= high and kind(v.value.dtype) in kinds]


def operand(scope: Scope, kinds: str = "bifc", ranks: tuple[int, int] = (0, MAX_RANK)) -> Variable:
    """A tensor of one of these kinds of dtype, and of such a rank."""
    if candidates := fitting(scope, kinds, ranks):
        return scope.choose(candidates)
    if scope.tensors() and (not has_room_for_input(scope) or scope.chooser.chance(0.3)):
        return _adapted(scope, scope.choose(scope.tensors()), kinds, ranks)
    return new_operand(scope, kinds, ranks)


def new_operand(scope: Scope, kinds: str = "bifc", ranks: tuple[int, int] = (0, MAX_RANK)) -> Variable:
    shape = recipes.draw_shape(scope.program, ranks)
    if shape and "new-sizes" in scope.program.policy.on:
        shape = (BATCH, *shape[1:])
    return new_input(scope, shape, recipes.draw_dtype(scope.program, kinds))


def _adapted(scope: Scope, x: Variable, kinds: str, ranks: tuple[int, int]) -> Variable:
    text, rank, (low, high) = x.name, x.value.dim(), ranks
    if kind(x.value.dtype) not in kinds:
        # A cast to an integer could be out of range.
        require(kind(x.value.dtype) != "c" and ("f" in kinds or "b" in kinds))
        text += _CASTS["f" if "f" in kinds else "b"]
    if rank < low:
        require(low - rank <= 2)
        text += f"[{', '.join([':'] * min(rank, 1) + ['None'] * (low - rank))}]"
    elif rank > high:
        require(high)
        text += f".flatten({high - 1})"
    return scope.peek(text)
