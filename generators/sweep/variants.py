"""Chooses the few calls that a case makes of one operator."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch

from torchtrip.generators.base.chooser import Chooser, Table
from torchtrip.generators.catalogue import aten_call
from torchtrip.generators.catalogue.sample_table import Operand, Sample
from torchtrip.generators.sweep import moves, values
from torchtrip.generators.sweep.source import Variant
from torchtrip.oracles.types.backend import Sweep

# Whole vectors and a tail, at every width up to 32, so that both the vector and the scalar code run.
_VECTOR_LENGTHS = (37, 19, 67, 33, 17, 16)
# Past the lengths at which sums cascade, Welford's takes chunks, reductions are split and sorts change.
_LONG_LENGTHS = (4133, 521, 1031, 8209)
# For the dtypes of later rounds: the kind of sample, the weight, and the feature by which it is disabled.
DTYPES = {
    "float32": ("f", 12, ""),
    "float16": ("f", 2, "half"),
    "bfloat16": ("f", 1.5, "bfloat16"),
    "float64": ("f", 1, "double"),
    "int64": ("i", 3, "integers"),
    "int32": ("i", 2, "small-integers"),
    "uint8": ("i", 1, "small-integers"),
    "int8": ("i", 0.5, "small-integers"),
    "int16": ("i", 0.3, "small-integers"),
    "bool": ("b", 1.5, "bools"),
    "complex64": ("c", 1, "complex"),
}
_REARRANGES = re.compile("_copy|_like|split|cat|stack|select|lift|fill|diag")
_MOST_STATEMENTS, _MOST_MODES, _SAMPLES_TRIED = 6, 5, 4
_MOVE_ODDS, _ANY_SAMPLE_ODDS, _CONSTANT_ODDS = 0.7, 0.4, 0.3


@dataclass(frozen=True)
class Caller:
    """The samples of one operator that reach these entries of the backend's tables."""

    samples: Sequence[Sample]
    entries: frozenset[str]
    gradients: bool


@dataclass(frozen=True)
class _Wish:
    caller: Caller
    dtype: str
    # None leaves the sample as it is.
    turn: int | None = 0
    is_long: bool = False
    is_thin: bool = False


