"""`decompose`: run_decompositions()."""

from __future__ import annotations

from torchtrip.oracles.stages.export import family
from torchtrip.oracles.types.stage import Rule

OVERLAPPING_WRITE = Rule(
    "decompose-overlapping-write",
    "functionalization bans writes to an unfold whose step is less than its size, and says so",
    r"While executing unfold, functionalization encountered a tensor being mutated that has internal overlap",
)
STRIDED_VIEW_CHAIN = Rule(
    "decompose-as-strided-chain",
    "functionalization bans a write through an as_strided of another view, and says so",
    r"encountered a mutation on a view chain of length \d+, where view \d+ was an as_strided\(\) call",
)


STAGE = family.stage(
    "decompose",
    code="model = model.run_decompositions()",
    rules=(OVERLAPPING_WRITE, STRIDED_VIEW_CHAIN),
    loses=family.DECOMPOSED,
    retraces=True,
    groups={"default": "export+decompose", "export-all": "export+decompose"},
)
