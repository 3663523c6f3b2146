"""What the passes of compilers, exporters and runtimes look for, where mined/patterns cannot read them.

In each choice the first alternatives match the pass. The others are near misses, which it must leave alone.
"""

from __future__ import annotations

from torchtrip.generators.catalogue.pattern import pattern

_MATRIX = (2, 4)
_USE = "{$_ * 2|$_ + $x|$_.relu()|$_.sin()}"
_ACTIVATION = (
    "{$_.relu()|F.relu6($_)|F.hardtanh($_, -0.5, 1.0)|$_.clamp(min={0|0.5})|F.leaky_relu($_, 0.2)"
    '|F.hardswish($_)|F.gelu($_)|F.gelu($_, approximate="tanh")|F.silu($_)'
    "|$_.sigmoid()|$_.tanh()|F.elu($_{|, 0.5})}"
)

IDENTITIES = [
    pattern("$x {* 1|* 1.0|/ 1|+ 0|- 0|+ 0.0|** 1|* -1|* 0|// 1}", _USE, takes="bif", ranks=(0, 4), weight=3),
    pattern("{0 + $x|1 * $x|0 - $x|1 / $x|1.0 * $x|$x - $x}", _USE, takes="if"),
    # A constant that is close to the neutral one still counts, where the operand is as small.
    pattern(
        "$x * {1e-8|1e-4}", "$_ {+|-} {0.0|1e-9|1e-12|1e-6}", "{$_ * 1e8|$_.abs().log()|$_.abs().rsqrt()}"
    ),
    pattern("$x.relu()", "$_ + {1e-12|1e-9|1e-6}", "{$_.log()|$x / $_|$_.rsqrt()}"),
    pattern(
        "torch.{zeros|ones}({$sizes|[]|[1]|[2] + $sizes}{|, dtype=$dtype}$device)",
        "{$x + $_|$x * $_|$x - $_|$_ - $x|torch.add($x, $_, alpha=2)}",
        takes="if",
        weight=2,
    ),
    pattern(
        "{$x.clone()|$x[:]|$x[..., 0:$L]|$x[..., :1000]|$x[..., 1:]|$x[..., ::2]|$x.expand($sizes)"
        "|$x.view($sizes)|F.pad($x, [{0, 0|1, -1|-1, 1}])|torch.cat([$x])|$x.repeat([1] * $x.dim())"
        "|$x.roll({0|$L|1}, -1)|$x.to($x.dtype)}",
        "$_ * 2",
        takes="if",
        weight=2,
    ),
    pattern("$x.{floor|ceil|round|trunc}()", "$_ / 2", takes="if"),
    pattern("$x.to($dtype)", "$_.to({$x.dtype|$fdtype})", _USE, takes="bi"),
    pattern("$x.transpose($dim, $dim2)", "{|$_.relu()}", "$_.transpose($dim2, {$dim|$dim3})", ranks=_MATRIX),
    pattern("$x.reshape($shape)", "{|$_.t()|$_.relu()}", "$_.reshape({$sizes|$shape2})", "$_ + 1"),
    pattern(
        "$x.unsqueeze($dim)", "$_.{unsqueeze({0|1|-1})|squeeze($dim)|squeeze()|flatten({0|1})}", "$_ * 2"
    ),
    pattern("$x[..., {1:|:-1|::2|1::2}]", "$_[..., {1:|:-1|::2|-2:|:100}]", "$_ + 1"),
    pattern("$x.flip($dims)", "$_.flip({$dims|$dims2})", "$_ + $x"),
    pattern("$x[..., :1]", "$_.expand($sizes)", "$_ {+|*|-} {${new:1}|${new:L}|$x}"),
    pattern("torch.full($sizes, {2|0.5|-1.5|0}$device)", "$_.to($dtype)", "$x {+|*} $_"),
    pattern("torch.arange($length$device)", "$_ {* 2|// 2|% 3|- 2|/ 2|* 0.5}", "$x {+|*|>} $_", takes="if"),
    pattern("torch.arange($length$device)", "{|$_.flip(0)|$_ // 2|$_ - 1}", "$x[..., $_]", "$_ * 2"),
]

