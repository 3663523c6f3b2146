"""flex_attention, whose scores and mask are functions that the compiler puts into its kernel."""

from __future__ import annotations

from torchtrip.generators.emit.snippets import family

# On the CPU it has no backward.
family(
    "flex-attention",
    0.015,
    "flex_attention with functions for the scores and the mask, captured tensors and grouped keys.",
    """
    #inputs
    $query = torch.randn(2, 4, {1?8|17|33}, {2?16|8})
    $key = torch.randn(2, {3?4|2}, {4?8|19|130}, {2?16|8})
    #init
    self.register_buffer("$slopes", torch.randn(4))
    #forward
    def $score(score, batch, head, row, column):
        return {score + (row - column) * 0.1|score + self.$slopes[head] * (column - row) / 8
            |torch.tanh(score / 2) * 2|$plain(score) + batch|torch.where(row >= column, score, -float("inf"))}
    $mask = {None|flex.create_block_mask(lambda batch, head, row, column: {row >= column|row > column
        |(row - column).abs() < 3
        |column < 4 + batch + head}, 2, 4, $query.size(2), $key.size(2), device="cpu")}
    $y = flex.flex_attention($query, $key, $key.cos(), $score, $mask{|, scale=0.5}{3?|, enable_gqa=True})
    """,
    only="compile",
    never="codegen=triton device=cuda",
    nests=False,
)
