"""Which ATen operators a backend has at all. One that it lacks would cost a whole case its comparison.

The lists are read from the installed packages' own files, since importing them takes seconds.
"""

from __future__ import annotations

import functools
import importlib.util
import re
from pathlib import Path

import torch

from torchtrip.generators.catalogue import sample_table
from torchtrip.generators.catalogue.sample_table import Sample

# By stage: the package, the files that name its operators, and how they do.
_LISTS = {
    "onnx": ("onnxscript", "function_libs/torch_lib/ops/*.py", r'"aten::(\w+)'),
    "executorch": ("executorch", "kernels/portable/functions.yaml", r"(?m)^- op: (\w+)"),
    "xnnpack": ("executorch", "backends/xnnpack/partition/config/*.py", r'target_name = "(\w+)'),
}
_EXPORTED = ("decompose", "aoti", *_LISTS)
# Export or the lowering removes these, so they need no kernel.
_REMOVED = frozenset({"alias", "lift_fresh", "detach", "empty_permuted", "_local_scalar_dense"})
# For where there is no list, as in ExecuTorch 1.0: what it lacks of Core ATen, and what it has beside.
_LACKING = {
    "executorch": frozenset(
        {
            *("_adaptive_avg_pool2d", "_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d", "avg_pool3d"),
            *("avg_pool2d_backward", "max_pool3d_with_indices", "_embedding_bag", "embedding_dense_backward"),
            *("native_group_norm_backward", "native_layer_norm_backward", "col2im", "grid_sampler_2d"),
            *("empty_strided", "randperm", "resize", "scatter_reduce", "sort"),
        }
    )
}
_BESIDE_CORE = frozenset({"max", "min", "masked_select", "narrow", "round", "unbind", "upsample_bilinear2d"})
# ExecuTorch has kernels for these, but its verifier refuses their complex results.
_COMPLEX = re.compile(r"fft[2n]?$|stft|^c(float|double)$")
# XNNPACK's passes fail on any program that has one of these, which would hide its other operators.
_SIZED_BY_VALUES = frozenset({"nonzero.default", "masked_select.default", "repeat_interleave.Tensor"})
# Export rewrites these into operators that each backend has.
_COMPOSITE = frozenset({"avg_pool1d", "adaptive_avg_pool1d", "native_batch_norm", "var_mean", "unfold"})
# XNNPACK is given one of these only as a part of something larger, or not at all.
_NOT_DELEGATED_ALONE = frozenset({"clone", "view", "max", "unsqueeze"})
# For where ExecuTorch is installed only in the interpreter that runs the cases.
_ALWAYS_DELEGATED = frozenset({"abs", "add", "addmm", "cat", "clamp", "div", "mul", "relu", "sigmoid", "sub"})


@functools.cache
def _listed(stage: str) -> frozenset[str]:
    package, files, naming = _LISTS[stage]
    spec = importlib.util.find_spec(package)
    folders = (spec and spec.submodule_search_locations) or ()
    texts = (file.read_text(encoding="utf-8") for folder in folders for file in Path(folder).glob(files))
    return frozenset(_stem(name) for text in texts for name in re.findall(naming, text))


@functools.cache
def _stem(operator: str) -> str:
    """One name for an operator's overloads, and for its in-place and copying forms."""
    return operator.partition(".")[0].removesuffix("_").removesuffix("_copy")


@functools.cache
def is_core(operator: str) -> bool:
    name, _, overload = operator.partition(".")
    found = getattr(getattr(torch.ops.aten, name, None), overload, None)
    return found is not None and torch.Tag.core in found.tags


def _has(stage: str, operators: tuple[str, ...]) -> bool:
    names = {_stem(operator) for operator in operators} - _REMOVED - _COMPOSITE
    return names <= (_listed(stage) or (_core_names() | _BESIDE_CORE) - _LACKING.get(stage, frozenset()))


@functools.cache
def _core_names() -> frozenset[str]:
    leaves = {leaf for samples in sample_table.by_operator() for sample in samples for leaf in sample.leaves}
    return frozenset(map(_stem, filter(is_core, leaves)))


def _reads_values(sample: Sample) -> bool:
    """Whether it needs a tensor's value as a Python number, which export refuses."""
    if sample.name == "tensor_split":
        return len(sample.operands) > 1
    return len(sample.called) > 1 and not {"_local_scalar_dense.default", "equal.default"}.isdisjoint(
        sample.called
    )


def takes(stage: str, sample: Sample) -> bool:
    if stage in _EXPORTED and _reads_values(sample):
        return False
    if stage == "onnx":
        return _has(stage, sample.called) or _has(stage, sample.leaves)
    if stage == "xnnpack" and not _SIZED_BY_VALUES.isdisjoint(sample.leaves):
        return False
    return stage not in _LISTS or (_has("executorch", sample.leaves) and not _COMPLEX.search(sample.name))


@functools.cache
def operators_taken(stage: str) -> dict[str, bool]:
    """By the name of each operator that has samples: whether the backend takes any of them."""
    taken: dict[str, bool] = {}
    for samples in sample_table.by_operator():
        name = samples[0].name
        taken[name] = taken.get(name, False) or any(takes(stage, sample) for sample in samples)
    return taken


def is_delegated(sample: Sample) -> bool:
    """Whether XNNPACK takes all of it but the views, in float32."""
    delegated = (_listed("xnnpack") or _ALWAYS_DELEGATED) - _NOT_DELEGATED_ALONE
    is_plain = all(0 < len(each.shape) < 5 and 0 not in each.shape for each in sample.operands)
    stems = {_stem(operator) for operator in sample.leaves} - _NOT_DELEGATED_ALONE
    return bool(sample.operands and stems) and is_plain and "float32" in sample.dtypes and stems <= delegated
