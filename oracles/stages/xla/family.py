"""What the XLA stages share: calling a model on the device."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.eager import observe, trees
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.stages import source
from torchtrip.oracles.stages.source import PYTREE, lines
from torchtrip.oracles.stages.xla import cpu_tensors, internals
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Stage

FALLBACK = "fallback "
RECOMPILES = "recompiles"

SHOWING_A_SYNC = """import torch_xla.debug.metrics as metrics
metrics.clear_all()
run(model)
transfers = (metrics.metric_data("TransferFromDeviceTime") or [0])[0]
print("copies to the host: expected 0, got", transfers)
assert not transfers"""


def stage(name: str, takes: str = "xla", **fields: Any) -> Stage:
    return Stage(name, takes, "xla", runner_code=_runner_code, runner=runner, graph=_graph, **fields)


def _runner_code(capture: Capture) -> str:
    """One step for all results. Reading them one by one would compile a graph for each."""
    buffers = ", list(on_device.buffers())" if source.has_buffers(capture) else ""
    stepping = source.wrapper(
        capture,
        "on_device",
        "output = on_device(*args, **kwargs)",
        f"leaves = pytree.tree_leaves((output, args, kwargs{buffers}))",
        'lazy = [x for x in leaves if torch.is_tensor(x) and x.device.type == "xla"]',
        "torch_xla._XLAC._xla_sync_multi(lazy, devices=[], wait=True, sync_xla_data=True)",
        "return output",
    )
    return lines(PYTREE, stepping)


def runner(model: Callable[..., Any], capture: Capture) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        # The device's seed is a lazy value too. Left alone, it makes each call's graph longer than the last.
        internals.xla_seed(torch.initial_seed() % 2**31)
        return call(model, Call(args, kwargs))

    return observe.with_state_of(model, run)


def call(model: Callable[..., Any], given: Call) -> Any:
    try:
        return model(*given.args, **given.kwargs)
    except Exception as error:
        if cpu_tensors.is_to_blame(lambda: model(*given.args, **given.kwargs)):
            raise cpu_tensors.RULE.refusal(error_text.headline(error_text.text_of(error))[:200]) from None
        raise


def place(tensor: torch.Tensor) -> torch.Tensor:
    return trees.move_to(tensor, "xla")


def placed_example(capture: Capture) -> Call:
    example = capture.example()
    return Call(*trees.map_tensors(place, (example.args, example.kwargs)))


def _graph(model: torch.nn.Module, capture: Capture) -> str:
    """The device has a graph only while a call runs."""
    example = placed_example(capture)
    return internals.xla_graph(trees.tensors(model(*example.args, **example.kwargs)))