_BOUND = "{0.0|0.5|-0.5|1.0|6.0|-1.0}"
_CLAMP = (
    "{@.relu()|@.clamp(#, #)|@.clamp(min=#)|@.clamp(max=#)|F.hardtanh(@, -0.5, 0.5)|F.relu6(@)"
    "|torch.maximum(@, ${new:})|torch.minimum(@, ${new2:})|torch.{maximum|minimum}(@, {${new:1}"
    "|${new:1,1}|${new:L}})}"
).replace("#", _BOUND)
ACTIVATIONS = [
    pattern(
        _CLAMP.replace("@", "$x"), _CLAMP.replace("@", "$_"), "{|" + _CLAMP.replace("@", "$_") + "}", weight=4
    ),
    pattern(
        "$x {+|-|*|/} {${new:L}|$same|2.0}", _ACTIVATION, "{|" + _CLAMP.replace("@", "$_") + "}", weight=2
    ),
    pattern("torch.{add|sub}($x, $like, alpha={1|2|-0.5})", _ACTIVATION),
    pattern("$x + {3|3|2.9}", "$_.clamp(0, {6|6|5})", "{$x|$x|$same} * $_", "$_ / {6|6|6.1}"),
    pattern(
        "$x / {1.4142135623730951|1.4142|1.5}", "$_.erf()", "$_ + 1", "{$x|$x|$same} * $_", "$_ * {0.5|0.51}"
    ),
    pattern(
        "$x ** {3|3|2}",
        "$x + {0.044715|0.044715|0.05} * $_",
        "torch.tanh({0.7978845608028654|0.8} * $_)",
        "0.5 * $x * (1 + $_)",
    ),
    pattern("$x * {1.702|1.0|-2.0}", "$_.sigmoid()", "{$x|$x|$same} * $_"),
    pattern(
        "$x {*|/} {2.0|0.125|-1.0|-0.5|${new:}|${new:1}|${new:L}}", "$_.{softmax|log_softmax}($dim)", weight=2
    ),
    pattern(
        "$x.amax($dim, keepdim=True)",
        "($x - $_).exp()",
        "$_.sum({$dim|$dim|$dim2}, keepdim=True)",
        "{$2 / $_|$_.log() + $1}",
    ),
    pattern("$x {>|>=|<} {0|0|0.5}", "torch.where($_, $x, $x * {0.1|0|${new:L}})"),
    pattern("torch.logical_not($x > 0)", "torch.where($_, $x, $same)"),
]

_EPSILON = "{1e-5|1e-6|0.1}"
NORMS = [
    pattern(
        "$x.mean($axis, keepdim=True)",
        "{$x - $_|$x - $_|$_ - $x}",
        "{$_ ** 2|$_ * $_|$_.pow(2.0)|$_.abs()}",
        "$_.mean({$axis|$axis|$dim}, keepdim=True)",
        "{$2 / torch.sqrt($_ + @)|$2 * torch.rsqrt($_ + @)|$2 / ($_.sqrt() + 0.1)}".replace("@", _EPSILON),
        "{$_ * ${new:L}|$_ * ${new:1}|}",
        "{$_ + ${new2:L}|}",
        ranks=_MATRIX,
        weight=3,
        axis="{-1|-1|$dim|[-2, -1]}",
    ),
    pattern(
        "$x{|.float()}.pow({2|2|4})",
        "$_.mean({-1|-1|$dim}, keepdim=True)",
        f"torch.rsqrt($_ + {_EPSILON})",
        "$x * $_",
        "{${new:L} * $_.to($x.dtype)|$_ * (1 + ${new:L})|}",
        weight=3,
    ),
    pattern(
        "$x + $like",
        "{|$_ + ${new:L}}",
        "F.layer_norm($_, [$L], ${new2:L}{, ${new3:L}|})",
        "{|$_ + $1}",
        weight=2,
    ),
    pattern("$x.var($dim, keepdim=True)", "$x.{std|var}({$dim|$dim2}{|, correction=0}, keepdim=True)"),
    pattern(
        "$x.{sum|amax|mean}($dim, keepdim=True)", "$x - $_", "$_.{sum|amin|mean}({$dim|$dim2})", weight=2
    ),
    pattern("$x.mean({[2, 3]|[-1, -2]|[1, 2]|[3]}{, keepdim=True|})", "$_ * 2", ranks=4),
    pattern(
        "$x.reshape($x.size(0), $groups, -1)",
        "F.instance_norm($_)",
        "$_.reshape($sizes)",
        "$_ * $channels",
        ranks=4,
    ),
]

