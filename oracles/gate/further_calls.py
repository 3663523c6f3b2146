"""The calls that `check` adds to the user's own: over what the user declared, and what the model takes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch

from torchtrip.oracles.compare.differences import pieces
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager.case import Call, Case, copies_of, require_values
from torchtrip.oracles.eager.observe import Observation, Observer
from torchtrip.oracles.gate import sizes, values
from torchtrip.oracles.gate.dimensions import Dimensions, name_of
from torchtrip.oracles.gate.values import widened
from torchtrip.oracles.gate.watching import Watched, is_integer, watch
from torchtrip.oracles.types import error_text, words
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.result import SIZES_UNTRIED, VALUES_UNTRIED
from torchtrip.oracles.types.settings import Variation

# By an input, the least and the most of its integers.
Ranges = dict[Where, tuple[int, int]]

_FRESH = {"*": "fresh"}
# Each row is one call, with the first factor that eager takes. The furthest finds every threshold on the way,
# and the nearer one shows errors that saturation would hide.
_SCALES = ((30, 5), (1e4, 1e3, 200), (1e-4, 1e-2))
# An integer that is no index may be a size or a count, so it stays this small unless the example is larger.
_MODEST_INTEGER = 100


@dataclass(frozen=True)
class FurtherCall:
    variation: Variation
    # Whether its values, or its sizes, lie beyond all that the user has given or declared.
    has_far_values: bool = False
    has_far_sizes: bool = False
    is_declared: bool = False


@dataclass(frozen=True)
class _Wish:
    """One further call, and those that would do for it, the best first. Only one with a name is missed."""

    name: str
    tries: Sequence[FurtherCall]


@dataclass
class Plan:
    """Eager's runs of a case with its further calls."""

    reference: Reference
    # By the index of the call.
    calls: dict[int, FurtherCall] = field(default_factory=dict)
    # The calls that eager does not take.
    notes: list[str] = field(default_factory=list)
    # What had to be tried and could not be, each as a rule and a sentence.
    gaps: list[tuple[str, str]] = field(default_factory=list)


