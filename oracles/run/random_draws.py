"""Judges the results that depend on random numbers, by running both sides under many seeds."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from torchtrip.oracles.compare import differences, distribution
from torchtrip.oracles.compare.distribution import Samples
from torchtrip.oracles.compare.noise import Noise
from torchtrip.oracles.compare.sensitivity import SPREAD_FACTOR, closeness
from torchtrip.oracles.compare.undefined import Leeway
from torchtrip.oracles.compare.unspecified import RANDOM, Marked, Taint
from torchtrip.oracles.compat import control_flow
from torchtrip.oracles.eager.case import RUN_SEED
from torchtrip.oracles.eager.observe import REPEATS, Nodes, Observation, Observer
from torchtrip.oracles.run import own_gradient
from torchtrip.oracles.run.converted import Converted
from torchtrip.oracles.run.verdict import Judged
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Audit, Mismatch, Where
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Rank

# For one call of a right model: the chance of a finding, and that of the longer test.
FALSE_ALARMS, _SECOND_LOOKS = 1e-9, 0.05
# Runs of the path in the first look and in the second, for a small case and for a large one.
_RUNS, _LARGE_RUNS = (24, 512), (12, 64)
# Runs that look for rounding, and for elements that are open whatever is drawn.
_PROBES = 8
# In a capture's `notes`: whether any result differs for its random numbers.
DRAWS = "draws"
_NOT_SAMPLED = (Kind.DTYPE, Kind.STRUCTURE, Kind.ALIASING)


class _Untestable(Exception):
    """Some run has no numbers at a place, or has them from something other than its seed."""


def settle(converted: Converted, runs: Sequence[Judged]) -> list[Judged]:
    """The runs, with each `random` that can be tested turned into agreement or a finding."""
    if any(run.finding for run in runs):
        return list(runs)
    drawn = [result.mismatch for run in runs for result in run.results if result.rule == RANDOM]
    converted.capture.notes[DRAWS] = bool(drawn)
    settled: set[tuple[int | None, Where]] = set()
    for call, group in itertools.groupby(
        (m for m in drawn if m and m.kind not in _NOT_SAMPLED), lambda mismatch: mismatch.call
    ):
        mismatches = {mismatch.where: mismatch for mismatch in group}
        assert call is not None
        try:
            sampler = _Sampler(converted, call, list(mismatches))
            found, agreeing = sampler.test()
        except _Untestable:
            continue
        if found:
            place, audit = found
            finding = words.finding(converted.path, _with_audit(mismatches[place], audit), Rank.WRONG_RESULT)
            return [*(run for run in runs if run.call < call), Judged(call, results=(finding,))]
        settled.update((call, place) for place in agreeing)
    return [_without(run, settled) for run in runs]


def _with_audit(mismatch: Mismatch, audit: Audit) -> Mismatch:
    """One run's elements would only show two different draws."""
    kind = Kind.VALUE if mismatch.kind is Kind.SHAPE else mismatch.kind
    return Mismatch(kind, mismatch.stage, mismatch.phase, mismatch.call, mismatch.where, audit=audit)


def _without(run: Judged, settled: set[tuple[int | None, Where]]) -> Judged:
    def is_settled(result: Result) -> bool:
        return result.rule == RANDOM and bool(
            result.mismatch and (run.call, result.mismatch.where) in settled
        )

    left = tuple(itertools.filterfalse(is_settled, run.results))
    if len(left) == len(run.results):
        return run
    # The distance between two draws is no error.
    return dataclasses.replace(run, is_equal=not left, results=left, errors=None, is_by_distribution=True)


