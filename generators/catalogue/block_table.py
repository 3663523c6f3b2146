"""Attention and the other blocks of a transformer, as today's models write them."""

from __future__ import annotations

from torchtrip.generators.catalogue.pattern import Pattern, pattern

# No size is a multiple of 5, which stands for a batch that later calls change.
_SIZES = {"H": "{2|4|1}", "T": "{4|3|7|8|1|17}", "E": "{8|4|16|6}"}
_LOWEST = '{float("-inf")|-1e9|torch.finfo($x.dtype).min}'
_CAUSAL = "torch.ones($T, $T, dtype=torch.bool$device).tril({|1})"
_SCALE = "{/ $E ** 0.5|* $E ** -0.5|/ 2.0|* -0.5|/ ${positive:}|* ${new:T}}"
_MASK = (
    "{${bools:T,T}|${bools:1,1,1,T}|${bools:T,1}|${bools:H,T,T}|${new:T,T}|${new:1,H,1,T}|" + _CAUSAL + "}"
)
_SOFTMAX = "{$_.softmax(-1)|$_.softmax(-1)|$_.float().softmax(-1).type_as($x)|$_.softmax(-2)}"
_FUSED = "F.scaled_dot_product_attention"


def _heads(*steps: str, weight: float = 1, never: str = "", **let: str) -> Pattern:
    """On a tensor of batch, heads, positions and features."""
    return pattern(*steps, takes="f", ranks=4, shape="H,T,E", weight=weight, never=never, **_SIZES, **let)


def _tokens(*steps: str, weight: float = 1, never: str = "", **let: str) -> Pattern:
    """On a tensor of batch, positions and features. Heads have 4 or 8 features."""
    sizes = {"T": _SIZES["T"], "E": "{4|8}", "D": "{16|8|32}", "W": "{16|24|33}"}
    return pattern(*steps, takes="f", ranks=3, shape="T,D", weight=weight, never=never, **sizes, **let)


ATTENTION = [
    _heads(
        "$x @ $like.transpose(-2, -1)",
        "{$_ @|$_ @|}".replace("@", _SCALE),
        "{|$_ + ${new:T,T}|$_ + ${new:1,1,1,T}|$_.masked_fill(${bools:T,T}, @)|$_.masked_fill(~#, @)"
        "|torch.where(#, $_, @)|$_.tanh() * 30}".replace("@", _LOWEST).replace("#", _CAUSAL),
        _SOFTMAX,
        "{||F.dropout($_, {0.0|0.1, training=False})}",
        "$_ @ {$like2|$like2|$like}",
        weight=4,
    ),
    # Heads and positions change places first. Any other permutation is a near miss.
    pattern(
        "$x.permute($order)",
        "$like.permute($order)",
        "{$1|($1 / 2.0)} @ $2.transpose(-2, -1)",
        "$_ {/ 2.0|* 0.25|/ $E ** 0.5}",
        "{|$_ + ${new:T,T}|$_.masked_fill((${new:1,T} > 0).view(1, 1, 1, -1).expand_as($_), "
        + _LOWEST
        + ")}",
        _SOFTMAX,
        "$_ @ $like2.permute($order)",
        shape="T,H,E",
        weight=3,
        T="{4|3|8}",
        H="{2|$T}",
        E="{8|$T}",
        order="{0, 2, 1, 3|0, 2, 1, 3|0, 1, 2, 3|0, 3, 1, 2|2, 0, 1, 3}",
    ),
    _tokens("torch.bmm($x, $like.transpose(1, 2))", _SOFTMAX, "torch.bmm($_, $like2)"),
    _heads(_FUSED + "($x, $like, $like2, attn_mask=" + _MASK + "{||, scale={0.5|1.0}})", weight=4),
    # Keys of another length, shared by groups of heads, and values of another width.
    _heads(
        "${new:1,G,S,E}.expand($x.size(0), -1, -1, -1)",
        "${new2:1,G,S,V}.expand($x.size(0), -1, -1, -1)",
        _FUSED + "($x, $1, $2{|, is_causal=True|, attn_mask=${bools:T,S}}, enable_gqa=True)",
        weight=2,
        never="traced",
        G="{1|2|$H}",
        S="{6|2|9}",
        V="{$E|$E|4}",
    ),
    _heads(
        "$like[:, :1, None].expand(-1, -1, $H, -1, -1)",
        "$_.reshape(-1, $H, $T, $E)",
        _FUSED + "($x, $_, $_{|, is_causal=True})",
    ),
    # Padding, from the length of each sequence.
    _heads(
        "torch.arange($T$device) < ${ints:0,4,1,1,1,1}",
        _FUSED + "($x, $like, $like2, attn_mask={$_|$_ & " + _CAUSAL + "|$_ & $_.transpose(-1, -2)})",
        weight=2,
    ),
]