@dataclass
class Picker:
    sweep: Sweep
    chooser: Chooser
    # The first round has the most telling calls. Later ones are drawn.
    is_first: bool
    disabled: Sequence[str]
    # For all calls, where their samples have its kind.
    dtype: str = ""
    _seen: set[str] = field(default_factory=set)

    def variants(self, callers: Sequence[Caller]) -> list[Variant]:
        """One of each caller, and then further ones of those with the most to move."""
        callers = sorted(
            callers, key=lambda c: (-len(moves.movable(c.samples[0])), not c.samples[0].is_public)
        )
        dtype = self.dtype if self.is_first else self._drawn_dtype(callers[0])
        wishes = [list(self._wishes(caller, dtype)) for caller in callers]
        further = [wish for each in wishes for wish in each[1:]]
        further = further if self.is_first else self.chooser.shuffled(further)
        found = [variant for each in wishes if (variant := self._variant(each[0]))]
        most = max(_MOST_STATEMENTS, len(found) + 3) if self.is_first else len(found) + 2
        for wish in further:
            if len(found) < most and (variant := self._variant(wish)) and self._adds(variant, found):
                found.append(variant)
        return found

    def _adds(self, variant: Variant, found: list[Variant]) -> bool:
        # Integers that are only promoted run the same code as floats.
        is_promoted = any(x.is_floating_point() for x in aten_call.tensors(variant.result))
        is_repeated = any(
            variant.sample.arguments == each.sample.arguments and variant.dtype == each.dtype
            for each in found
        )
        return not (
            is_repeated or (self.is_first and not self.dtype and variant.sample.kind in "ib" and is_promoted)
        )

    def _drawn_dtype(self, caller: Caller) -> str:
        kinds = {sample.kind for sample in caller.samples}
        usable = (
            (name, weight)
            for name, (kind, weight, feature) in DTYPES.items()
            if kind in kinds and feature not in self.disabled
        )
        return self.chooser.weighted(Table(usable))

    def _wishes(self, caller: Caller, drawn: str) -> Iterator[_Wish]:
        kinds = [kind for kind in values.PLAIN if any(sample.kind == kind for sample in caller.samples)]
        dtype = drawn if drawn and DTYPES[drawn][0] in kinds else values.PLAIN[kinds[0]]
        sample = caller.samples[0]
        modes = min(moves.turns(sample), _MOST_MODES)
        options = {
            str(aten_call.replaced(each.arguments, Operand, lambda _: None)) for each in caller.samples
        }
        is_movable = bool(moves.movable(sample)) or len(options) > 1
        yield from (_Wish(caller, dtype, turn) for turn in range(max(modes, 1 + is_movable)))
        mixes = not (drawn or self.sweep.operators)
        if "i" in kinds[1:] and mixes:
            yield from (_Wish(caller, "int64", turn) for turn in range(1 + (modes > 1)))
        if self._runs_along(sample):
            yield _Wish(caller, dtype, is_long=True)
        if self.sweep.gradients and torch.Tag.pointwise not in aten_call.overload(sample.operator).tags:
            yield _Wish(caller, dtype, is_thin=True)
        if is_movable or drawn:
            yield _Wish(caller, dtype, None)
        if "b" in kinds[1:] and mixes and not is_movable:
            yield _Wish(caller, "bool")

    @staticmethod
    def _runs_along(sample: Sample) -> bool:
        """Whether it may be a reduction, a scan or a sort."""
        func = aten_call.overload(sample.operator)
        is_elementwise = torch.Tag.pointwise in func.tags or "foreach" in sample.operator
        is_whole = not {*sample.parameters} - {"self", "dtype", "mat2", "vec", "tensor"}
        is_along = "dim" in sample.parameters or "norm" in sample.operator or is_whole
        return is_along and not (is_elementwise or func.is_view or _REARRANGES.search(sample.operator))

    def _novelty(self, sample: Sample) -> set[str]:
        """Which arguments it gives, with the ranks of its tensors and its modes."""
        found = set()
        for name, value in sample.arguments.items():
            shown = (
                len(value.shape) if isinstance(value, Operand) else value if isinstance(value, bool) else ""
            )
            found.add(f"{sample.operator} {name}:{value if aten_call.is_mode(name, value) else shown}")
        return found - self._seen

    def _samples(self, wish: _Wish) -> list[Sample]:
        """The best first."""
        found = self.chooser.shuffled(s for s in wish.caller.samples if s.kind == DTYPES[wish.dtype][0])
        if not self.is_first and self.chooser.chance(_ANY_SAMPLE_ODDS):
            return found

        def oddness(sample: Sample) -> tuple[int, ...]:
            sizes = [math.prod(x.shape) for x in sample.operands]
            size = sample.arguments.get("size")
            shape = sample.operands[0].shape if sizes else size if isinstance(size, list) else (2, 2)
            is_flat = sum(size > 1 for size in shape) < 2
            extra = len(shape) if wish.is_long else 0
            return (
                0 in (*sizes, *shape),
                math.prod(shape) == 1,
                is_flat,
                extra,
                -len(self._novelty(sample)),
                sizes.count(1),
            )

        return sorted(found, key=oddness)

    def _variant(self, wish: _Wish) -> Variant | None:
        # A shift past the width of its dtype is undefined.
        if "shift" in wish.caller.samples[0].operator and wish.dtype in ("int8", "uint8"):
            return None
        for sample in self._samples(wish)[:_SAMPLES_TRIED]:
            aim = moves.Aim(wish.dtype, (), wish.caller.gradients)
            if not (traced := moves.run(sample, aim)):
                continue
            reached = aten_call.names(traced.forward + traced.backward)
            aim = moves.Aim(wish.dtype, wish.caller.entries.intersection(reached), wish.caller.gradients)
            self._seen |= self._novelty(sample)
            moved = self._moved(sample, aim, wish)
            if wish.is_long and not any(size in _LONG_LENGTHS for x in moved.operands for size in x.shape):
                return None
            if traced := moves.run(moved, aim):
                odds = 1 if self.sweep.delegated else 0 if self.is_first else _CONSTANT_ODDS
                return Variant(moved, wish.dtype, aim.gradients, traced.result, self.chooser.chance(odds))
        return None

    def _moved(self, sample: Sample, aim: moves.Aim, wish: _Wish) -> Sample:
        if wish.turn is None:
            return sample
        chooser = None if self.is_first else self.chooser
        if wish.is_long:
            # Across rows a variance is one long chain, whose rounding would pass for a bug.
            if aten_call.stem(sample.operator).startswith(("var", "std")) and "dim" in sample.arguments:
                sample = sample.with_arguments({"dim": [len(sample.operands[0].shape) - 1]})
            return moves.resized(
                sample, aim, chooser.pick(_LONG_LENGTHS) if chooser else _LONG_LENGTHS[0], True
            )
        length = chooser.pick(_VECTOR_LENGTHS) if chooser else _VECTOR_LENGTHS[wish.turn % 2]
        names = [name for name in sample.parameters if not chooser or chooser.chance(_MOVE_ODDS)]
        # A runtime with a list of operators lacks many kernels for float64.
        if self.sweep.operators or "double" in self.disabled:
            names = [name for name in names if "dtype" not in name]
        if wish.is_thin or moves.parts_flags(sample, wish.turn):
            # An argument that is given can hide the code for another, as a divisor does the padding's.
            unset = [name for name in names if moves.is_optional(sample, name)]
            sample = moves.without(sample, aim, unset)
            names = [name for name in names if name not in unset]
        sample = moves.moved(moves.resized(sample, aim, length), aim, wish.turn, names, self._seen, chooser)
        return moves.thinned(sample, aim) if wish.is_thin else sample
