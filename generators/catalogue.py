"""The operators written by hand: those that passes rewrite, and those whose options must fit the operand.

The groups are what the swarm turns on and off. The rest of torch arrives through harvest.py.
"""

from __future__ import annotations

from torchtrip.generators.feature import tags
from torchtrip.generators.row import Row, each, row

_KEEP = "{||, keepdim=True}"
_SOME = (1, 5)
_MATRIX = (2, 5)

POINTWISE = [
    row("torch.relu({x})", "if", weight=3),
    *each("neg abs square", "torch.@({x})", "ifc"),
    *each(
        "sigmoid tanh exp sin cos atan erf expm1 log log1p log2 sqrt rsqrt reciprocal", "torch.@({x})", "bif"
    ),
    *each("floor ceil round trunc sign", "torch.@({x})", "if"),
    row("torch.frac({x})", "f"),
    row("torch.round({x}, decimals={1|0|-1|2})", "f", never="portable"),
    row("torch.clamp({x}, {min={low}|max={high}|{low}, {high}|{high}, {low}})", "if", weight=2),
    row("torch.clamp({x}, {min|max}={y})", "if"),
    *each("clamp_min clamp_max", "torch.@({x}, {real})", "if"),
    row("torch.nan_to_num({x}{|, nan={float}}{|, posinf={float2}}{|, neginf={float3}})", "f"),
    row("torch.logit({x}, eps={0.1|1e-6|0.4})", "f"),
    row("torch.pow({x}, {2|3|2.0|0.5|0|1|-1.0|-2.0})", "ifc", weight=2),
    row("torch.pow({2|2.0|0.5|1}, {x})", "f"),
    *each("isnan isinf isfinite logical_not", "torch.@({x})"),
    row("torch.bitwise_not({x})", "bi"),
    *each("relu6 silu mish selu hardswish hardsigmoid softsign logsigmoid tanhshrink", "F.@({x})", "f"),
    row('F.gelu({x}{|, approximate="tanh"})', "f"),
    row("F.leaky_relu({x}{|, {float}})", "f"),
    *each("elu celu", "F.@({x}{|, alpha={0.5|2.0}})", "f"),
    row("F.hardtanh({x}{|, -2.0, 0.5|, 0.0, 6.0})", "f"),
    row("F.softplus({x}{|, beta={2.0|0.5}}{|, threshold={1.0|5.0}})", "f"),
    row("F.threshold({x}, {float}, {float2})", "f"),
    row("F.dropout({x}, {0.5|0.0|1.0}, training=False)", "f"),
    row("torch.clone({x})"),
    row("{x}.detach()", weight=0.5),
    row("{x}.contiguous()"),
]

ARITHMETIC = [
    row("torch.add({x}, {{y}|{y}|{scalar}}{||, alpha={2|-1|0}})", weight=4),
    row("torch.sub({x}, {{y}|{y}|{scalar}}{||, alpha={2|-1|0}})", "ifc", weight=2),
    row("torch.mul({x}, {{y}|{y}|{scalar}})", weight=4),
    row("torch.div({x}, {{y}|{scalar}})", weight=2),
]

BINARY = [
    *ARITHMETIC,
    row('torch.div({x}, {{y}|{real}}, rounding_mode={"floor"|"trunc"})', "if"),
    row("torch.rsub({x}, {{y}|{scalar}}{|, alpha=2})", "ifc", weight=0.5),
    *each("floor_divide remainder fmod", "torch.@({x}, {{y}|{real}})", "if"),
    *each("maximum minimum", "torch.@({x}, {y})", "bif"),
    *each("eq ne lt le gt ge", "torch.@({x}, {{y}|{real}})", "bif"),
    *each("logical_and logical_or logical_xor", "torch.@({x}, {y})"),
    *each("bitwise_and bitwise_or bitwise_xor", "torch.@({x}, {{same}|1|6})", "bi"),
    *each("bitwise_left_shift bitwise_right_shift", "torch.@({x}, {1|0|3})", "i"),
    row("torch.atan2({x}, {y})", "f"),
    row("torch.lerp({x}, {same}, {0.25|1.5|{same2}})", "f"),
    *each("addcmul addcdiv", "torch.@({x}, {same}, {same2}{|, value={real}})", "f"),
    row("torch.where({mask}, {{x}, {y}|{x}, {real}|{real}, {x}})", weight=2),
    row("torch.masked_fill({x}, {mask}, {fill})", weight=2),
]

