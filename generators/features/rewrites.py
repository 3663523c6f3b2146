"""What the passes of the maintained compilers look for, and the blocks that today's models are made of."""

from __future__ import annotations

from torchtrip.generators.base.feature import feature
from torchtrip.generators.catalogue import block_table, pattern_table
from torchtrip.generators.emit import patterns
from torchtrip.generators.program.scope import Scope


@feature("identities", 0.07, weight=4, never="jit")
def identity(scope: Scope) -> None:
    """Operators that do nothing or undo each other, such as x * 1, and those that nearly do."""
    patterns.write_one_of(scope, pattern_table.IDENTITIES)


@feature("activation-patterns", 0.05, weight=4, never="jit")
def activation(scope: Scope) -> None:
    """Clamps in a row, scaled softmaxes, and activations written out, with near misses."""
    patterns.write_one_of(scope, pattern_table.ACTIVATIONS)


@feature("norm-patterns", 0.04, weight=4, never="jit")
def norm(scope: Scope) -> None:
    """Layer and RMS norms written out, and reductions that share an operand, with near misses."""
    patterns.write_one_of(scope, pattern_table.NORMS)


@feature("split-cat", 0.05, weight=4, never="jit")
def split_and_cat(scope: Scope) -> None:
    """Splits that are joined again and joins that are split, whole, in part or in another order."""
    patterns.write_one_of(scope, pattern_table.SPLITS)


@feature("matmul-patterns", 0.05, weight=4, never="jit")
def product(scope: Scope) -> None:
    """Products of matrices with the biases, scales, transposes and activations that get folded in."""
    patterns.write_one_of(scope, pattern_table.PRODUCTS)


@feature("conv-patterns", 0.04, weight=4, never="jit")
def convolution(scope: Scope) -> None:
    """Convolutions and pools with the pads, scales and changes of layout that get folded in."""
    patterns.write_one_of(scope, pattern_table.CONVOLUTIONS)


@feature("scatter-patterns", 0.08, weight=4, never="jit")
def scatter(scope: Scope) -> None:
    """Scatters, copies and writes through views, which compilers make functional and then in place again."""
    patterns.write_one_of(scope, pattern_table.VIEW_WRITES)


@feature("foreach", 0.035, weight=4, never="jit portable lazy")
def foreach(scope: Scope) -> None:
    """The _foreach operators of optimizers, also where a list reads what it writes."""
    patterns.write_one_of(scope, pattern_table.FOREACH)


@feature("masked-attention", 0.05, weight=4, never="jit")
def attention(scope: Scope) -> None:
    """Attention over heads, fused or written out, with masks, padding and grouped keys."""
    patterns.write_one_of(scope, block_table.ATTENTION)


@feature("transformer-blocks", 0.05, weight=4, never="jit")
def transformer_block(scope: Scope) -> None:
    """Rotary embeddings, KV caches, gated MLPs, self-attention and routing to experts."""
    patterns.write_one_of(scope, block_table.BLOCKS)
