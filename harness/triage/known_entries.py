"""The entries that a failure may be matched to. One whose reproducer passes on this torch matches nothing."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

from torchtrip.harness import needs
from torchtrip.harness.corpus import version_status
from torchtrip.harness.corpus.entry import Entry, Status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.identity.key import TWICE, Key
from torchtrip.harness.identity.same_cause import is_way_into
from torchtrip.harness.identity.signature import Cause
from torchtrip.harness.problems import Problem
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.workers.build import Build
from torchtrip.harness.workers.executor import Executor
from torchtrip.oracles.stages import backends
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.verdicts import Verdict

# Once its needless statements have gone, a case has few operators beside those of its key.
_SPARE_OPERATORS = 2


def lookup_keys(keys: Iterable[Key]) -> list[Key]:
    """The keys under which the corpus may hold a failure that has just been seen."""
    exact = list(keys)
    # A bug in one call shows in two as well. The reverse is another bug.
    exact += [
        dataclasses.replace(k, how=tuple(w for w in k.how if w != TWICE)) for k in exact if TWICE in k.how
    ]
    at_corners = [key for key in exact if {needs.NAN, needs.EMPTY} & set(key.needs)]
    former = [
        dataclasses.replace(key, culprit=c) for key in at_corners for c in backends.former_blame(key.culprit)
    ]
    return [*exact, *former, *(key.in_format_1() for key in exact)]


@dataclass(frozen=True)
class Known:
    """An entry as it travels to a worker."""

    entry: Entry
    # Given only where the entry is not on record as failing on this torch, and so must be tried.
    source: str | None = None


def known(corpus: Corpus, entries: Iterable[Entry], build: Build) -> tuple[Known, ...]:
    found = []
    for entry in entries:
        is_sure = version_status.recorded_as_failing(entry, build)
        # A person or another campaign may just have moved it.
        with contextlib.suppress(Problem):
            found.append(Known(entry, None if is_sure else corpus.source(entry)))
    return tuple(found)


class KnownEntries:
    def __init__(self, executor: Executor, entries: Iterable[Known]) -> None:
        self._executor = executor
        self._known = {known.entry.id: known for known in entries}
        self.entries = [known.entry for known in self._known.values()]
        self._fails: dict[str, bool] = {}

    def fails_here(self, entry: Entry) -> bool:
        source = self._known[entry.id].source
        if source is not None and entry.id not in self._fails:
            self._fails[entry.id] = (
                not self._executor.why_unavailable(entry.path)
                and self._executor.judge(Input(source), entry.path).verdict is Verdict.FINDING
            )
        return source is None or self._fails[entry.id]

    def failing_with(self, keys: Iterable[Key]) -> Entry | None:
        alike = (entry for key in lookup_keys(keys) for entry in self.entries if key in entry.keys)
        return next(filter(self.fails_here, alike), None)

    def looks_familiar(self, failure: Failure) -> bool:
        """A fixed entry does not count: a failure like it is news either way."""
        keys = (key for entry in self.entries if entry.status is not Status.FIXED for key in entry.keys)
        return failure.symptom.effect in (key.symptom.effect for key in keys)

    def may_have(self, failure: Failure, present: frozenset[str]) -> bool:
        """Whether a key has its symptom, and needs about the operators that are `present` in its case."""
        keys = (key for entry in self.entries for key in entry.keys)
        alike = (key for key in keys if key.symptom.effect == failure.symptom.effect)
        operators = set(needs.operators(present))
        spare = len(operators) if failure.symptom.is_specific else _SPARE_OPERATORS
        needed = (set(needs.operators(key.needs)) for key in alike)
        return any(own <= operators and len(operators - own) <= spare for own in needed)

    def causes_like(self, failure: Failure) -> set[Cause]:
        """Of the entries that have its symptom."""
        alike = (entry for entry in self.entries if entry.key.symptom.effect == failure.symptom.effect)
        return {cause for e in alike if e.key.stage == failure.symptom.stage for cause in e.causes}

    def cause_of(self, new: Entry) -> str | None:
        """The id of an entry that it is another way into. One that has regressed here excuses nothing."""
        for entry in sorted(self.entries, key=lambda entry: (bool(entry.same_cause_as), entry.id)):
            is_expected = not (entry.flaky or version_status.expects_pass(entry, self._executor.build))
            if is_expected and is_way_into(new.evidence, entry.evidence) and self.fails_here(entry):
                return entry.same_cause_as or entry.id
        return None

    def set_apart(self, entry: Entry) -> Entry:
        """Where an entry of the same key passes on this torch, the new one is named after the release."""
        keys = set(lookup_keys(entry.own_keys))
        if entry.key.unreduced or all(keys.isdisjoint(other.keys) for other in self.entries):
            return entry
        since = str(self._executor.build.release)
        signature = f"{entry.signature} | on torch {since}"
        return dataclasses.replace(entry, id=f"{entry.id}-{since}", signature=signature, since=since)
