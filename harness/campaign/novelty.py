"""Guesses whether a failure is new before it is reduced. The guess sets the order, and never the verdict."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Container

from torchtrip.harness.corpus import version_status
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.workers.build import Build


class Novelty(enum.IntEnum):
    """A failure is like an entry if it has the entry's symptom, and its case has all that the entry needs."""

    LIKE_NONE = 0
    LIKE_AN_ENTRY = 1
    LIKE_ONE_MET_ALREADY = 2


# As the worst that a failure may be.
ANY = max(Novelty)


class Lookalikes:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self._indexed = corpus, -1
        self._by_symptom: dict[object, list[tuple[frozenset[str], Entry]]] = {}

    def novelty(
        self, symptom: Symptom, present: frozenset[str], build: Build, met: Container[str]
    ) -> Novelty:
        alike = [
            entry.id
            for needed, entry in self._index().get((symptom.stage, symptom.effect), ())
            if needed <= present and not version_status.expects_pass(entry, build)
        ]
        if any(name in met for name in alike):
            return Novelty.LIKE_ONE_MET_ALREADY
        return Novelty.LIKE_AN_ENTRY if alike else Novelty.LIKE_NONE

    def _index(self) -> dict[object, list[tuple[frozenset[str], Entry]]]:
        if self._indexed != len(self._corpus.entries):
            self._indexed, self._by_symptom = len(self._corpus.entries), defaultdict(list)
            for entry in self._corpus.entries.values():
                # A key that says next to nothing would be like every failure.
                for key in entry.keys:
                    if not key.unreduced and (key.needs or key.symptom.is_specific):
                        self._by_symptom[key.stage, key.symptom.effect].append((frozenset(key.needs), entry))
        return self._by_symptom
