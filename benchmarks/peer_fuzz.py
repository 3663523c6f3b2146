"""NNSmith's command `nnsmith.fuzz`, with the backend `compile`, which its last release lacks.

Like the one in NNSmith's repository, it compiles an FX trace of the model as one graph, and makes one call.
The first two arguments are the folder that NNSmith is installed in, and the seconds to run.
"""

from __future__ import annotations

import importlib
import inspect
import site
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

# Last on the path, so that it gets our torch and NumPy.
site.addsitedir(sys.argv.pop(1))
fuzz: Any = importlib.import_module("nnsmith.cli.fuzz")
psutil = importlib.import_module("psutil")


class Program(torch.nn.Module):
    """The model without NNSmith's checks of values, which FX cannot trace."""

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net

    def forward(self, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        values = {name: inputs[at] for at, name in enumerate(self.net.input_map)}
        for function, operands, names, _ in self.net.instructions:
            given = [values[name] for name in operands]
            # An unbound method such as `Tensor.flatten` refuses FX's proxies.
            is_method = inspect.ismethoddescriptor(function)
            results = getattr(given[0], function.__name__)(*given[1:]) if is_method else function(*given)
            values.update(zip(names, results if isinstance(results, list) else [results], strict=True))
        return [values[name] for name in self.net.output_map]


class Compile(fuzz.BackendFactory):  # type: ignore[misc]
    system_name = "compile"

    def critical_assert_dispatchable(self, model: Any) -> None:
        """There is only one kind of model."""

    def make_backend(self, model: Any) -> Callable[[dict[str, Any]], dict[str, Any]]:
        net = model.torch_model.eval()
        compiled = torch.compile(torch.fx.symbolic_trace(Program(net)), fullgraph=True)

        @torch.no_grad()
        def run(inputs: dict[str, Any]) -> dict[str, Any]:
            outputs = compiled([torch.from_numpy(inputs[name]) for name in net.input_map])
            return {name: x.numpy(force=True) for name, x in zip(net.output_map, outputs, strict=True)}

        return run


if __name__ == "__main__":
    if "backend.type=compile" in sys.argv:
        fuzz.BackendFactory.init = lambda name, **options: Compile(**options)
        # It would try each operator and dtype on the backend, at seconds a compile. Eager's list serves.
        operators = fuzz.auto_opset
        fuzz.auto_opset = lambda model, factory, **options: operators(model, None, **options)
    # A campaign's time includes its start-up, so NNSmith's does too.
    left = float(sys.argv.pop(1)) - (time.time() - psutil.Process().create_time())
    sys.argv.append(f"fuzz.time={max(left, 2):.0f}s")
    fuzz.main()
