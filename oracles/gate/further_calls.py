"""The calls that `check` adds to the user's own: over what the user declared, and what the model takes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import torch

from torchtrip.oracles.compare.differences import pieces
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager.case import Call, Case, copies_of, require_values
from torchtrip.oracles.eager.observe import Observation, Observer
from torchtrip.oracles.gate import integers, sizes, ties, values
from torchtrip.oracles.gate.dimensions import Dimensions, Place, name_of
from torchtrip.oracles.gate.values import widened
from torchtrip.oracles.gate.watching import Watched, is_integer, watch
from torchtrip.oracles.types import error_text, words
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.result import SIZES_UNTRIED, VALUES_UNTRIED
from torchtrip.oracles.types.settings import Ranges, Variation

_FRESH, _NEW_VALUES = {"*": "fresh"}, "new values"
# Each row is one call, with the first factor that eager takes. The furthest finds every threshold on the way,
# and the nearer one shows errors that saturation would hide.
_SCALES = ((30, 5), (1e4, 1e3, 200), (1e-4, 1e-2))
# With more arguments than this, each is not scaled alone.
_FEW = 4
# Enough for the tokens and the masks of an encoder and a decoder, alone and in pairs.
_MOST_APART = 16


@dataclass(frozen=True)
class FurtherCall:
    variation: Variation
    # Whether its values lie beyond all that the user has given, and whether those are floats.
    has_far_values: bool = False
    has_far_floats: bool = False
    # Whether its sizes lie beyond all that the user has declared, so that a file may refuse it.
    is_refusable_by_files: bool = False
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
        tables = watched.tables if watched else {}
        self._tables = {words.input_name(key): lengths for key, lengths in tables.items()}
        self._batches: set[frozenset[Place]] = set()
        self._masks = values.masks_among(self._inputs, tables)

    def call(self, variation: Variation) -> Call:
        return values.vary(self._base, self.dimensions, self._masks, variation)

    def with_these(self, variations: Sequence[Variation]) -> Plan:
        def call(variation: Variation) -> FurtherCall:
            is_far = variation.scale != 1 or bool({"large", "small"} & {*variation.values.values()})
            return FurtherCall(variation, has_far_values=is_far, has_far_floats=is_far)

        return self._plan([_Wish("", [call(variation)]) for variation in variations])

    def usual(self, gigabytes: float) -> Plan:
        inputs = self._inputs.items()
        whole = {words.input_name(key): x for key, x in inputs if is_integer(x) and key not in self._masks}
        ranges = integers.widest(whole, self._tables, lambda ranges: self._takes(Variation(ranges=ranges)))
        gaps = list(self._replace_dummy_values(whole, ranges))
        near, far = self._floats()
        wishes = [_Wish(_NEW_VALUES, [FurtherCall(Variation(_FRESH))]), *near, *self._integers(whole, ranges)]
        if any(values.is_flag(key, x) for key, x in inputs):
            wishes.append(_Wish("the flags flipped", [FurtherCall(Variation({"*": "flipped"}))]))
        memory = sizes.Memory(self.dimensions, self._watch_resized, not self._case.no_grad)
        for resizing in sizes.resizings(self.dimensions, memory, gigabytes * 1e9):
            if resizing.needs:
                needs = f"about {resizing.needs / 1e9:.3g} GB, over the limit of {gigabytes:.3g} GB"
                gaps.append((SIZES_UNTRIED, f"the declared {resizing.name} would need {needs}"))
                continue
            facts = {"is_refusable_by_files": resizing.is_far, "is_declared": resizing.is_declared}
            wishes.append(
                _Wish(resizing.name, [FurtherCall(self._resized(new), **facts) for new in resizing.tries])
            )
        # Far floats come last, since they leave a model's state far from where the user's calls would.
        plan = self._plan([*wishes, *self._dimensions_apart(), *far])
        plan.gaps += [*gaps, *self._unchanged_sizes(plan)]
        return plan

    def _floats(self) -> tuple[list[_Wish], list[_Wish]]:
        """The calls within the example's range of values, and those beyond it."""
        floats = {key: x for key, x in self.dimensions.tensors(self._base).items() if self._is_float(key)}
        if not floats:
            return [], []

        def far(name: str, *tries: Variation) -> _Wish:
            return _Wish(name, [FurtherCall(one, has_far_values=True, has_far_floats=True) for one in tries])

        negated, near = Variation({"*": "negated"}), []
        beyond = [far("random floats", Variation({"*": "normal"}), Variation({"*": "positive"}))]
        # A file that is meant to differ may be calibrated for inputs of one sign, as images are.
        if self._case.has_tolerance and any(
            not x.is_complex() and widened(x).min() >= 0 for x in floats.values()
        ):
            beyond.append(far("the floats negated", negated))
        else:
            near.append(_Wish("the floats negated", [FurtherCall(negated)]))
        for factors in _SCALES:
            beyond.append(
                far(f"the floats times {factors[-1]:g}", *(Variation(_FRESH, scale=f) for f in factors))
            )
        arguments = list(dict.fromkeys(str(key[0]) for key in floats))
        for name in arguments if 1 < len(arguments) <= _FEW else ():
            alone = Variation(scale=_SCALES[0][0], kept=tuple(other for other in arguments if other != name))
            beyond += [far("", alone)] if self._takes(alone) else []
        return near, beyond

    def _integers(self, inputs: Mapping[str, torch.Tensor], ranges: Ranges) -> Iterator[_Wish]:
        for are_indices in (True, False):
            some = {name: ends for name, ends in ranges.items() if are_indices == (name in self._tables)}
            turns = max((values.turns(inputs[name].numel() // len(some[name])) for name in some), default=0)
            for turn in range(turns):
                call = FurtherCall(Variation(seed=turn, ranges=some), has_far_values=not are_indices)
                yield _Wish("" if turn else "wider integers", [call])

    def _dimensions_apart(self) -> Iterator[_Wish]:
        for places in self.dimensions.may_part(self._masks)[:_MOST_APART]:
            if self._takes(variation := Variation(_FRESH, apart=tuple(map(name_of, places)))):
                yield _Wish("", [FurtherCall(variation)])

    def takes_by_accident(self, variation: Variation) -> bool:
        """Whether the call has sizes apart that belong together, so that a converted model may refuse it."""
        return bool(variation.apart) and ties.is_accident(
            self.dimensions, variation.apart, self.call, self._run, self._batches
        )

    def _is_float(self, key: Where) -> bool:
        return key in self._inputs and key not in self._masks and not is_integer(self._inputs[key])

    def _resized(self, new: sizes.Sizes) -> Variation:
        return Variation(_FRESH, tuple(map(new.get, range(len(self.dimensions.free)))))

    def _watch_resized(self, new: sizes.Sizes) -> Watched | None:
        return watch(self._case, self.dimensions, self.call(self._resized(new))) if new else self._watch()

    def _plan(self, wishes: Sequence[_Wish]) -> Plan:
        # Mostly the model takes them all, and then eager need not run twice.
        chosen = [wish.tries[0] for wish in wishes]
        plan = Plan(self._reference(chosen))
        example, *runs = plan.reference.first_runs
        objections = []
        for run in runs[len(self._given) - 1 :]:
            objections.append(None if example.error else _objection(lambda: example, run))
            plan.reference.shelf.release()
        if any(objections):
            chosen = []
            for wish, objection in zip(wishes, objections, strict=True):
                if taken := self._second_best(wish) if objection else wish.tries[0]:
                    chosen.append(taken)
                elif wish.name == _NEW_VALUES:
                    plan.gaps.append(
                        (VALUES_UNTRIED, f"with new values for any one input, eager {objection}")
                    )
                elif wish.tries[0].is_declared:
                    plan.gaps.append((SIZES_UNTRIED, f"with the declared {wish.name}, eager {objection}"))
                elif wish.name:
                    plan.notes.append(f"no call was made with {wish.name}, since eager {objection}")
            del runs, plan.reference
            plan.reference = self._reference(chosen)
        plan.calls = dict(enumerate(chosen, len(self._given)))
        return plan

    def _second_best(self, wish: _Wish) -> FurtherCall | None:
        """Another of its tries, or else the first with as few arguments as possible left as they are."""
        if other := next((call for call in wish.tries[1:] if self._takes(call.variation)), None):
            return other
        first, arguments = wish.tries[0], tuple(dict.fromkeys(str(key[0]) for key in self._inputs))
        variation = dataclasses.replace(first.variation, kept=arguments)
        if not self._takes(variation):
            return None
        for name in arguments:
            freer = dataclasses.replace(
                variation, kept=tuple(other for other in variation.kept if other != name)
            )
            variation = freer if self._takes(freer) else variation
        is_new = variation.sizes or variation.kept != arguments
        return dataclasses.replace(first, variation=variation) if is_new else None

    def _reference(self, further: Iterable[FurtherCall]) -> Reference:
        calls = [*self._given, *(self.call(call.variation) for call in further)]
        return Reference(dataclasses.replace(self._case, calls=lambda: copies_of(calls)))

    def _takes(self, variation: Variation) -> bool:
        return not _objection(lambda: self._example_run, self._run(self.call(variation)))

    @functools.cached_property
    def _example_run(self) -> Observation:
        return self._run(self._given[0])

    def _run(self, call: Call) -> Observation:
        case = dataclasses.replace(self._case, calls=lambda: copies_of([call]))
        return Observer(case, gradients=False, aliases=False).run(case.model(), 0)

    def _replace_dummy_values(
        self, whole: Mapping[str, torch.Tensor], ranges: Ranges
    ) -> Iterator[tuple[str, str]]:
        """Zeros hide every weight, and one token id every other row. Further calls start from real values."""
        constant = {
            name: ranges[name] for name in ranges if name in self._tables and len(whole[name].unique()) == 1
        }
        self._base = self.call(Variation(ranges=constant))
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
        for name in self.dimensions.absent:
            yield SIZES_UNTRIED, f"{name} is marked as dynamic, and call 0 has no tensor for it"
        for key, dim in self.dimensions.formulas:
            if len({call[key].size(dim) for call in calls if key in call and call[key].dim() > dim}) == 1:
                yield SIZES_UNTRIED, f"eager took no other size of {name_of((key, dim))}"

    def describe(self, variation: Variation) -> str:
        """How the call differs from call 0."""
        pairs = zip(self.dimensions.free, variation.sizes, strict=False)
        changes = [f"{free.name} at {size}" for free, size in pairs if size not in (None, free.seen[0])]
        changes += [f"{name} one longer" for name in variation.apart[:2]]
        changes += [
            f"{name} from {min(ends)[0]} to {max(end for _, end in ends)}"
            for name, ends in variation.ranges.items()
        ]
        if variation.scale != 1:
            changes.append(f"the floats times {variation.scale:g}")
        style = {"negated": "the floats negated", "flipped": "the flags flipped", "fresh": _NEW_VALUES}
        text = " and ".join(changes) or style.get(variation.values.get("*", ""), "random floats")
        return f"{text}, but for {', '.join(variation.kept)}" if variation.kept else text


def _objection(example: Callable[[], Observation], run: Observation) -> str | None:
    """A call that makes the model raise, overflow or return NaN is outside its domain."""

    def is_finite(seen: Observation, part: str) -> bool:
        tensors = (x.to_dense() for x in getattr(seen, part).values() if isinstance(x, torch.Tensor))
        return all(widened(piece).isfinite().all() for x in tensors for (piece,) in pieces(x))

    if run.error:
        return f"raised {error_text.describe(run.error).line[:150]}"
    overflows = any(not is_finite(run, part) and is_finite(example(), part) for part in ("output", "inputs"))
    return "gave a NaN or an infinity" if overflows else None
