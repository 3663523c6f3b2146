"""What goes between the brackets of `x[...]`."""

from __future__ import annotations

from torchtrip.generators.emit.holes import Holes
from torchtrip.generators.program.scope import Scope, Variable

_BASIC = "{$at|$at|:|:|1:|:-1|::2|:$k|-$k:|1::2|:100|-100:1|$k:0}"
_EMPTYING = ("1:", ":-1", "1::2")


def basic(scope: Scope, x: Variable) -> str:
    """Integers, slices, None and an ellipsis: the result is a view."""
    rank, chooser = x.value.dim(), scope.chooser
    if not rank:
        return "None" if scope.program.has_tag("script") else chooser.pick(("None", "..."))
    count = chooser.between(1, min(rank, 3))
    from_the_end = count < rank and chooser.chance(0.3)
    dims = range(rank - count, rank) if from_the_end else range(count)
    parts = [Holes(scope, x, dim=str(dim)).expand(_BASIC) for dim in dims]
    if "empty" not in scope.program.policy.on:
        parts = [
            ":" if part.endswith(":0") or (part in _EMPTYING and x.value.size(dim) < 2) else part
            for dim, part in zip(dims, parts, strict=True)
        ]
    if chooser.chance(0.15):
        parts.insert(chooser.below(count + 1), "None")
    return ", ".join(["...", *parts] if from_the_end else parts)


def advanced(scope: Scope, x: Variable, *, distinct: bool) -> str:
    """Tensors or lists of positions. With `distinct`, no element is named twice."""
    rank, chooser = x.value.dim(), scope.chooser
    dim = chooser.below(max(rank, 1))
    holes = Holes(scope, x, dim=str(dim))
    parts = [":"] * dim + [holes.expand("{$distinct|[$at]}" if distinct else "{$index|$index|[$at, 0]}")]
    if dim + 1 < rank and chooser.chance(0.5):
        # A second index that is next to the first, or apart from it, which moves the dimension to the front.
        other = chooser.between(dim + 1, rank - 1)
        second = Holes(scope, x, dim=str(other)).expand("{$at|[$at]|1:|$one_index}")
        parts += [":"] * (other - dim - 1) + [second]
    return ", ".join(parts)
