"""Dynamic shapes: arithmetic on sizes, related dimensions, sizes from data, and loops in graphs."""

from __future__ import annotations

import functools

from torchtrip.generators.base.feature import feature
from torchtrip.generators.base.journal import require
from torchtrip.generators.emit import operands, snippets
from torchtrip.generators.emit.snippets import family, joined
from torchtrip.generators.program import names
from torchtrip.generators.program.scope import Scope

_STATIC_RUNTIMES = "portable convert"
# @ is an int. Export would pin a size to its example in those that branch or leave the integers.
_SYMBOLIC = (
    *("@ {+|-|*} {1|2|3|#}", "@ // {2|3|-2|4}", "@ % {2|3|-3|8}", "(@ + 3) // 4 * 4", "-(-@ // 3)"),
    *("{20|1} - @", "torch.sym_{max|min}(@, {8|#})", "@ * @ // #", "100 {//|%} #  + @"),
)
_GUARDED = (
    *(
        "{min|max}(@, {8|# // 2})",
        "abs(@ - 10)",
        "round(@{| / 2| / 4| * 0.3|, -1|, 0})",
        "int(@ {/ 3|* 0.7|/ -2})",
    ),
    *(
        "math.{ceil|floor|trunc}(@ / {2|3|-4})",
        "int(math.{sqrt|log2}(abs(@) + 1))",
        "@ ** 2",
        "2 ** (@ % 4)",
    ),
    *(
        "divmod(@, {3|-3})[{0|1}]",
        "@ {&|^|$or} {1|6}",
        "operator.{l|r}shift(@, 1)",
        "math.gcd(@, 12)",
    ),
    *("@ if # {% 2|> 10|== 8|in (4, 9)} else 3", "int(@ {!= 12|< 9}) + 1", "len(range({1|0}, @, 3))"),
)
_USES = (
    *("$rows.sum(0) + @", "$rows.mean(0) * @", "$rows.sum(0) * (@ / #)", "torch.full((2,), @) + $rows[0, 0]"),
    *("$rows.sum(0) * # ** -0.5 + @", "torch.arange(#).sum() * $rows[0] + @"),
)
_INDEXING_USES = (
    *(
        "$rows[:@].sum(0)",
        "$rows[@:].sum(0)",
        "$rows[@ % #]",
        "$rows.roll(@, 0)[0]",
        "$rows[:: @ % 3 + 1].sum(0)",
    ),
    *("F.pad($rows, (0, 0, @ % 4, 0)).mean(0)", "$rows.new_ones(@ % 7 + 1).sum() + $rows[0]"),
)


def _size_arithmetic(scope: Scope) -> str:
    chooser, is_guarded = scope.chooser, scope.program.has_tag("compile")
    text = "#"
    for _ in range(chooser.between(1, 2)):
        form = chooser.pick(_GUARDED if is_guarded and chooser.chance(0.6) else _SYMBOLIC)
        text = form.replace("@", f"({text})")
    use = chooser.pick(_INDEXING_USES if is_guarded and chooser.chance(0.4) else _USES)
    lines = f"$length = {{$rows.size(0)|$rows.shape[0]|$rows.numel() // 3}}\n$amount = {text}\n$y = {use}"
    body = lines.replace("@", "$amount").replace("#", "$length")
    return joined("#inputs\n$rows = torch.randn($size, 3)", body, "{$y = $y.sum() + $op($x)|$y = $plain($y)}")


family(
    "size-arithmetic",
    0.08,
    "Integer and float arithmetic on a size that every call changes, used as a number and as an index.",
    _size_arithmetic,
    only="compile export",
    never=_STATIC_RUNTIMES,
    nests=False,
)

# The second input's shape, and a tensor whose first dimension alone varies.
_RELATIONS = (
    (
        "$size, 3",
        "{$rows * $other|torch.cat([$rows, $other])|$rows.t() @ $other"
        "|($rows @ $other.t()).softmax(-1) @ $other}",
    ),
    (
        "$size + 1, 3",
        "{$rows + $other[1:]|$other[:-1] * $rows|$other.diff(dim=0) - $rows"
        "|F.pad($rows, (0, 0, 1, 0)) * $other}",
    ),
    (
        "2 * $size, 3",
        "{$other[::2] + $rows|torch.cat([$rows, $rows]) * $other|$rows.repeat(2, 1) - $other}",
    ),
    ("2 * $size, 3", "{$other.view(-1, 2, 3).sum(1) * $rows|$other.view($rows.size(0), 6)[:, :3] + $rows}"),
    ("3 * $size", "{$other.view_as($rows) + $rows|($rows.flatten() * $other).view(-1, 3)}"),
    ("$size, $size", "{$other @ $rows|$other.tril() @ $rows|$other.diagonal()[:, None] * $rows}"),
    ("40, 3", "{$other[: $rows.size(0)] + $rows|$other[torch.arange($rows.size(0))] * $rows}"),
)