CASTS = [
    row("{castable}.to({dtype})", name="to", weight=4),
    row("{x}.to({wide}).to(torch.int64)", "b", name="to", weight=0.2, never="portable xla"),
    row("{x}.abs().to({wide}).to(torch.int64)", "i", name="to", weight=0.2, never="portable xla"),
    row("{x}.float()", "bif"),
    row("{tame}.long()", "bif", name="long"),
    row("{tame}.int()", "bif", name="int"),
    row("{x}.bool()", never="script"),
    row("{x}.type_as({floats})", "bif"),
    row("torch.view_as_real({x})", "c"),
    *each("zeros_like ones_like", "torch.@({x}{|, dtype={dtype}})"),
    row("torch.full_like({x}, {fill})"),
    row("{x}.new_full({sizes}, {fill})"),
    row("torch.full({sizes}, {real}{device})"),
    *each("zeros ones", "torch.@({sizes}{|, dtype={dtype}}{device})"),
    row("torch.arange({{length}|1, {length} + 1|0, {length}, 0.5|{length}, 0, -1}{device})", ranks=_SOME),
    row("torch.linspace({float}, {1|-2.5|10}, {L}{device})", ranks=_SOME),
    row("torch.eye({L}{|, {n}}{device})", ranks=_SOME),
    row("torch.tensor({{real}|[{float}, {float2}]|[{int}]}{device})"),
]

REDUCTIONS = [
    row("torch.sum({x}{|, {dims}" + _KEEP + "}{|||, dtype={fdtype}})", "bif", weight=3),
    row("torch.mean({x}{|, {dims}" + _KEEP + "}{|||, dtype={fdtype}})", "f", weight=2),
    row("torch.prod({x}{|, {dim}" + _KEEP + "})"),
    *each("amax amin logsumexp", "torch.@({x}, {dims}" + _KEEP + ")", "bif"),
    *each("max min any all", "torch.@({x}{|, {dim}" + _KEEP + "})", "bif"),
    *each("argmax argmin", "torch.@({x}{|, {dim}" + _KEEP + "})", "if"),
    *each("var std var_mean", "torch.@({x}, {dims}{|, unbiased=False|, correction={0|2}}" + _KEEP + ")", "f"),
    row("torch.linalg.vector_norm({x}, {2|1|0|3|float('inf')}, {dims}" + _KEEP + ")", "fc"),
    row("torch.cumsum({x}, {dim}{||, dtype={fdtype}})", "bif", weight=2),
    row("torch.cumprod({x}, {dim})", never="portable"),
    *each("softmax log_softmax", "torch.@({x}, {dim}{||, dtype={fdtype}})", "f"),
    row("F.normalize({x}{|, p=1.0}, dim={dim})", "f"),
    row("torch.sort({x}, dim={dim}, stable=True{|, descending=True})", "if", never="portable"),
    row("torch.topk({x}, {k}, {dim}{|, largest=False})[0]", "if"),
    row("torch.count_nonzero({x}{|, {dim}})", never="portable"),
]

SHAPES = [
    row("torch.reshape({x}, {shape})", weight=2),
    row("{x}.view({shape})", weight=2),
    row("torch.flatten({x}{|, {dim}|, 0, {dim}})"),
    row("torch.unsqueeze({x}, {0|-1|{dim}})"),
    row("torch.squeeze({x}{|, {dim}})"),
    row("torch.transpose({x}, {dim}, {dim2})", weight=2),
    row("torch.permute({x}, {permutation})", ranks=_MATRIX),
    row("torch.movedim({x}, {dim}, {dim2})", ranks=_SOME),
    row("torch.t({x})", ranks=(0, 2)),
    row("{x}.mT", ranks=_MATRIX),
    row("{x}.expand({expansion})", ranks=(0, 4)),
    row("{x}.repeat({repeats})", ranks=(0, 4)),
    row("torch.repeat_interleave({x}, {2|1|3}{|, dim={dim}})"),
    row("torch.flip({x}, {dims})"),
    row("torch.roll({x}, {1|-1|2|7}{|, {dim}})"),
    row("torch.cat([{x}, {{same}|{x}|{same}, {same2}|{alike}}], {dim})", ranks=_SOME, weight=3),
    row("torch.stack([{x}, {{same}|{x}|{same}, {same2}|{alike}}]{|, {dim}})", ranks=(0, 4), weight=2),
    row("torch.chunk({x}, {2|3|1}, {dim})", ranks=_SOME),
    row("torch.split({x}, {k}, {dim})", ranks=_SOME),
    row("torch.unbind({x}, {dim})", ranks=_SOME),
    row("torch.narrow({x}, {dim}, {0|-{k}}, {k})", ranks=_SOME),
    row("torch.select({x}, {dim}, {at})", ranks=_SOME),
    row("torch.diagonal({x}, {0|1|-1}, {dim}, {dim2})", ranks=_MATRIX),
    row("{x}.unfold({dim}, {k}, {1|2})", ranks=(0, 4)),
    *each("tril triu", "torch.@({x}{|, 1|, -1})", ranks=_MATRIX),
    row("torch.as_strided({x}, {window})", ranks=_SOME, never="foreign"),
    row("torch.as_strided_copy({x}, {window})", ranks=_SOME, never="foreign"),
    row("F.pad({x}, [{1|0|2|-1}, {1|0|2}]{|, value={float}})", "f", _SOME),
    row('F.pad({x}, [{1|0|2}, {1|0}], mode={"reflect"|"replicate"|"circular"})', "f", (2, 3)),
]

