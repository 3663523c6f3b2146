"""Any few statements, as a function that is transformed, checkpointed or called under its caller's mode."""

from __future__ import annotations

import torch
import torch.utils.checkpoint

from torchtrip.generators.base.chooser import Table
from torchtrip.generators.base.feature import feature
from torchtrip.generators.base.journal import require
from torchtrip.generators.catalogue import forms
from torchtrip.generators.emit import operands, operators, snippets, statements
from torchtrip.generators.features import modules, training
from torchtrip.generators.program.scope import Scope, Variable

# The operator calls of such a function.
_ROOM = 3
_TRIES = 12
# Beside the features that suit any path. Eager refuses many of the others inside a transform.
_INSIDE = ("vmap", "derivatives", "autograd-functions")
_INSIDE_CHECKPOINT = ("checkpointing", "dropout", "autograd-functions", "autocast", "custom-operators")
# A square, so that the derivative depends on what the forward gave.
_LOSS = "lambda t: @(t){|.square()}.{sum|mean}()"
_DERIVATIVES = (
    *[f"torch.func.grad({_LOSS})($x)"] * 2,
    f"torch.func.grad_and_value({_LOSS})($x)",
    "torch.func.vjp(@, $x)[1](@($x).cos())",
    "torch.func.jvp(@, ($x.clone(),), ($x.cos(),))",
    "torch.func.jacrev(lambda t: @(t).flatten()[:2])($x)",
)
_SAVING = (
    ", context_fn=functools.partial(torch.utils.checkpoint.create_selective_checkpoint_contexts, "
    "[torch.ops.aten.{mm.default|addmm.default|mul.Tensor|add.Tensor}])"
)


def _function(scope: Scope, x: Variable, also: tuple[str, ...] = _INSIDE, first: str = "") -> str:
    """Define a function that takes a tensor like x to a float tensor. `first` is a product to start with."""
    features = scope.program.policy.statements.items
    table = Table((each, each.weight) for each in features if not each.only or each.name in also)
    require(table)

    def body(inner: Scope) -> None:
        if first:
            inner.bind(operators.call(inner, "matmul", first, inner.parameters[0]))
        for _ in range(scope.chooser.between(2, 3)):
            scope.journal.attempt(lambda: statements.write(inner, scope.chooser.weighted(table)), _TRIES)
        *others, last = results = inner.results()
        require(all(torch.is_tensor(v.value) and v.value.is_floating_point() for v in results))
        require(inner.parameters[0].read and last is not inner.parameters[0])
        inner.write("return " + " + ".join([last.name, *(f"{other.name}.sum()" for other in others)]))

    statements.make_room(scope, _ROOM)
    # A norm in training updates its statistics again when a checkpoint is recomputed, but only in eager.
    has_layers = scope.owner and not scope.program.has_tag("training")
    name, _ = (modules.define_method if has_layers else modules.define_function)(scope, [x], body, pure=True)
    scope.journal.append(scope.program.unbroken, name.removeprefix("self."))
    return name


def _bind(scope: Scope, form: str, function: str, x: Variable) -> None:
    text = forms.expand(form, scope.chooser, lambda hole: x.name).replace("@", function)
    value = scope.evaluate(text)
    require(all(map(scope.program.policy.admits, value if isinstance(value, tuple) else [value])))
    scope.bind(text, value)


@feature("vmap", 0.05, weight=3, size=2, only="compile")
def vmap(scope: Scope) -> None:
    """vmap over any dimension, around several operators or around their gradient."""
    x = operands.operand(scope, "f", (1, 4))
    dim = scope.chooser.pick((0, 0, -1, x.value.dim() // 2))
    require(x.value.numel())
    function = _function(scope, Variable("", x.value.select(dim, 0)))
    dims = f", in_dims={dim}" if dim else ""
    _bind(
        scope, f"torch.func.vmap({{@|@|torch.func.grad({_LOSS})}}{dims}{{||, out_dims=-1}})($x)", function, x
    )


@feature("derivatives", 0.05, weight=3, size=2, only="compile")
def derivative(scope: Scope) -> None:
    """grad, vjp, jvp and jacrev around several operators."""
    x = operands.operand(scope, "f")
    _bind(scope, scope.chooser.pick(_DERIVATIVES), _function(scope, x), x)


@feature("checkpointing", 0.05, weight=3, size=2, only="compile")
def checkpointing(scope: Scope) -> None:
    """Activation checkpointing around several operators, also nested and selective."""
    x = training.trained(scope)
    _bind(
        scope,
        f"checkpoint(@, $x, use_reentrant=False{{||{_SAVING}}})",
        _function(scope, x, _INSIDE_CHECKPOINT),
        x,
    )


# Dynamo leaves the caller alone, and compiles the function that it calls under whatever mode is then on.
_CALLER = """
    #top
    @torch.compiler.disable(recursive=False)
    def $caller(step, t, enabled):
        with torch.{autocast("cpu", enabled=enabled)|autocast("cpu", enabled=enabled)
            |autocast("cpu", dtype=torch.float16 if enabled else torch.bfloat16)|set_grad_enabled(enabled)}:
            return step(t)
    #inputs
    $enabled = {True ?? False|False ?? True|True}
    #forward
    $y = $caller(FUNCTION, $x, $enabled)
"""


@feature("caller-modes", 0.04, weight=3, size=3, only="compile")
def caller_mode(scope: Scope) -> None:
    """A function that is compiled under its caller's autocast or grad mode, which changes between calls."""
    x = operands.operand(scope, "f", (2, 4))
    require(x.value.dtype == torch.float32)
    # The snippet counts as one more call, for which the function must leave room.
    scope.journal.assign(scope.program, "size", scope.program.size - 1)
    function = _function(scope, x, first="{$x @ $x.mT|$x.mT @ $x.cos()}")
    scope.journal.assign(scope.program, "size", scope.program.size + 1)
    snippets.write(scope, _CALLER.replace("FUNCTION", function), x)
