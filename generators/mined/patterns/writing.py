"""Writes sketches side by side as one case file, in which each has tensors of its own."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from torchtrip.generators.mined.patterns.sketch import Sketch, Tensor, is_valid
from torchtrip.generators.program import compiler_settings, printer
from torchtrip.generators.program.program import Owner
from torchtrip.oracles.types.rewrite import Rewrite

_QUANTIZED = "import torch.ao.quantization.fx._decomposed"
# A compiler drops `clone`, and arithmetic could become part of a longer pattern.
_COPY = ".flatten().flip(0)"


def case_file(
    rewrite: Rewrite,
    parts: Sequence[Sketch],
    settings: Mapping[str, Any],
    gradients: bool,
    later: Sequence[str],
    copies: bool = False,
) -> str:
    """`later` has the kinds of values of the calls after the first.

    With `copies`, no result shows its strides or what it shares memory with.
    """
    owner, lines, results = Owner("Model"), list[str](), list[str]()
    inputs: dict[str, list[str]] = {}
    serials = {prefix: itertools.count(1) for prefix in ("x", "y", "self.weight")}
    for part in parts:
        if gradients and not rewrite.gradients:
            part = _changed(part, {name: {"requires_grad": True} for name in part.tensors})
        calls = [part, *(_with_values(part, kind) for kind in later)]
        calls += [_with_larger_batch(part)] if rewrite.dynamic else []
        names = {}
        for name, tensor in part.tensors.items():
            prefix = "self.weight" if tensor.is_constant else "x"
            names[name] = f"{prefix}{next(serials[prefix])}"
            if tensor.is_constant:
                owner.init.append(
                    f'self.register_buffer("{names[name].removeprefix("self.")}", {tensor.source()})'
                )
            else:
                inputs[names[name]] = [call.tensors[name].source() for call in calls]
        for name, step in part.steps.items():
            names[name] = step.source(names.__getitem__)
            if step.function != "getitem":
                target = f"y{next(serials['y'])}"
                lines.append(f"{target} = {names[name]}")
                names[name] = target
        lines.append("")
        values = part.run()
        for name in part.outputs:
            # A view of an input is made again after the compiled graph has run, and would show no mistake.
            use = " * 2" if values[name]._is_view() and not rewrite.function else ""
            results.append(names[name] + (_COPY if copies else use))
    if not inputs:
        inputs["x1"] = ["torch.randn(2)"]
        results.append("x1 + 1")
    body = printer.indented([*lines, "return " + printer.listed("(", results, ")")])
    forward = "\n".join([f"def forward(self, {', '.join(inputs)}):", *body])
    distinct = dict.fromkeys(zip(*inputs.values(), strict=True))
    calls_ = [printer.listed("(", [printer.listed("(", args, ")"), "{}"], ")") for args in distinct]
    source = printer.case_file(
        [] if gradients else ["NO_GRAD = True"],
        [printer.module_class(owner, forward), printer.returning_list("get_calls", calls_)],
    )
    if "quantized_decomposed" in source:
        source = source.replace("import torch\n", f"import torch\n{_QUANTIZED}\n", 1)
    return compiler_settings.added(source, settings)


def _changed(part: Sketch, changes: Mapping[str, Mapping[str, Any]]) -> Sketch:
    """Only its inputs change, and only if it stays valid."""
    tensors = {name: dataclasses.replace(part.tensors[name], **change) for name, change in changes.items()}
    changed = part.with_tensors({name: each for name, each in tensors.items() if not each.is_constant})
    return changed if is_valid(changed) else part


def _with_values(part: Sketch, kind: str) -> Sketch:
    return _changed(part, {name: {"values": kind} for name, x in part.tensors.items() if x.values == "any"})


def _with_larger_batch(part: Sketch) -> Sketch:
    inputs: dict[str, Tensor] = {name: x for name, x in part.tensors.items() if not x.is_constant and x.shape}
    first = next((x.shape[0] for x in inputs.values()), 0)
    return _changed(
        part,
        {name: {"shape": (2 * first, *x.shape[1:])} for name, x in inputs.items() if x.shape[0] == first},
    )