_ANGLES = "torch.outer(torch.arange($T$device).float(), 100.0 ** -(torch.arange(0, $E, 2$device) / $E))"
BLOCKS = [
    # Rotary embeddings: by halves, interleaved, and as complex numbers.
    _heads(
        _ANGLES,
        "torch.cat([$_, $_], -1)",
        "torch.cat([{-|-|}$x[..., $half:], $x[..., :$half]], -1)",
        "$x * $2.cos() + $_ * $2.sin()",
        weight=2,
    ),
    _heads(
        _ANGLES,
        "$x[..., ::2] * $1.cos() - $x[..., 1::2] * $1.sin()",
        "$x[..., ::2] * $1.sin() + $x[..., 1::2] * $1.cos()",
        "torch.stack([$2, $3], -1)",
        "$_.flatten(-2)",
    ),
    _heads(
        _ANGLES,
        "torch.polar(torch.ones_like($_), $_)",
        "torch.view_as_complex($x.float().unflatten(-1, [-1, 2]).contiguous())",
        "torch.view_as_real($_ * $2)",
        "$_.flatten(3)",
        never="few-operators",
    ),
    # Caches of keys and values: one that grows, and one of a fixed size that is written in place.
    _heads(
        "torch.cat([$like, $x[:, :, -1:]], 2)",
        "torch.cat([$like2, $x[:, :, -1:]], 2)",
        _FUSED + "($x[:, :, -1:], $1, $2)",
    ),
    _heads(
        "${cache:1,H,24,E}! ${cache:1,H,24,E}{[:, :, $start:$start + $T] = @"
        "|.index_copy_(2, torch.arange($T$device) + $start, @)"
        "|[:, :, torch.arange($T$device) + $start] = @}".replace("@", "$x[:1].detach()"),
        _FUSED + "($x[:1].detach(), $_, $_{|, attn_mask=${bools:T,24}})",
        weight=2,
        never="stateless",
        start="{0|2|7}",
    ),
    _heads(
        "${cache:1,H,24,E}! ${cache:1,H,24,E}.copy_(${cache:1,H,24,E}.roll(-1, 2))",
        "$1! $1[:, :, -1] = $x[:1, :, 0].detach()",
        "$1.sum(2)",
        never="stateless",
    ),
    # Gated and plain feed-forward layers.
    _tokens(
        "${linear:D,W}($x)",
        'F.{silu($_)|gelu($_)|gelu($_, approximate="tanh")|relu($_).square()}',
        "{$_ * ${linear2:D,W}($x)|}",
        "${linear:W,D}($_)",
        "{$x + $_|}",
        weight=3,
    ),
    _tokens(
        "${linear:D,24}($x)", "$_.chunk(2, -1)", "F.{silu|gelu|sigmoid}($_[0]) * $_[1]", "${linear:12,D}($_)"
    ),
    # Self-attention from one projection, after a norm.
    _tokens(
        "{F.layer_norm($x, [$D])|F.rms_norm($x, [$D], ${new:D}, 1e-6)}",
        "${linear:D,48}($_)",
        "$_.unflatten(-1, [3, -1, $E]).permute(2, 0, 3, 1, 4)",
        _FUSED + "($_[0], $_[1], $_[2]{|, is_causal=True})",
        "$_.transpose(1, 2).flatten(2)",
        "$x + ${linear2:16,D}($_)",
        weight=2,
        never="traced",
    ),
    # Routing to experts.
    _tokens(
        "${linear:D,4}($x)",
        "$_.softmax(-1)",
        "$_.topk(2, -1)",
        "torch.zeros_like($2).scatter(-1, $_[1], $_[0] / $_[0].sum(-1, keepdim=True))",
        'torch.einsum("bte,btd,edw->btw", $_, $x, ${new:4,D,3})',
    ),
    # Embeddings with positions, and a head with its loss.
    _tokens(
        "F.embedding(${ints:0,11,1,T}, ${new:11,D})",
        "$_ + ${new:24,D}[:$T]",
        "F.layer_norm($_ + $x, [$D], ${new:D})",
    ),
    _tokens(
        "${linear:D,11}($x)",
        "F.cross_entropy($_[0].float(), ${ints:0,11,T}{|, ignore_index=0}{|, label_smoothing=0.1})",
    ),
    _tokens(
        "${bools:1,T,1}.to($x.dtype)",
        "($x * $_).sum(1)",
        "$_ / $1.sum(1).clamp(min=1e-9)",
        "F.normalize($_, dim=-1)",
    ),
]
