"""The generator as a Hypothesis strategy."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import hypothesis
from hypothesis import strategies as st

from torchtrip.generators.assembly import write_case
from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.base.journal import Reject
from torchtrip.generators.base.options import SWEEP, GeneratorOptions
from torchtrip.generators.generate import for_own_operator, prepare, validate
from torchtrip.generators.mined import sweep

T = TypeVar("T")

# Hypothesis draws evenly from a range of one byte, and favours the small end of larger ones.
_STEPS = 256
# More positions than a test will ever draw: several rounds over every operator.
_SWEEP_POSITIONS = 2000
_BYTE = st.integers(0, _STEPS - 1)


@st.composite
def _unit(draw: st.DrawFn, build: Callable[[], T]) -> T:
    """Not `st.builds`, which may call its target a second time while it shrinks."""
    return draw(st.just(build))()


class _DrawnChooser(Chooser):
    """Every decision is a draw of one kind, so the rest still make sense when the shrinker deletes some."""

    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def below(self, limit: int) -> int:
        return int(self.position() * limit) if limit > _STEPS // 8 else int(self.fraction() * limit)

    def fraction(self) -> float:
        return self._draw(_BYTE) / _STEPS

    def position(self) -> float:
        return self.fraction() + self.fraction() / _STEPS

    def subset(self, odds: Mapping[T, float]) -> set[T]:
        # As one draw, since there are many features and each draw is slow.
        drawn = self._draw(st.binary(min_size=len(odds), max_size=len(odds)))
        pairs = zip(odds.items(), drawn, strict=True)
        return {key for (key, chance), byte in pairs if byte >= _STEPS * (1 - chance)}

    def goes_on(self) -> bool:
        return self._draw(_BYTE) > 0

    def unit(self, build: Callable[[], T]) -> T:
        return self._draw(_unit(build))


def cases(
    *,
    paths: Iterable[str] = (),
    ops: int | None = None,
    enable: Iterable[str] = (),
    disable: Iterable[str] = (),
    only_ops: Iterable[str] = (),
) -> st.SearchStrategy[str]:
    """The source of case files. They shrink towards fewer statements, fewer features and plain operators.

    `paths` are the paths that the cases should suit, and `ops` is the number of operator calls in each.
    `enable` and `disable` name features, operators or layers; `only_ops` names the only operators to call,
    or operators of your own, as in `my_ops:scale`.
    """
    options = GeneratorOptions(_names(paths), ops, _names(enable), _names(disable), _names(only_ops))
    # Here and not in the first draw, which Hypothesis would report as too slow.
    prepare()
    validate(options)

    @st.composite
    def case(draw: st.DrawFn) -> str:
        chooser = _DrawnChooser(draw)
        try:
            if options.has_own_operators:
                return for_own_operator(0, chooser.below(_SWEEP_POSITIONS), chooser, options).source
            if SWEEP in options.enable:
                return sweep.CATALOGUE.case(0, chooser.below(_SWEEP_POSITIONS), chooser, options).source
            return write_case(chooser, options).source
        except Reject:
            hypothesis.reject()

    return case()


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return tuple(given.split(",") if isinstance(given, str) else given)
