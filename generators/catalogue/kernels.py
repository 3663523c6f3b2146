"""Which ATen operators a backend has at all. One that it lacks would cost a whole case its comparison."""

from __future__ import annotations

import functools
import importlib.util
import re
from collections.abc import Collection
from pathlib import Path

from torchtrip.generators.base import cache
from torchtrip.generators.catalogue.sample_table import Sample
from torchtrip.oracles.compat import tables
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
    return operator.removeprefix("aten.").partition(".")[0].removesuffix("_").removesuffix("_copy")


@functools.cache
def _kernels(where: OperatorList) -> frozenset[str]:
    names = _listed(where) or _BESIDE_CORE.union(map(_stem, tables.core_aten())) - {*where.lacking}
    return names | _REMOVED | _COMPOSITE


def _reads_values(called: Collection[str]) -> bool:
    """Whether it needs a tensor's value as a Python number, which export refuses."""
    return len(called) > 1 and not {"aten._local_scalar_dense.default", "aten.equal.default"}.isdisjoint(
        called
    )


def takes(sweep: Sweep, name: str, called: Collection[str], leaves: Collection[str]) -> bool:
    """Whether it takes a call of `name`, which comes to these operators before and after decomposition."""
    if not sweep.gradients and _reads_values(called):
        return False
    if sweep.operators is None:
        return True
    has = _kernels(sweep.operators).issuperset
    is_refused = any(re.search(sweep.refused, each.removeprefix("aten.")) for each in (name, *leaves))
    return not is_refused and any(has(map(_stem, each)) for each in ([name], called, leaves))


def takes_sample(sweep: Sweep, sample: Sample) -> bool:
    # tensor_split reads these without an operator.
    is_read = "tensor_indices_or_sections" in sample.encoded and not sweep.gradients
    return not is_read and takes(
        sweep, sample.operator.removesuffix(".default"), sample.forward, sample.leaves
    )


@functools.cache
def operators_taken(tags: frozenset[str]) -> dict[str, bool]:
    """Where the target's backend has a list: by the name of each operator, whether it takes any template."""
    sweep, taken = sweep_of(backends.slowest_swept(tags)), dict[str, bool]()
    if sweep.operators and not backends.ends_sweep(tags):
        for each in cache.load("opinfo") or []:
            name = each["name"]
            taken[name] = taken.get(name, False) or takes(sweep, name, each["called"], each["leaves"])
    return taken


def is_delegated(where: OperatorList, sample: Sample) -> bool:
    """Whether the delegate takes all of it but the views, in float32."""
    stems = set(map(_stem, sample.leaves)) - _NOT_DELEGATED_ALONE - _REMOVED
    if not (stems and sample.kind == "f" and stems <= (_listed(where) or _ALWAYS_DELEGATED)):
        return False
    return bool(sample.operands) and all(0 < len(x.shape) < 5 and 0 not in x.shape for x in sample.operands)
