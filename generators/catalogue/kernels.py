"""Which ATen operators a backend has at all. One that it lacks would cost a whole case its comparison."""

from __future__ import annotations

import functools
import importlib.util
import re
from pathlib import Path

import torch

from torchtrip.generators.catalogue import sample_table
from torchtrip.generators.catalogue.sample_table import Sample
from torchtrip.oracles.stages import backends
from torchtrip.oracles.types.backend import OperatorList, Sweep

# Export or the lowering removes these, so they need no kernel.
_REMOVED = frozenset({"alias", "lift_fresh", "detach", "empty_permuted", "_local_scalar_dense"})
# Export rewrites these into operators that each backend has.
_COMPOSITE = frozenset({"avg_pool1d", "adaptive_avg_pool1d", "native_batch_norm", "var_mean", "unfold"})
# A delegate is given one of these only as a part of something larger, or not at all.
_NOT_DELEGATED_ALONE = frozenset({"clone", "view", "max", "unsqueeze"})
# For where a backend's list cannot be read: what any backend has beside Core ATen, and any delegate takes.
_BESIDE_CORE = frozenset({"max", "min", "masked_select", "narrow", "round", "unbind", "upsample_bilinear2d"})
_ALWAYS_DELEGATED = frozenset({"abs", "add", "addmm", "cat", "clamp", "div", "mul", "relu", "sigmoid", "sub"})
# Without a backend that is swept, the sweep takes every sample.
_ANY = Sweep(seconds=0, gradients=True)


def sweep_of(backend: str) -> Sweep:
    return (backend and backends.profiles()[backend].sweep) or _ANY


@functools.cache
def _listed(where: OperatorList) -> frozenset[str]:
    spec = importlib.util.find_spec(where.package)
    folders = (spec and spec.submodule_search_locations) or ()
    texts = (
        file.read_text(encoding="utf-8") for folder in folders for file in Path(folder).glob(where.files)
    )
    return frozenset(_stem(name) for text in texts for name in re.findall(where.pattern, text))


@functools.cache
def _stem(operator: str) -> str:
    """One name for an operator's overloads, and for its in-place and copying forms."""
    return operator.partition(".")[0].removesuffix("_").removesuffix("_copy")


@functools.cache
def is_core(operator: str) -> bool:
    name, _, overload = operator.partition(".")
    found = getattr(getattr(torch.ops.aten, name, None), overload, None)
    return found is not None and torch.Tag.core in found.tags


@functools.cache
def _kernels(where: OperatorList) -> frozenset[str]:
    leaves = {leaf for samples in sample_table.by_operator() for sample in samples for leaf in sample.leaves}
    names = _listed(where) or _BESIDE_CORE.union(map(_stem, filter(is_core, leaves))) - {*where.lacking}
    return names | _REMOVED | _COMPOSITE


def _reads_values(sample: Sample) -> bool:
    """Whether it needs a tensor's value as a Python number, which export refuses."""
    if sample.name == "tensor_split":
        return len(sample.operands) > 1
    return len(sample.called) > 1 and not {"_local_scalar_dense.default", "equal.default"}.isdisjoint(
        sample.called
    )


def takes(sweep: Sweep, sample: Sample) -> bool:
    if not sweep.gradients and _reads_values(sample):
        return False
    if sweep.operators is None:
        return True
    has = _kernels(sweep.operators).issuperset
    is_refused = any(re.search(sweep.refused, name) for name in (sample.name, *sample.leaves))
    return not is_refused and (has(map(_stem, sample.called)) or has(map(_stem, sample.leaves)))


@functools.cache
def operators_taken(tags: frozenset[str]) -> dict[str, bool]:
    """Where the target's backend has a list: by the name of each operator, whether it takes any sample."""
    sweep, taken = sweep_of(backends.slowest_swept(tags)), dict[str, bool]()
    if sweep.operators and not backends.ends_sweep(tags):
        for samples in sample_table.by_operator():
            name = samples[0].name
            taken[name] = taken.get(name, False) or any(takes(sweep, sample) for sample in samples)
    return taken


@functools.cache
def delegated(sweep: Sweep) -> list[list[Sample]]:
    """By operator, the samples of which the delegate takes all but the views, in float32."""
    if sweep.delegated is None:
        return []
    names = _listed(sweep.delegated) or _ALWAYS_DELEGATED

    def is_delegated(sample: Sample) -> bool:
        is_plain = all(0 < len(each.shape) < 5 and 0 not in each.shape for each in sample.operands)
        stems = set(map(_stem, sample.leaves)) - _NOT_DELEGATED_ALONE
        return bool(sample.operands and stems) and is_plain and "float32" in sample.dtypes and stems <= names

    taken = (
        [s for s in samples if is_delegated(s) and takes(sweep, s)] for samples in sample_table.by_operator()
    )
    return list(filter(None, taken))
