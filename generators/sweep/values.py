"""The source of a sample's operands, in the first call and in later ones."""

from __future__ import annotations

import math
import re
from collections.abc import Collection

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.catalogue import aten_call, forms
from torchtrip.generators.catalogue.aten_call import Arguments
from torchtrip.generators.catalogue.sample_table import Operand, Sample
from torchtrip.generators.program import recipes

# For each kind of sample, the dtype of the first round.
PLAIN = {"f": "float32", "i": "int64", "b": "bool", "c": "complex64"}
# A call costs far less than a conversion, so later calls give the same operators other kinds of values.
# The first call is wide enough to pass most thresholds, and too narrow to saturate.
_FLOATS = (
    "torch.randn($sizes$dtype) * 2",
    # Ties, zeros and halves; and then quarters, which meet the numbers of moves.py exactly.
    "torch.randint(-4, 5, $shape$dtype) / 2",
    "torch.randint(-13, 14, $shape$dtype) / 4",
    # With one sign, a zero that pads a vector or starts a reduction shows.
    "-0.1 - torch.rand($sizes$dtype) * 4",
    "0.1 + torch.rand($sizes$dtype) * 4",
    # Those at which a naive formula overflows or cancels.
    "torch.randn($sizes$dtype) * 50",
    "torch.randn($sizes$dtype) / 10000",
    'torch.tensor([1, float("nan"), float("inf"), -float("inf"), -2]$dtype)[torch.randint(5, $shape)]',
)
# The number of calls without special values, and with them.
FINITE_CALLS, ALL_CALLS = len(_FLOATS) - 1, len(_FLOATS)
# The last two have numbers that a float32 and an int32 cannot hold.
_INTEGERS = ((-9, 10), (-1, 2), (-4, 5), (-9, 0), (1, 10), ("-(2**26)", "2**26"), ("-(2**33)", "2**33"))
_NARROW_CALLS = 5
# Their integers count steps or bits.
_COUNTING = re.compile("shift|pow|ldexp|polynomial|gamma|zeta|exp|lcm")
_DIVIDING = re.compile("div|remainder|fmod")
# A transform's rounding grows with its largest element. A backward takes only what its forward can give.
_FIRST_VALUES_ONLY = re.compile(r"fft|stft|linalg_(?!vector_norm|cross)|backward")
# Over many repeated or tiny values, the roundings of a running variance add up and pass for a bug.
_VARIANCE, _LONG = re.compile(r"\.(var|std)|(batch|group|layer|instance)_norm"), 500


def tensor(sample: Sample, operand: Operand, tested: str, call: int = 0) -> str:
    """An operand that must stay in a range, or is an index, is written alike in every call."""
    dtype, shape = getattr(torch, operand.dtype or tested), operand.shape
    sizes = ", ".join(map(str, shape)) or "()"
    option = "" if dtype in (torch.float32, torch.int64, torch.bool) else f", dtype={dtype}"
    if 0 in shape:
        return f"torch.zeros({sizes}, dtype={dtype})"
    if dtype == torch.bool:
        return f"torch.rand({sizes}) > {(0.5, 0.97, 0.03)[call % 3]}"
    if dtype.is_complex:
        return f"torch.randn({sizes}{option})"
    if operand.kind == "listed":
        listed = operand.values if dtype.is_signed else list(map(abs, operand.values))
        return f"torch.tensor({recipes.nest(listed, shape)}{option})"
    if operand.kind == "distinct":
        low, high = operand.values
        shift = f" + {low}" if low else ""
        return f"torch.randperm({high - low + 1}{option})[:{math.prod(shape)}].view({sizes}){shift}"
    if operand.kind == "range" and dtype.is_floating_point:
        low, high = operand.values
        shift = f" {'-' if low < 0 else '+'} {abs(low):g}" if low else ""
        return f"torch.rand({sizes}{option}) * {high - low:g}{shift}"
    call = 0 if _FIRST_VALUES_ONLY.search(sample.operator) else call
    if _VARIANCE.search(sample.operator) and max(shape, default=0) > _LONG:
        call = 0
    # A norm may fold its weights and statistics, and then makes another NaN or infinity of theirs.
    if call == FINITE_CALLS and "_norm" in sample.operator and operand is not sample.operands[0]:
        call = 0
    if dtype.is_floating_point:
        text = forms.fill(_FLOATS[call], {"sizes": sizes, "shape": str(shape), "dtype": option}.__getitem__)
    else:
        text = _integers(sample, operand, dtype, call, option)
    return f"({text}).sort().values" if operand.kind == "sorted" else text


def _integers(sample: Sample, operand: Operand, dtype: torch.dtype, call: int, option: str) -> str:
    is_divisor = _DIVIDING.search(sample.operator) and operand is sample.operands[-1]
    if is_divisor and isinstance(list(sample.arguments.values())[1], Operand | list):
        divisors = [-7, -3, -2, -1, 1, 2, 3, 5] if dtype.is_signed else [1, 2, 3, 5]
        return f"torch.tensor({divisors}{option})[torch.randint({len(divisors)}, {operand.shape})]"
    is_narrow = dtype != torch.int64 or _COUNTING.search(sample.operator)
    low, high = _INTEGERS[call if call < (_NARROW_CALLS if is_narrow else len(_INTEGERS)) else 0]
    if operand.kind == "range":
        low, high = operand.values[0], operand.values[1] + 1
    if not dtype.is_signed:
        low, high = max(int(low), 0), max(int(high), 2)
    return f"torch.randint({low}, {high}, {operand.shape}{option})"


def evaluated(sample: Sample, tested: str, differentiable: Collection[str] = ()) -> Arguments:
    """Its arguments in the first call."""

    def make(operand: Operand) -> torch.Tensor:
        made: torch.Tensor = sandbox.evaluate(tensor(sample, operand, tested), {"torch": torch})
        return made

    arguments: Arguments = aten_call.replaced(sample.arguments, Operand, make)
    for each in aten_call.tensors([arguments.get(name) for name in differentiable]):
        each.requires_grad_(each.is_floating_point())
    return arguments
