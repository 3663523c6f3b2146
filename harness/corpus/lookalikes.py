"""The entries that a reader should compare with a given one."""

from __future__ import annotations

import math
from collections.abc import Iterable

from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.identity.similarity import ALIKE, similarity

_MOST = 3


def similar(entry: Entry, others: Iterable[Entry]) -> list[Entry]:
    """The few that are possibly the same bug, the likeliest first."""
    scored = ((_score(entry, other), other) for other in others if other.id != entry.id)
    alike = sorted((pair for pair in scored if pair[0] >= ALIKE), key=lambda pair: (-pair[0], pair[1].id))
    return [other for _, other in alike[:_MOST]]


def _score(entry: Entry, other: Entry) -> float:
    if other.id == entry.same_cause_as or entry.id == other.same_cause_as:
        return math.inf
    return max(similarity(key, theirs, other.causes) for key in entry.own_keys for theirs in other.keys)
