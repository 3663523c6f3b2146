"""Says when the shortcut's guess that a failure is a known bug may be believed without a reduction."""

from __future__ import annotations

import math
from collections import Counter

# Reductions in a row that must bear out an entry's guesses before any is believed.
_FIRST = 3


class Guesses:
    def __init__(self) -> None:
        # By entry, since its last wrong guess.
        self._confirmed: Counter[str] = Counter()
        self._believed: Counter[str] = Counter()

    def trusted(self) -> frozenset[str]:
        """After the first few, the reductions grow as the square root of the guesses."""
        counts = self._confirmed.items()
        return frozenset(name for name, n in counts if n >= _FIRST + math.isqrt(self._believed[name]))

    def believe(self, entry: str) -> None:
        self._believed[entry] += 1

    def settle(self, entry: str, was_right: bool) -> None:
        """A wrong guess shows that a second bug goes with the same trigger, so trust starts anew."""
        self._confirmed[entry] = self._confirmed[entry] + 1 if was_right else 0
        if not was_right:
            self._believed[entry] = 0
