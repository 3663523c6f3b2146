"""Private names of Dynamo."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock


def counters() -> Any:
    return importlib.import_module("torch._dynamo.utils").counters


def operators_captured() -> int:
    """In every graph that this process has compiled."""
    return int(counters()["stats"]["calls_captured"])


def graphs_compiled() -> int:
    """Those for which the backend has returned."""
    return int(counters()["stats"]["unique_graphs"])


def graph_breaks() -> int:
    return int(sum(counters()["graph_break"].values()))


def is_graph_break(error: Exception) -> bool:
    """What Dynamo raises under fullgraph where it would otherwise have run that part in eager."""
    errors = importlib.import_module("torch._dynamo.exc")
    return isinstance(error, errors.Unsupported | errors.UserError)


def recompile_limits_reached() -> int:
    reasons = counters()["unimplemented"].items()
    return sum(
        count
        for reason, count in reasons
        if any(name in reason for name in _LIMITS) or "recompile limit" in reason.lower()
    )


# Older torch knows the limit by the second name.
_LIMITS = ("recompile_limit", "cache_size_limit")


def recompile_limit(limit: int) -> contextlib.AbstractContextManager[Any]:
    config = importlib.import_module("torch._dynamo.config")
    patched: contextlib.AbstractContextManager[Any] = config.patch(
        {next(name for name in _LIMITS if hasattr(config, name)): limit}
    )
    return patched


def draws_as_eager() -> bool:
    """Inductor's decompositions have a generator of their own, unless this is set."""
    return bool(importlib.import_module("torch._inductor.config").fallback_random)


def drawing_as_eager() -> contextlib.AbstractContextManager[Any]:
    patched: contextlib.AbstractContextManager[Any] = importlib.import_module("torch._inductor.config").patch(
        fallback_random=True
    )
    return patched


def forget_cached_graphs() -> None:
    """No graph that is on disk now will be used again. Kernels still are."""
    os.environ["TORCH_COMPILE_CACHE_KEY_TAG"] = tag = uuid.uuid4().hex
    # The variable is read at import.
    config: Any = sys.modules.get("torch.compiler.config")
    if hasattr(config, "cache_key_tag"):
        config.cache_key_tag = tag


_BISECTOR = "torch._inductor.compiler_bisector"


def has_bisector() -> bool:
    return importlib.util.find_spec(_BISECTOR) is not None


@contextlib.contextmanager
def bisecting(is_off: Callable[[str, Callable[[], str]], bool]) -> Iterator[None]:
    """Answers for CompilerBisector, which each pass, decomposition and lowering asks before it runs."""
    bisector = importlib.import_module(_BISECTOR).CompilerBisector

    def disable_subsystem(backend: str, subsystem: str, debug_info: Callable[[], str] | None = None) -> bool:
        return debug_info is not None and is_off(subsystem, debug_info)

    # The caches do not know what is switched off.
    with (
        mock.patch.object(bisector, "disable_subsystem", disable_subsystem),
        importlib.import_module("torch._inductor.config").patch(fx_graph_cache=False),
        importlib.import_module("torch._functorch.config").patch(enable_autograd_cache=False),
    ):
        yield
