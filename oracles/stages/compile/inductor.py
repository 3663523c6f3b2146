"""What the stages that run Inductor share: whether it can run, its settings, and speed patches."""

from __future__ import annotations

import functools
import gc
import importlib
import os
import shutil
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import torch

from torchtrip.oracles.compat import dynamo, speed_patches
from torchtrip.oracles.stages import contexts


def why_no_compiler() -> str | None:
    compiler = os.environ.get("CXX")
    if not any(map(shutil.which, [compiler] if compiler else ["g++", "clang++", "cl"])):
        return "Inductor needs a C++ compiler. Install g++, or name one in CXX."
    return None


def why_no_aoti() -> str | None:
    if not hasattr(importlib.import_module("torch._inductor"), "aoti_compile_and_package"):
        return f"torch {torch.__version__} has no AOTInductor packages. Use --python with a newer torch."
    return None


def in_this_process() -> Any:
    """By default Inductor starts a pool of compilers, one for each core."""
    return importlib.import_module("torch._inductor.config").patch(compile_threads=1)


def probe_cpu() -> None:
    """Inductor tries a library for each instruction set. Beside its headers, those outlast a command."""
    headers = getattr(importlib.import_module("torch._inductor.codecache"), "_HEADER_DIR", "")
    if os.path.isdir(headers):
        with mock.patch.dict(
            os.environ, TORCHINDUCTOR_CACHE_DIR=os.path.join(os.path.realpath(headers), "cpu")
        ):
            importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()


def restoring_settings() -> AbstractContextManager[None]:
    """Those that the code for an option changes."""
    config, autograd = map(importlib.import_module, ("torch._inductor.config", "torch._functorch.config"))
    named = (
        (config, "freezing"),
        (config, "fx_graph_cache"),
        (config.cpp, "min_chunk_size"),
        (autograd, "enable_autograd_cache"),
    )
    return contexts.restoring(
        (torch.get_num_threads, torch.set_num_threads),
        *((functools.partial(getattr, *each, None), functools.partial(setattr, *each)) for each in named),
    )


def why_no_caches() -> str | None:
    if not hasattr(importlib.import_module("torch._functorch.config"), "enable_autograd_cache"):
        return f"torch {torch.__version__} has no cache for AOTAutograd. Use --python with a newer torch."
    return None


def cache_hits() -> int:
    """Of AOTAutograd's cache and of Inductor's, in this process."""
    counters = dynamo.counters()
    return int(counters["aot_autograd"]["autograd_cache_hit"] + counters["inductor"]["fxgraph_cache_hit"])


def _configure(module: str, **settings: Any) -> None:
    for name, value in settings.items():
        *parents, last = name.split("__")
        owner = functools.reduce(getattr, parents, importlib.import_module(module))
        if hasattr(owner, last):
            setattr(owner, last, value)


@functools.cache
def skip_graph_caches() -> None:
    """No program comes twice, so hashing and pickling its graphs gains nothing."""
    _configure("torch._inductor.config", fx_graph_cache=False)
    _configure("torch._functorch.config", enable_autograd_cache=False)
    _configure("torch._dynamo.config", automatic_dynamic_local_pgo=False)


@functools.cache
def skip_logs() -> None:
    """These only feed logs. To time each graph's guards, Dynamo first empties the CPU's caches."""
    speed_patches.replace("torch._dynamo.guards", "profile_guard_manager", lambda _: lambda *args: 0.0)
    speed_patches.replace("torch._dynamo.funcname_cache", "get_funcname", lambda _: lambda *args: None)
    speed_patches.replace("torch._dynamo.utils", "_scrubbed_inductor_config_for_logging", functools.cache)
    speed_patches.replace("torch._dynamo.utils", "_get_dynamo_config_for_logging", functools.cache)


def collect_less_often() -> None:
    """A compile makes a million objects, few of them in cycles."""
    gc.set_threshold(50_000)


@functools.cache
def keep_size_guards_in_python() -> None:
    """They mean the same as in C++, where some versions take seconds to compile them."""
    _configure("torch._dynamo.config", enable_cpp_symbolic_shape_guards=False)


@functools.cache
def leave_aoti_wrapper_unoptimized() -> None:
    """It only allocates and calls. The kernels are optimized as ever."""
    _configure("torch._inductor.config", aot_inductor__compile_wrapper_opt_level="O0")
