"""Guesses whether a failure is new before it is reduced. The guess sets the order, and never the verdict."""

from __future__ import annotations

import dataclasses
import enum
from collections import defaultdict
from dataclasses import dataclass

from torchtrip.harness import needs, reducer
from torchtrip.harness.campaign.tally import KNOWN, Tally
from torchtrip.harness.corpus import version_status
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.identity.key import Key
from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.workers.build import Build
from torchtrip.oracles.stages import backends
from torchtrip.oracles.types.verdicts import Kind, Rank

# The backend at fault, and what its fault did.
_Effect = tuple[str, tuple[Kind, str]]


class Novelty(enum.IntEnum):
    """A failure is like an entry if it has the entry's symptom, and its case has all that the entry needs."""

    LIKE_NONE = 0
    LIKE_AN_ENTRY = 1
    # Like an entry that this campaign has met, or like a failure whose reduction it has put off.
    REPEAT = 2


# As the worst that a failure may be.
ANY = max(Novelty)


@dataclass(frozen=True, eq=False)
class Outline:
    """What is known of a failure without another run."""

    effect: _Effect
    is_silent: bool
    # The operators and features of its case.
    present: frozenset[str]
    size: int

    @classmethod
    def of(cls, raw: RawFailure) -> Outline:
        result, raw = raw.result, with_outline(raw)
        effect = _effect(result.blamed or result.path, Symptom.of(result))
        return cls(effect, result.rank is Rank.WRONG_RESULT, frozenset(raw.present or ()), raw.size)

    def is_like(self, other: Outline) -> bool:
        """Neither is reduced, so half of their operators in common will do."""
        ours, theirs = (set(needs.operators(each.present)) for each in (self, other))
        return self.effect == other.effect and 2 * len(ours & theirs) >= len(ours | theirs) > 0


def with_outline(raw: RawFailure) -> RawFailure:
    """Reading a case takes 20 ms, and leftovers pile up by the thousand, so each keeps what was read."""
    if raw.present is not None:
        return raw
    present = tuple(sorted(map(str, reducer.needs(raw.source))))
    return dataclasses.replace(raw, present=present, size=reducer.size(raw.source).operators)


class Guesses:
    def __init__(self, corpus: Corpus, tally: Tally) -> None:
        self._corpus, self._tally = corpus, tally
        self.put_off: list[Outline] = []
        self._by_effect: dict[_Effect, list[tuple[frozenset[str], Entry]]] = {}
        self._made: dict[tuple[Outline, bool], Novelty] = {}
        self._state = -1, -1, -1

    def novelty(self, failure: Outline, build: Build, has_passed: bool = False) -> Novelty:
        """A case that `has_passed` on this release is not explained by a bug that was known then."""
        self._refresh()
        if (failure, has_passed) not in self._made:
            self._made[failure, has_passed] = self._guess(failure, build, has_passed)
        return self._made[failure, has_passed]

    def _guess(self, failure: Outline, build: Build, has_passed: bool) -> Novelty:
        alike = [
            self._tally.findings.get(entry.id)
            for needed, entry in self._by_effect.get(failure.effect, ())
            if needed <= failure.present and not version_status.expects_pass(entry, build)
        ]
        is_met = any(seen and not (has_passed and seen.status == KNOWN) for seen in alike)
        if is_met or (failure not in self.put_off and any(map(failure.is_like, self.put_off))):
            return Novelty.REPEAT
        return Novelty.LIKE_AN_ENTRY if alike and not has_passed else Novelty.LIKE_NONE

    def _refresh(self) -> None:
        state = len(self._corpus.entries), len(self._tally.findings), len(self.put_off)
        if state[0] != self._state[0]:
            self._by_effect = defaultdict(list)
            for entry in self._corpus.entries.values():
                for key in filter(_is_telling, entry.keys):
                    effect = _effect(key.path or entry.path, key.symptom)
                    self._by_effect[effect].append((frozenset(key.needs), entry))
        if state != self._state:
            self._state, self._made = state, {}


def _effect(path: str, symptom: Symptom) -> _Effect:
    return backends.last_backend(path), symptom.effect


def _is_telling(key: Key) -> bool:
    """Otherwise nearly every failure of its kind would be like it."""
    has_rare_need = not all(needs.named(name).is_common for name in key.needs)
    return not key.unreduced and (has_rare_need or key.symptom.is_specific)
