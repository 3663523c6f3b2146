"""The glue for a runtime that takes a flat list of tensors, and gives one back."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from typing import Any

import torch

from torchtrip.oracles.eager import trees
from torchtrip.oracles.stages import source
from torchtrip.oracles.stages.export import dynamic
from torchtrip.oracles.stages.export.family import EXPORTED, NO_TENSOR_OUTPUT
from torchtrip.oracles.stages.source import PYTREE, lines
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Aspect, Code, Rule, Stage

NO_NUMPY_DTYPE = Rule(
    "no-numpy-dtype",
    "the runtime is called with NumPy arrays, which do not have the dtype of this input or output",
)
_TENSORS_ONLY = """class TensorsOnly(torch.nn.Module):
    def forward(self, *tensors):
        given = iter(tensors)
        positional, named = pytree.tree_map_only(torch.Tensor, lambda _: next(given), (args, kwargs))
        output = self.inner(*positional, **named)
        return {returned}
inner, model = {inner}, TensorsOnly(){mode}
model.inner = inner
inputs = tuple(x for x in pytree.tree_leaves((args, kwargs)) if torch.is_tensor(x))"""


def flat_stage(
    name: str, *, code: Code, call: str, arrays: bool = False, rules: Iterable[Rule] = (), **fields: Any
) -> Stage:
    """A stage after `export`, for a runtime that knows only tensors.

    `code` is given as `model` an exported program that takes only tensors, by position, and returns only
    tensors. It leaves the converted one in `model`. `call` is an expression of that, as `runtime`, and of
    the list `inputs`. It gives the outputs in order. With `arrays`, both are NumPy arrays.
    The other keywords are those of `Stage`.
    """

    def converting(capture: Capture) -> str:
        if arrays and (odd := [x.dtype for x in _passed(capture) if not _is_in_numpy(x.dtype)]):
            raise NO_NUMPY_DTYPE.refusal(str(odd[0]))
        return lines(_flattening(capture), capture.source(code))

    def running(capture: Capture) -> str:
        return lines(
            "runtime = model",
            runner(
                capture,
                arrays and "inputs = [x.numpy() for x in inputs]",
                f"outputs = {call}",
                "return [torch.tensor(y) for y in outputs]" if arrays else "return list(outputs)",
            ),
        )

    defaults = {"loses": Aspect, "simpler": "export", "tags": ("foreign", "portable", "stateless")}
    own_rules = (NO_TENSOR_OUTPUT, *([NO_NUMPY_DTYPE] if arrays else []), *rules)
    return Stage(
        name, EXPORTED, name, code=converting, runner_code=running, rules=own_rules, **defaults | fields
    )


def runner(capture: Capture, *body: object) -> str:
    """Defines `model`. Its `body` has `inputs`: a dense copy of each tensor of the call, without a graph."""
    return lines(
        PYTREE,
        "def model(*args, **kwargs):",
        f"    inputs = [x for x in {source.leaves(capture)} if torch.is_tensor(x)]",
        "    inputs = [x.detach().clone(memory_format=torch.contiguous_format) for x in inputs]",
        textwrap.indent(lines(*body), "    "),
    )


def tensors_only(inner: str, returned: str = "output", mode: str = "") -> str:
    """Makes `model` a module that takes the example's tensors, `inputs`, and keeps its Python values."""
    return lines(PYTREE, _TENSORS_ONLY.format(inner=inner, returned=returned, mode=mode))


def _flattening(capture: Capture) -> str:
    """Export has already dropped the outputs that are no tensors, and pinned the inputs that are none."""
    example = capture.calls[capture.example_index]
    if not example.kwargs and all(map(torch.is_tensor, example.args)):
        return ""
    axes = [
        ", ".join(f"{dim}: torch.export.Dim.AUTO" for dim in x.sizes) for x in dynamic.axes_by_tensor(capture)
    ]
    shapes = "".join(f"{{{each}}}, " for each in axes)
    return lines(
        tensors_only("model.module()"),
        f"dynamic_shapes = [({shapes})]" if any(axes) else "dynamic_shapes = None",
        "model = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes, strict=False)",
    )


def _passed(capture: Capture) -> list[torch.Tensor]:
    example = capture.calls[capture.example_index]
    returned = (node for node in source.example_output(capture) if isinstance(node, torch.Tensor))
    return [*trees.tensors((example.args, example.kwargs)), *returned]


def _is_in_numpy(dtype: torch.dtype) -> bool:
    try:
        torch.empty(0, dtype=dtype).numpy()
    except TypeError:
        return False
    return True
