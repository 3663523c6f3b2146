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
# Export or the lowering removes these, so they need no kernel.
_REMOVED = frozenset({"alias", "lift_fresh", "detach", "empty_permuted"})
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
    if not (listed := _listed(stage)):
        return all(map(is_core, operators))
    return all(_stem(operator) in listed or _stem(operator) in _REMOVED for operator in operators)


def takes(stage: str, sample: Sample) -> bool:
    if stage == "onnx":
        return _has(stage, sample.called) or _has(stage, sample.leaves)
    return stage not in _LISTS or _has("executorch", sample.leaves)


@functools.cache
def operators_taken(stage: str) -> dict[str, bool]:
    """By the name of each operator that has samples: whether the backend takes any of them."""
    taken: dict[str, bool] = {}
    for samples in sample_table.by_operator():
        name = samples[0].name
        taken[name] = taken.get(name, False) or any(takes(stage, sample) for sample in samples)
    return taken


def is_delegated(sample: Sample) -> bool:
    """Whether XNNPACK takes some of it, in float32."""
    delegated = (_listed("xnnpack") or _ALWAYS_DELEGATED) - _NOT_DELEGATED_ALONE
    is_plain = all(0 < len(each.shape) < 5 and 0 not in each.shape for each in sample.operands)
    stems = {_stem(operator) for operator in sample.leaves}
    return bool(sample.operands) and is_plain and "float32" in sample.dtypes and bool(stems & delegated)
