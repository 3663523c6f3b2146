"""Writes the case for a position of the walk, and decides which of a campaign's cases those are."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.base.generated import Generated
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.catalogue import forms, kernels
from torchtrip.generators.catalogue.sample_table import Operand
from torchtrip.generators.program import printer, recipes
from torchtrip.generators.program.program import Owner
from torchtrip.generators.program.scope import INDENT
from torchtrip.generators.sweep.walk import Extent, Step, walk
from torchtrip.oracles.stages.backends import swept

SWEEP, _INFERENCE = "sweep", "no-grad"
# About a third. It is irrational, so that each shard of a campaign has the same share.
_SHARE = 1 / math.e
_PLAIN_DTYPES = (torch.float32, torch.int64, torch.bool)
_MAX_RESULTS = 4
# OpInfo draws from -9 to 9 where any value will do. A model's values are mostly nearer to zero.
_UNBOUNDED, _WIDE_ODDS = 4, 0.5
# A converter folds and packs constants, so a weight takes another way through it than an input does.
_CONSTANT_ODDS, _GRADIENT_ODDS = 0.3, 0.25
# A call costs far less than a conversion, so later calls give the same operators other kinds of values:
# halves, for ties, zeros and the edges of steps; and those at which a naive formula overflows or cancels.
_OTHER_FLOATS = (
    "torch.randint(-4, 5, $shape$dtype) / 2",
    "torch.randn($shape$dtype) * 50",
    "torch.randn($shape$dtype) / 10000",
)
# Zeros and ties, and then numbers that a float32 and an int32 cannot hold.
_OTHER_INTEGERS = (
    "torch.randint(-1, 2, $shape)",
    "torch.randint(-(2**26), 2**26, $shape)",
    "torch.randint(-(2**33), 2**33, $shape)",
)
_SPECIAL_FLOATS = (
    'torch.tensor([1, float("nan"), float("inf"), -float("inf"), -2]$dtype)[torch.randint(5, $shape)]'
)
_SPECIAL_ODDS = 0.25
# Their integers count steps or bits.
_COUNTING = re.compile("shift|pow|ldexp|polynomial|gamma|zeta|exp|lcm")


def position(index: int, options: GeneratorOptions) -> int | None:
    """Where in the walk the case of this number is, or None if it is an ordinary program."""
    if SWEEP in options.enable:
        return index
    is_aimed = options.ops or _named(options) or options.only_ops
    if is_aimed or SWEEP in options.disable or not swept(options.paths):
        return None
    sweep = kernels.sweep_of(swept(options.paths))
    # A backend with a translation or a kernel of its own for every operator gets the other two thirds.
    share = 1 - _SHARE if sweep.operators and not sweep.delegated else _SHARE
    here = math.floor(index * share)
    return here if math.floor((index + 1) * share) > here else None


def _named(options: GeneratorOptions) -> tuple[str, ...]:
    """A campaign asks for inference so that cases can share a batch, which aims it at nothing."""
    return tuple(name for name in options.enable if name not in (SWEEP, _INFERENCE))


@dataclass(frozen=True)
class _Part:
    """One step, written and known to run."""

    step: Step
    # Those of each call.
    operands: list[list[str]]
    # What follows the call: the index of a result where there are many.
    suffix: str
    results: int


def write(seed: int, at: int, chooser: Chooser, options: GeneratorOptions) -> Generated:
    """Raises Reject if eager takes none of the steps at this position."""
    backend, named = swept(options.paths), options.only_ops or _named(options)
    sweep = kernels.sweep_of(backend)
    steps = list(walk(seed, Extent(sweep, named, options.disable))[at])
    taken = [samples for samples in kernels.delegated(sweep) if samples[0].name not in options.disable]
    if taken and not named:
        # If the delegate takes nothing, the case says nothing about it.
        steps += (Step(chooser.pick(chooser.pick(taken)), "float32") for _ in range(2))
    compiles = bool(backend) and sweep.gradients and "gradients" not in options.disable
    gradients = compiles and chooser.chance(_GRADIENT_ODDS)
    floats: tuple[str, ...] = () if "later-calls" in options.disable else _OTHER_FLOATS
    if floats and "special-values" not in options.disable and chooser.chance(_SPECIAL_ODDS):
        floats += (_SPECIAL_FLOATS,)
    with sandbox.isolated():
        parts = [part for step in steps if (part := _part(step, chooser, gradients, floats))]
    require(parts)
    has_gradients = any("requires_grad" in "".join(part.operands[0]) for part in parts)
    features = ("gradients", SWEEP) if has_gradients else (SWEEP,)
    settings = ["NO_GRAD = True"] if _INFERENCE in options.enable else []
    source = _source(parts, chooser, settings, constants=1 if sweep.delegated else _CONSTANT_ODDS)
    return Generated(source, tuple(part.step.sample.name for part in parts), features)


def _part(step: Step, chooser: Chooser, gradients: bool, floats: Sequence[str]) -> _Part | None:
    """None if eager refuses it, as it may in another dtype than the sample's own."""
    dtype = getattr(torch, step.dtype)
    # A transform's rounding grows with its largest element, and would pass for a bug in the smallest.
    is_wide = "fft" not in step.sample.name and chooser.chance(_WIDE_ODDS)
    first = [_tensor(operand, dtype, is_wide) for operand in step.sample.operands]
    calls = [first, *(_with_other_values(step, first, at, text) for at, text in enumerate(floats))]
    if gradients and step.sample.differentiable and dtype.is_floating_point and first:
        calls = [[f"({operands[0]}).requires_grad_()", *operands[1:]] for operands in calls]
    if (result := _result(step, calls[0])) is None:
        return None
    # A call that eager refuses would cost the case's other operators their comparison.
    calls = [c if c == calls[0] or _result(step, c) is not None else calls[0] for c in calls]
    if isinstance(result, torch.Tensor):
        return _Part(step, calls, "", 1)
    if 1 < len(result) <= _MAX_RESULTS and all(isinstance(item, torch.Tensor) for item in result):
        return _Part(step, calls, "", len(result))
    return _Part(step, calls, "[0]", 1)


