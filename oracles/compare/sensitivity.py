"""Decides whether a difference is one that the program itself leaves open."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from torchtrip.oracles.compare.alternative_results import OneSidedSlopes, SignedZeros
from torchtrip.oracles.compare.differences import Difference, as_reals, mismatched, tolerance
from torchtrip.oracles.compare.noise import Noise
from torchtrip.oracles.compare.unspecified import Garbage, Taint, Unspecified
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import RUN_SEED, Call, Case
from torchtrip.oracles.eager.observe import Observation, Observer
from torchtrip.oracles.eager.trees import move_input
from torchtrip.oracles.types.verdicts import Kind

# An element on the edge of a step stays put in all of 16 runs once in 65,536 times.
NOISY_RUNS = 16
# Room for kernels that are a few ulps off, and for errors that line up where the noise cancels.
SPREAD_FACTOR = 4

REASONS = {
    "rounding": "rounding alone moves the result this far",
    "random": "the result depends on random numbers",
    "uninitialized": "the result depends on uninitialized memory",
    "nondeterministic": "eager itself gives another result each time",
    "grad-mode": "eager itself gives another result when gradients are switched on or off",
    "ties": "the result depends on the order of equal elements",
    "unsorted-topk": "the result depends on the order of topk(sorted=False)",
    "out-of-range-cast": "the result depends on a cast of a float that the integer type cannot hold",
    "nan-bits": "the result depends on the sign or payload of a NaN",
    "infinity": "an infinity meets a zero weight, a sum or a complex number, where kernels differ",
    "denormal": "the result depends on dividing by a denormal or on its logarithm, and backends may flush it",
    "partial-product": "some factors of a product overflow or underflow together, so the result depends on "
    "their order",
    "integer-power": "a power overflows a signed integer, which torch leaves undefined",
    "repeated-index": "the result depends on which of several writes to one element comes last",
    "non-unique-factorization": "the result depends on factors that are not unique",
    "signed-zero": "the result depends on the sign of a zero that a sum or sign() gives",
    "corner": "the gradient is taken at a corner, where any slope between those of the two sides is right",
    "undefined-gradient": "the gradient passes through a NaN or an infinity, where it is arbitrary",
}


class Sensitivity:
    """Reruns eager in other legitimate ways. Each rerun is made at most once, and only when needed."""

    def __init__(self, case: Case, schedule: Sequence[int], gradients: bool) -> None:
        """The last run of `schedule` is the one in question. The others build up its state."""
        self._case = case
        self._schedule, self._gradients = schedule, gradients
        self._noisy = functools.cache(self._noisy_run)
        self._at_edges = functools.cache(self._on_both_sides)

    def excuse(self, difference: Difference) -> str | None:
        """The key in REASONS of why there is no single right answer, or None if there is one."""
        if difference.kind in (Kind.DTYPE, Kind.ALIASING):
            return self._taint[0].escaped
        if reason := self._undefined(difference):
            return reason
        if difference.wrong is None:
            return "rounding" if self._changes_form(difference) else None
        remaining = difference.wrong.clone()
        reason = None
        for name, excused in self._excused_elements(difference):
            if (remaining & excused).any():
                remaining &= ~excused
                reason = reason or name
            if not remaining.any():
                return reason
        return None

    def _undefined(self, difference: Difference) -> str | None:
        taint, observation = self._taint
        node = _node(observation, difference)
        if isinstance(node, Unspecified) and difference.wrong is not None:
            return node.reason
        if difference.kind is Kind.GRADIENT and taint.saw_non_finite:
            return "undefined-gradient"
        # A marked tensor has said so above; one that is not was computed before the value escaped.
        is_tensor = isinstance(difference.expected, torch.Tensor)
        return taint.escaped if not is_tensor or difference.wrong is None else None

    def _changes_form(self, difference: Difference) -> bool:
        """Whether noise changes the shape or type too, as it can that of `x[x > 0]`."""

        def form(node: Any) -> Any:
            return node.shape if isinstance(node, torch.Tensor) else type(node) if _is_number(node) else node

        nodes = (_node(observation, difference) for observation in self._noisy_runs())
        return any(node is not None and form(node) != form(difference.expected) for node in nodes)

    def _excused_elements(self, difference: Difference) -> Iterator[tuple[str, torch.Tensor]]:
        expected = difference.expected
        wanted, given = as_reals(expected), as_reals(difference.actual)

        def comparable(observation: Observation) -> Any:
            node = _node(observation, difference)
            fits = (_is_number(node) or isinstance(node, torch.Tensor)) and as_reals(
                node
            ).shape == wanted.shape
            return node if fits else None

        zeros, garbage, reseeded = map(comparable, self._undisturbed)
        for reason, other in (("uninitialized", garbage), ("nondeterministic", reseeded)):
            if zeros is not None and other is not None:
                yield reason, mismatched(zeros, other)

        spread = torch.zeros_like(wanted)
        slack, distance = tolerance(expected), (given - wanted).abs()
        for observation in self._rounded_differently():
            if (node := comparable(observation)) is None:
                continue
            moved = as_reals(node)
            spread = torch.maximum(spread, (moved - wanted).abs().nan_to_num(0.0, 0.0, 0.0))
            within = (spread > 0) & (distance <= SPREAD_FACTOR * spread + slack)
            # At a pole or the edge of a domain, the spread has no size: the rerun must land alike.
            overflows = wanted.isfinite() & ~moved.isfinite() & ~given.isfinite()
            lands = (moved == given) | (moved.isnan() & given.isnan())
            recovers = ~wanted.isfinite() & moved.isfinite() & given.isfinite()
            yield "rounding", within | overflows | (lands & ~wanted.isfinite()) | recovers

        for other in map(comparable, self._at_edges(SignedZeros)):
            if other is not None:
                yield "signed-zero", ~mismatched(other, difference.actual)

        if difference.kind is Kind.GRADIENT:
            below, above = map(comparable, self._at_edges(OneSidedSlopes))
            if below is not None and above is not None:
                low, high = torch.stack((as_reals(below), as_reals(above))).aminmax(dim=0)
                yield "corner", mismatched(below, above) & (low - slack <= given) & (given <= high + slack)

        # TransformerEncoder leaves padded positions open: its fast path for inference fills them with zeros.
        if (other := comparable(self._in_other_grad_mode)) is not None:
            yield "grad-mode", mismatched(expected, other) & ~mismatched(other, difference.actual)

    def _rounded_differently(self) -> Iterator[Observation]:
        yield from self._noisy_runs()
        yield self._in_float64

    def _noisy_runs(self) -> Iterator[Observation]:
        for seed in range(NOISY_RUNS):
            noise, observation = self._noisy(seed)
            yield observation
            if not noise.has_shaken:
                return

    def _on_both_sides(self, mode: type[SignedZeros | OneSidedSlopes]) -> list[Observation]:
        return [self._rerun(around=functools.partial(mode, side)) for side in (-1, 1)]

    @functools.cached_property
    def _taint(self) -> tuple[Taint, Observation]:
        taint = Taint()
        return taint, self._rerun(around=lambda: taint, copy=lambda tensor: taint.mark_of(tensor) or tensor)

    @functools.cached_property
    def _undisturbed(self) -> tuple[Observation, Observation, Observation]:
        return (
            self._rerun(around=lambda: Garbage(0)),
            self._rerun(around=lambda: Garbage(101)),
            self._rerun(around=lambda: Garbage(0), run_seed=RUN_SEED + 1),
        )

    @functools.cached_property
    def _in_other_grad_mode(self) -> Observation:
        return self._rerun(dataclasses.replace(self._case, no_grad=not self._case.no_grad))

    def _noisy_run(self, seed: int) -> tuple[Noise, Observation]:
        noise = Noise(seed)
        return noise, self._rerun(around=lambda: noise)

    @functools.cached_property
    def _in_float64(self) -> Observation:
        case = dataclasses.replace(
            self._case,
            model=lambda: self._case.model().double(),
            calls=lambda: [_widen(call) for call in self._case.calls()],
        )
        return self._rerun(case, around=_default_float64)

    def _rerun(self, case: Case | None = None, **options: Any) -> Observation:
        case = case or self._case
        with dispatch.plain_control_flow():
            observer = Observer(case, gradients=self._gradients, aliases=False, **options)
            *_, last = observer.observe(case.model(), self._schedule)
        return last


def _node(observation: Observation, difference: Difference) -> Any:
    return getattr(observation, difference.part).get(difference.key)


def _is_number(node: Any) -> bool:
    return isinstance(node, bool | int | float | complex)


def _widen(call: Call) -> Call:
    """The call in float64. Strides and shared memory stay, or their loss would pass for rounding."""
    memories: dict[tuple[int, torch.dtype], torch.Tensor] = {}

    def widen(data: torch.Tensor) -> torch.Tensor:
        dtype = torch.complex128 if data.is_complex() else torch.float64
        if not dispatch.storage_id(data) or data.is_nested or data.is_conj():
            return data.to(dtype)
        whole = data.new_empty(0).set_(data.untyped_storage())
        memory = memories.setdefault((dispatch.storage_id(data), data.dtype), whole.to(dtype))
        return memory.as_strided(data.shape, data.stride(), data.storage_offset()).detach()

    def place(tensor: torch.Tensor) -> torch.Tensor:
        return move_input(tensor, widen) if tensor.is_floating_point() or tensor.is_complex() else tensor

    return Call(*trees.map_tensors(place, (call.args, call.kwargs)))


@contextlib.contextmanager
def _default_float64() -> Iterator[None]:
    previous = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)
