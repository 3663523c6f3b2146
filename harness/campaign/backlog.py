"""The raw failures that wait for triage, by the path whose time it will cost. The disk holds their text."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict, deque
from collections.abc import Container
from typing import NamedTuple

from torchtrip.harness import reducer
from torchtrip.harness.corpus.entry import Entry, Status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.triage.raw_failure import Pending, RawFailure
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

# The name of a pending raw failure, or one made from an unreduced entry.
_Item = str | RawFailure


class _Waiting(NamedTuple):
    is_loud: bool
    effect: tuple[Kind, str]
    operators: int


def awaits_reduction(entry: Entry) -> bool:
    return entry.status is Status.OPEN and not (entry.minimized or entry.flaky or entry.saved_with)


def raw_failure_of(corpus: Corpus, entry: Entry) -> RawFailure:
    """Triage runs it again, so its result need only say where."""
    result = Result(entry.path, Verdict.FINDING, blamed=entry.path)
    torch = entry.fails_on[0]["torch"] if entry.fails_on else ""
    return RawFailure(corpus.source(entry), result, entry=entry.id, torch=torch)


class Backlog:
    def __init__(self, corpus: Corpus) -> None:
        self.pending = Pending(corpus)
        self._own: dict[str, dict[str, _Waiting]] = defaultdict(dict)
        # The failures of seeds, which used to pass. They wait for no path's turn.
        self._urgent: deque[RawFailure] = deque()
        self._taken: Counter[tuple[Kind, str]] = Counter()
        self._inherited: dict[str, deque[_Item]] = defaultdict(deque)
        # What earlier campaigns did not get to reduce, by the blamed path and the torch that it was seen on.
        self._leftovers: dict[tuple[str, str], list[_Item]] = defaultdict(list)
        familiar = {key.symptom.effect for entry in corpus.entries.values() for key in entry.keys}
        for name in self.pending.names():
            if raw := self.pending.load(name):
                queue = self._leftovers[raw.result.blamed or "", raw.torch]
                # What looks like no entry is surely new, and goes first.
                queue.insert(len(queue) if Symptom.of(raw.result).effect in familiar else 0, name)
        for entry in filter(awaits_reduction, corpus.entries.values()):
            raw = raw_failure_of(corpus, entry)
            # Before any other case of its bug, which would be reported as new once more.
            self._leftovers[entry.path, raw.torch].insert(0, raw)

    def inherit(self, path: str, stages: set[str], torch: str) -> None:
        """Only those of this very torch: on another, a real bug would look flaky."""
        for blamed, seen_on in list(self._leftovers):
            if set(Path(blamed).names) <= stages and seen_on in (torch, ""):
                self._inherited[path].extend(self._leftovers.pop((blamed, seen_on)))

    def add(self, raw: RawFailure, is_urgent: bool = False) -> None:
        self.pending.save(raw)
        if is_urgent:
            self._urgent.append(raw)
            return
        is_loud, size = raw.result.rank is not Rank.WRONG_RESULT, reducer.size(raw.source).operators
        self._own[raw.result.path][raw.name] = _Waiting(is_loud, Symptom.of(raw.result).effect, size)

    def length(self, path: str) -> int:
        return len(self._own[path])

    def paths_behind(self) -> set[str]:
        return {path for path, queue in self._own.items() if queue}

    def paths_with_wrong_results(self) -> list[str]:
        return [path for path, queue in self._own.items() if not all(each.is_loud for each in queue.values())]

    def regressions(self, builds: Container[str]) -> list[RawFailure]:
        """The waiting failures of these builds that a baseline did not have."""
        waiting = filter(None, map(self.pending.load, self.pending.names())) if builds else ()
        return [raw for raw in waiting if raw.result.baseline and raw.build in builds]

    def put_first(self, raw: RawFailure, path: str) -> None:
        self._urgent.appendleft(dataclasses.replace(raw, result=dataclasses.replace(raw.result, path=path)))

    def put_off(self, raw: RawFailure) -> None:
        """It goes on with the leftovers, in this campaign or the next."""
        self.pending.save(raw)
        self._inherited[raw.result.path].append(raw.name)

    def take_urgent(self) -> RawFailure | None:
        return self._urgent.popleft() if self._urgent else None

    def take(self, path: str, inherited: bool) -> RawFailure | None:
        while (self._inherited if inherited else self._own)[path]:
            item = self._inherited[path].popleft() if inherited else self._most_promising(self._own[path])
            if raw := self.pending.load(item) if isinstance(item, str) else item:
                return dataclasses.replace(raw, result=dataclasses.replace(raw.result, path=path))
        return None

    def _most_promising(self, waiting: dict[str, _Waiting]) -> str:
        """Silent before loud, then the symptom that has had the fewest turns, then the shortest case."""

        def order(name: str) -> tuple[bool, int, int]:
            return waiting[name].is_loud, self._taken[waiting[name].effect], waiting[name].operators

        name = min(waiting, key=order)
        self._taken[waiting.pop(name).effect] += 1
        return name