_PARTS = "$x.{split($k, $dim)|chunk({2|3}, $dim)|tensor_split({2|3|[1]}, $dim)}"
_ALONG = "{$dim|$dim|$dim|$dim2}"
SPLITS = [
    pattern(
        _PARTS,
        "torch.cat({$_|$_|$_[::-1]|$_[1:]|$_[:-1]|[$_[0], $_[0]]|[*$_, $x]}, " + _ALONG + ")",
        weight=3,
    ),
    pattern(_PARTS, "$1[0].{relu|tanh|sigmoid}()", "$1[-1].{relu|tanh|neg}()", "torch.cat([$2, $3], $dim)"),
    pattern("$x[..., {:$half|:$half|1:$half}]", "$x[..., {$half:|$half:|$half:-1|-$half:}]"),
    pattern("torch.cat([$x, $like], $dim)", "torch.cat([$_, $x], " + _ALONG + ")", "{|$_.relu()}"),
    pattern("torch.cat([$x, $like, $x, $same, $like{|, $x|, $x, $same}], $dim)"),
    pattern("torch.cat([$x, $x[..., :0]{|, $like}], -1)", "$_ * 2"),
    pattern("$x.sin()", "$x.sum($dim, keepdim=True)", "torch.cat([$1, $2{|, $1}], $dim)", "{|$_ + 1}"),
]

_BIAS = "{${new:n}|${new:n}|${new:1,n}|${new:1}|${new:}|${new:2,1,n}|1.5}"
PRODUCTS = [
    pattern(
        "{$x @ ${new:L,n}|$x.mm(${new:n,L}.t())}",
        "{$_ + @|@ + $_|$_ - @|torch.add($_, @, alpha=2)}".replace("@", _BIAS),
        "{|" + _ACTIVATION + "}",
        ranks=2,
        weight=3,
    ),
    pattern(
        "torch.addmm(${new:n}, $x, ${new:L,n}{|, beta={0|0.5}}{|, alpha={2|0}})",
        _ACTIVATION,
        ranks=2,
        weight=2,
    ),
    pattern(
        "F.linear($x, ${new:n,L}{|, ${new:n}})",
        "{$_ + ${new2:n}|$_ * ${new2:n}|$_ * 0.5|$_ / 4|}",
        _ACTIVATION,
        weight=2,
    ),
    pattern(
        "$x {*|/} {0.5|4|${new:}|${new:L}}", "$_ @ ${new:L,n}", "{|$_ {*|/} {2.0|${new:1}}}", ranks=_MATRIX
    ),
    pattern("$x.transpose({-1, -2|-1, -2|0, 1})", "{$x @ $_|$_ @ $x|$_ @ $like}", ranks=_MATRIX),
    pattern(
        "$x.reshape(-1, $L)",
        "$_ @ ${new:L,n}",
        "{|$_ + ${new:n}}",
        "$_.reshape($x.size({0|0|1}), -1, $n)",
        ranks=3,
    ),
    pattern("torch.bmm($x[{:1|:1|:2}], $like[{:1|:1|:2}].transpose(1, 2))", "{|$_ + 1}", ranks=3),
    pattern("$x[{:1|:, :1}]", "$_ @ $_.t()", ranks=2),
    pattern(
        "${linear:L,n}($x)",
        "${linear2:L,n}($x)",
        "{|${linear3:L,n}($x)}",
        "{$1 * $_|torch.cat([$1, $_], -1)}",
    ),
    pattern('torch.einsum({"bij,bkj->bik"|"bij,bij->bi"|"bij,bik->bjk"|"bij,bkl->bil"}, $x, $like)', ranks=3),
]

