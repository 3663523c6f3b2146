"""The sizes that further calls try: the next one, 1, the ends of each declared range, and some between."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from torchtrip.oracles.gate.dimensions import Dimensions, Size
from torchtrip.oracles.gate.watching import Watched

# By the position of a free size, its new value.
Sizes = dict[int, int]

# A size that the user has not asked for is tried if it needs no more than this.
_MODEST_BYTES = 1e9
# Both sides' operands and results, and the copies and temporaries of comparing them.
_COPIES = 12
# With no declared end, a size is tried just past the blocks and windows of 128 that kernels and models have.
_FAR = 129


@dataclass(frozen=True)
class Resizing:
    """One further call, and the sizes that would do for it, the best first."""

    name: str
    tries: list[Sizes]
    # Whether the check is incomplete without it.
    is_declared: bool = False
    # Whether it lies beyond all that the user has spoken of.
    is_far: bool = False
    # For a declared end that is not tried: the bytes that it would need.
    needs: float = 0.0


class Memory:
    """Estimates what a call needs, from how each operator's result grows when one size doubles."""

    def __init__(
        self, dimensions: Dimensions, watch: Callable[[Sizes], Watched | None], has_grad: bool
    ) -> None:
        self._free, self._has_grad = dimensions.free, has_grad
        self._watch = functools.cache(lambda *sizes: watch(dict(sizes)))

    def _bytes(self, sizes: Sizes) -> dict[tuple[str, int], int]:
        return watched.bytes if (watched := self._watch(*sizes.items())) else {}

    def of(self, sizes: Sizes) -> float:
        made: dict[tuple[str, int], float] = dict(self._bytes({}))
        for position, size in sizes.items():
            if (example := self._free[position].seen[0]) and size > example:
                for step, power in self._powers(position).items():
                    made[step] *= (size / example) ** power
        # Autograd keeps every result.
        return _COPIES * max(made.values(), default=0) + (sum(made.values()) if self._has_grad else 0)

    def _powers(self, position: int) -> Mapping[tuple[str, int], float]:
        before = self._bytes({})
        tries = _with_companions(self._free, position, 2 * self._free[position].seen[0])
        after = next(filter(None, map(self._bytes, tries)), {})
        # Where that cannot be seen, it is taken to grow as attention does.
        return {
            step: math.log2(max(after[step] / size, 1)) if size and step in after else 2
            for step, size in before.items()
        }


def resizings(dimensions: Dimensions, memory: Memory, limit: float) -> Iterator[Resizing]:
    free = dimensions.free
    if not free:
        return
    # An equal step keeps an offset that nothing has told of, and an equal factor keeps a ratio.
    stepped = {position: _next_to_example(size) for position, size in enumerate(free)}
    doubled = {at: 2 * size.seen[0] for at, size in enumerate(free) if size.allows(2 * size.seen[0])}
    # The example may be as long as the model's table of positions.
    lowered, halved = (
        {at: n for at, n in enumerate(sizes) if n > 1 and free[at].allows(n)}
        for sizes in ([size.seen[0] - 1 for size in free], [size.seen[0] // 2 for size in free])
    )
    singles = [{position: size} for position, size in stepped.items()]
    together = (stepped, doubled, lowered and stepped | lowered, halved)
    yield Resizing("new sizes", list(filter(None, (*together, *singles))))
    for position, size in enumerate(free):
        if not size.seen[0]:
            continue
        for value in sorted({1, *size.ends} - {*size.seen}):
            tries = _with_companions(free, position, value)
            tries = [sizes for sizes in tries if min(dimensions.resized(sizes).values(), default=1) > 0]
            if size.allows(value) and tries:
                fitting = [sizes for sizes in tries if value < size.seen[0] or memory.of(sizes) <= limit]
                needs = 0.0 if fitting else memory.of(tries[0])
                yield Resizing(f"{size.name} at {value}", fitting, value in size.ends, needs=needs)
        for values in _between(size):
            tries = [sizes for value in values for sizes in _with_companions(free, position, value)]
            if modest := [sizes for sizes in tries if memory.of(sizes) <= min(_MODEST_BYTES, limit)]:
                yield Resizing("", modest, is_far=size.most is None)


def _between(size: Size) -> Iterator[list[int]]:
    """In each octave its power of two, and an odd size, or else one that a model with strides takes."""
    example = size.seen[0]
    if size.most is None:
        far = (max(_FAR, 4 * example + 1), 4 * example + 1, 4 * example)
        yield from [list(dict.fromkeys(far))] if size.is_marked else []
        return
    for octave in (2**power for power in range(1, size.most.bit_length())):
        for values in ([octave], [octave + 1, octave + octave // 2, octave // example * example + example]):
            if fresh := [
                n for n in dict.fromkeys(values) if size.least < n < size.most and n not in size.seen
            ]:
                yield fresh


def _with_companions(free: list[Size], position: int, value: int) -> list[Sizes]:
    """That size alone, and then with more and more of the others moved as far, in case they are related."""
    step = value - free[position].seen[0]
    moved = {at: size.seen[0] + step for at, size in enumerate(free) if at != position}
    others = [at for at, new in moved.items() if new >= 1 and free[at].allows(new)]
    # The nearest sizes are the likeliest to be related, as a mask is to its past.
    others.sort(key=lambda at: abs(moved[at] - value))
    return [{position: value, **{at: moved[at] for at in others[:count]}} for count in range(len(others) + 1)]


def _next_to_example(size: Size) -> int:
    """The nearest size that no call has, and that export would not take for a constant."""
    example = size.seen[0]
    nearby = (*range(example + 1, example + len(size.seen) + 2), *range(example - 1, 1, -1))
    return next((n for n in nearby if size.allows(n) and n not in size.seen), example)
