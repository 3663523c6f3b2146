"""Tests whether two sets of random results come from one distribution, assuming nothing about its form.

Each sample is a matrix, with a row for each run and a column for each element.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch

# A bias shows in nearly all pairs of runs. Two right results that share some draws lean one way in far fewer.
_NEARLY_ALL = 0.95
# A spread counts as at least this many times the rounding, so that rounding hardly moves a summary.
_LEAST_SPREAD = 100
_SUMMARIES = (
    "the mean",
    "the size",
    "the spread",
    "the spread between neighbours",
    "the means",
    "the spreads",
)


@dataclass(frozen=True)
class Samples:
    path: torch.Tensor
    # Eager under the same seeds as the path, and under others.
    paired: torch.Tensor
    independent: torch.Tensor
    # Further runs of each side. They only choose the summaries, which the runs above then test.
    pilot: torch.Tensor
    path_pilot: torch.Tensor


def looks_different(samples: Samples, room: torch.Tensor, rate: float) -> bool:
    """A cheap hint, from means alone. It is given for about `rate` of right results, and decides nothing."""
    for (path, paired, independent), slack in _tables(samples, room):
        limit = math.sqrt(2 * math.log(path.size(1) / rate))
        gaps = path - paired
        apart = (path.var(0) + independent.var(0)).sqrt()
        for shift, spread in ((gaps.mean(0), gaps.std(0)), (path.mean(0) - independent.mean(0), apart)):
            if (shift.abs() > slack + limit * spread / math.sqrt(len(path))).any():
                return True
    return bool((samples.path == samples.path[0]).all() and not (samples.pilot == samples.pilot[0]).all())


def objection(samples: Samples, room: torch.Tensor, rate: float) -> str | None:
    """What differs. Right results fail at no more than `rate`. `room` is each element's rounding."""
    summaries, elements = _tables(samples, room)
    if (column := _differing(*summaries, rate / 2)) is not None:
        return f"{_SUMMARIES[column]} of the elements"
    if (column := _differing(*elements, rate / 2)) is not None:
        ours, theirs = (side[:, column % len(room)] for side in (samples.independent, samples.path))
        return f"an element, whose mean and deviation are {_moments(theirs)} in place of {_moments(ours)}"
    return None


def _tables(samples: Samples, room: torch.Tensor) -> list[tuple[list[torch.Tensor], torch.Tensor]]:
    """The summaries of each run, and then its elements: each for the three sides, with their rounding."""
    mean, spread = samples.pilot.mean(0), samples.pilot.std(0) + _LEAST_SPREAD * room + 1e-300

    def scored(runs: torch.Tensor) -> torch.Tensor:
        return ((runs - mean) / spread).clamp(-8, 8)

    # Where the two pilots differ is where a difference is likeliest to show.
    ours, theirs = scored(samples.pilot), scored(samples.path_pilot)
    shifted, widened = (
        (theirs.mean(0) - ours.mean(0)).clamp(-1, 1),
        (theirs.abs().mean(0) - ours.abs().mean(0)).clamp(-1, 1),
    )

    def summarized(runs: torch.Tensor) -> torch.Tensor:
        scores = scored(runs)
        neighbours = (scores - scores.roll(1, 1)).abs()
        parts = (
            scores,
            scores * mean.sign(),
            scores.abs(),
            neighbours,
            scores * shifted,
            scores.abs() * widened,
        )
        return torch.stack([part.mean(1) for part in parts], 1)

    sides = samples.path, samples.paired, samples.independent
    summaries = list(map(summarized, sides)), 2 * (room / spread).mean()
    return [summaries, ([torch.cat([side, side.abs()], 1) for side in sides], room.repeat(2))]


def _moments(runs: torch.Tensor) -> str:
    return f"{float(runs.mean()):.4g} and {float(runs.std()):.2g}"


def _differing(sides: list[torch.Tensor], room: torch.Tensor, rate: float) -> int | None:
    """The first column that fails the two-sample Kolmogorov-Smirnov test, or the sign test of the pairs."""
    path, paired, independent = sides
    count, columns = path.shape
    # Each test has two sides. Either tail is at most exp(-evidence).
    evidence = math.log(4 * columns / rate)
    distance = torch.maximum(_lead(path, independent, room), _lead(independent, path, room))
    above, below = (path > paired + room).sum(0), (path < paired - room).sum(0)
    unequal, lead = above + below, (above - below).abs()
    # Hoeffding's bound for the signs.
    is_biased = (lead**2 >= 2 * evidence * unequal) & (torch.maximum(above, below) > _NEARLY_ALL * unequal)
    failing = (distance**2 * count**2 / (count + 1) >= evidence) | is_biased
    return int(failing.nonzero()[0]) if failing.any() else None


def _lead(first: torch.Tensor, second: torch.Tensor, room: torch.Tensor) -> torch.Tensor:
    """How far the first's cumulative distribution gets ahead of the second's, even when moved by `room`."""
    ours, theirs = (first + room).T.sort().values.contiguous(), second.T.sort().values.contiguous()
    ahead = torch.arange(1, len(first) + 1) - torch.searchsorted(theirs, ours, right=True)
    return ahead.amax(1).clamp(min=0) / len(first)
