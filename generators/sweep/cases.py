"""Writes the case for a position of the walk, and decides which of a campaign's cases those are."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from torchtrip.generators.assembly import Generated
from torchtrip.generators.base import sandbox
from torchtrip.generators.base.backend import swept
from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.catalogue import backends, sample_table
from torchtrip.generators.catalogue.sample_table import Operand, Sample
from torchtrip.generators.program import printer, recipes
from torchtrip.generators.program.program import Owner
from torchtrip.generators.program.scope import INDENT
from torchtrip.generators.sweep.walk import Extent, Step, walk

SWEEP, _INFERENCE = "sweep", "no-grad"
# About a third. It is irrational, so that each shard of a campaign has the same share.
_SHARE = 1 / math.e
_DIFFERENTIATING = ("inductor", "aot_eager_decomp_partition", "aot_eager")
_PLAIN_DTYPES = (torch.float32, torch.int64, torch.bool)
_OPERAND = re.compile(r"\$(\d+)")
_MAX_RESULTS = 4
# OpInfo draws from -9 to 9 where any value will do. A model's values are mostly nearer to zero.
_UNBOUNDED, _WIDE_ODDS = 4, 0.5
# A converter folds and packs constants, so a weight takes another way through it than an input does.
_CONSTANT_ODDS, _GRADIENT_ODDS = 0.3, 0.25


def position(index: int, options: GeneratorOptions) -> int | None:
    """Where in the walk the case of this number is, or None if it is an ordinary program."""
    if SWEEP in options.enable:
        return index
    is_aimed = options.ops or _named(options) or options.only_ops
    if is_aimed or SWEEP in options.disable or not swept(options.paths):
        return None
    here = math.floor(index * _SHARE)
    return here if math.floor((index + 1) * _SHARE) > here else None


def _named(options: GeneratorOptions) -> tuple[str, ...]:
    """A campaign asks for inference so that cases can share a batch, which aims it at nothing."""
    return tuple(name for name in options.enable if name not in (SWEEP, _INFERENCE))


@dataclass(frozen=True)
class _Part:
    """One step, written and known to run."""

    step: Step
    operands: list[str]
    # What follows the call: the index of a result where there are many.
    suffix: str
    results: int


def write(seed: int, at: int, chooser: Chooser, options: GeneratorOptions) -> Generated:
    """Raises Reject if eager takes none of the steps at this position."""
    stage = swept(options.paths)
    named = _named(options)
    steps = list(walk(seed, Extent(stage, options.only_ops or named, options.disable))[at])
    is_aimed = bool(options.only_ops or named)
    if stage == "xnnpack" and not is_aimed:
        # If XNNPACK takes nothing, the case says nothing about it.
        taken = [samples for samples in _delegated() if samples[0].name not in options.disable]
        steps += (Step(chooser.pick(chooser.pick(taken)), "float32") for _ in range(2 if taken else 0))
    compiles = stage in _DIFFERENTIATING and "gradients" not in options.disable
    gradients = compiles and chooser.chance(_GRADIENT_ODDS)
    with sandbox.isolated():
        parts = [part for step in steps if (part := _part(step, chooser, gradients))]
    require(parts)
    features = (SWEEP, *["gradients"] * any("requires_grad" in "".join(part.operands) for part in parts))
    settings = ["NO_GRAD = True"] * (_INFERENCE in options.enable)
    source = _source(parts, chooser, settings, constants=1 if stage == "xnnpack" else _CONSTANT_ODDS)
    return Generated(source, tuple(part.step.sample.name for part in parts), tuple(sorted(features)))


@functools.cache
def _delegated() -> list[list[Sample]]:
    taken = (
        [sample for sample in samples if backends.is_delegated(sample) and backends.takes("xnnpack", sample)]
        for samples in sample_table.by_operator()
    )
    return list(filter(None, taken))


def _part(step: Step, chooser: Chooser, gradients: bool) -> _Part | None:
    """None if eager refuses it, as it may in another dtype than the sample's own."""
    dtype = getattr(torch, step.dtype)
    # A transform's rounding grows with its largest element, and would pass for a bug in the smallest.
    is_wide = "fft" not in step.sample.name and chooser.chance(_WIDE_ODDS)
    operands = [_tensor(operand, dtype, is_wide) for operand in step.sample.operands]
    if gradients and step.sample.differentiable and dtype.is_floating_point and operands:
        operands[0] = f"({operands[0]}).requires_grad_()"
    names = sandbox.new_globals()
    try:
        result = sandbox.evaluate(_call(step, [f"({operand})" for operand in operands]), names)
    except Reject:
        return None
    if isinstance(result, torch.Tensor):
        return _Part(step, operands, "", 1)
    if 1 < len(result) <= _MAX_RESULTS and all(isinstance(item, torch.Tensor) for item in result):
        return _Part(step, operands, "", len(result))
    return _Part(step, operands, "[0]", 1)


