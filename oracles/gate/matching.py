"""Finds which of a converted model's tensors stands at each point between eager's modules.

Eager runs with the tensors that are matched so far in place of its own. So it is never more than one layer
away from the converted model, however far the two have drifted apart, and values can decide. Names cannot:
optimizers and quantizers drop and move them. A point with no sure match stays without one.
"""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch

from torchtrip.oracles.compare.differences import same
from torchtrip.oracles.gate.points import Key, Point
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.stage import Intermediate

_SKETCH = 2048
# Within this many ulps, two tensors differ only by rounding.
EXACT_ULPS = 64
# A tensor this near is the one. Up to the second distance it is, if no other comes within three times that.
_NEAR, _FAR, _STANDS_OUT = 0.05, 0.5, 3
# Of tensors that are about as near, as before and after a small bias, the last is the layer's result.
_TIE = 1.5
# A guess is right if a later point then comes this many times nearer.
_CONFIRMED = 4
# Each guess costs a run of eager.
_MOST_GUESSES, _GUESSES_A_PLACE = 12, 6


@dataclass
class Sighted:
    """A point, and what is known of it."""

    point: Point
    shape: torch.Size
    sketch: torch.Tensor
    eps: float
    # Where the model returns it.
    returned: Where | None = None
    # The converted model's tensor.
    match: torch.Tensor | None = None
    own_error: float | None = None
    rounding: float = 0.0
    # Whether a scale and a shift of each channel explain the error, as they do for a wrong batch norm.
    is_per_channel: bool = False
    share: float | None = None
    # Whether a module only hands on its submodule's result here. A converted one may still change it.
    is_handed_on: bool = False


# Is given each point's tensor, and returns the one to go on with, or None to leave it.
Replace = Callable[[Sighted, torch.Tensor], torch.Tensor | None]
# By a point: the position of its tensor among the converted model's, and its distance from that.
_Found = dict[Key, tuple[int, float]]


