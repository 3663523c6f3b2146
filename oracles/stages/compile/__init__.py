"""torch.compile and AOTInductor."""

import dataclasses

from torchtrip.oracles.types.backend import (
    AOT_AUTOGRAD,
    COLLECT_ENV,
    DECOMPOSITIONS,
    DYNAMO,
    PYTORCH_FORM,
    REWRITTEN,
    SHAPES,
    Backend,
    Component,
    Package,
    Profile,
    SavedFormat,
    Sweep,
)

_FORM = dataclasses.replace(
    PYTORCH_FORM,
    error="Error logs",
    advice=f'Use the torch.compile form, and the label "topic: fuzzer". {COLLECT_ENV}',
)
_NAMES = {
    ("compile",): "torch.compile",
    ("compile", "dynamo"): "Dynamo",
    ("compile", "aot_autograd"): "AOTAutograd",
    ("compile", "decomposition"): "Inductor's decompositions",
    ("compile", "partitioner"): "AOTAutograd's partitioner",
    ("compile", "inductor"): "Inductor",
    ("compile", "triton interpreter"): "Inductor in Triton's interpreter",
    ("aoti",): "AOTInductor",
}
_KERNELS = (*REWRITTEN, "vector-sizes", "vector-reductions", "long-reductions", "tiles", "reindexing")
_INDUCTOR = Profile(
    favour=(*_KERNELS, "scatter-patterns", "foreach", "shifts", "no-grad"),
    # Each costs another graph, in which Inductor meets the same operators again or can fuse fewer.
    rare=("graph-breaks", "sizes-0-and-1", "new-dtypes", "new-requires-grad"),
    # Dynamo is the same on the cheap backends, so Inductor's time goes to programs that make kernels.
    python=0.3,
    sweep=Sweep(seconds=3, gradients=True, toured=f"{__name__}.inductor_tables:lowered"),
    rewrites=f"{__name__}.inductor_rewrites:without_freezing",
)
_INDUCTOR_CODE = Package("Inductor", ("torch/_inductor",))

BACKEND = Backend(
    modules=("compile", "aoti"),
    components={culprit: Component(name, form=_FORM) for culprit, name in _NAMES.items()},
    profiles={
        # Each cheap backend gets what it is the first to handle.
        "eager": Profile(favour=("changing-hooks", "hooks", "classes"), rare=_KERNELS, python=5),
        "aot_eager": Profile(
            favour=(
                *("gradients", "buffer-updates", "aliased-inputs", "tied-buffers", "parameter-writes"),
                *("input-writes", "view-writes", "autograd-functions", "torch-func", "caller-modes"),
            ),
            rare=(*_KERNELS, "graph-breaks"),
            python=0.2,
            sweep=Sweep(seconds=0.2, gradients=True),
        ),
        "aot_eager_decomp_partition": Profile(
            favour=("gradients", "dropout", "checkpointing", "buffer-updates", "compiler-settings"),
            rare=("graph-breaks",),
            python=0.2,
            sweep=Sweep(seconds=0.25, gradients=True),
        ),
        "inductor": _INDUCTOR,
        "freezing=true": Profile(
            avoid=("gradients", "changing-attributes", "changing-grad-mode"),
            favour=("layers", "fusions", "shared-weights", "matmul-chains"),
            rewrites=f"{__name__}.inductor_rewrites:with_freezing",
        ),
        "fullgraph=true": Profile(
            avoid=(
                "graph-breaks",
                "value-branches",
                "seeded-randomness",
                "gradient-hooks",
                "tensor-subclasses",
                "optimizers",
                "caller-modes",
            )
        ),
        # What differs between two compiles, and a key may miss: overlap of inputs, globals and settings.
        "cache=warm": Profile(
            favour=(
                *("aliased-inputs", "changing-attributes", "global-state", "changing-grad-mode", "autocast"),
                *("new-strides", "new-dtypes", "new-requires-grad", "checkpointing"),
            ),
            # Undoes what Inductor's own profile takes from these.
            python=1 / _INDUCTOR.python,
        ),
        "aoti": dataclasses.replace(
            _INDUCTOR,
            rewrites="",
            favour=(*_INDUCTOR.favour, "dynamic-offsets"),
            sweep=Sweep(seconds=10, toured=None),
        ),
    },
    default_backends={"compile": "inductor"},
    saved_formats={"saved:stage": SavedFormat((), member="data/aotinductor/")},
    covers={
        "eager": (SHAPES, DYNAMO),
        "aot_eager": (SHAPES, DYNAMO, AOT_AUTOGRAD),
        "aot_eager_decomp_partition": (SHAPES, DYNAMO, AOT_AUTOGRAD, DECOMPOSITIONS),
        "inductor": (SHAPES, DYNAMO, AOT_AUTOGRAD, DECOMPOSITIONS, _INDUCTOR_CODE),
        "aoti": (_INDUCTOR_CODE,),
    },
    order=7,
)