class _Sampler:
    def __init__(self, converted: Converted, call: int, places: Sequence[Where]) -> None:
        reference, self._converted, self._call = converted.reference, converted, call
        self._first = reference.runs[call * REPEATS]
        if reference.case.before_call or self._first.used_python_random:
            raise _Untestable
        trains = any(place[:2] == ("gradient", "parameter") for place in places)
        has_gradients = any(place[0] == "gradient" for place in places)
        self._path = dataclasses.replace(converted.observer(self._first, trains), gradients=has_gradients)
        self._eager = dataclasses.replace(
            reference.observer, gradients=has_gradients, parameters=self._path.parameters
        )
        self._model, self._seeds = reference.case.model(), itertools.count(RUN_SEED + 100)
        converted.conversion.announce(None)
        with control_flow.plain():
            taint = Taint(Leeway())
            self._run_eager(RUN_SEED, around=lambda: taint)
        if taint.has_seeded_draws:
            raise _Untestable
        # What reads the model's state drifts on each side in its own way.
        before, *_, after = (
            self._run_eager(seed) for seed in (RUN_SEED, *self._next_seeds(REPEATS), RUN_SEED)
        )
        numbers = (
            place for place in places if isinstance(before.get(place), torch.Tensor | int | float | complex)
        )
        self._places = [
            place for place in numbers if not differences.compare(before[place], after.get(place))
        ]
        self._example = before

    def test(self) -> tuple[tuple[Where, Audit] | None, list[Where]]:
        """The place that is wrong, and how. And the places that agree."""
        few, many = _LARGE_RUNS if self._converted.reference.is_large else _RUNS
        rooms = {place: closeness(self._example[place]) for place in self._places}
        rate = _SECOND_LOOKS / max(len(rooms), 1)
        suspects = [
            place
            for place, runs, room in self._samples(few, rooms)
            if distribution.looks_different(runs, room, rate)
        ]
        rooms = self._rooms_with_rounding({place: rooms[place] for place in suspects}) if suspects else {}
        for place, samples, room in self._samples(many, rooms):
            if what := distribution.objection(samples, room, FALSE_ALARMS / len(rooms)):
                detail = f"call {self._call}, {words.place(place)}: {many} runs differ from eager's in {what}"
                return (place, Audit("the random result has another distribution", detail)), []
        gradients = [place for place in self._places if place[0] == "gradient"]
        if gradients and (
            slope := own_gradient.objection(self._converted, self._path, self._eager, self._call)
        ):
            return (gradients[0], Audit("the backward does not use its forward's random numbers", slope)), []
        return None, [
            place for place in self._places if place not in suspects or rooms[place].isfinite().all()
        ]

    def _samples(
        self, count: int, rooms: dict[Where, torch.Tensor]
    ) -> Iterator[tuple[Where, Samples, torch.Tensor]]:
        """For each place, the runs of the elements that have a bound, and that bound."""

        def sample(run: Callable[[int], Nodes], seeds: Sequence[int]) -> list[dict[Where, _Drawn]]:
            return [
                {place: _Drawn(nodes.get(place)) for place in rooms}
                for nodes in map(run, seeds if rooms else ())
            ]

        seeds, others, few = (self._next_seeds(n) for n in (count, count, count // 2))
        path, path_pilot = (sample(self._run_path, own) for own in (seeds, few))
        self._converted.conversion.announce(None)
        sides = [path, *(sample(self._run_eager, own) for own in (seeds, others, few)), path_pilot]
        for place, room in rooms.items():
            has_one_shape = {run[place].shape for side in sides for run in side} == {room.shape}
            tables = [torch.stack([run[place].row(has_one_shape) for run in side]) for side in sides]
            # A size has no rounding, and a sum of all elements has theirs.
            room = (
                differences.sample(room)
                if has_one_shape
                else torch.stack([room.new_zeros(()), 2 * room.sum()])
            )
            if (kept := room.isfinite()).any():
                yield place, Samples(*(table[:, kept] for table in tables)), room[kept]

    def _rooms_with_rounding(self, rooms: dict[Where, torch.Tensor]) -> dict[Where, torch.Tensor]:
        """With what rounding moves under one seed. An element that is open anyway has no bound."""
        rooms = dict(rooms)
        for seed in self._next_seeds(_PROBES):
            taint, noise = Taint(self._converted.leeway, marks_draws=False), Noise(seed)
            with control_flow.plain():
                marked = self._run_eager(seed, around=lambda taint=taint: taint, copy=taint.copy)
                noisy = self._run_eager(seed, around=lambda noise=noise: noise)
            for place, room in rooms.items():
                node = marked.get(place)
                plain, moved = (
                    _reals(x) for x in (node.value if isinstance(node, Marked) else node, noisy.get(place))
                )
                if isinstance(node, Marked) or taint.escaped:
                    mask = torch.as_tensor(
                        node.open.mask if isinstance(node, Marked) and not taint.escaped else True
                    )
                    room = room.masked_fill(
                        mask if mask.shape == room.shape else torch.tensor(True), torch.inf
                    )
                if plain.shape == moved.shape == room.shape:
                    room = torch.maximum(room, (moved - plain).abs().nan_to_num(0, 0, 0) * SPREAD_FACTOR)
                rooms[place] = room
        return rooms

    def _next_seeds(self, count: int) -> list[int]:
        return list(itertools.islice(self._seeds, count))

    def _run_eager(self, seed: int, **options: Any) -> Nodes:
        run = _run(self._eager, self._model, self._call, seed, **options)
        return {**run.output, **run.inputs, **run.state, **run.gradients}

    def _run_path(self, seed: int) -> Nodes:
        converted = self._converted
        converted.conversion.announce(converted.step(self._call))
        run = _run(self._path, converted.model, self._call, seed)
        return {**converted.outputs_of(self._first, run), **run.inputs, **run.state, **run.gradients}


def _run(observer: Observer, model: Callable[..., Any], call: int, seed: int, **options: Any) -> Observation:
    run = dataclasses.replace(observer, run_seed=seed, aliases=False, **options).run(model, call)
    if run.error or run.backward_error:
        raise _Untestable
    return run


class _Drawn:
    """What is kept of one tensor of one run: some of its elements, and their count and sum."""

    def __init__(self, node: Any) -> None:
        # A NaN and each infinity count as a value of their own.
        reals = _reals(node).nan_to_num(1e100, 1e90, -1e90)
        self.shape, self._some = reals.shape, differences.sample(reals).clone()
        self._totals = torch.tensor([reals.numel(), float(reals.sum())], dtype=torch.float64)

    def row(self, has_one_shape: bool) -> torch.Tensor:
        return self._some if has_one_shape else self._totals


def _reals(node: Any) -> torch.Tensor:
    if not isinstance(node, torch.Tensor | int | float | complex):
        raise _Untestable
    return differences.as_reals(node)
