"""The nn layers that passes rewrite, and those that ModuleInfo lacks. opinfo.py reads the others.

A template's form builds the layer, and its `call` uses it.
"""

from __future__ import annotations

from torchtrip.generators.catalogue.op_template import MAX_RANK, OpTemplate, op
from torchtrip.generators.catalogue.operator_table import MAX_POOL


def layer(
    form: str,
    ranks: int | tuple[int, int] = (0, MAX_RANK),
    call: str = "$layer($x)",
    *,
    takes: str = "f",
    weight: float = 1,
    never: str = "",
) -> OpTemplate:
    return op(form, takes, ranks, weight=weight, never=never, call=call)


def _spatial(form: str, *, weight: float = 1, never: str = "") -> list[OpTemplate]:
    """The 1-d, 2-d and 3-d versions. Passes rewrite the 2-d one most."""
    return [
        layer(form.replace("#", "1"), 3, weight=weight, never=never),
        layer(form.replace("#", "2"), 4, weight=weight * 2, never=never),
        layer(form.replace("#", "3"), 5, weight=weight / 2, never=never),
    ]


_SOME = (1, 5)
_BIAS = "{||, bias=False}"
_CHANNELS = "{$C, $n, $kernel|$C, $n, $kernel|$C, $multiple, $kernel, groups=$groups}"
_POOL = "{2|3|1}{|, stride={1|2}}{||, padding=1}{||, ceil_mode=True}"
_RECURRENT = "($L, $n{|, num_layers=2}{|, batch_first=True}{||, bidirectional=True}" + _BIAS + ")"
_PAIR = "$layer($x, $same)"

LINEAR = [layer("nn.Linear($L, $n" + _BIAS + ")", _SOME, weight=8)]

CONVOLUTIONS = [
    *_spatial(
        "nn.Conv#d("
        + _CHANNELS
        + '{|, stride=2|, padding={1|2}|, stride=2, padding=1|, padding={"same"|"valid"}'
        '|, padding=1, padding_mode={"reflect"|"replicate"|"circular"}}{|||, dilation=2}' + _BIAS + ")",
        weight=3,
    ),
    *_spatial(
        "nn.ConvTranspose#d(" + _CHANNELS + "{|, stride=2{|, output_padding=1}}{||, padding=1}"
        "{|||, dilation=2}" + _BIAS + ")"
    ),
]

_NORM = (
    "($C{||, eps={0.1|1.0}}{|||, momentum={0.5|None}}{|||, affine=False}{||||, track_running_stats=False})"
)
BATCH_NORMS = [
    layer("nn.BatchNorm1d" + _NORM, (2, 3), weight=2),
    layer("nn.BatchNorm2d" + _NORM, 4, weight=3),
    layer("nn.BatchNorm3d" + _NORM, 5, weight=0.5),
]

NORMS = [
    *_spatial("nn.InstanceNorm#d($C{|, affine=True}{|, track_running_stats=True})", weight=0.5),
    layer("nn.LayerNorm($L{|, eps=0.1}{||, elementwise_affine=False|, bias=False})", _SOME, weight=2),
    layer("nn.GroupNorm($groups, $C{|, affine=False})", (3, 5)),
    layer("nn.RMSNorm([$L]{|, eps=0.1})", _SOME),
]

POOLS = [
    *_spatial("nn.MaxPool#d(" + MAX_POOL + ")"),
    *_spatial("nn.AvgPool#d(" + _POOL + "{||, count_include_pad=False})"),
    layer("nn.AvgPool2d(" + _POOL + ", divisor_override={1|3})", 4, weight=0.5),
    *_spatial("nn.AdaptiveAvgPool#d({1|2|$n})", weight=0.7),
    *_spatial("nn.AdaptiveMaxPool#d({1|2|$n})", weight=0.4, never="portable"),
]

