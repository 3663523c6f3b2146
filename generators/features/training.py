"""What a model has while it is trained: dropout, a loss, reparametrized weights and an optimizer."""

from __future__ import annotations

import functools
import inspect
import re

import torch

from torchtrip.generators.base.feature import feature, trait
from torchtrip.generators.base.journal import require
from torchtrip.generators.catalogue import layer_table, library
from torchtrip.generators.emit import operands, operators, statements
from torchtrip.generators.emit.holes import Holes
from torchtrip.generators.emit.snippets import family
from torchtrip.generators.program.scope import Scope, Variable

trait("loss", 0.08, "A loss at the end, so that the backward starts from a scalar.", never="jit portable")

_RATE = "{0.5|0.1|0.3|0.8}"
_DRAWS = (
    *[("dropout", f"F.dropout($x, {_RATE})")] * 5,
    ("dropout", f"F.dropout($x, {_RATE}) + F.dropout($x, {_RATE})"),
    *(
        (name, f"F.{name}($x, {_RATE}, training=True)")
        for name in ("dropout1d", "dropout2d", "alpha_dropout")
    ),
    ("rrelu", "F.rrelu($x{|, 0.2, 0.9}, training=True)"),
    # Stochastic depth, and noise.
    ("bernoulli", f"$x * $x.new_empty([$x.size(0)] + [1] * ($x.dim() - 1)).bernoulli_({_RATE})"),
    ("mul", "$x * (1 + torch.{randn|rand}_like($x))"),
    ("scaled_dot_product_attention", f"F.scaled_dot_product_attention($x, $x, $x, dropout_p={_RATE})"),
)
_PARAMETRIZATIONS = (
    *["parametrizations.weight_norm(@{|, dim=1|, dim=None})"] * 3,
    "parametrizations.spectral_norm(@)",
    "parametrizations.orthogonal(@)",
    'parametrize.register_parametrization(@, "weight", torch.nn.{Tanh|Softplus}())',
)
# The options that need a GPU, or a graph through the step.
_NOT_ON_CPU = ("capturable", "differentiable")


def trained(scope: Scope) -> Variable:
    """A float tensor that has a gradient, if need be through a parameter."""
    require(torch.is_grad_enabled())
    x = operands.operand(scope, "f")
    if x.value.requires_grad:
        return x
    statements.make_room(scope, 2)
    gain = operands.attribute(scope, "gain", "torch.nn.Parameter(torch.tensor(1.5))")
    return scope.bind(operators.call(scope, "mul", "$x * $gain", x, gain=gain))


@feature("dropout", 0.06, weight=4, only="compile")
def dropout(scope: Scope) -> None:
    """Dropout and other noise that is really drawn, and that the backward must not draw again."""
    x = trained(scope) if scope.is_entry and torch.is_grad_enabled() else operands.operand(scope, "f")
    require(x.value.numel() > 3)
    scope.bind(operators.call(scope, *scope.chooser.pick(_DRAWS), x))


@functools.cache
def _losses() -> tuple[str, ...]:
    return tuple(name for name in library.by_name() if re.search("(?i)loss|entropy|kl_div", name))


def write_loss(scope: Scope) -> None:
    """Its gradient is one number, expanded, which a compiler folds and lays out unlike any other."""
    program = scope.program
    require(program.uses("loss"))
    x = scope.choose([v for v in scope.results() if v in operands.fitting(scope, "f", (1, 4))])
    statements.make_room(scope, 1)
    if scope.chooser.chance(0.5):
        name = scope.chooser.pick(("sum", "mean"))
        scope.bind(operators.call(scope, name, f"$x{{||.square()}}.{name}({{|$dim}})", x))
    else:
        templates = scope.chooser.pick(program.policy.templates_named(_losses()))
        operators.apply(scope, scope.chooser.pick(templates), x)


@feature("parametrizations", 0.035, weight=3, only="compile export", never="convert")
def parametrization(scope: Scope) -> None:
    """Layers whose weight is computed: weight_norm, spectral_norm, orthogonal and one's own."""
    template = scope.chooser.pick(scope.chooser.pick((layer_table.LINEAR, layer_table.CONVOLUTIONS)))
    require(library.suits(template, scope.program.policy.tags) and not scope.pure)
    x = operators.operand_for(scope, template)
    holes = Holes(scope, x)
    scope.program.spend(template.name)
    form = "torch.nn.utils." + holes.expand(scope.chooser.pick(_PARAMETRIZATIONS))
    layer = operands.attribute(
        scope, operators.role(template), operators.construct(scope, template, holes, x)
    )
    operands.initialize(scope, form.replace("@", layer))
    if "weight_norm" in form:
        # The gain starts as the norm, which would leave the weight as it was.
        operands.initialize(scope, f"torch.nn.init.normal_({layer}.parametrizations.weight.original0)")
    scope.bind(holes.expand(template.call.replace("$layer", layer)))


@functools.cache
def _optimizers() -> list[tuple[str, list[str]]]:
    """Each of torch.optim, with the options that are off until they are given."""
    found = []
    for name, kind in sorted(vars(torch.optim).items()):
        if isinstance(kind, type) and torch.optim.Optimizer in kind.__mro__[1:]:
            defaults = {key: each.default for key, each in inspect.signature(kind).parameters.items()}
            flags = [f"{key}=True" for key, value in defaults.items() if value is False or value is None]
            rates = [f"{key}=0.3" for key, value in defaults.items() if value == 0 and value is not False]
            found.append((name, [text for text in flags + rates if not text.startswith(_NOT_ON_CPU)]))
    return found


def _optimizer_step(scope: Scope) -> str:
    name, options = scope.chooser.pick(_optimizers())
    given = "".join(f", {option}" for option in options if scope.chooser.chance(0.35))
    if "betas" in inspect.signature(getattr(torch.optim, name)).parameters:
        # Dynamo computes 1 - beta ** step in float32, which loses digits for the usual 0.999.
        given += ", betas=(0.5, 0.75)"
    scope.program.ask_for_calls(2)
    return f"""
    #init
    self.$weight = torch.nn.Parameter(torch.randn(3, 4))
    self.$other = torch.nn.Parameter(torch.randn({{3, 4|2, 9}}))
    self.$optimizer = torch.optim.{name}([self.$weight, self.$other], lr={{0.1|0.1|torch.tensor(0.1)}}{given})
    #forward
    self.$weight.grad = self.$weight.detach().cos() + $x.detach().float().mean()
    self.$other.grad = {{self.$other.detach() * 2|self.$other.detach() * 2|None}}
    self.$optimizer.step()
    $y = $op($x) + self.$weight.detach().sum()
    """


family(
    "optimizers",
    0.03,
    "A step of any optimizer of torch.optim, with its options.",
    _optimizer_step,
    only="compile",
    nests=False,
)
