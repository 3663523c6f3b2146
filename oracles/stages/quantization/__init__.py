"""Quantization of exported programs, with torchao."""

from torchtrip.oracles.types.backend import Backend, Component, Form, Profile

BACKEND = Backend(
    modules=("quantize",),
    components={
        ("quantize",): Component("pt2e quantization", "pytorch/ao", Form(), reference="the quantized model")
    },
    profiles={
        "quantize": Profile(
            favour=("activation-patterns", "matmul-patterns", "conv-patterns"),
            always="Linear",
            ends_sweep=True,
        )
    },
    order=4,
)
