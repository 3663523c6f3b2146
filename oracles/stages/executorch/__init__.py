"""ExecuTorch, alone and with its XNNPACK delegate."""

from torchtrip.oracles.types.backend import (
    REWRITTEN,
    Backend,
    Component,
    OperatorList,
    Package,
    Profile,
    SavedFormat,
    Sweep,
)

_PROJECT = "pytorch/executorch"
_KERNELS = OperatorList(
    "executorch",
    "kernels/portable/functions.yaml",
    r"(?m)^- op: (\w+)",
    # ExecuTorch 1.0 ships no such file.
    lacking=(
        *("_adaptive_avg_pool2d", "_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d", "avg_pool3d"),
        *("avg_pool2d_backward", "max_pool3d_with_indices", "_embedding_bag", "embedding_dense_backward"),
        *("native_group_norm_backward", "native_layer_norm_backward", "col2im", "grid_sampler_2d"),
        *("empty_strided", "randperm", "resize", "scatter_reduce", "sort"),
    ),
)
_DELEGATED = OperatorList("executorch", "backends/xnnpack/partition/config/*.py", r'target_name = "(\w+)')
# It has kernels for these, but its verifier refuses their complex results.
_COMPLEX = r"fft[2n]?$|stft|^c(float|double)$"
# XNNPACK's passes fail on any program that has one of these, which would hide its other operators.
_SIZED_BY_VALUES = r"^(nonzero\.default|masked_select\.default|repeat_interleave\.Tensor)$"
_PASSES = Package("ExecuTorch", ("executorch/exir",))
_DELEGATE = Package("XNNPACK delegate", ("executorch/backends/xnnpack",))

BACKEND = Backend(
    modules=("executorch",),
    components={
        ("executorch",): Component("ExecuTorch", _PROJECT),
        ("xnnpack",): Component("XNNPACK delegate", _PROJECT),
    },
    profiles={
        "executorch": Profile(
            favour=(*REWRITTEN, "half", "vector-sizes", "vector-reductions", "long-reductions"),
            rare=("complex", "empty", "channels-last"),
            sweep=Sweep(seconds=1, operators=_KERNELS, refused=_COMPLEX),
        ),
        "xnnpack": Profile(
            favour=("fusions",),
            rare=("integers", "double", "bfloat16", "small-integers"),
            always="delegated",
            sweep=Sweep(
                seconds=2, operators=_KERNELS, delegated=_DELEGATED, refused=f"{_COMPLEX}|{_SIZED_BY_VALUES}"
            ),
        ),
    },
    saved_formats={"saved:stage": SavedFormat((".pte",))},
    # 1.5 does not say which torch it needs, so an installer would pick it for any.
    pins={"executorch<1.5": "<2.14"},
    covers={"executorch": (_PASSES,), "xnnpack": (_PASSES, _DELEGATE)},
    order=6,
)
