"""torch_xla."""

from torchtrip.oracles.types.backend import Backend, Component, Form, Profile

_XLA = Component(
    "XLA", "pytorch/xla", Form("🐛 Bug", "To Reproduce", versions="Environment"), is_maintained=False
)

BACKEND = Backend(
    modules=("xla", "xla_stock", "audits"),
    components={(stage,): _XLA for stage in ("xla", "xla-stock", "no-fallback", "no-recompile")},
    profiles={"xla": Profile(favour=("integers", "bools", "bfloat16", "zero-dim"))},
    typical_paths=("xla",),
    order=2,
)
