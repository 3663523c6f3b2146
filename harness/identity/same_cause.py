"""Tells a new way into a known cause from a new cause, by what experiments have shown of each."""

from __future__ import annotations

import re
from dataclasses import dataclass

from torchtrip.harness import needs
from torchtrip.harness.identity.key import Key
from torchtrip.harness.identity.signature import Cause
from torchtrip.harness.reducer import vocabulary

OPERATOR_PREFIXES = ("aten.", "prims.")


@dataclass(frozen=True)
class Evidence:
    key: Key
    # All that its case needs. The key of an error has only a part.
    cause: Cause
    # The function that raised, if one did.
    frame: str | None = None

    @property
    def operators(self) -> set[str]:
        return set(needs.operators(self.cause))

    @property
    def conditions(self) -> set[str]:
        """The data, options and features that set it off."""
        return {need for need in self.cause if needs.named(need).family not in ("", "any")}


def is_way_into(new: Evidence, known: Evidence) -> bool:
    """Whether one function is at fault in both, and taking away the same thing cures both."""
    ours, theirs = new.key, known.key
    if ours.unreduced or theirs.unreduced or not (new.cause and known.cause):
        return False
    if _failure(ours) != _failure(theirs) or new.frame != known.frame:
        return False
    # A pass or a pattern has many branches, and a wrong value does not say which one ran.
    says_where = ours.symptom.is_specific and bool(new.frame)
    if (ours.path, ours.culprit) != (theirs.path, theirs.culprit):
        has_one_trigger = bool(known.conditions) and new.conditions == known.conditions
        return says_where and has_one_trigger and _may_be_one_place(ours, theirs)
    # Nearly every program indexes and adds.
    has_all_of_it = bool((known.operators - vocabulary.UNREMARKABLE) or known.conditions) and (
        known.operators <= new.operators and known.conditions <= new.conditions
    )
    has_its_trigger = new.conditions == known.conditions
    # Whichever operators a program calls, they have come down to this one.
    if ours.culprit[-1].startswith(OPERATOR_PREFIXES) and has_its_trigger:
        return True
    return says_where and (has_all_of_it or (has_its_trigger and bool(known.conditions)))


def _failure(key: Key) -> object:
    return key.stage, key.symptom.effect, key.how, key.saved_with


def _may_be_one_place(ours: Key, theirs: Key) -> bool:
    """A trace and a script go on through the same passes, and one of those is not always found."""
    paths = {re.sub(r"^trace\+", "script+", key.path) for key in (ours, theirs)}
    return len(paths) == 1 and (
        ours.culprit == theirs.culprit or 1 in (len(ours.culprit), len(theirs.culprit))
    )
