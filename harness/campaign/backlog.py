"""The raw failures that wait for triage, by the path whose time it will cost. The disk holds their text."""

from __future__ import annotations

import dataclasses
from collections import defaultdict, deque

from torchtrip.harness.corpus.entry import Entry, Status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.triage.raw_failure import Pending, RawFailure
from torchtrip.oracles.types.mismatch import Error, Mismatch, Phase
from torchtrip.oracles.types.paths import names
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Verdict

# The name of a pending raw failure, or one made from an unreduced entry.
_Item = str | RawFailure


def awaits_reduction(entry: Entry) -> bool:
    """One that a person has touched is left as it is."""
    untouched = (
        entry.origin == "fuzzer" and entry.status is Status.OPEN and not (entry.upstream or entry.extra)
    )
    return untouched and not (entry.minimized or entry.flaky or entry.saved_with)


def raw_failure_of(corpus: Corpus, entry: Entry) -> RawFailure:
    symptom = entry.symptom
    mismatch = Mismatch(entry.kind, symptom.stage, Phase.CALL, error=Error("", symptom.message))
    result = Result(
        entry.path, Verdict.FINDING, entry.detail, entry.kind, entry.rank, entry.path, mismatch=mismatch
    )
    return RawFailure(
        corpus.source(entry), result, torch=entry.fails_on[0]["torch"] if entry.fails_on else ""
    )


class Backlog:
    def __init__(self, corpus: Corpus) -> None:
        self.pending = Pending(corpus)
        self._own: dict[str, deque[_Item]] = defaultdict(deque)
        self._inherited: dict[str, deque[_Item]] = defaultdict(deque)
        # What earlier campaigns did not get to reduce, by the blamed path and the torch that it was seen on.
        self._leftovers: dict[tuple[str, str], list[_Item]] = defaultdict(list)
        for name in self.pending.names():
            if raw := self.pending.load(name):
                self._leftovers[raw.result.blamed or "", raw.torch].append(name)
        for entry in filter(awaits_reduction, corpus.entries.values()):
            raw = dataclasses.replace(raw_failure_of(corpus, entry), entry=entry.id)
            self._leftovers[entry.path, raw.torch].append(raw)

    def inherit(self, path: str, stages: set[str], torch: str) -> None:
        """Only those of this very torch: on another, a real bug would look flaky."""
        for blamed, seen_on in list(self._leftovers):
            if set(names(blamed)) <= stages and seen_on in (torch, ""):
                self._inherited[path].extend(self._leftovers.pop((blamed, seen_on)))

    def add(self, raw: RawFailure) -> None:
        self.pending.save(raw)
        self._own[raw.result.path].append(raw.name)

    def paths_behind(self) -> set[str]:
        return {path for path, queue in self._own.items() if queue}

    def take(self, path: str, inherited: bool) -> RawFailure | None:
        queue = (self._inherited if inherited else self._own)[path]
        while queue:
            item = queue.popleft()
            if raw := self.pending.load(item) if isinstance(item, str) else item:
                return dataclasses.replace(raw, result=dataclasses.replace(raw.result, path=path))
        return None
