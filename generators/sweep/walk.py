"""The order in which the sweep takes operators, dtypes and samples.

It goes in rounds, each with every operator once. No pair of a sample and a dtype comes twice in a pass.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchtrip.generators.base.chooser import Chooser, SeededChooser
from torchtrip.generators.base.options import OptionsError
from torchtrip.generators.catalogue import kernels, sample_table
from torchtrip.generators.catalogue.sample_table import Sample
from torchtrip.oracles.types.backend import Sweep

# How early each dtype comes, and the feature by which it is disabled.
_DTYPES = {
    "float32": (24, ""),
    "int64": (8, "integers"),
    "bool": (4, "bools"),
    "float16": (2, "half"),
    "bfloat16": (1, "bfloat16"),
    "float64": (1, "double"),
    "int32": (2, "small-integers"),
    "uint8": (1, "small-integers"),
    "int8": (0.5, "small-integers"),
    "int16": (0.3, "small-integers"),
    "complex64": (1, "complex"),
}
_ORDINARY = ("float32", "int64", "bool")
# A runtime with a list of operators lacks many kernels for other dtypes, so those come later and alone.
_LATER = 0.3
# A failure or a refusal hides the other samples of its case, so there are few.
_IN_A_CASE, _CORE_IN_A_CASE = 3, 4


@dataclass(frozen=True)
class Step:
    sample: Sample
    dtype: str


@dataclass(frozen=True)
class Extent:
    """What a walk covers."""

    sweep: Sweep
    only: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()

    def steps(self, samples: Sequence[Sample]) -> list[Step]:
        return [
            Step(sample, dtype)
            for sample in samples
            if sample.name not in self.disabled and sample.name in (self.only or [sample.name])
            if kernels.takes(self.sweep, sample) and not ("empty" in self.disabled and _is_empty(sample))
            if "zero-dim" not in self.disabled or all(operand.shape for operand in sample.operands)
            for dtype in sample.dtypes
            if _DTYPES[dtype][1] not in self.disabled
        ]


def _is_empty(sample: Sample) -> bool:
    return any(0 in operand.shape for operand in sample.operands)


def _is_ordinary(step: Step) -> bool:
    return step.dtype in _ORDINARY and not _is_empty(step.sample)


def _oddness(step: Step) -> tuple[bool, ...]:
    operands = step.sample.operands
    return not _is_ordinary(step), step.dtype != "float32", bool(operands and not operands[0].shape)


def _in_order(steps: list[Step], sweep: Sweep, chooser: Chooser) -> list[Step]:
    """A weighted shuffle, with the most ordinary step first."""

    def turn(step: Step) -> float:
        weight = _DTYPES[step.dtype][0] * (_LATER if sweep.operators and not _is_ordinary(step) else 1)
        weight *= 0.1 if _is_empty(step.sample) else 1
        weight *= 1 if all(operand.shape for operand in step.sample.operands) else 0.3
        return -math.log(1 - chooser.fraction()) / weight

    ordered = sorted(steps, key=turn)
    first = min(ordered, key=_oddness)
    return [first, *(step for step in ordered if step is not first)]


def _core_first(queues: list[list[Step]]) -> list[Step]:
    """Takes at most one step out of each queue, so that between them they reach most of Core ATen."""
    reached: set[str] = set()
    taken: dict[int, Step] = {}
    # First those that are one operator themselves, so that its failure is not another's.
    for most_leaves, most_odd in ((1, 0), (math.inf, 0), (math.inf, 1)):
        for at, queue in enumerate(queues):
            offers = (step for step in queue if _is_ordinary(step) and len(step.sample.leaves) <= most_leaves)
            for step in (step for step in offers if sum(_oddness(step)) <= most_odd):
                news = {leaf for leaf in step.sample.leaves if kernels.is_core(leaf)} - reached
                if news and at not in taken:
                    reached |= news
                    taken[at] = step
    for at, step in taken.items():
        queues[at].remove(step)
    return list(taken.values())


def _grouped(steps: list[Step], sweep: Sweep, size: int) -> list[tuple[Step, ...]]:
    together = [step for step in steps if not sweep.operators or _is_ordinary(step)]
    alone = [(step,) for step in steps if sweep.operators and not _is_ordinary(step)]
    return [*(tuple(together[at : at + size]) for at in range(0, len(together), size)), *alone]


def _one_pass(extent: Extent, chooser: Chooser) -> Iterator[tuple[Step, ...]]:
    everything = filter(None, map(extent.steps, sample_table.by_operator()))
    queues = chooser.shuffled(_in_order(steps, extent.sweep, chooser) for steps in everything)
    lengths = list(map(len, queues))
    yield from _grouped(_core_first(queues), extent.sweep, _CORE_IN_A_CASE)
    due = [queue for queue, length in zip(queues, lengths, strict=True) if len(queue) == length]
    while any(queues):
        steps = [queue.pop(0) for queue in chooser.shuffled(due)]
        yield from chooser.shuffled(_grouped(steps, extent.sweep, _IN_A_CASE))
        due = [queue for queue in queues if queue]


class Walk:
    def __init__(self, seed: int, extent: Extent) -> None:
        if not any(map(extent.steps, sample_table.by_operator())):
            raise OptionsError("the sweep has no sample of these operators that this path takes")
        chooser = SeededChooser(seed, -1)
        self._rest = itertools.chain.from_iterable(_one_pass(extent, chooser) for _ in itertools.count())
        self._cases: list[tuple[Step, ...]] = []

    def __getitem__(self, position: int) -> tuple[Step, ...]:
        self._cases += itertools.islice(self._rest, max(position + 1 - len(self._cases), 0))
        return self._cases[position]


walk = functools.lru_cache(maxsize=16)(Walk)
