"""Finds the two neighbouring releases between which a case begins, or stops, to fail."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def bisect(releases: Sequence[T], fails: Callable[[T], bool | None]) -> tuple[T, T] | None:
    """`fails` is asked at most once about a release, and gives None for one that cannot tell.

    If the two ends agree, the releases between them are searched for one that differs.
    """
    usable = list(releases)
    answers: dict[T, bool] = {}

    def ask(position: int) -> bool:
        """Whether the release could tell. One that cannot is dropped."""
        release = usable[position]
        answer = answers[release] if release in answers else fails(release)
        if answer is None:
            del usable[position]
        else:
            answers[release] = answer
        return answer is not None

    while usable and not (ask(0) and ask(-1)):
        pass
    while len(usable) > 1:
        asked = [position for position, release in enumerate(usable) if release in answers]
        gaps = list(itertools.pairwise(asked))
        changing = [(low, high) for low, high in gaps if answers[usable[low]] != answers[usable[high]]]
        # Failing at both ends is an answer in itself. Passing at both says nothing about a bug in between.
        if not changing and answers[usable[0]]:
            return None
        low, high = changing[-1] if changing else max(gaps, key=lambda gap: gap[1] - gap[0])
        if high - low == 1:
            return (usable[low], usable[high]) if changing else None
        ask((low + high) // 2)
    return None