class Planner:
    def __init__(self, case: Case) -> None:
        require_values(given := case.given_calls(), "the inputs")
        self._case, self._given, self._base = case, given, given[0]
        self.dimensions = Dimensions(case)
        self._inputs = {key: x for key, x in self.dimensions.example.items() if values.has_plain_values(x)}
        self._watch = functools.cache(lambda: watch(case, self.dimensions, given[0]))
        watched = self._watch() if any(map(is_integer, self._inputs.values())) else None
        self._rows = watched.rows if watched else {}
        self._masks = values.masks_among(self._inputs, self._rows)

    def call(self, variation: Variation) -> Call:
        return values.vary(self._base, self.dimensions, self._masks, variation)

    def with_these(self, variations: Sequence[Variation]) -> Plan:
        return self._plan([_Wish("", [FurtherCall(variation)]) for variation in variations])

    def usual(self, gigabytes: float) -> Plan:
        integers = self._integer_ranges()
        gaps = list(self._replace_dummy_values(integers))
        wishes = [_Wish("new values", [FurtherCall(Variation(_FRESH))])]
        floats = [x for key, x in self.dimensions.tensors(self._base).items() if self._is_float(key)]
        # A file that is meant to differ may be calibrated for inputs of one sign, as images are.
        is_one_signed = any(not x.is_complex() and widened(x).min() >= 0 for x in floats)
        if floats and not (self._case.has_tolerance and is_one_signed):
            wishes.append(_Wish("the floats negated", [FurtherCall(Variation({"*": "negated"}))]))
        for are_far in (False, True):
            ranges = {
                words.input_name(key): ends
                for key, ends in integers.items()
                if are_far != (key in self._rows)
            }
            if ranges:
                each = ({name: ends} for name, ends in ranges.items())
                calls = [
                    FurtherCall(Variation(ranges=some), has_far_values=are_far) for some in (ranges, *each)
                ]
                wishes.append(_Wish("wider integers", calls))
        memory = sizes.Memory(self.dimensions, self._watch_resized, not self._case.no_grad)
        for resizing in sizes.resizings(self.dimensions, memory, gigabytes * 1e9):
            if resizing.needs:
                needs = (
                    f"would need about {resizing.needs / 1e9:.3g} GB, over the limit of {gigabytes:.3g} GB"
                )
                gaps.append((SIZES_UNTRIED, f"the declared {resizing.name} {needs}"))
                continue
            facts = {"has_far_sizes": resizing.is_far, "is_declared": resizing.is_declared}
            wishes.append(
                _Wish(resizing.name, [FurtherCall(self._resized(new), **facts) for new in resizing.tries])
            )
        # They come last, since they leave a model's state far from where the user's calls would.
        for factors in _SCALES if floats else ():
            calls = [FurtherCall(Variation(_FRESH, scale=factor), has_far_values=True) for factor in factors]
            wishes.append(_Wish(f"the floats times {factors[-1]:g}", calls))
        plan = self._plan(wishes)
        plan.gaps += [*gaps, *self._unchanged_sizes(plan)]
        return plan

    def _is_float(self, key: Where) -> bool:
        return key in self._inputs and key not in self._masks and not is_integer(self._inputs[key])

    def _resized(self, new: sizes.Sizes) -> Variation:
        return Variation(_FRESH, tuple(map(new.get, range(len(self.dimensions.free)))))

    def _watch_resized(self, new: sizes.Sizes) -> Watched | None:
        return watch(self._case, self.dimensions, self.call(self._resized(new))) if new else self._watch()

    def _integer_ranges(self) -> Ranges:
        """For each integer input, the widest range that eager takes."""
        given, wanted = {}, {}
        for key, x in self._inputs.items():
            if is_integer(x) and key not in self._masks:
                low, high = given[key] = int(x.min()), int(x.max())
                info, far = torch.iinfo(x.dtype), max(4 * high, -4 * low, _MODEST_INTEGER)
                least, most = (0, self._rows[key] - 1) if key in self._rows else (-far, far)
                is_byte = x.element_size() == 1 and key not in self._rows
                wanted[key] = (
                    min(low, max(least, info.min)),
                    max(high, info.max if is_byte else min(most, info.max)),
                )

        def takes(ranges: Ranges) -> bool:
            return self._takes(
                Variation(ranges={words.input_name(key): ends for key, ends in ranges.items()})
            )

        def widest(key: Where) -> tuple[int, int]:
            low, high = given[key]
            most = _furthest(high, wanted[key][1], lambda end: takes({key: (high, end)}))
            return _furthest(low, wanted[key][0], lambda end: takes({key: (end, low)})), most

        if wanted and not self._example_run.error and not takes(wanted):
            wanted = {key: widest(key) for key in wanted}
        return {key: ends for key, ends in wanted.items() if ends != given[key]}

    def _plan(self, wishes: Sequence[_Wish]) -> Plan:
        # Mostly the model takes them all, and then eager need not run twice.
        chosen = [wish.tries[0] for wish in wishes]
        plan = Plan(self._reference(chosen))
        example, *runs = plan.reference.first_runs
        objections = [
            None if example.error else _objection(example, run) for run in runs[len(self._given) - 1 :]
        ]
        if any(objections):
            chosen = []
            for wish, objection in zip(wishes, objections, strict=True):
                others = (call for call in wish.tries[1:] if self._takes(call.variation))
                if taken := next(others, None) if objection else wish.tries[0]:
                    chosen.append(taken)
                elif wish.tries[0].is_declared:
                    plan.gaps.append((SIZES_UNTRIED, f"with the declared {wish.name}, eager {objection}"))
                elif wish.name:
                    plan.notes.append(f"no call was made with {wish.name}, since eager {objection}")
            del example, runs, plan.reference
            plan.reference = self._reference(chosen)
        plan.calls = dict(enumerate(chosen, len(self._given)))
        return plan

    def _reference(self, further: Iterable[FurtherCall]) -> Reference:
        calls = [*self._given, *(self.call(call.variation) for call in further)]
        return Reference(dataclasses.replace(self._case, calls=lambda: copies_of(calls)))

    def _takes(self, variation: Variation) -> bool:
        return not _objection(self._example_run, self._run(self.call(variation)))

    @functools.cached_property
    def _example_run(self) -> Observation:
        return self._run(self._given[0])

    def _run(self, call: Call) -> Observation:
        case = dataclasses.replace(self._case, calls=lambda: copies_of([call]))
        return Observer(case, gradients=False, aliases=False).run(case.model(), 0)

    def _replace_dummy_values(self, integers: Ranges) -> Iterator[tuple[str, str]]:
        """Zeros hide every weight, and one token id every other row. Further calls start from real values."""
        constant = [key for key in integers if key in self._rows and len(self._inputs[key].unique()) == 1]
        if constant:
            self._base = self.call(
                Variation(ranges={words.input_name(key): integers[key] for key in constant})
            )
        calls = list(map(self.dimensions.tensors, self._given))
        zeros = [key for key, x in self._inputs.items() if self._is_float(key) and not widened(x).any()]
        for group in (zeros, *([key] for key in zeros)) if zeros else ():
            tries = (
                Variation(dict.fromkeys(map(words.input_name, group), style))
                for style in ("normal", "positive")
            )
            if taken := next(filter(self._takes, tries), None):
                self._base = self.call(taken)
                if group is zeros:
                    return
            elif group is not zeros and not any(
                widened(call[group[0]]).any() for call in calls if group[0] in call
            ):
                yield (
                    VALUES_UNTRIED,
                    f"{words.input_name(group[0])} is all zeros, and eager took no other values",
                )

    def _unchanged_sizes(self, plan: Plan) -> Iterator[tuple[str, str]]:
        calls = list(map(self.dimensions.tensors, plan.reference.case.given_calls()))
        for key, dim in self.dimensions.formulas:
            if len({call[key].size(dim) for call in calls if key in call and call[key].dim() > dim}) == 1:
                yield SIZES_UNTRIED, f"eager took no other size of {name_of((key, dim))}"

    def describe(self, variation: Variation) -> str:
        """How the call differs from call 0."""
        pairs = zip(self.dimensions.free, variation.sizes, strict=False)
        changes = [f"{free.name} at {size}" for free, size in pairs if size not in (None, free.seen[0])]
        changes += [f"{name} from {least} to {most}" for name, (least, most) in variation.ranges.items()]
        if variation.scale != 1:
            changes.append(f"the floats times {variation.scale:g}")
        return " and ".join(changes) or (
            "new values" if variation.values != {"*": "negated"} else "the floats negated"
        )


def _furthest(taken: int, wanted: int, takes: Callable[[int], bool]) -> int:
    """The integer nearest to `wanted` that is taken, by bisection."""
    if wanted == taken or takes(wanted):
        return wanted
    while abs(wanted - taken) > 1:
        middle = (wanted + taken) // 2
        taken, wanted = (middle, wanted) if takes(middle) else (taken, middle)
    return taken


def _objection(example: Observation, run: Observation) -> str | None:
    """A call that makes the model raise, overflow or return NaN is outside its domain."""

    def is_finite(seen: Observation, part: str) -> bool:
        tensors = (x.to_dense() for x in getattr(seen, part).values() if isinstance(x, torch.Tensor))
        return all(widened(piece).isfinite().all() for x in tensors for (piece,) in pieces(x))

    if run.error:
        return f"raised {error_text.describe(run.error).line[:150]}"
    overflows = any(not is_finite(run, part) and is_finite(example, part) for part in ("output", "inputs"))
    return "gave a NaN or an infinity" if overflows else None
