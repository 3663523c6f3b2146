"""Decides whether a difference is one that the program itself leaves open."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compare import differences, legal
from torchtrip.oracles.compare.accuracy import Accuracy, RunningSums, Spread, family_of
from torchtrip.oracles.compare.alternative_results import OneSidedSlopes, SignedZeros, SkippedCasts
from torchtrip.oracles.compare.differences import Difference, as_reals, compare, same, tolerance
from torchtrip.oracles.compare.float64 import NoFloat64, in_float64
from torchtrip.oracles.compare.noise import Noise
from torchtrip.oracles.compare.undefined import EXTREMAL, UNSPECIFIED, Leeway
from torchtrip.oracles.compare.unspecified import ANSWERS, Garbage, Marked, Taint
from torchtrip.oracles.compat import control_flow
from torchtrip.oracles.eager import copies
from torchtrip.oracles.eager.case import RUN_SEED
from torchtrip.oracles.eager.observe import Observation, Observer
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.stage import Aspect
from torchtrip.oracles.types.verdicts import Kind

# An element on the edge of a step stays put in all of 16 runs once in 65,536 times.
NOISY_RUNS = 16
_SKIPPING_RUNS = 8
# With eager's own, these give four samples of what rounding does to a large case.
_SUMMING_RUNS = 3
# Room for kernels that are a few ulps off, and for errors that line up where the noise cancels.
SPREAD_FACTOR = 4
# A step of a quantization scale is a bound already: one step is excused, and two are not.
_STEP_FACTOR = 1.5
# A program with no step does not move this many elements this many times further in later noisy runs,
# nor one element this many times further than any has moved in the first four.
_GROSS = 1000
# For draws that leave no mark: Python's own, and those that `tolist()` takes out of a tensor.
_OTHER_SEEDS = 12
# Rounding that stays within this many ulps of the result's size has not been amplified.
_CLOSE_ULPS, _CLOSE_HALF_ULPS = 256, 4
# A result that should be zero, such as the gradient of a bias before a norm, counts as this large.
_LEAST_SIZE = 1 / 16
# Reruns are kept for the next difference until they hold this many bytes.
KEPT_BYTES = 200e6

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
    "overlapping-write": "one operator writes to memory that it also reads or writes elsewhere",
    EXTREMAL: "linear algebra is given a NaN or an infinity, or a square or a sum overflows on the way",
    UNSPECIFIED: "this backend promises no result of this operator for a NaN, or for no elements",
    "signed-zero": "the result depends on the sign of a zero that a sum or sign() gives",
    "corner": "the gradient is taken at a corner, where any slope between those of the two sides is right",
    "undefined-gradient": "the gradient passes through a NaN or an infinity, where it is arbitrary",
}


@dataclass(frozen=True)
class Judgement:
    # What no excuse covers.
    left: Difference | None = None
    # The key in REASONS. With nothing left and no reason, the result is as accurate as eager's.
    reason: str | None = None


class Sensitivity:
    """Reruns eager in other legitimate ways, each only when it is needed."""

    def __init__(
        self,
        observer: Observer,
        schedule: Sequence[int],
        leeway: Leeway | None = None,
        rounding: dict[Where, Spread] | None = None,
    ) -> None:
        """The last run of `schedule` is the one in question. The others build up its state.

        `rounding` has the differences that float64 has shown to be right on other calls. It is added to.
        """
        self._observer, self._schedule, self._leeway = observer, schedule, leeway or Leeway()
        self._rounding = {} if rounding is None else rounding
        self._rounding_before = dict(self._rounding) if schedule[-1] else {}
        self._kept: dict[Hashable, tuple[Any, Observation]] = {}
        self.kept_bytes = 0
        self._last: dict[tuple[str, Where], tuple[Difference, Judgement]] = {}

    def judge(self, difference: Difference) -> Judgement:
        """The runs of one call mostly give the same tensor, which is judged once."""
        place = difference.part, difference.key
        if place not in self._last or not differences.is_repeat(self._last[place][0], difference):
            self._last[place] = difference, self._judge(difference)
        return self._last[place][1]

    def _judge(self, difference: Difference) -> Judgement:
        if difference.wrong is None:
            reasons = (reason for reason, one, other in self._pairs() if moves(difference, one, other).any())
            reason = next(reasons, None) or self._noise_changes_form(difference)
            return Judgement(None if reason else difference, reason)
        remaining, reasons_found = difference.wrong.clone(), []
        if self._observer.initial is not None and (quick := self._by_accuracy(difference, remaining)):
            return quick
        for reason, excused in self._excused_elements(difference, remaining):
            if reason in legal.REASONS and (remaining & excused).any():
                excused = excused & ~self._illegal(difference, excused)
            if (remaining & excused).any():
                remaining &= ~excused
                reasons_found.append(reason)
            if not remaining.any():
                is_close = self._is_close(difference, only_rounds=set(reasons_found) == {"rounding"})
                return Judgement(reason=None if is_close else reasons_found[0])
        return Judgement(dataclasses.replace(difference, wrong=remaining))

    def _illegal(self, difference: Difference, is_open: torch.Tensor) -> torch.Tensor:
        if not self._marked()[0].reasons <= legal.REASONS:
            return torch.tensor(False)

        def choose(seed: int) -> torch.Tensor | None:
            mode = legal.OtherChoices(seed)
            chosen = _reals(difference, _node(self._observe(around=lambda: mode), difference))
            return None if mode.is_partial else chosen

        wanted, given = as_reals(difference.expected), as_reals(difference.actual)
        choices = itertools.chain([wanted], map(choose, itertools.count()))
        # A gradient may be split between equal elements.
        may_mix = difference.kind is Kind.GRADIENT
        return legal.illegal(
            given, is_open.expand(given.shape), choices, closeness(difference.expected), may_mix
        )

    def _by_accuracy(self, difference: Difference, remaining: torch.Tensor) -> Judgement | None:
        """A large case's answer, where float64 alone gives it. It takes what is right off `remaining`."""
        wanted = difference.expected
        if not (isinstance(wanted, torch.Tensor) and wanted.dtype == torch.float32):
            return None
        if wanted.layout != torch.strided:
            return None
        spread, family = Spread.of(difference), family_of(difference.key)
        if spread.is_like(known := self._rounding_before.get(family, Spread())):
            return Judgement()
        exact = _node(self._wide(), difference)
        is_wide = isinstance(exact, torch.Tensor) and exact.dtype == torch.float64
        if not (is_wide and exact.shape == wanted.shape):
            return None
        accuracy = Accuracy(difference, exact)
        remaining &= ~accuracy.rounded(_CLOSE_ULPS, _LEAST_SIZE)
        is_smooth = True
        for seed in range(_SUMMING_RUNS):
            if not remaining.any():
                break
            mode, run = self._under(RunningSums, seed)
            other = _node(run, difference)
            if mode.has_drawn or run.used_python_random or getattr(other, "shape", None) != wanted.shape:
                return None
            is_smooth &= mode.is_smooth
            accuracy.add_run(other)
            remaining &= ~(accuracy.rounded(_CLOSE_ULPS, _LEAST_SIZE) | accuracy.amplified())
        if not remaining.any():
            self._rounding[family] = self._rounding.get(family, known).join(spread)
            return Judgement()
        far = accuracy.too_far(_CLOSE_ULPS, _LEAST_SIZE) & remaining
        return Judgement(dataclasses.replace(difference, wrong=far)) if is_smooth and far.any() else None

    def _pairs(self) -> Iterator[tuple[str, Observation, Observation]]:
        """Runs that are both right, and what lets them differ."""
        taint, plain = self._marked()
        for answer in range(ANSWERS if taint.escaped else 0):
            yield str(taint.escaped), plain, self._marked(answer)[1]
        if taint.has_allocated:
            yield "uninitialized", plain, self._under(Garbage, 101)[1]
        python_draws = Aspect.ATTRIBUTES in self._leeway.lost and plain.used_python_random
        is_random = taint.has_drawn or python_draws
        for step in range(1, 1 + (_OTHER_SEEDS if is_random else 1)):
            seeds = {"run_seed": RUN_SEED + step, "python_seed": RUN_SEED + step * python_draws}
            yield "random" if is_random else "nondeterministic", plain, self._under(Garbage, 0, **seeds)[1]

    def _noise_changes_form(self, difference: Difference) -> str | None:
        """It can change the shape of `x[x > 0]`, or the branch that Python takes."""
        plain = self._marked()[1]
        for noise, noisy in self._noisy_runs():
            if moves(difference, plain, noisy).any():
                return "rounding"
            if not noise.has_reached_python:
                break
        return None

    def _excused_elements(
        self, difference: Difference, remaining: torch.Tensor
    ) -> Iterator[tuple[str, torch.Tensor]]:
        taint, plain = self._marked()
        for answer in (None, *range(ANSWERS if taint.escaped else 0)):
            node = getattr(self._marked(answer)[1], difference.part).get(difference.key)
            if isinstance(node, Marked) and _reals(difference, node.value) is not None:
                mask = torch.as_tensor(node.open.mask)
                yield node.open.reason, mask[..., None] if difference.expected.is_complex() else mask
        for reason, one, other in self._pairs():
            yield reason, moves(difference, one, other)

        wanted, given = as_reals(difference.expected), as_reals(difference.actual)
        slack = tolerance(difference.expected)
        # A dispatch mode takes other routes through torch, and has bugs of its own. So a run under one
        # counts only by how far it is from a run under a mode that changes nothing.
        base = _reals(difference, _node(plain, difference))
        base = wanted if base is None else base
        yield from self._rounded(difference, remaining, wanted, given, base, slack)

        def rerun(mode: Any, side: int) -> torch.Tensor | None:
            return _reals(difference, _node(self._under(mode, side)[1], difference))

        def matches(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
            return same(first, second) | ((first - second).abs_() <= slack)

        for side in (-1, 1):
            if (moved := rerun(SignedZeros, side)) is not None:
                yield "signed-zero", ~same(moved, base) & matches(moved, given)

        if difference.kind is Kind.GRADIENT:
            below, above = rerun(OneSidedSlopes, -1), rerun(OneSidedSlopes, 1)
            if below is not None and above is not None:
                low, high = torch.stack((below, above)).aminmax(dim=0)
                yield "corner", ~matches(below, above) & (low - slack <= given) & (given <= high + slack)

        case = self._observer.case
        other = self._rerun("grad mode", case=dataclasses.replace(case, no_grad=not case.no_grad))
        if (moved := _reals(difference, _node(other, difference))) is not None:
            yield "grad-mode", ~matches(moved, wanted) & matches(moved, given)

    def _rounded(
        self,
        difference: Difference,
        remaining: torch.Tensor,
        wanted: torch.Tensor,
        given: torch.Tensor,
        base: torch.Tensor,
        slack: torch.Tensor,
    ) -> Iterator[tuple[str, torch.Tensor]]:
        spread = torch.zeros_like(wanted)
        needed = (given - wanted).abs_().sub_(slack).div_(SPREAD_FACTOR)

        def excused(start: torch.Tensor, observation: Observation, weight: float = 1) -> torch.Tensor:
            if (moved := _reals(difference, _node(observation, difference))) is None:
                return torch.tensor(False)
            torch.maximum(spread, (moved - start).abs_().nan_to_num_(0.0, 0.0, 0.0).mul_(weight), out=spread)
            # At a pole or the edge of a domain, the spread has no size: the rerun must land alike.
            is_wild, was_wild, lands_wild = ~given.isfinite(), ~start.isfinite(), ~moved.isfinite()
            overflows = ~was_wild & lands_wild & is_wild
            lands = was_wild & same(moved, given) & ~same(moved, start)
            recovers = was_wild & ~lands_wild & ~is_wild
            return ((spread > 0) & (needed <= spread)) | overflows | lands | recovers

        for count, (noise, observation) in enumerate(self._noisy_runs()):
            weight = _STEP_FACTOR / SPREAD_FACTOR if noise.has_moved_a_step else 1
            yield "rounding", excused(base, observation, weight)
            is_smooth = not noise.has_met_step and differences.precision(difference.expected)
            if count and is_smooth and (remaining & (needed > _GROSS * spread)).sum() > _GROSS:
                break
            if count > 2 and is_smooth and (remaining & (needed > _GROSS * spread.max())).any():
                break
        yield "rounding", excused(wanted, self._in_float64())
        for seed in range(_SKIPPING_RUNS if self._leeway.skips_half_casts else 0):
            mode, observation = self._under(SkippedCasts, seed)
            if not mode.has_skipped:
                break
            yield "rounding", excused(base, observation, _STEP_FACTOR / SPREAD_FACTOR)

    def _is_close(self, difference: Difference, only_rounds: bool) -> bool:
        """Whether a difference that is excused is also small, or as small as eager's own rounding."""
        if differences.precision(difference.expected) is None:
            return False
        wanted, given = as_reals(difference.expected), as_reals(difference.actual)
        room = closeness(difference.expected)
        far = ~same(wanted, given) & ~((wanted - given).abs_() <= room)
        if not (far.any() and only_rounds):
            return not far.any()
        if (exact := _reals(difference, _node(self._in_float64(), difference))) is None:
            return False
        eager_error = (wanted - exact).abs_().nan_to_num_(0.0, 0.0, 0.0).max()
        return bool(((given - exact).abs_() <= room + SPREAD_FACTOR * eager_error)[far].all())

    def _noisy_runs(self) -> Iterator[tuple[Noise, Observation]]:
        for seed in range(NOISY_RUNS):
            noise, observation = self._under(Noise, seed)
            yield noise, observation
            if not noise.has_shaken:
                return

    def _marked(self, answer: int | None = None) -> tuple[Taint, Observation]:
        def run() -> tuple[Taint, Observation]:
            taint = Taint(self._leeway, answer)
            return taint, self._observe(around=lambda: taint, copy=taint.copy)

        # Every other rerun is held against the first, so that one is always kept.
        return self._cached((Taint, answer), run, always=answer is None)

    def _under(self, mode_class: Any, setting: int, **options: Any) -> tuple[Any, Observation]:
        def run() -> tuple[Any, Observation]:
            mode = mode_class(setting)
            return mode, self._observe(around=lambda: mode, **options)

        return self._cached((mode_class, setting, *options.values()), run)

    def _in_float64(self) -> Observation:
        if self._marked()[0].has_seeded_draws:
            # One seed gives other numbers in float64, so that would be another program.
            return Observation(self._schedule[-1])
        return self._wide()

    def _wide(self) -> Observation:
        def run() -> tuple[None, Observation]:
            return None, in_float64(self._observer, self._schedule)

        try:
            # It serves every output and gradient, of which a large model has hundreds.
            return self._cached("float64", run, always=True)[1]
        except NoFloat64:
            return Observation(self._schedule[-1])

    def _rerun(self, name: str, **options: Any) -> Observation:
        return self._cached(name, lambda: (None, self._observe(**options)))[1]

    def _cached(
        self, key: Hashable, run: Callable[[], tuple[Any, Observation]], always: bool = False
    ) -> tuple[Any, Observation]:
        if key in self._kept:
            return self._kept[key]
        found = _, seen = run()
        nodes = (seen.output, seen.inputs, seen.state, seen.gradients)
        self.kept_bytes += copies.size_in_bytes(nodes)
        if always or self.kept_bytes < KEPT_BYTES:
            self._kept[key] = found
        return found

    def _observe(self, **options: Any) -> Observation:
        observer = dataclasses.replace(self._observer, **options)
        # Only a mode needs the stand-ins. Any other rerun is held against eager, and would excuse its bugs.
        with control_flow.plain() if "around" in options else contextlib.nullcontext():
            return observer.last_of(observer.case.model(), self._schedule)


def closeness(expected: Any) -> torch.Tensor:
    """How far rounding that nothing has amplified may move each element."""
    sizes = as_reals(expected).abs().nan_to_num_(0.0, 0.0, 0.0)
    if (info := differences.precision(expected)) is None:
        return sizes.zero_()
    ulps = _CLOSE_ULPS if info.eps < 1e-4 else _CLOSE_HALF_ULPS
    return sizes.clamp_(min=max(differences.median(sizes), _LEAST_SIZE)).mul_(ulps * info.eps)


def moves(difference: Difference, one: Observation, other: Observation) -> torch.Tensor:
    """The elements of a difference in which these two runs differ too. Any other difference is one flag."""
    if difference.kind is Kind.ALIASING:
        pair = difference.key, difference.other
        differs = one.shares_memory(*pair) != other.shares_memory(*pair)
        return torch.tensor(differs and not (one.error or other.error))
    first, second = _node(one, difference), _node(other, difference)
    if first is _ABSENT or second is _ABSENT or (found := compare(first, second)) is None:
        return torch.tensor(False)
    kind, wrong = found
    if difference.wrong is not None:
        return wrong if wrong is not None and wrong.shape == difference.wrong.shape else torch.tensor(False)
    own = compare(difference.expected, difference.actual)
    if wrong is not None or own is None or own[0] is not kind:
        return torch.tensor(False)
    if kind is Kind.SHAPE and second.shape != difference.actual.shape:
        # An open length says nothing about the rank or the other dimensions.
        shapes = [node.shape for node in (difference.expected, difference.actual, first, second)]
        is_alike = len(set(map(len, shapes))) == 1
        return torch.tensor(is_alike and all(a == b or c != d for a, b, c, d in zip(*shapes, strict=True)))
    return torch.tensor(True)


_ABSENT = object()


def _node(observation: Observation, difference: Difference) -> Any:
    node = getattr(observation, difference.part).get(difference.key, _ABSENT)
    return node.value if isinstance(node, Marked) else node


def _reals(difference: Difference, node: Any) -> torch.Tensor | None:
    """A rerun's value, if it has the elements that the difference has."""
    if difference.wrong is None or not isinstance(node, torch.Tensor | bool | int | float | complex):
        return None
    reals = as_reals(node)
    return reals if reals.shape == difference.wrong.shape else None
