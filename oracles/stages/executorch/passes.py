"""Finds the pass of ExecuTorch, or of a delegate, without which a case passes."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from torchtrip.oracles.types.experiment import Experiment


@contextlib.contextmanager
def _around_passes(run: Callable[[str, Any, Callable[[], Any]], Any]) -> Iterator[None]:
    base = importlib.import_module("torch.fx.passes.infra.pass_base").PassBase
    real = base.__call__

    def call(self: Any, module: Any) -> Any:
        return run(type(self).__name__, module, lambda: real(self, module))

    with mock.patch.object(base, "__call__", call):
        yield


def _calls(module: Any) -> list[Any]:
    """Without the names of nodes, which every pass renews."""
    calls = [node for node in module.graph.nodes if node.op == "call_function"]
    return [(str(n.target), [repr(a) for a in n.args if not hasattr(a, "op")], repr(n.kwargs)) for n in calls]


def at_fault(fails: Experiment) -> str | None:
    """One at a time, since some passes cannot be left out. Only those that changed the graph are tried."""
    changed: dict[str, None] = {}

    def noting(name: str, module: Any, apply: Callable[[], Any]) -> Any:
        before, result = _calls(module), apply()
        if _calls(result.graph_module if result else module) != before:
            changed[name] = None
        return result

    def passes_without(skipped: str) -> bool:
        unchanged = importlib.import_module("torch.fx.passes.infra.pass_base").PassResult
        skipping = _around_passes(
            lambda name, module, apply: unchanged(module, False) if name == skipped else apply()
        )
        return fails(skipping) is False

    return next(filter(passes_without, list(changed)), None) if fails(_around_passes(noting)) else None
