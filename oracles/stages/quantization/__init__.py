"""Quantization of exported programs, with torchao."""

from torchtrip.oracles.types.backend import Backend, Component, Form, Package, Profile

_PROFILE = Profile(
    favour=("fusions", "activation-patterns", "matmul-patterns", "conv-patterns"),
    always="Linear",
    ends_sweep=True,
)

BACKEND = Backend(
    modules=("quantize",),
    components={
        ("quantize",): Component("pt2e quantization", "pytorch/ao", Form(), reference="the quantized model"),
        ("prepare",): Component("prepare_pt2e", "pytorch/ao", Form()),
    },
    profiles={"quantize": _PROFILE, "prepare": _PROFILE},
    covers={"quantize": (Package("pt2e quantization", ("torchao/quantization/pt2e",)),)},
    order=4,
)
