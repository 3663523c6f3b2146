"""How a user's own `torch.library` operator is named, and known in a case's source."""

from __future__ import annotations

import re

# The path that every test of such an operator has, and the group that it gets where it names no path.
CHECK, GROUP = "opcheck", "operator"
# The namespaces that come with torch.
TORCHS = ("aten", "prim", "prims", "higher_order", "inductor", "mkl", "mkldnn", "onednn", "quantized")
CALL = re.compile(rf"torch\.ops\.(?!(?:{'|'.join(TORCHS)}|quantized_decomposed)\.)(\w+\.\w+)(?:\.\w+)?")


def is_named_by(name: str) -> bool:
    """As `--only-ops` takes it: MODULE:OPERATOR, or MODULE:OPERATOR=SAMPLES."""
    return ":" in name.replace("::", "")
