"""The operators written by hand: those that passes rewrite, and those whose options must fit the operand.

The groups are what the swarm turns on and off. The rest of torch arrives through opinfo.py.
"""

from __future__ import annotations

import dataclasses

from torchtrip.generators.base.feature import tags
from torchtrip.generators.catalogue.op_template import OpTemplate, each, op

_KEEP = "{||, keepdim=True}"
_SOME = (1, 5)
_MATRIX = (2, 5)

POINTWISE = [
    op("torch.relu($x)", "if", weight=3),
    *each("neg abs square", "torch.@($x)", "ifc"),
    *each(
        "sigmoid tanh exp sin cos atan erf expm1 log log1p log2 sqrt rsqrt reciprocal", "torch.@($x)", "bif"
    ),
    *each("floor ceil round trunc sign", "torch.@($x)", "if"),
    op("torch.frac($x)", "f"),
    op("torch.round($x, decimals={1|0|-1|2})", "f", never="few-operators"),
    op("torch.clamp($x, {min=$low|max=$high|$low, $high|$high, $low})", "if", weight=2),
    op("torch.clamp($x, {min|max}=$y)", "if"),
    *each("clamp_min clamp_max", "torch.@($x, $real)", "if"),
    op("torch.nan_to_num($x{|, nan=$float}{|, posinf=$float2}{|, neginf=$float3})", "f"),
    op("torch.logit($x, eps={0.1|1e-6|0.4})", "f"),
    op("torch.pow($x, {2|3|2.0|0.5|0|1|-1.0|-2.0})", "ifc", weight=2),
    op("torch.pow({2|2.0|0.5|1}, $x)", "f"),
    *each("isnan isinf isfinite logical_not", "torch.@($x)"),
    op("torch.bitwise_not($x)", "bi"),
    *each("relu6 silu mish selu hardswish hardsigmoid softsign logsigmoid tanhshrink", "F.@($x)", "f"),
    op('F.gelu($x{|, approximate="tanh"})', "f"),
    op("F.leaky_relu($x{|, $float})", "f"),
    *each("elu celu", "F.@($x{|, alpha={0.5|2.0}})", "f"),
    op("F.hardtanh($x{|, -2.0, 0.5|, 0.0, 6.0})", "f"),
    op("F.softplus($x{|, beta={2.0|0.5}}{|, threshold={1.0|5.0}})", "f"),
    op("F.threshold($x, $float, $float2)", "f"),
    op("F.dropout($x, {0.5|0.0|1.0}, training=False)", "f"),
    op("torch.clone($x)"),
    op("$x.detach()", weight=0.5),
    op("$x.contiguous()"),
]

ARITHMETIC = [
    op("torch.add($x, {$y|$y|$scalar}{||, alpha={2|-1|0}})", weight=4),
    op("torch.sub($x, {$y|$y|$scalar}{||, alpha={2|-1|0}})", "ifc", weight=2),
    op("torch.mul($x, {$y|$y|$scalar})", weight=4),
    op("torch.div($x, {$y|$scalar})", weight=2),
]

BINARY = [
    *ARITHMETIC,
    op('torch.div($x, {$y|$real}, rounding_mode={"floor"|"trunc"})', "if"),
    op("torch.rsub($x, {$y|$scalar}{|, alpha=2})", "ifc", weight=0.5),
    *each("floor_divide remainder fmod", "torch.@($x, {$y|$real})", "if"),
    *each("maximum minimum", "torch.@($x, $y)", "bif"),
    *each("eq ne lt le gt ge", "torch.@($x, {$y|$real})", "bif"),
    *each("logical_and logical_or logical_xor", "torch.@($x, $y)"),
    *each("bitwise_and bitwise_or bitwise_xor", "torch.@($x, {$same|1|6})", "bi"),
    *each("bitwise_left_shift bitwise_right_shift", "torch.@($x, {1|0|3})", "i"),
    op("torch.atan2($x, $y)", "f"),
    op("torch.lerp($x, $same, {0.25|1.5|$same2})", "f"),
    *each("addcmul addcdiv", "torch.@($x, $same, $same2{|, value=$real})", "f"),
    op("torch.where($mask, {$x, $y|$x, $real|$real, $x})", weight=2),
    op("torch.masked_fill($x, $mask, $fill)", weight=2),
]

