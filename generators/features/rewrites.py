"""What the passes of the maintained compilers look for, and the blocks that today's models are made of."""

from __future__ import annotations

from torchtrip.generators.catalogue import block_table, pattern_table
from torchtrip.generators.emit.patterns import family

# TorchScript's passes look for other things: see motifs.py.
family(
    "identities",
    0.07,
    "Operators that do nothing or undo each other, such as x * 1, and those that nearly do.",
    pattern_table.IDENTITIES,
)
family(
    "activation-patterns",
    0.05,
    "Clamps in a row, scaled softmaxes, and activations written out, with near misses.",
    pattern_table.ACTIVATIONS,
)
family(
    "norm-patterns",
    0.04,
    "Layer and RMS norms written out, and reductions that share an operand, with near misses.",
    pattern_table.NORMS,
)
family(
    "split-cat",
    0.05,
    "Splits that are joined again, whole, in part or in another order, and joins of joins.",
    pattern_table.SPLITS,
)
family(
    "matmul-patterns",
    0.05,
    "Products of matrices with the biases, scales, transposes and activations that get folded in.",
    pattern_table.PRODUCTS,
)
family(
    "conv-patterns",
    0.04,
    "Convolutions and pools with the pads, scales and changes of layout that get folded in.",
    pattern_table.CONVOLUTIONS,
)
family(
    "scatter-patterns",
    0.08,
    "Scatters, copies and writes through views, which compilers make functional and then in place again.",
    pattern_table.VIEW_WRITES,
)
family(
    "foreach",
    0.035,
    "The _foreach operators of optimizers, also where a list reads what it writes.",
    pattern_table.FOREACH,
    never="jit portable lazy",
)
family(
    "masked-attention",
    0.05,
    "Attention over heads, fused or written out, with masks, padding and grouped keys.",
    block_table.ATTENTION,
)
family(
    "transformer-blocks",
    0.05,
    "Rotary embeddings, KV caches, gated MLPs, self-attention and routing to experts.",
    block_table.BLOCKS,
)