ACTIVATIONS = [
    layer("nn.ReLU()", weight=3),
    layer("nn.Hardtanh({|-2.0, 0.5|0.0, 6.0})"),
    layer("nn.LeakyReLU({|$float})"),
    layer('nn.GELU({|approximate="tanh"})'),
    layer("nn.PReLU({|$C, init=-0.5})", (2, 5)),
    layer("nn.ELU({|0.25})", weight=0.4),
    *(layer(f"nn.{name}()", weight=0.6) for name in ("ReLU6", "Sigmoid", "Tanh", "SiLU", "Hardswish")),
    *(layer(f"nn.{name}()", weight=0.4) for name in ("Hardsigmoid", "Identity")),
    *(layer(f"nn.{name}($dim)", weight=0.5) for name in ("Softmax", "LogSoftmax")),
    # These draw random numbers in training mode, which the policy gives as a tag.
    layer("nn.Dropout({|0.2})", never="training"),
    layer("nn.AlphaDropout()", weight=0.3, never="training"),
    layer("nn.RReLU()", weight=0.3, never="training portable"),
    *_spatial("nn.Dropout#d()", weight=0.2, never="training"),
]

RESHAPES = [
    layer("nn.Flatten({|0|$dim})", (2, 5)),
    layer("nn.Unflatten(-1, ({1, $L|$L, 1}))", (1, 4), weight=0.5),
    layer("nn.PixelShuffle({2|1})", 4, weight=0.5),
    layer("nn.PixelUnshuffle({2|1})", 4, weight=0.5),
    layer("nn.ChannelShuffle($groups)", 4, weight=0.5, never="portable"),
    layer("nn.Unfold($kernel{|, padding=1}{|, stride=2})", 4, weight=0.5),
    layer("nn.Upsample({scale_factor={2.0|1.5|0.5}|size=$n})", (3, 4)),
    layer('nn.Upsample(scale_factor={2.0|1.5}, mode={"bilinear"|"bicubic"}{|, align_corners=True})', 4),
    layer("nn.UpsamplingNearest2d(scale_factor=2.0)", 4, weight=0.3),
    layer("nn.UpsamplingBilinear2d(size=($n, $n2))", 4, weight=0.3),
    *_spatial("nn.ConstantPad#d(1, $float)", weight=0.3),
]

# Most of these take tens of milliseconds to script, hence their low weights.
_BLOCK = "($L, $heads, {4|8}, dropout=0.0{|, batch_first=True}{|, norm_first=True})"
SEQUENCES = [
    layer("nn.Embedding($count, $n{|, padding_idx=0})", (0, 3), "$layer($classes)", takes="i"),
    layer(
        'nn.EmbeddingBag($count, $n, mode={"sum"|"mean"|"max"})',
        2,
        "$layer($classes)",
        takes="i",
        weight=0.4,
        never="portable",
    ),
    layer("nn.LSTM" + _RECURRENT, 3, "$layer($x){[0]|[1][1]}", weight=0.4, never="dynamo"),
    layer("nn.GRU" + _RECURRENT, 3, weight=0.4, never="dynamo"),
    layer("nn.RNN" + _RECURRENT, 3, weight=0.3, never="dynamo"),
    layer("nn.LSTMCell($L, $n" + _BIAS + ")", 2, weight=0.4),
    layer("nn.GRUCell($L, $n" + _BIAS + ")", 2, weight=0.4),
    layer('nn.RNNCell($L, $n{|, nonlinearity="relu"})', 2, weight=0.4),
    layer(
        "nn.MultiheadAttention($L, $heads{|, batch_first=True}{||, add_bias_kv=True}" + _BIAS + ")",
        3,
        "$layer($x, {$x, $x|$same, $same}{|, need_weights=False})[0]",
        weight=0.3,
    ),
    layer("nn.TransformerEncoderLayer" + _BLOCK, 3, weight=0.15),
    layer("nn.TransformerDecoderLayer" + _BLOCK, 3, _PAIR, weight=0.08),
]

PAIRS = [
    layer("nn.CosineSimilarity($dim)", _SOME, _PAIR, weight=0.5),
    layer("nn.PairwiseDistance({|p=1.0})", (1, 2), _PAIR, weight=0.4),
]

LAYERS = LINEAR + CONVOLUTIONS + BATCH_NORMS + NORMS + POOLS + ACTIVATIONS + RESHAPES + SEQUENCES + PAIRS