def sketch(tensor: torch.Tensor) -> torch.Tensor:
    # The step is odd, so that it does not keep to one column.
    return tensor.detach().flatten()[:: tensor.numel() // _SKETCH | 1].to(torch.float64, copy=True)


def _distances(expected: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """Relative to the size of `expected`: in norm, or in the largest element if that is more."""
    # Masked scores are the same on both sides, and would drown all the rest.
    size = expected.masked_fill(~(expected.abs() < 1e9) & same(expected, rows).any(0), 0).nan_to_num_(0, 0, 0)
    gaps = (rows - expected).abs_().masked_fill_(same(expected, rows), 0).nan_to_num_(math.inf, math.inf)
    found = torch.maximum(gaps.norm(dim=1) / size.norm(), gaps.amax(1) / size.abs().max())
    return found.nan_to_num_(math.inf, math.inf).masked_fill_(gaps.amax(1) == 0, 0)


def distance(expected: torch.Tensor, actual: torch.Tensor) -> float:
    expected = expected.detach()
    dtype = torch.float32 if expected.dtype == torch.float32 else torch.float64
    return float(_distances(expected.flatten().to(dtype), actual.flatten().to(dtype)[None]))


class Matcher:
    def __init__(
        self,
        sighted: Sequence[Sighted],
        values: Sequence[Intermediate],
        modules: Sequence[str],
        run_eager: Callable[[Replace], object],
    ) -> None:
        """The points that the model returns have their match already."""
        self._sighted, self._run_eager, self._resolve = sighted, run_eager, _resolver(modules)
        returned = {spot.point.key: Intermediate(spot.match) for spot in sighted if spot.match is not None}
        self._values = [*values, *returned.values()]
        self._fixed = {key: position for position, key in enumerate(returned, len(values))}
        self._columns: dict[int, list[int]] = collections.defaultdict(list)
        for column, value in enumerate(self._values):
            self._columns[value.tensor.numel()].append(column)
        self._sketches = {
            count: torch.stack(
                [sketch(self._values[column].tensor).float() for column in self._columns[count]]
            )
            for count in self._columns.keys() & {spot.shape.numel() for spot in sighted}
        }
        # A graph holds one tensor under many names and shapes, which get one number here.
        self._identity = {
            column: (count, identity)
            for count, rows in self._sketches.items()
            for column, identity in zip(
                self._columns[count],
                rows.nan_to_num().unique(dim=0, return_inverse=True)[1].tolist(),
                strict=True,
            )
        }
        # By a point: how near each tensor is to any later point of eager's own run.
        self._later: dict[Key, torch.Tensor] = {}
        nearest = {count: torch.full([len(rows)], math.inf) for count, rows in self._sketches.items()}
        for spot in reversed(sighted):
            if (count := spot.shape.numel()) in nearest:
                self._later[spot.point.key] = nearest[count]
                nearest[count] = nearest[count].minimum(
                    _distances(spot.sketch.float(), self._sketches[count])
                )
        # The points that have taken a later point's tensor, as a convolution does that of its batch norm.
        self._fused: set[Key] = set()
        # For a point with no match in the last run: the nearest tensor that no other point has.
        self._nearest: dict[Key, int] = {}

    def match(self) -> None:
        found, tried = self._walk(self._fixed), set[tuple[Key, int]]()
        while len(tried) < _MOST_GUESSES:
            if not (guess := next((guess for guess in self._guesses(found) if guess not in tried), None)):
                break
            tried.add(guess)
            nearest, fused = self._nearest, set(self._fused)
            if _confirms(found, again := self._walk({**self._fixed, guess[0]: guess[1]}), guess[0]):
                found, self._fixed[guess[0]] = again, guess[1]
            else:
                self._nearest, self._fused = nearest, fused
        for spot in self._sighted:
            if spot.point.key in found:
                spot.match = self._values[found[spot.point.key][0]].tensor

    def _walk(self, fixed: Mapping[Key, int]) -> _Found:
        found: _Found = {}

        def replace(spot: Sighted, tensor: torch.Tensor) -> torch.Tensor | None:
            column = fixed.get(spot.point.key)
            if column is None and (column := self._choose(spot, tensor, found, fixed)) is None:
                return None
            found[spot.point.key] = column, distance(tensor, theirs := self._values[column].tensor)
            return theirs

        fused, self._nearest = len(self._fused), {}
        self._run_eager(replace)
        return found if len(self._fused) == fused else self._walk(fixed)

    def _choose(
        self, spot: Sighted, tensor: torch.Tensor, found: _Found, fixed: Mapping[Key, int]
    ) -> int | None:
        key, count, exact = spot.point.key, spot.shape.numel(), EXACT_ULPS * spot.eps
        if count not in self._sketches:
            return None
        columns, sketches = self._columns[count], self._sketches[count]
        distances = _distances(sketch(tensor).float(), sketches)
        if spot.is_handed_on:
            leaves = torch.tensor([self._leaves(key[0], self._values[column]) for column in columns])
            if not (distances.masked_fill_(~leaves, math.inf) <= _FAR).any():
                return None
        least = float(distances.min())
        ties: list[int] = (distances <= max(_TIE * least, exact)).nonzero().flatten().tolist()
        if least <= exact:
            # A sketch may miss the few elements that tell two tensors apart.
            return min(
                (columns[n] for n in ties), key=lambda column: distance(tensor, self._values[column].tensor)
            )
        taken = {
            self._identity.get(column): (other, error) for other, (column, error) in reversed(found.items())
        }
        is_free = torch.tensor([self._identity[column] not in taken for column in columns])
        owners = list(filter(None, [taken.get(self._identity[columns[int(distances.argmin())]])]))
        self._fused.update(
            other for other, error in owners if other not in fixed and least <= _STANDS_OUT * error
        )
        if is_free.any():
            self._nearest[key] = columns[int(distances.masked_fill(~is_free, math.inf).argmin())]
        rival = float(distances.index_fill(0, torch.tensor(ties), math.inf).min())
        is_sure = least <= _NEAR or (least <= _FAR and rival >= _STANDS_OUT * least)
        ties = [n for n in ties if is_free[n] and self._later[key][n] > least / 2]
        return (
            columns[ties[-1]]
            if ties and is_sure and spot.eps and not (owners or key in self._fused)
            else None
        )

    def _guesses(self, found: _Found) -> Iterator[tuple[Key, int]]:
        """A layer that is far off has no near tensor. It lies before a point that is not exact."""
        taken, earlier, gap = {column for column, _ in found.values()}, list[Sighted](), list[Sighted]()
        for spot in (*self._sighted, None):
            if spot and spot.point.key not in found:
                gap += [] if spot.is_handed_on else [spot]
                continue
            if spot is None or found[spot.point.key][1] > EXACT_ULPS * spot.eps:
                guesses = (
                    (other.point.key, column)
                    for others, is_gap in ((gap, True), (earlier[::-1], False))
                    for other in others
                    for column in (self._named(other), self._nearest.get(other.point.key) if is_gap else None)
                    if column is not None and column not in taken
                )
                yield from itertools.islice(guesses, _GUESSES_A_PLACE)
            earlier, gap = earlier + gap, []

    def _is_inside(self, module: str, scope: str) -> bool:
        return f"{self._resolve(scope)}.".startswith(f"{module}.")

    def _leaves(self, module: str, value: Intermediate) -> bool:
        is_inside = functools.partial(self._is_inside, module)
        return is_inside(value.made_in) and not all(map(is_inside, value.read_in))

    def _named(self, spot: Sighted) -> int | None:
        """The last tensor that the module makes, or the first that it is given."""
        module, side = spot.point.key[:2]

        is_inside = functools.partial(self._is_inside, module)
        alike = [(n, self._values[n]) for n in self._columns.get(spot.shape.numel(), ())]
        if side == "output":
            return next((n for n, value in reversed(alike) if is_inside(value.made_in)), None)
        return next(
            (n for n, x in alike if not is_inside(x.made_in) and any(map(is_inside, x.read_in))), None
        )


def _confirms(before: _Found, after: _Found, guess: Key) -> bool:
    """Whether the converted model goes on from the guessed tensor. One activation would follow from any."""
    if guess not in after or len(after) < len(before):
        return False
    is_nearer = any(
        _CONFIRMED * after[key][1] < before[key][1] > 1e-5 for key in before.keys() & after.keys()
    )
    return is_nearer or len(after) > len(before) + 2


def _resolver(names: Sequence[str]) -> Callable[[str], str | None]:
    """From a converter's name for a module to eager's. Either side may have wrapped the model."""
    endings: dict[str, str | None] = {}
    for name in filter(None, names):
        parts = name.split(".")
        for ending in (".".join(parts[start:]) for start in range(1, len(parts))):
            endings[ending] = None if ending in endings else name
    endings.update({name: name for name in names if name})

    @functools.cache
    def resolve(scope: str) -> str | None:
        parts = scope.split(".")
        # The legacy ONNX exporter repeats the name of a container before that of its item.
        single = [a for a, b in itertools.pairwise([*parts, ""]) if a != b or a.isdigit()]
        tries = (".".join(form[start:]) for start in range(len(parts)) for form in (parts, single))
        return next(filter(None, map(endings.get, tries)), None)

    return resolve
