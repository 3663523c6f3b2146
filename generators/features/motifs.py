"""The sequences of operators that optimization passes look for and rewrite."""

from __future__ import annotations

from collections.abc import Sequence

from torchtrip.generators.base.chooser import Table
from torchtrip.generators.base.feature import feature
from torchtrip.generators.base.journal import require
from torchtrip.generators.catalogue import layer_table as layers
from torchtrip.generators.catalogue import library
from torchtrip.generators.catalogue.op_template import OpTemplate, each, op
from torchtrip.generators.emit import operands, operators
from torchtrip.generators.emit.holes import Holes
from torchtrip.generators.program.scope import Scope, Variable

# A constant that is a number, has one value a channel, or only broadcasts as if it had.
_CONSTANT = "{$real|$channels|$channels|${new:L}|${new:1}|${new:}}"
_AFFINE = [
    *each("add sub mul div", "torch.@($x, " + _CONSTANT + ")", "f"),
    op("torch.add($x, " + _CONSTANT + ", alpha={2|-1|0.5})", "f"),
    *each("sub mul", "torch.@($channels, $x)", "f"),
    op("torch.add($x, $same{||, alpha=2})", "f", weight=2),
]
_CLAMPS = [
    op("torch.relu($x)", "f", weight=3),
    *(
        op(f"F.{name}($x, inplace=True)", "f", weight=0.2)
        for name in ("relu", "relu6", "hardtanh", "hardswish", "silu")
    ),
    op("F.hardtanh($x, {-1.0|0.0|0.5}, {6.0|0.5|1.0})", "f"),
    op("torch.clamp($x, {$low, $high|min=$low|max=$high})", "f"),
    *each("sigmoid tanh", "torch.@($x)", "f"),
]
_DELEGATED = [
    *each("add sub mul div maximum minimum", "torch.@($x, {$same|${new:L}|$y})", "f"),
    *each("relu sigmoid tanh abs neg ceil floor exp square", "torch.@($x)", "f"),
    *each("hardswish relu6", "F.@($x)", "f"),
    op('F.gelu($x{|, approximate="tanh"})', "f"),
    op("F.elu($x{|, {0.5|2.0}})", "f"),
    op("F.leaky_relu($x{|, $float})", "f"),
    op("F.prelu($x, {${new:C}|${new:1}})", "f", (2, 4)),
    op("torch.clamp($x, {$low, $high|min=$low|max=$high})", "f"),
    op("torch.softmax($x, -1)", "f"),
    op("torch.cat([$x, $same], $dim)", "f"),
    op("torch.permute($x, $permutation)", "f", (2, 4)),
    op("F.pad($x, [{1|0|2}, {1|2}]{|, value=$float})", "f"),
    op("F.linear($x, ${new:n,L}{|, ${new:n}})", "f", weight=2),
]
_FOLLOWERS = (
    *[layers.BATCH_NORMS] * 3,
    *[_AFFINE] * 2,
    *[_CLAMPS] * 2,
    *[layers.POOLS] * 2,
    layers.ACTIVATIONS,
    layers.NORMS,
    layers.CONVOLUTIONS + layers.LINEAR,
)


def _draw(scope: Scope, templates: Sequence[OpTemplate], x: Variable | None = None) -> OpTemplate:
    tags = scope.program.policy.tags
    table = Table(
        (r, r.weight)
        for r in templates
        if library.suits(r, tags) and (x is None or operators.fits(r, x.value))
    )
    require(table)
    return scope.chooser.weighted(table)


def _follow(scope: Scope, x: Variable) -> Variable:
    def attempt() -> Variable:
        chosen = _draw(scope, scope.chooser.pick(_FOLLOWERS), x)
        if "inplace" in chosen.form:
            require(scope.is_writable(x.value))
        return operators.apply(scope, chosen, x)

    return scope.journal.first_of(6, attempt)


@feature("fusions", 0.14, weight=4, size=2, boost="freeze")
def fusible_chain(scope: Scope) -> None:
    """A convolution or a linear layer, then batch norms, arithmetic with constants, clamps and pools."""
    operands.owner_of(scope)
    head = _draw(scope, scope.chooser.pick((layers.CONVOLUTIONS, layers.CONVOLUTIONS, layers.LINEAR)))
    x = _follow(scope, first := operators.apply(scope, head))
    if scope.program.remaining and x.value.shape == first.value.shape and scope.chooser.chance(0.25):
        # A pass must not fold anything into a layer whose result has another user.
        x = scope.bind(operators.call(scope, "add", "$x + $first", x, first=first.name))
    for _ in range(min(scope.chooser.below(3), scope.program.remaining)):
        x = _follow(scope, x)