# Only the rows that accumulate are given duplicate indices: for the others the winner is unspecified.
INDEXING = [
    row("torch.index_select({x}, {dim}, {index})", ranks=_SOME),
    row("torch.gather({x}, {dim}, {positions})", ranks=_SOME),
    row("torch.take_along_dim({x}, {positions}, {dim})", ranks=_SOME),
    row("torch.scatter({x}, {dim}, {one_position}, {{same}|{fill}})", ranks=_SOME),
    row("torch.scatter_add({x}, {dim}, {positions}, {same})", ranks=_SOME),
    row(
        'torch.scatter_reduce({x}, {dim}, {positions}, {same}, {"sum"|"prod"|"amax"|"amin"|"mean"}'
        "{|, include_self=False})",
        "if",
        _SOME,
        never="executorch",
    ),
    row("torch.index_add({x}, {dim}, {index}, {slices}{|, alpha=2})", "if", _SOME),
    row("torch.index_copy({x}, {dim}, {distinct}, {slices})", ranks=_SOME),
    row("torch.index_fill({x}, {dim}, {index}, {fill})", ranks=_SOME),
    row("torch.index_put({x}, [{rows}], {element}, accumulate=True)", "if", _SOME),
    row("torch.select_scatter({x}, {same}.select({dim}, 0), {dim}, {at})", ranks=_SOME),
    row("torch.masked_select({x}, {mask})", never="static portable", weight=0.5),
    row("torch.nonzero({x})", never="static portable", weight=0.5),
    row("F.one_hot({classes}, {{count}|num_classes={count}|num_classes={count}})", "i", (0, 3), weight=1),
    row("F.embedding({classes}, {table}{|, padding_idx=0})", "i", (0, 3)),
    row("torch.bucketize({x}, {boundaries}{|, right=True}{|, out_int32=True})", "if", never="portable"),
    row("torch.searchsorted({boundaries}, {x}{|, right=True})", "if", _SOME, never="portable"),
]

LINEAR = [
    row("torch.matmul({x}, {{new:L,n}|{new:L}|{same}.transpose(-1, -2)})", "ifc", _SOME, weight=3),
    row("torch.mm({x}, {new:L,n})", "ifc", 2),
    row("torch.bmm({x}, {same}.transpose(1, 2))", "ifc", 3),
    row("torch.addmm({{new:n}|{new:1,n}}, {x}, {new:L,n}{|, beta={0|0.5|2}}{|, alpha={2|0.5|0}})", "f", 2),
    row("torch.baddbmm({new:n}, {x}, {new:N,L,n}{|, beta={0|0.5}}{|, alpha=2})", "f", 3),
    row("F.linear({x}, {new:n,L}{|, {new:n}})", "f", _SOME, weight=2),
    row('torch.einsum({"...i,...i->..."|"...i,...j->...ij"|"i...,i...->i"}, {x}, {same})', "f", (1, 3)),
    row("torch.outer({x}, {new:n})", ranks=1),
    row("torch.linalg.cholesky({definite}{|, upper=True})", "f", 2, never="portable", weight=0.2),
    row("torch.linalg.inv({definite})", "f", 2, never="portable", weight=0.2),
    row("torch.linalg.solve({definite}, {x})", "f", 2, never="portable", weight=0.2),
]