def _call(step: Step, operands: Sequence[str]) -> str:
    return _OPERAND.sub(lambda at: operands[int(at[1])], step.sample.call).replace(
        "$T", f"torch.{step.dtype}"
    )


def _tensor(operand: Operand, tested: torch.dtype, is_wide: bool) -> str:
    dtype = getattr(torch, operand.dtype.removeprefix("torch.")) if operand.dtype else tested
    shape, values = tuple(operand.shape), operand.values
    sizes = ", ".join(map(str, shape)) or "()"
    option = "" if dtype in _PLAIN_DTYPES else f", dtype={dtype}"
    if dtype == torch.bool:
        return f"torch.rand({sizes}) > 0.5"
    if 0 in shape:
        return f"torch.zeros({sizes}, dtype={dtype})"
    if operand.kind == "any":
        return f"torch.randn({sizes}{option})"
    if operand.kind == "listed":
        listed = values if dtype.is_signed else list(map(abs, values))
        return f"torch.tensor({recipes.nest(listed, shape)}{option})"
    low, high = values
    if dtype.is_floating_point:
        if not is_wide and low < -_UNBOUNDED and high > _UNBOUNDED:
            return f"torch.randn({sizes}{option})"
        shift = f" {'-' if low < 0 else '+'} {abs(low):g}" if low else ""
        return f"torch.rand({sizes}{option}) * {high - low:g}{shift}"
    low = max(low, 1) if operand.kind == "nonzero" and high > 0 else low if dtype.is_signed else max(low, 0)
    return f"torch.randint({low}, {high + 1}, {shape}{option})"


def _source(parts: list[_Part], chooser: Chooser, settings: list[str], constants: float) -> str:
    owner, inputs, lines, results = Owner("Model"), dict[str, str](), list[str](), list[str]()
    for part in parts:
        names = []
        are_constants = chooser.chance(constants)
        for at, operand in enumerate(part.operands):
            if at and are_constants:
                names.append(f"self.weight{len(owner.init) + 1}")
                owner.init.append(f'self.register_buffer("{names[-1].removeprefix("self.")}", {operand})')
            else:
                names.append(f"x{len(inputs) + 1}")
                inputs[names[-1]] = operand
        targets = [f"y{len(results) + serial + 1}" for serial in range(part.results)]
        lines.append(f"{', '.join(targets)} = {_call(part.step, names)}{part.suffix}")
        results += targets
    # A model without an input is one that no user has, and some runtimes refuse.
    if not inputs:
        inputs["x1"] = "torch.randn(2)"
        results.append("x1 + 1")
    body = [INDENT + line for line in (*lines, f"return {', '.join(results)}")]
    forward = "\n".join([f"def forward(self, {', '.join(inputs)}):", *body])
    calls = printer.returning_list("get_inputs", list(inputs.values()))
    return printer.case_file(settings, [printer.module_class(owner, forward), calls])
