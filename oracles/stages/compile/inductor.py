"""What the stages that run Inductor share: whether it can run, its settings, and speed patches."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import shutil
from collections.abc import Iterator
from typing import Any

import torch

from torchtrip.oracles.compat import dynamo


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


@contextlib.contextmanager
def restoring_settings() -> Iterator[None]:
    """Those that the code for an option changes."""
    config = importlib.import_module("torch._inductor.config")
    autograd, threads = importlib.import_module("torch._functorch.config"), torch.get_num_threads()
    try:
        with (
            _restoring(config, "freezing", "fx_graph_cache"),
            _restoring(config.cpp, "min_chunk_size"),
            _restoring(autograd, "enable_autograd_cache"),
        ):
            yield
    finally:
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)


@contextlib.contextmanager
def _restoring(config: Any, *names: str) -> Iterator[None]:
    before = {name: getattr(config, name) for name in names if hasattr(config, name)}
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(config, name, value)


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
def keep_size_guards_in_python() -> None:
    """They mean the same as in C++, where some versions take seconds to compile them."""
    _configure("torch._dynamo.config", enable_cpp_symbolic_shape_guards=False)


@functools.cache
def leave_aoti_wrapper_unoptimized() -> None:
    """It only allocates and calls. The kernels are optimized as ever."""
    _configure("torch._inductor.config", aot_inductor__compile_wrapper_opt_level="O0")
