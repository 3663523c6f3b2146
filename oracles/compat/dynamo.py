"""Private names of Dynamo."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any


def counters() -> Any:
    return importlib.import_module("torch._dynamo.utils").counters


def operators_captured() -> int:
    """In every graph that this process has compiled."""
    return int(counters()["stats"]["calls_captured"])


def graph_breaks() -> int:
    return int(sum(counters()["graph_break"].values()))


def is_graph_break(error: Exception) -> bool:
    """What Dynamo raises under fullgraph where it would otherwise have run that part in eager."""
    errors = importlib.import_module("torch._dynamo.exc")
    return isinstance(error, errors.Unsupported)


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