@feature("matmul-chains", 0.04, weight=2, size=3, boost="freeze")
def matmul_chain(scope: Scope) -> None:
    """Products of matrices that are chained, summed, or share an operand, which passes batch together."""
    x, style = operands.operand(scope, "f", (2, 2)), scope.chooser.below(3)
    holes = Holes(scope, x)
    if style == 0:
        for _ in range(min(scope.chooser.between(2, 4), scope.program.remaining)):
            name, form = scope.chooser.pick((("matmul", "$x @ ${new:L,n}"), ("mm", "$x.mm(${new:n,L}.t())")))
            x = scope.bind(operators.call(scope, name, form, x))
        return
    # The pass that batches products wants four in a sum, or eight that share a side.
    count = min(scope.chooser.pick((2, 4, 8)), (scope.program.remaining + 1) // 2)
    products = []
    for serial in range(count):
        scope.program.spend("mm")
        products.append(holes.expand(f"$x.mm(${{new{serial}:L,n}})"))
    if style == 1:
        for _ in products[1:]:
            scope.program.spend("add")
        scope.bind(" + ".join(products))
    else:
        scope.program.spend("cat")
        scope.bind(f"torch.cat([{', '.join(products)}], {scope.chooser.pick((1, 0))})")


@feature("attention", 0.03, weight=2, size=4)
def attention(scope: Scope) -> None:
    """Attention written out: scores, scale, mask, softmax and a weighted sum."""
    query = operands.operand(scope, "f", (2, 4))
    scores = scope.bind(operators.call(scope, "matmul", "$x @ {$x|$same}.transpose(-2, -1)", query))
    scores = scope.bind(operators.call(scope, "div", "$x / {2.0|$x.size(-1) ** 0.5|$float}", scores))
    if scope.program.remaining > 2 and scope.chooser.chance(0.5):
        masking = '$x.masked_fill(${bools:L}, {-1e9|float("-inf")})'
        scores = scope.bind(operators.call(scope, "masked_fill", masking, scores))
    weights = scope.bind(operators.call(scope, "softmax", "$x.softmax({-1|-1|-2})", scores))
    scope.bind(operators.call(scope, "matmul", "$weights @ {$x|$same}", query, weights=weights.name))


@feature("shared-weights", 0.05, weight=2, size=2, boost="freeze")
def shared_weights(scope: Scope) -> None:
    """Layers side by side on one input, with tied weights, or called twice with different followers."""
    chosen = _draw(scope, scope.chooser.pick((layers.LINEAR, layers.CONVOLUTIONS)))
    x = operators.operand_for(scope, chosen)
    source = operators.construct(scope, chosen, Holes(scope, x), x)
    first = second = operands.attribute(scope, operators.role(chosen), source)
    if style := scope.chooser.below(3):
        second = operands.attribute(scope, operators.role(chosen), source)
    if style == 2:
        operands.initialize(scope, f"{second}.weight = {first}.weight")
    results = []
    for layer in (first, second):
        scope.program.spend(chosen.name)
        results.append(scope.bind(f"{layer}({x.name})"))
    for result in results[: scope.program.remaining]:
        _follow(scope, result)


@feature("delegated", 1, weight=3, only="delegate")
def delegated(scope: Scope) -> None:
    """Operators that a delegate takes, without which its path compares only the runtime's own kernels."""
    x = operands.operand(scope, "f", (1, 4))
    operators.apply(scope, _draw(scope, _DELEGATED, x), x)


@feature("pointwise-chains", 0.9, weight=8, size=2, only="fuser")
def pointwise_chain(scope: Scope) -> None:
    """Pointwise operators in a row, without which a fuser has nothing to take."""
    x = operands.operand(scope, "f")
    for templates in (_AFFINE, *scope.chooser.pick(((_CLAMPS,), (_AFFINE,), (_CLAMPS, _AFFINE)))):
        x = operators.apply(scope, _draw(scope, [t for t in templates if "inplace" not in t.form], x), x)
