"""Which backend a path ends in. Free of torch, so the controlling process can import it."""

from __future__ import annotations

import functools
import re

from torchtrip.oracles.types.paths import names

# The backends with kernels, translations or decompositions of their own, the slowest first.
_SWEPT = (
    *("aoti", "inductor", "xnnpack", "executorch", "onnx"),
    *("decompose", "aot_eager_decomp_partition", "aot_eager"),
)
# After these, most operators are refused or change their meaning.
_NOT_SWEPT_AFTER = frozenset({"quantize", "convert"})


def backend(path: str) -> str:
    """Its last stage, or the backend that `compile` is given."""
    last = names(path)[-1]
    if last != "compile":
        return last
    chosen = re.search(r":backend=([^:+]+)", path)
    return chosen[1] if chosen else "inductor"


@functools.lru_cache(maxsize=256)
def swept(paths: tuple[str, ...]) -> str:
    """The backend whose sweep the cases for these paths carry on, or the empty string.

    Each such backend's cases are to be numbered on their own, since the sweep walks by the numbers.
    """
    backends = {backend(path) for path in paths if _NOT_SWEPT_AFTER.isdisjoint(names(path))}
    return next((name for name in _SWEPT if name in backends), "")