_POOL = "{2|3|1}{|, stride={1|2}}{||, padding=1}{|, ceil_mode=True}"
# Never both padded and dilated: a window can then miss the input, and eager's backward writes out of bounds.
MAX_POOL = "{2|3|1}{|, stride={1|2}}{|, padding=1|, dilation=2}{|, ceil_mode=True}"
NETWORK = [
    row("F.conv1d({x}, {new:n,C,kernel}{|, {new:n}}{|, stride=2}{|, padding={1|2}}{||, dilation=2})", "f", 3),
    row(
        'F.conv2d({x}, {new:n,C,kernel,kernel2}{|, {new:n}}{|, stride=2|, padding=1|, padding="same"})',
        "f",
        4,
    ),
    row("F.conv_transpose2d({x}, {new:C,n,kernel,kernel}{|, stride=2{|, output_padding=1}})", "f", 4),
    row("F.max_pool1d({x}, " + MAX_POOL + ")", "f", (2, 3)),
    row("F.max_pool2d({x}, " + MAX_POOL + ")", "f", (3, 4)),
    row("F.avg_pool1d({x}, " + _POOL + "{|, count_include_pad=False})", "f", (2, 3)),
    row(
        "F.avg_pool2d({x}, " + _POOL + "{|, count_include_pad=False}{||, divisor_override={1|3}})",
        "f",
        (3, 4),
    ),
    row("F.adaptive_avg_pool2d({x}, {1|2|[{n}, {n2}]})", "f", (3, 4)),
    row(
        "F.interpolate({x}, {size=[{n}, {n2}]|scale_factor={2.0|0.5|1.5}}"
        '{|, mode="nearest-exact"|, mode={"bilinear"|"bicubic"}{|, align_corners=True|, antialias=True}})',
        "f",
        4,
    ),
    row("F.layer_norm({x}, [{L}]{|, {new:L}|, {new:L}, {new2:L}}{|, eps=0.1})", "f", _SOME),
    row("F.group_norm({x}, {groups}{|, {new:C}, {new2:C}})", "f", (3, 5)),
    row("F.batch_norm({x}, {new:C}, {positive:C}{|, {new2:C}, {new3:C}}{|, eps=0.1})", "f", _MATRIX),
    row("F.glu({x}, {dim})", "f", _SOME),
    row(
        "F.scaled_dot_product_attention({x}, {same}, {same2}{|, is_causal=True}{|, scale={0.5|2.0}})",
        "f",
        (3, 4),
    ),
    *each("mse_loss l1_loss smooth_l1_loss", 'F.@({x}, {same}{|, reduction={"sum"|"none"}})', "f"),
    row(
        'F.cross_entropy({x}, {labels}{|, weight={positive:L}}{|, ignore_index=0}{|, reduction="none"}'
        "{|, label_smoothing=0.1})",
        "f",
        2,
    ),
]

# Each group's share of the operator calls.
GROUPS: dict[str, tuple[float, list[Row]]] = {
    "pointwise": (3, POINTWISE),
    "binary": (3, BINARY),
    "casts": (1.2, CASTS),
    "reductions": (2, REDUCTIONS),
    "shapes": (2.5, SHAPES),
    "indexing": (1.2, INDEXING),
    "linear": (0.8, LINEAR),
    "network": (1, NETWORK),
}

# Operators that have no form but the in-place one.
IN_PLACE_ONLY = [
    row("{x}.zero_()", name="zero"),
    row("torch.zero_({x})", name="zero"),
    row("{x}.fill_({{fill}|{element}})", name="fill"),
    row("{x}.copy_({{same}|{element}})", name="copy"),
    row("{x}.fill_diagonal_({fill})", ranks=2, name="fill_diagonal", weight=0.3, never="portable"),
]

# The old ONNX exporter gains no operators. It lacks these, and most of the harvested ones.
NOT_IN_LEGACY_ONNX = tags(
    "addcdiv as_strided_copy bitwise_left_shift bitwise_right_shift bitwise_xor expm1 frac scatter_reduce "
    "select_scatter smooth_l1_loss take_along_dim trunc view_as_real SmoothL1Loss HuberLoss SoftMarginLoss"
)

# The names under which subscripts count as operators.
SYNTAX = ("getitem", "setitem")
