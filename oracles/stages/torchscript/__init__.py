"""TorchScript, its optimizers and the lite interpreter."""

from torchtrip.oracles.types.backend import Backend, Component, Profile, SavedFormat

_NAMES = {
    "trace": "torch.jit.trace",
    "script": "torch.jit.script",
    "freeze": "torch.jit.freeze",
    "save": "torch.jit.save and load",
    "optimize": "optimize_for_inference",
    "mobile": "optimize_for_mobile",
    "nnc": "NNC fuser",
    "onednn": "oneDNN fuser",
    "lite": "Lite interpreter",
    "flatbuffer": "Lite interpreter (flatbuffer)",
    "backport": "Lite interpreter (backport)",
}

BACKEND = Backend(
    modules=("trace", "script", "freezing", "save", "fusers", "lite"),
    components={(stage,): Component(name, is_maintained=False) for stage, name in _NAMES.items()},
    profiles={
        "trace": Profile(properties=(("keywords",), ("keywords", "var-kwargs"))),
        "script": Profile(properties=(("in-place",),)),
        "freeze": Profile(properties=(("interface-forks",),)),
        "lite": Profile(properties=(("shared-modules",), ("nested-errors",))),
    },
    typical_paths=("script+save", "script+freeze", "script+mobile+lite", "trace+save", "trace+freeze"),
    saved_formats={"saved:torchscript": SavedFormat((".pt", ".pth")), "saved:lite": SavedFormat((".ptl",))},
    order=1,
)
