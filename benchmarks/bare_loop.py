"""The limit on speed: trace, freeze, optimize and three runs of each case in a folder, and nothing else."""

from __future__ import annotations

import contextlib
import inspect
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import torch

from torchtrip.oracles.compat import jit
from torchtrip.oracles.eager.case import load_case


def run(source: str) -> None:
    with load_case(source) as case, torch.set_grad_enabled(not case.no_grad):
        model, example = case.model(), case.calls()[0]
        inputs: dict[str, Any] = {"example_inputs": example.args}
        if example.kwargs:
            by_name = dict(zip(inspect.signature(model.forward).parameters, example.args, strict=False))
            inputs = {"example_kwarg_inputs": {**example.kwargs, **by_name}}
        traced = torch.jit.trace(model, **inputs, check_trace=False, strict=False)
        optimized = torch.jit.optimize_for_inference(torch.jit.freeze(traced))
        for call in case.calls():
            for _ in range(3):
                optimized(*call.args, **call.kwargs)


def rate(sources: list[str]) -> float:
    """Of the programs that go through every stage: one that raises would flatter it."""
    seconds = []
    for source in sources:
        started = time.process_time()
        with contextlib.suppress(Exception):
            run(source)
            seconds.append(time.process_time() - started)
        jit.forget_compiled_classes()
    return len(seconds) / sum(seconds)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sources = [file.read_text() for file in sorted(Path(sys.argv[1]).glob("*.py"))]
    # The first few pay for torch's lazy imports.
    rate(sources[:10])
    print(rate(sources))