CASTS = [
    op("$castable.to($dtype)", name="to", weight=4),
    op("$x.to($wide).to(torch.int64)", "b", name="to", weight=0.2, never="portable lazy"),
    op("$x.abs().to($wide).to(torch.int64)", "i", name="to", weight=0.2, never="portable lazy"),
    op("$x.float()", "bif"),
    op("$tame.long()", "bif", name="long"),
    op("$tame.int()", "bif", name="int"),
    op("$x.bool()", never="script"),
    op("$x.type_as($floats)", "bif"),
    op("torch.view_as_real($x)", "c"),
    *each("zeros_like ones_like", "torch.@($x{|, dtype=$dtype})"),
    op("torch.full_like($x, $fill)"),
    op("$x.new_full($sizes, $fill)"),
    op("torch.full($sizes, $real$device)"),
    *each("zeros ones", "torch.@($sizes{|, dtype=$dtype}$device)"),
    op("torch.arange({$length|1, $length + 1|0, $length, 0.5|$length, 0, -1}$device)", ranks=_SOME),
    op("torch.linspace($float, {1|-2.5|10}, $L$device)", ranks=_SOME),
    op("torch.eye($L{|, $n}$device)", ranks=_SOME),
    op("torch.tensor({$real|[$float, $float2]|[$int]}$device)"),
]

REDUCTIONS = [
    op("torch.sum($x{|, $dims" + _KEEP + "}{|||, dtype=$fdtype})", "bif", weight=3),
    op("torch.mean($x{|, $dims" + _KEEP + "}{|||, dtype=$fdtype})", "f", weight=2),
    op("torch.prod($x{|, $dim" + _KEEP + "})"),
    *each("amax amin logsumexp", "torch.@($x, $dims" + _KEEP + ")", "bif"),
    *each("max min any all", "torch.@($x{|, $dim" + _KEEP + "})", "bif"),
    *each("argmax argmin", "torch.@($x{|, $dim" + _KEEP + "})", "if"),
    *each("var std var_mean", "torch.@($x, $dims{|, unbiased=False|, correction={0|2}}" + _KEEP + ")", "f"),
    op("torch.linalg.vector_norm($x, {2|1|0|3|float('inf')}, $dims" + _KEEP + ")", "fc"),
    op("torch.cumsum($x, $dim{||, dtype=$fdtype})", "bif", weight=2),
    op("torch.cumprod($x, $dim)", never="portable"),
    *each("softmax log_softmax", "torch.@($x, $dim{||, dtype=$fdtype})", "f"),
    op("F.normalize($x{|, p=1.0}, dim=$dim)", "f"),
    op("torch.sort($x, dim=$dim, stable=True{|, descending=True})", "if", never="few-operators"),
    op("torch.topk($x, $k, $dim{|, largest=False})[0]", "if"),
    op("torch.count_nonzero($x{|, $dim})"),
]

SHAPES = [
    op("torch.reshape($x, $shape)", weight=2),
    op("$x.view($shape)", weight=2),
    op("torch.flatten($x{|, $dim|, 0, $dim})"),
    op("torch.unsqueeze($x, {0|-1|$dim})"),
    op("torch.squeeze($x{|, $dim})"),
    op("torch.transpose($x, $dim, $dim2)", weight=2),
    op("torch.permute($x, $permutation)", ranks=_MATRIX),
    op("torch.movedim($x, $dim, $dim2)", ranks=_SOME),
    op("torch.t($x)", ranks=(0, 2)),
    op("$x.mT", ranks=_MATRIX),
    op("$x.expand($expansion)", ranks=(0, 4)),
    op("$x.repeat($repeats)", ranks=(0, 4)),
    op("torch.repeat_interleave($x, {2|1|3}{|, dim=$dim})"),
    op("torch.flip($x, $dims)"),
    op("torch.roll($x, {1|-1|2|7}{|, $dim})"),
    op("torch.cat([$x, {$same|$x|$same, $same2|$alike}], $dim)", ranks=_SOME, weight=3),
    op("torch.stack([$x, {$same|$x|$same, $same2|$alike}]{|, $dim})", ranks=(0, 4), weight=2),
    op("torch.chunk($x, {2|3|1}, $dim)", ranks=_SOME),
    op("torch.split($x, $k, $dim)", ranks=_SOME),
    op("torch.unbind($x, $dim)", ranks=_SOME),
    op("torch.narrow($x, $dim, {0|-$k}, $k)", ranks=_SOME),
    op("torch.select($x, $dim, $at)", ranks=_SOME),
    op("torch.diagonal($x, {0|1|-1}, $dim, $dim2)", ranks=_MATRIX),
    op("$x.unfold($dim, $k, {1|2})", ranks=(0, 4)),
    *each("tril triu", "torch.@($x{|, 1|, -1})", ranks=_MATRIX),
    op("torch.as_strided($x, $window)", ranks=_SOME, never="foreign"),
    op("torch.as_strided_copy($x, $window)", ranks=_SOME, never="foreign"),
    op("F.pad($x, [{1|0|2|-1}, {1|0|2}]{|, value=$float})", "f", _SOME),
    op('F.pad($x, [{1|0|2}, {1|0}], mode={"reflect"|"replicate"|"circular"})', "f", (2, 3)),
]

