"""A case's `COMPILER_SETTINGS`: applying them, and which of the build's settings are worth trying."""

from __future__ import annotations

import functools
import importlib
import re
from collections.abc import Mapping
from typing import Any

import torch

from torchtrip.oracles.eager.case import Case
from torchtrip.oracles.stages import contexts, source
from torchtrip.oracles.types import change
from torchtrip.oracles.types.experiment import Context
from torchtrip.oracles.types.stage import Rule, SettingChoices

NO_SUCH_SETTING = Rule(change.NO_SUCH_SETTING, "this torch lacks a setting that `COMPILER_SETTINGS` names")

_DYNAMO, _AUTOGRAD, _INDUCTOR = (f"torch.{name}.config" for name in ("_dynamo", "_functorch", "_inductor"))
# The kinds of setting that choose between ways to one result, as a pattern of their names. Users set them
# for speed or memory, or to get round a bug. A build's new setting of one of these kinds is tried too.
_CAPTURE = (
    r"^capture_(scalar|dynamic)|^specialize_|static_shapes|static_by_default|^automatic_dynamic_shapes$"
    r"|^allow_unspec|^nested_graph_breaks|^trace_autograd_ops|^use_graph_deduplication"
)
_BUDGET = r"^activation_memory_budget$"
_RECOMPUTING = r"^(ban_)?recompute_|^aggressive_recomputation|^max_dist_from_bw|^cse$|^treat_parameters"
_ALIASES = r"^view_replay"
_FUSION = (
    r"^aggressive_fusion|^max_fusion_size|fusion_memory_threshold|^realize_|^loop_|^pick_loop"
    r"|^reorder_for_(locality|peak_memory$)"
)
_MEMORY = r"inplace_|buffer_reuse|^memory_planning|^dce$"
_LAYOUT = r"layout_optimization|^pad_(channels|dynamic)|padding_cpu|padding_stride|conv_1x1|^permute_fusion"
_ALGORITHMS = (
    r"^\w*(reduction|pointwise_cat|softmax|constant_folding|index_propagation|conv_bn|tensor_constants)"
)
_LOOPS = r"^cpp\.(simd|dynamic_threads|\w*(tiling|tail_vec|fusion_size|scatter|variance|redundant_loops))"
_KERNELS = (
    r"^combo_kernels$|^triton\.(\w*til(e|es|ing)(_|$)|persistent_reductions|dense_index|use_block"
    r"|\w*variance)"
)
_PACKAGE = r"^aot_inductor\.(use_runtime_constant_folding|force_mmap_weights|allow_stack_allocation)"
# These check, time or give up something, or need more than one device.
_NEVER = re.compile(r"debug|unsafe|strict|bench|autotune|collective|dedup_reduce|graph_input|TESTING")
# Where the type of the default does not tell. A threshold otherwise gets numbers that small tensors pass.
_VALUES: dict[str, tuple[Any, ...]] = {
    "activation_memory_budget": (0.0, 0.0, 0.2, 0.6),
    "cpp.simdlen": (1, 256),
    "triton.max_tiles": (1, 3),
    "realize_opcount_threshold": (1, 3),
    "realize_acc_reads_threshold": (1, 2),
}
_THRESHOLDS = (1, 2, 4, 32)


def _split(name: str) -> tuple[str, str]:
    package, _, setting = name.partition(".config.")
    return f"{package}.config", setting


def _place(name: str) -> tuple[Any, str] | None:
    module, setting = _split(name)
    *groups, last = setting.split(".")
    try:
        owner = functools.reduce(getattr, groups, importlib.import_module(module))
    except (AttributeError, ImportError):
        return None
    return (owner, last) if hasattr(owner, last) else None


def code(case: Case) -> str:
    settings = case.compiler_settings
    if missing := [name for name in settings if not _place(name)]:
        raise NO_SUCH_SETTING.refusal(f"torch {torch.__version__} has no {missing[0]}")
    imports = dict.fromkeys(f"import {_split(name)[0]}" for name in settings)
    return source.lines(*imports, *(f"{name} = {value!r}" for name, value in settings.items()))


def restoring(case: Case) -> Context:
    places = filter(None, map(_place, case.compiler_settings))
    return contexts.restoring(
        *((functools.partial(getattr, *place), functools.partial(setattr, *place)) for place in places)
    )


def for_compile(options: Mapping[str, Any], trains: bool) -> list[SettingChoices]:
    """Each backend gets the kinds that it is the cheapest to run."""
    backend = options.get("backend", "inductor")
    kinds = {
        "eager": [(_DYNAMO, _CAPTURE)],
        "aot_eager": [(_DYNAMO, _CAPTURE), (_AUTOGRAD, _ALIASES)],
        "aot_eager_decomp_partition": [(_AUTOGRAD, _BUDGET), (_AUTOGRAD, _RECOMPUTING)],
        "inductor": [
            *((_INDUCTOR, kind) for kind in (_FUSION, _MEMORY, _LAYOUT, _ALGORITHMS)),
            (_INDUCTOR, _KERNELS if "codegen" in options or "device" in options else _LOOPS),
            (_AUTOGRAD, _BUDGET),
            # Sizes that depend on values reach Inductor only with these.
            (_DYNAMO, r"^capture_(scalar|dynamic)"),
        ],
    }
    useful = [kind for kind in kinds.get(backend, ()) if trains or kind[1] not in (_BUDGET, _RECOMPUTING)]
    return [found for kind in useful if (found := _choices(*kind))]


def for_aoti(options: Mapping[str, Any], trains: bool) -> list[SettingChoices]:
    return [found for kind in (_PACKAGE, _MEMORY, _FUSION) if (found := _choices(_INDUCTOR, kind))]


@functools.cache
def _choices(module: str, kind: str) -> SettingChoices:
    config = importlib.import_module(module)
    return {
        f"{module}.{name}": values
        for name in sorted(config._config)
        if re.search(kind, name) and not _NEVER.search(name) and (values := _other_values(config, name))
    }


def _other_values(config: Any, name: str) -> tuple[Any, ...]:
    default = functools.reduce(getattr, name.split("."), config)
    if isinstance(default, bool):
        return (not default,)
    values = _VALUES.get(name, _THRESHOLDS if isinstance(default, int) else ())
    return tuple(value for value in values if value != default)