_CONVOLUTION = 'F.conv2d($_, ${new:n,C,kernel,kernel}{|, ${new:n}}{|, padding=1|, stride=2|, padding="same"})'
_PAD = (
    "F.pad($x, [{1, 1, 1, 1|0, 1, 2, 0|1, 1|1, 0, -1, 1|0, 0, 0, 0, 0, 0, 1, 0}]"
    '{||, value={1.0|-0.5}|, mode={"reflect"|"replicate"}})'
)
CONVOLUTIONS = [
    pattern(_PAD, _CONVOLUTION, ranks=4, weight=2),
    pattern(
        _PAD, "F.{max|avg}_pool2d($_, {2|3}{|, stride=1}{|, padding=1}{|, ceil_mode=True})", ranks=4, weight=2
    ),
    pattern("$x * {${new:}|$channels|2.0}", "$_ + {${new2:}|$channels2|0.5}", _CONVOLUTION, ranks=4),
    pattern(
        _CONVOLUTION.replace("$_", "$x"),
        "{F.batch_norm($_, ${new2:n}, ${positive:n}{|, ${new3:n}, ${new4:n}}{|, eps=0.1})"
        "|$_ * ${new:n,1,1}|}",
        "{|$_ + ${new2:n,1,1}|$_ + $1}",
        _ACTIVATION,
        ranks=4,
        weight=2,
    ),
    pattern(
        "F.conv2d($x, ${new:C,C,3,3}, {torch.zeros($C$device)|${new:C}}, padding=1)",
        "$_ + $x",
        "$_.relu()",
        ranks=4,
    ),
    pattern(
        "F.conv2d($x, ${new:C,1,3,3}, padding=1, groups=$C)",
        _ACTIVATION,
        "F.conv2d($_, ${new:n,C,1,1})",
        ranks=4,
    ),
    # A delegate may keep images channels-last, and then has to convert around whatever names a dimension.
    pattern(
        _CONVOLUTION.replace("$_", "$x"),
        "{$_.permute(0, 2, 3, 1)|$_.flatten({1|2})|$_.softmax({1|-1})|$_[:, :1]|$_[..., 1:]"
        "|$_.mean([2, 3], keepdim=True)"
        "|torch.cat([$_, $_], {1|-1|0})|F.pad($_, [1, 0])|F.prelu($_, ${new2:n})|$_.amax(1)|$_.unsqueeze(1)"
        '|F.interpolate($_, scale_factor={2.0|1.5}, mode="bilinear"{|, align_corners=True})}',
        "{|$_ + 1|$_.relu()}",
        ranks=4,
        weight=3,
    ),
    pattern("F.conv1d($x, ${new:n,C,kernel}{|, ${new:n}}{|, padding=1}{|, stride=2})", _ACTIVATION, ranks=3),
]