def _related(scope: Scope) -> str:
    shape, value = scope.chooser.pick(_RELATIONS)
    inputs = f"#inputs\n$rows = torch.randn($size, 3)\n$other = torch.randn({shape})"
    ending = "$y = {$plain($joint).sum(0)|$joint.cumsum(0).mean(0)|$joint.amax() + $op($x)}"
    return joined(inputs, f"$joint = {value}", ending)


family(
    "related-sizes",
    0.05,
    "Inputs whose sizes change together: equal, one more, a multiple or a square.",
    _related,
    only="compile export",
    never=_STATIC_RUNTIMES,
    nests=False,
)
family(
    "data-dependent-sizes",
    0.04,
    "Sizes from item, nonzero, masks and unique, bounded with torch._check.",
    """
    #inputs
    $count = torch.tensor({2|3}) ?? torch.tensor({4|1}) ?? torch.tensor({0|6})
    $rows = torch.randn(6, 3)
    #forward
    $length = $count.item()
    torch._check($length >= 0)
    torch._check($length <= {6|$rows.size(0)})
    $part = {$rows[:$length]|$rows.narrow(0, 0, $length)|$rows.new_ones($length, 3)
        |torch.arange($length) * 0.5}
    $y = $plain($part).sum() + {$op($x)|$x * $length}
    """,
    """
    $flat = $op($x).flatten()
    $kept = {$flat[$flat > 0]|$flat.masked_select($flat < 0.5)|$flat[($flat > 0).nonzero()[:, 0]]
        |$flat[torch.where($flat > 0)]}
    torch._check($kept.size(0) <= $flat.size(0))
    $y = $x + {$plain($kept).sum()|$kept.size(0)|torch.cat([$kept, $flat]).amax()
        |$kept.new_ones($kept.size(0) + 1).sum()}
    """,
    """
    #inputs
    $lengths = torch.tensor([2, 4]) ?? torch.tensor([3, 3]) ?? torch.tensor([5, 1])
    $rows = torch.randn(6, 3)
    #forward
    $first, $second = $lengths.tolist()
    torch._check($first >= 1)
    torch._check($second >= 1)
    torch._check($first + $second == 6)
    $y = {$rows.split([$first, $second])[{0|1}]|$rows[:2].repeat_interleave($lengths, 0)
        |$lengths.unique()}.sum() + $op($x)
    """,
    only="compile export",
    never=_STATIC_RUNTIMES,
    nests=False,
)

# The operands are dense and need no gradient, and a body returns new tensors and closes over none that
# is carried, as these operators demand.
_START = "$start = $op($x).detach().clone(memory_format=torch.contiguous_format)"
_LOOPS = {
    "while-loop": """
    $other = $start.clone()
    def $body(i, t):
        return i + 1, $plain(t) {|+ i|* $other|- $other.mean()}
    $steps, $y = torch.while_loop(lambda i, t: {i < 3|i < 0
        |(i < 4) & (t.sum() < 5)}, $body, (torch.tensor(0), $start))
    {pass|$y = $y + $steps}
    """,
    "scan": """
    def $body(carry, row):
        return $plain(carry) {+|*|-} row, {carry * 2|row - carry|$plain(row)}
    $last, $y = torch._higher_order_ops.scan($body, torch.{zeros|ones}_like($start[0]), $start{|
        |, reverse=True})
    {pass|$y = $y + $last}
    """,
    "map": """
    def $body(row, other):
        return $plain(row) {+ other|* other.sum()|- row.mean()}
    $y = torch._higher_order_ops.map($body, $start, $start.{sum|amax}(0))
    """,
}


def _loop(name: str, scope: Scope) -> None:
    x = operands.operand(scope, "f", (1, 4))
    require(x.value.numel() and len(x.value) <= 8)
    body = names.plain(scope.program, scope.program.taken, "body")
    scope.journal.append(scope.program.unbroken, body)
    snippets.write(scope, joined(_START, _LOOPS[name].replace("$body", body)), x)


for _name, _summary in (
    ("while-loop", "torch.while_loop, with a counter and with a test of values."),
    ("scan", "scan over the rows of a tensor, forwards and in reverse."),
    ("map", "map over the rows of a tensor."),
):
    feature(_name, 0.035, _summary, weight=3, only="compile export", never=_STATIC_RUNTIMES)(
        functools.partial(_loop, _name)
    )
