"""The dimensions of a case's inputs that may change size, and how their sizes depend on each other."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call, Case, CaseError
from torchtrip.oracles.types import names, words
from torchtrip.oracles.types.mismatch import Where

# An input, and one of its dimensions.
Place = tuple[Where, int]


@dataclass(frozen=True)
class Size:
    """A size that may be chosen freely."""

    name: str
    # In each of the case's calls that has it, the example first.
    seen: tuple[int, ...]
    least: int = 1
    most: int | None = None
    # The ends of its range that the user has declared.
    ends: tuple[int, ...] = ()
    # Whether the user has called it dynamic. Otherwise it only differs between the calls.
    is_marked: bool = True

    def allows(self, size: int) -> bool:
        return self.least <= size <= (self.most or size)


@dataclass(frozen=True)
class Formula:
    """A sum of free sizes, each by its position and with a factor, and a constant."""

    factors: tuple[tuple[int, int], ...]
    constant: int = 0

    def of(self, sizes: Sequence[int]) -> int:
        return sum(factor * sizes[position] for position, factor in self.factors) + self.constant


class Dimensions:
    """Those that are marked, and those that differ between the calls."""

    def __init__(self, case: Case) -> None:
        try:
            self._parameters = inspect.signature(case.model().forward).parameters
        except ValueError:
            raise CaseError(
                "the model's forward is not Python code. Give the module that it was made from."
            ) from None
        calls = list(map(self.tensors, case.given_calls()))
        self.example = calls[0]
        self.free: list[Size] = []
        self.formulas: dict[Place, Formula] = {}
        self._roots: dict[str, int] = {}
        marked = {self._name(key): dims for key, dims in case.dynamic_dims.items()}
        for name, dims in marked.items():
            self._check_mark(name, dims)
        # Marked inputs that the example leaves out.
        self.absent = [
            name for name, dims in marked.items() if dims and all(key[0] != name for key in self.example)
        ]
        expressions = {(self._name(key), dim): value for (key, dim), value in case.dim_expressions.items()}
        groups: dict[tuple[tuple[int, ...], str], list[Place]] = {}
        # For a marked place, export's hint, such as Dim.AUTO(max=8), or else None.
        self._hints: dict[Place, Any] = {}
        for key, tensor in self.example.items():
            alike = [call[key] for call in calls if key in call and call[key].dim() == tensor.dim()]
            for dim in range(tensor.dim()):
                sizes, forms = tuple(other.shape[dim] for other in alike), (dim, dim - tensor.dim())
                given = next(filter(None, (expressions.get((str(key[0]), form)) for form in forms)), None)
                if hasattr(given, "__name__"):
                    self._follow_expression((key, dim), sizes, given)
                    continue
                if set(forms) & set(marked.get(str(key[0]), ())):
                    self._hints[key, dim] = given
                if len(set(sizes)) > 1 or (key, dim) in self._hints:
                    groups.setdefault((sizes, self._role(key, dim)), []).append((key, dim))
        for (sizes, _), places in sorted(groups.items(), key=lambda group: sum(group[0][0])):
            formula = (
                self._past_and_new(places) or next(self._relations(sizes), None) or self._add(places, sizes)
            )
            self.formulas.update(dict.fromkeys(places, formula))

    def _role(self, key: Where, dim: int) -> str:
        """With a cache, sizes that are equal by chance must stay apart, since the mask's is their sum."""
        if not any(map(_is_past, self.example)):
            return ""
        return "batch" if not dim else "past" if _is_past(key) else "new"

    def _past_and_new(self, places: Sequence[Place]) -> Formula | None:
        """A mask covers the cache and the new tokens, which one call is enough to show."""
        past = next((place for place in self.formulas if self._role(*place) == "past"), None)
        if not past or not all(
            "mask" in str(key[0]) and dim == self.example[key].dim() - 1 for key, dim in places
        ):
            return None
        count = self.example[places[0][0]].size(-1) - self.example[past[0]].size(past[1])
        for key, x in self.example.items():
            if x.dim() > 1 and x.size(1) == count and not (_is_past(key) or "mask" in str(key[0])):
                first, second = self.formulas[past], self.formulas.get((key, 1), Formula((), count))
                return Formula(first.factors + second.factors, first.constant + second.constant)
        return None

    def tensors(self, call: Call) -> dict[Where, torch.Tensor]:
        arguments = {**{self._name(i): value for i, value in enumerate(call.args)}, **call.kwargs}
        nodes = (pair for name, value in arguments.items() for pair in trees.walk(value, (name,)))
        return {key: x for key, x in nodes if isinstance(x, torch.Tensor) and x.layout == torch.strided}

    def resized(self, sizes: Mapping[int, int | None]) -> dict[Place, int]:
        """The dimensions that change when the free sizes at these positions do. None keeps the example's."""
        chosen = [sizes.get(position) or free.seen[0] for position, free in enumerate(self.free)]
        found = {place: formula.of(chosen) for place, formula in self.formulas.items()}
        return {(key, dim): size for (key, dim), size in found.items() if size != self.example[key].size(dim)}

    def may_part(self, masks: Collection[Where]) -> list[tuple[Place, ...]]:
        """Sets of marked dimensions that equal others in every call, though nothing says they must."""
        found: dict[tuple[Place, ...], None] = {}
        for formula in dict.fromkeys(self.formulas[place] for place in self._hints):
            group = [place for place in self._hints if self.formulas[place] == formula]
            for key, dim in group:
                from_end = dim - self.example[key].dim()
                own = [p for p in group if (p[0][0], p[1]) == (key[0], dim)]
                found[tuple(own)] = None
                # Tokens may change their length only together with their mask.
                for mask in (p for p in group if p[0] in masks and p[1] and dim and key not in masks):
                    found[tuple(p for p in group if p in own or p == mask)] = None
                found[tuple(p for p in group if p[1] - self.example[p[0]].dim() == from_end)] = None
            found.pop(tuple(group), None)
        # Batches seldom part, so they come last.
        return sorted(found, key=lambda places: not places[0][1])

    def _name(self, key: str | int) -> str:
        first = [p.name for p in self._parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        return key if isinstance(key, str) else first[key] if key < len(first) else f"argument {key}"

    def _check_mark(self, name: str, dims: Sequence[int]) -> None:
        """A mark that fits nothing would let a check pass without a new size ever being tried."""
        ranks = [tensor.dim() for key, tensor in self.example.items() if key[0] == name]
        if not ranks and name not in self._parameters:
            raise CaseError(f"{name!r} is marked as dynamic, but forward has no such input")
        for dim in dims if ranks else ():
            if not isinstance(dim, int) or not -max(ranks) <= dim < max(ranks):
                raise CaseError(
                    f"dimension {dim!r} of {name} is marked as dynamic, but it has only {max(ranks)}"
                )

    def _add(self, places: Sequence[Place], sizes: tuple[int, ...]) -> Formula:
        hints = [self._hints[place] for place in places if place in self._hints]
        ranges = [_declared(hint) for hint in hints]
        low = max(filter(None, (low for low, _ in ranges)), default=None)
        high = min(filter(None, (high for _, high in ranges)), default=None)
        ends = tuple(filter(None, (low, high)))
        self.free.append(Size(name_of(places[0]), sizes, low or 1, high, ends, bool(hints)))
        return Formula(((len(self.free) - 1, 1),))

    def _follow_expression(self, place: Place, sizes: tuple[int, ...], expression: Any) -> None:
        """Export allows only `factor * dim + constant`."""
        root, function = getattr(expression, "root", expression), getattr(expression, "fn", lambda n: n)
        factor, constant = int(function(1) - function(0)), int(function(0))
        values = tuple((size - constant) // factor for size in sizes)
        if root.__name__ not in self._roots:
            self._roots[root.__name__] = len(self.free)
            low, high = _declared(root)
            least = max(low or 1, -((constant - 1) // factor))
            ends = tuple(filter(None, (low and least, high)))
            self.free.append(Size(root.__name__, values, least, high, ends))
        position = self._roots[root.__name__]
        for call, (value, size) in enumerate(zip(self.free[position].seen, sizes, strict=False)):
            if factor * value + constant != size:
                raise CaseError(
                    f"{name_of(place)} is marked as {expression.__name__}, but in call {call} it is {size} "
                    f"where {root.__name__} is {value}"
                )
        self.formulas[place] = Formula(((position, factor),), constant)

    def _relations(self, sizes: tuple[int, ...]) -> Iterator[Formula]:
        """The formulas that give these sizes in every call. One that holds by chance only costs a call."""
        if len(set(sizes)) == 1:
            return
        others: Mapping[int, tuple[int, ...]] = {
            position: free.seen
            for position, free in enumerate(self.free)
            if len(free.seen) == len(sizes) and len(set(free.seen)) > 1
        }
        for factors in _likely_factors(sizes, others):
            rest = {size - sum(f * others[p][call] for p, f in factors) for call, size in enumerate(sizes)}
            is_offset = factors == ((factors[0][0], 1),)
            # Two calls fit too many formulas that have both a factor and a constant.
            if len(rest) == 1 and (is_offset or rest == {0} or len(set(sizes)) > 2):
                yield Formula(factors, rest.pop())


def _is_past(key: Where) -> bool:
    return len(key) > 1 and names.is_cache(str(key[0])) and "encoder" not in key


def _likely_factors(
    sizes: tuple[int, ...], others: Mapping[int, tuple[int, ...]]
) -> Iterator[tuple[tuple[int, int], ...]]:
    """As in mask = past + new, mask = past + 1 and width = 2 * half."""
    yield from (((first, 1), (second, 1)) for first, second in itertools.combinations(others, 2))
    yield from (((position, 1),) for position in others)
    for position, seen in others.items():
        yield ((position, (max(sizes) - min(sizes)) // (max(seen) - min(seen))),)


def _declared(dim: Any) -> tuple[int | None, int | None]:
    """The least and the most size of a Dim. Its defaults, 0 and no limit, declare nothing."""
    low, high = getattr(dim, "min", None), getattr(dim, "max", None)
    return int(low) if low else None, int(high) if high and high < 2**62 else None


def name_of(place: Place) -> str:
    return f"dimension {place[1]} of {words.input_name(place[0])}"