_FRESH = "{$x * 2|$x.clone()|$x + 1}"
_SCATTER = (
    "{@.index_put([$rows], $element)|@.index_fill($dim, $index, $fill)"
    "|@.index_add($dim, $index, $slices)"
    "|@.scatter($dim, $one_position, $fill)|@.index_copy($dim, $distinct, $slices)"
    "|@.select_scatter($like.select($dim, 0), $dim, $at)|@.slice_scatter($like[1:], 0, 1)"
    "|@.slice_scatter($like, $dim)|@.masked_fill($mask, $fill)}"
)
_UPDATE = "{add_(1)|mul_(2)|zero_()|neg_()|clamp_(min=0)}"
_VIEW = "{[0]|[1:]|[..., ::2]|[..., -1]|.transpose(0, -1)[0]|.flatten()[1:]|.diagonal()|.unsqueeze(0)}"
# A compiler turns writes into copies and then back, and must keep apart what eager keeps apart.
VIEW_WRITES = [
    pattern(_FRESH, "$1! $1" + _VIEW + "." + _UPDATE, "$_ + $x", "$1! $1" + _VIEW + "." + _UPDATE, weight=2),
    pattern(
        _SCATTER.replace("@", "$x"),
        "$x! $x.copy_($_)",
        "{|$1! $1." + _UPDATE + "|$x! $x.add_(1)}",
        "$1 * 2",
        weight=2,
    ),
    pattern(_FRESH, _SCATTER.replace("@", "$_"), "$1! $1" + _VIEW + "." + _UPDATE, "$1 + $2", weight=2),
    pattern(_SCATTER.replace("@", "$x"), _SCATTER.replace("@", "$_"), "{$_ - $1|$_ + $x|}"),
    pattern("$x.clone()", "$x! $x." + _UPDATE, "$1 {+|-} $x"),
    pattern("$x.{flip($dims)|roll(1, $dim)|cumsum($dim)}", "$x! $x.{copy_|add_|mul_}($_)", weight=2),
    pattern(_FRESH, "$1! $1[1:] {=|+=} $1[:-1]{.clone()| * 2}", "{|$1! $1[0] = $fill}"),
    pattern(_FRESH, "$1! $1[{:|...|0:1000|:, :}] = {$like|$fill|${new:L}}", "$_ + $x"),
    pattern("torch.zeros_like($x)", "$1! $1[..., ::2] = $x[..., ::2]", "$1! $1[..., 1::2] = -$x[..., 1::2]"),
    pattern(_FRESH, "torch.arange($x.size(0)$device)", "$1! $1[$2{|.flip(0)}] {=|+=} $like"),
    pattern("$x {* 1|+ 0|/ 1|** 1}", "$1! $1." + _UPDATE, "$1 + $x"),
    # These give the operand itself, so a write to the result is one to the operand.
    pattern(
        _FRESH,
        "{$_.contiguous()|$_.to($_.dtype)|$_.view_as($_)|F.dropout($_, {0.0|0.5, training=False})"
        "|$_.expand_as($_)|$_.detach()}",
        "$2! $2." + _UPDATE,
        "$1 + 1",
        weight=2,
    ),
    pattern(_FRESH, "$_.chunk(2, $dim)", "$1! $2[{0|-1}]." + _UPDATE, "torch.cat($2[::-1], $dim)"),
]

_OTHERS = "{[$like, $like2]|2.0|[0.5, 2.0]|[$2, $1]|[$1, $1]|[$x, $x]}"
_ITEM = "{$_ * 2|$_.cos()|$_ * 2|$_.cos()|$_|$x}"
FOREACH = [
    # One after another, as in an optimizer. What lies between them is fused into either.
    pattern(
        "torch._foreach_{mul|add}([$x, $like], {[$like, $x]|[$x, $like]|2.0})",
        "$_[0] {+|*} $_[1]",
        "torch._foreach_{mul|add|sub}([@, @], [@, @])".replace("@", _ITEM),
        "$3[0] + 1",
        "$3[1] * 2",
        weight=3,
    ),
    pattern(
        "torch._foreach_{add|sub|mul|maximum|minimum}([$x, $like], {[$like, $x]|2.0|[0.5, 2.0]})",
        "$_[0] + $_[1]",
    ),
    pattern("torch._foreach_{neg|abs|exp|sigmoid|sign|norm}([$x, ${new:n}])", "$1[0] * 2", "$1[1] + 1"),
    pattern(
        _FRESH,
        "$x.cos()",
        "$1! torch._foreach_{add|sub|mul}_([$1, $2], " + _OTHERS + ")",
        "$1 - $2",
        weight=3,
    ),
    pattern(_FRESH, "$x.cos()", "$1! torch._foreach_lerp_([$1, $2], [{$x|$2}, {$like|$1}], 0.5)", "$1 - $2"),
    pattern(
        _FRESH,
        "$x.cos()",
        "$1! torch._foreach_{add|mul|sub}_([$1, $2], [$1.{flip($dims)|roll(1, $dim)|sum()}, $2.mean()])",
        "$1 - $2",
    ),
    pattern(
        "$x.sin()",
        "$x! torch._foreach_{add|mul}_([$x, $1], [{$1|$x.flip($dims)|$like}, $like])",
        "$1 * 2",
    ),
    # An optimizer's step.
    pattern(
        _FRESH,
        "$1! torch._foreach_lerp_([$1], [$like], {0.1|0.9})",
        "$1! torch._foreach_{addcmul|addcdiv}_([$1], [$like], [$like.abs() + 0.5], {value=-0.1|[0.5]})",
    ),
]