# Only the templates that accumulate are given duplicate indices: for the others the winner is unspecified.
INDEXING = [
    op("torch.index_select($x, $dim, $index)", ranks=_SOME),
    op("torch.gather($x, $dim, $positions)", ranks=_SOME),
    op("torch.take_along_dim($x, $positions, $dim)", ranks=_SOME),
    op("torch.scatter($x, $dim, $one_position, {$same|$fill})", ranks=_SOME),
    op("torch.scatter_add($x, $dim, $positions, $same)", ranks=_SOME),
    op(
        'torch.scatter_reduce($x, $dim, $positions, $same, {"sum"|"prod"|"amax"|"amin"|"mean"}'
        "{|, include_self=False})",
        "if",
        _SOME,
    ),
    op("torch.index_add($x, $dim, $index, $slices{|, alpha=2})", "if", _SOME),
    op("torch.index_copy($x, $dim, $distinct, $slices)", ranks=_SOME),
    op("torch.index_fill($x, $dim, $index, $fill)", ranks=_SOME),
    op("torch.index_put($x, [$rows], $element, accumulate=True)", "if", _SOME),
    op("torch.select_scatter($x, $same.select($dim, 0), $dim, $at)", ranks=_SOME),
    op("torch.slice_scatter($x, $same[..., 1::2], -1, 1, None, 2)", ranks=_SOME),
    op("torch.masked_select($x, $mask)", never="static portable", weight=0.5),
    op("torch.nonzero($x)", never="static portable", weight=0.5),
    op("F.one_hot($classes, {$count|num_classes=$count|num_classes=$count})", "i", (0, 3), weight=1),
    op("F.embedding($classes, $table{|, padding_idx=0})", "i", (0, 3)),
    op("torch.bucketize($x, $boundaries{|, right=True}{|, out_int32=True})", "if", never="portable"),
    op("torch.searchsorted($boundaries, $x{|, right=True})", "if", _SOME, never="portable"),
]

LINEAR = [
    op("torch.matmul($x, {${new:L,n}|${new:L}|$same.transpose(-1, -2)})", "ifc", _SOME, weight=3),
    op("torch.mm($x, ${new:L,n})", "ifc", 2),
    op("torch.bmm($x, $same.transpose(1, 2))", "ifc", 3),
    op("torch.addmm({${new:n}|${new:1,n}}, $x, ${new:L,n}{|, beta={0|0.5|2}}{|, alpha={2|0.5|0}})", "f", 2),
    op("torch.baddbmm(${new:n}, $x, ${new:N,L,n}{|, beta={0|0.5}}{|, alpha=2})", "f", 3),
    op("F.linear($x, ${new:n,L}{|, ${new:n}})", "f", _SOME, weight=2),
    op('torch.einsum({"...i,...i->..."|"...i,...j->...ij"|"i...,i...->i"}, $x, $same)', "f", (1, 3)),
    op("torch.outer($x, ${new:n})", ranks=1),
    op("torch.linalg.cholesky($definite{|, upper=True})", "f", 2, never="portable", weight=0.2),
    op("torch.linalg.inv($definite)", "f", 2, never="portable", weight=0.2),
    op("torch.linalg.solve($definite, $x)", "f", 2, never="portable", weight=0.2),
]

