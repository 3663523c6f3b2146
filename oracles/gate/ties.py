"""Tells whether eager takes two inputs of unequal lengths on purpose, or only by accident.

An encoder's and a decoder's lengths are free of each other, and a file that ties them is wrong. A mask that
is longer than its tokens is only cut to fit, and a file need not take it. Nor need it take two batches
of unequal sizes whose samples belong together.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence

import torch

from torchtrip.oracles.compare.differences import node_differences
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.eager.observe import Observation
from torchtrip.oracles.gate.dimensions import Dimensions, Place, name_of
from torchtrip.oracles.types.settings import Variation

# Far enough to win a maximum or a minimum.
_OUTLIER = 100


def is_accident(
    dimensions: Dimensions,
    apart: Collection[str],
    make: Callable[[Variation], Call],
    run: Callable[[Call], Observation],
    batches: set[frozenset[Place]],
) -> bool:
    """`apart` names the dimensions that a call has one longer than the others of their size.

    `batches` has the sets of dimensions that are known to be one batch with the rest, and is added to.
    """
    longer = [place for place in dimensions.formulas if name_of(place) in apart]
    formula = dimensions.formulas[longer[0]]
    shorter = [place for place, own in dimensions.formulas.items() if own == formula and place not in longer]
    if {key for key, _ in longer} & {key for key, _ in shorter}:
        # A height and a width.
        return False
    is_first = not any(dim for _, dim in (*longer, *shorter))
    if frozenset(longer) in batches or (
        is_first and _are_one_batch(make(Variation({"*": "fresh"})), dimensions, (longer, shorter), run)
    ):
        batches.update(map(frozenset, (longer, shorter)))
        return True

    def reads(extra: Sequence[Place], others: Sequence[Place]) -> bool | None:
        """Whether the last elements of `extra` change the result. None if eager raises."""
        call = make(Variation({"*": "fresh"}, apart=tuple(map(name_of, {*extra, *others}))))
        without, *runs = map(run, _with_other_ends(call, dimensions, extra))
        if without.error or any(other.error for other in runs):
            return None
        return any(any(node_differences("output", without.output, other.output)) for other in runs)

    is_cut = any(
        reads(part, [place for place in longer if place not in part]) is False for part in _by_input(longer)
    )
    # Eager may also pad an input that it would otherwise cut.
    return is_cut or any(reads(part, []) is False and reads(part, longer) for part in _by_input(shorter))


def _are_one_batch(
    call: Call, dimensions: Dimensions, sides: Sequence[Sequence[Place]], run: Callable[[Call], Observation]
) -> bool:
    """Whether the last row of each side changes the last row of one output, and no other row of any."""
    same, changed = run(call).output, []
    for places in sides:
        _, _, other, _ = _with_other_ends(call, dimensions, places)
        found = list(node_differences("output", same, run(other).output))
        if any(one.wrong is None or not one.wrong.dim() or one.wrong[:-1].any() for one in found):
            return False
        changed.append({one.key for one in found})
    return bool(set.intersection(*changed))


def _by_input(places: Sequence[Place]) -> list[list[Place]]:
    return [list(group) for _, group in itertools.groupby(places, lambda place: place[0][0])]


def _with_other_ends(call: Call, dimensions: Dimensions, places: Sequence[Place]) -> Iterator[Call]:
    """The call without the last elements of these dimensions, as it is, and with other values in them."""
    tensors = dimensions.tensors(call)
    yield call.copy(
        {id(x): x.narrow(dim, 0, x.size(dim) - 1).clone() for key, dim in places for x in [tensors[key]]}
    )
    yield call
    for sign in (-1, 1):
        changed = call.copy()
        for key, dim in places:
            end = dimensions.tensors(changed)[key].detach().select(dim, -1)
            end.fill_(sign * _OUTLIER if torch.is_floating_point(end) else max(sign, 0))
        yield changed