def _result(step: Step, operands: Sequence[str]) -> Any:
    try:
        return sandbox.evaluate(_call(step, [f"({operand})" for operand in operands]), sandbox.new_globals())
    except Reject:
        return None


def _with_other_values(step: Step, first: list[str], at: int, floats: str) -> list[str]:
    """The operands of a later call. One that must stay in a range, or is an index, is as in the first."""
    dtype, name = getattr(torch, step.dtype), step.sample.name
    if dtype.is_floating_point and "fft" not in name and not name.startswith("linalg"):
        text = floats
    elif dtype is torch.int64 and at < len(_OTHER_INTEGERS) and not _COUNTING.search(name):
        text = _OTHER_INTEGERS[at]
    else:
        return first
    option = "" if dtype in _PLAIN_DTYPES else f", dtype={dtype}"
    return [
        forms.fill(text, {"shape": str(tuple(each.shape)), "dtype": option}.__getitem__)
        if _takes_any_value(each)
        else same
        for each, same in zip(step.sample.operands, first, strict=True)
    ]


def _takes_any_value(operand: Operand) -> bool:
    is_wide = operand.kind == "range" and operand.values[0] < -_UNBOUNDED < _UNBOUNDED < operand.values[1]
    return (is_wide or operand.kind == "any") and not operand.dtype and 0 not in operand.shape


def _call(step: Step, operands: Sequence[str]) -> str:
    return forms.fill(
        step.sample.call, lambda hole: f"torch.{step.dtype}" if hole == "T" else operands[int(hole)]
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
    owner, inputs, lines, results = Owner("Model"), dict[str, Sequence[str]](), list[str](), list[str]()
    for part in parts:
        names = []
        are_constants = chooser.chance(constants)
        for at, values in enumerate(zip(*part.operands, strict=True)):
            if at and are_constants:
                names.append(f"self.weight{len(owner.init) + 1}")
                owner.init.append(f'self.register_buffer("{names[-1].removeprefix("self.")}", {values[0]})')
            else:
                names.append(f"x{len(inputs) + 1}")
                inputs[names[-1]] = values
        targets = [f"y{len(results) + serial + 1}" for serial in range(part.results)]
        lines.append(f"{', '.join(targets)} = {_call(part.step, names)}{part.suffix}")
        results += targets
    # A model without an input is one that no user has, and some runtimes refuse.
    if not inputs:
        inputs["x1"] = ["torch.randn(2)"]
        results.append("x1 + 1")
    body = [INDENT + line for line in (*lines, f"return {', '.join(results)}")]
    forward = "\n".join([f"def forward(self, {', '.join(inputs)}):", *body])
    distinct = dict.fromkeys(zip(*inputs.values(), strict=True))
    calls = [printer.listed("(", [printer.listed("(", args, ")"), "{}"], ")") for args in distinct]
    return printer.case_file(
        settings, [printer.module_class(owner, forward), printer.returning_list("get_calls", calls)]
    )