_POOL = "{2|3|1}{|, stride={1|2}}{||, padding=1}{|, ceil_mode=True}"
# Never both padded and dilated: a window can then miss the input, and eager's backward writes out of bounds.
MAX_POOL = "{2|3|1}{|, stride={1|2}}{|, padding=1|, dilation=2}{|, ceil_mode=True}"
NETWORK = [
    op("F.conv1d($x, ${new:n,C,kernel}{|, ${new:n}}{|, stride=2}{|, padding={1|2}}{||, dilation=2})", "f", 3),
    op(
        'F.conv2d($x, ${new:n,C,kernel,kernel2}{|, ${new:n}}{|, stride=2|, padding=1|, padding="same"})',
        "f",
        4,
    ),
    op("F.conv_transpose2d($x, ${new:C,n,kernel,kernel}{|, stride=2{|, output_padding=1}})", "f", 4),
    op("F.max_pool1d($x, " + MAX_POOL + ")", "f", (2, 3)),
    op("F.max_pool2d($x, " + MAX_POOL + ")", "f", (3, 4)),
    op("F.avg_pool1d($x, " + _POOL + "{|, count_include_pad=False})", "f", (2, 3)),
    op(
        "F.avg_pool2d($x, " + _POOL + "{|, count_include_pad=False}{||, divisor_override={1|3}})",
        "f",
        (3, 4),
    ),
    op("F.adaptive_avg_pool2d($x, {1|2|[$n, $n2]})", "f", (3, 4)),
    op(
        "F.interpolate($x, {size=[$n, $n2]|scale_factor={2.0|0.5|1.5}}"
        '{|, mode="nearest-exact"|, mode={"bilinear"|"bicubic"}{|, align_corners=True|, antialias=True}})',
        "f",
        4,
    ),
    op("F.layer_norm($x, [$L]{|, ${new:L}|, ${new:L}, ${new2:L}}{|, eps=0.1})", "f", _SOME),
    op("F.group_norm($x, $groups{|, ${new:C}, ${new2:C}})", "f", (3, 5)),
    op("F.batch_norm($x, ${new:C}, ${positive:C}{|, ${new2:C}, ${new3:C}}{|, eps=0.1})", "f", _MATRIX),
    op("F.instance_norm($x{|, weight=${new:C}, bias=${new2:C}}{|, eps=0.1})", "f", (3, 4)),
    op("F.glu($x, $dim)", "f", _SOME),
    op(
        "F.scaled_dot_product_attention($x, $same, $same2{|, is_causal=True}{|, scale={0.5|2.0}})",
        "f",
        (3, 4),
    ),
    op(
        "F.scaled_dot_product_attention($x, $same, $same2, attn_mask={${bools:R,R}|${new:R,R}|${bools:1,R}})",
        "f",
        4,
    ),
    op("F.rms_norm($x, [$L]{|, ${new:L}}{|, eps=0.1})", "f", _SOME, never="jit"),
    *each("mse_loss l1_loss smooth_l1_loss", 'F.@($x, $same{|, reduction={"sum"|"none"}})', "f"),
    op(
        'F.cross_entropy($x, $labels{|, weight=${positive:L}}{|, ignore_index=0}{|, reduction="none"}'
        "{|, label_smoothing=0.1})",
        "f",
        2,
    ),
]

FOREACH = [
    *each(
        "_foreach_add _foreach_sub _foreach_mul _foreach_maximum",
        "torch.@([$x, $same], [$same2, $x])",
        "f",
    ),
    *each("_foreach_div _foreach_minimum", "torch.@([$x, $same], {2.0|[0.5, -3.0]})", "f"),
    *each(
        "_foreach_neg _foreach_abs _foreach_exp _foreach_sigmoid _foreach_sign",
        "torch.@([$x, $alike])",
        "f",
    ),
    *each("_foreach_addcmul _foreach_addcdiv", "torch.@([$x], [$same], [$same2], value={0.5|-2})", "f"),
    op("torch._foreach_lerp([$x], [$same], {0.25|[$same2]})", "f"),
    op("torch._foreach_norm([$x, $same]{|, 1})", "f"),
]

# Each group's share of the operator calls.
GROUPS: dict[str, tuple[float, list[OpTemplate]]] = {
    "pointwise": (3, POINTWISE),
    "binary": (3, BINARY),
    "casts": (1.2, CASTS),
    "reductions": (2, REDUCTIONS),
    "shapes": (2.5, SHAPES),
    "indexing": (1.2, INDEXING),
    "linear": (0.8, LINEAR),
    "network": (1, NETWORK),
    "foreach": (0.2, [dataclasses.replace(t, never=t.never | tags("jit portable lazy")) for t in FOREACH]),
}

# Operators that have no form but the in-place one.
IN_PLACE_ONLY = [
    op("$x.zero_()", name="zero"),
    op("torch.zero_($x)", name="zero"),
    op("$x.fill_({$fill|$element})", name="fill"),
    op("$x.copy_({$same|$element})", name="copy"),
    op("$x.fill_diagonal_($fill)", ranks=2, name="fill_diagonal", weight=0.3, never="portable"),
]

# The names under which subscripts count as operators.
SYNTAX = ("getitem", "setitem")
