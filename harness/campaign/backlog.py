"""The raw failures that wait for triage, by the path whose time it will cost. The disk holds their text."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import Counter, defaultdict, deque
from collections.abc import Container

from torchtrip.harness.campaign.novelty import ANY, Guesses, Novelty, Outline, with_outline
from torchtrip.harness.campaign.tally import Tally
from torchtrip.harness.corpus.entry import Entry, Status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.triage.raw_failure import Pending, RawFailure
from torchtrip.harness.workers.build import Build
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Verdict


def awaits_reduction(entry: Entry) -> bool:
    return entry.status is Status.OPEN and not (entry.minimized or entry.flaky or entry.saved_with)


def raw_failure_of(corpus: Corpus, entry: Entry) -> RawFailure:
    """Triage runs it again, so its result need only say where."""
    result = Result(entry.path, Verdict.FINDING, blamed=entry.path)
    torch = entry.fails_on[0]["torch"] if entry.fails_on else ""
    return RawFailure(corpus.source(entry), result, entry=entry.id, torch=torch)


class Backlog:
    def __init__(self, corpus: Corpus, tally: Tally) -> None:
        self.pending = Pending(corpus)
        self._guesses = Guesses(corpus, tally)
        self.builds: dict[str, Build] = {}
        # By path and by name: the failures of this campaign, and those that were left or put off.
        self._own: dict[str, dict[str, Outline]] = defaultdict(dict)
        self._inherited: dict[str, dict[str, Outline]] = defaultdict(dict)
        self._unreduced_entries: dict[str, list[RawFailure]] = defaultdict(list)
        # The failures of seeds, which used to pass. They wait for no path's turn.
        self._urgent: deque[RawFailure] = deque()
        self._taken: Counter[object] = Counter()
        # What earlier campaigns did not get to reduce, by the blamed path and the torch that it was seen on.
        self._leftovers: dict[tuple[str, str], list[RawFailure]] = defaultdict(list)
        unreduced = (raw_failure_of(corpus, e) for e in corpus.entries.values() if awaits_reduction(e))
        for raw in filter(None, (*unreduced, *map(self.pending.load, self.pending.names()))):
            self._leftovers[raw.result.blamed or "", raw.torch].append(raw)

    def inherit(self, path: str, stages: set[str], torch: str) -> None:
        """Only those of this very torch: on another, a real bug would look flaky."""
        for blamed, seen_on in list(self._leftovers):
            if set(Path(blamed).names) <= stages and seen_on in (torch, ""):
                for raw in self._leftovers.pop((blamed, seen_on)):
                    if not raw.result.mismatch:
                        self._unreduced_entries[path].append(raw)
                    else:
                        # One that only a newer Python can read waits for that.
                        with contextlib.suppress(SyntaxError):
                            is_read = raw.present is not None
                            self._inherited[path][raw.name] = Outline.of(raw) if is_read else self._keep(raw)

    def _keep(self, raw: RawFailure) -> Outline:
        self.pending.save(raw := with_outline(raw))
        return Outline.of(raw)

    def add(self, raw: RawFailure, is_urgent: bool = False) -> None:
        if is_urgent:
            self.pending.save(raw)
            self._urgent.append(raw)
        else:
            self._own[raw.result.path][raw.name] = self._keep(raw)

    def length(self, path: str, worst: Novelty) -> int:
        return sum(self._novelty(path, each) <= worst for each in self._own[path].values())

    def paths_behind(self) -> set[str]:
        return {path for path, queue in self._own.items() if queue}

    def paths_with_wrong_results(self, worst: Novelty) -> list[str]:
        return [
            path
            for path, queue in self._own.items()
            if any(each.is_silent and self._novelty(path, each) <= worst for each in queue.values())
        ]

    def waiting(self, builds: Container[str]) -> list[RawFailure]:
        """The failures of these builds, whichever campaign has left them."""
        saved = filter(None, map(self.pending.load, self.pending.names())) if builds else ()
        return [raw for raw in saved if raw.build in builds]

    def regressions(self, builds: Container[str]) -> list[RawFailure]:
        """Those that a baseline did not have."""
        return [raw for raw in self.waiting(builds) if raw.result.baseline]

    def put_first(self, raw: RawFailure, path: str) -> None:
        self._urgent.appendleft(_on(path, raw))

    def put_off(self, raw: RawFailure) -> None:
        """It goes on with the leftovers, in this campaign or the next."""
        self._inherited[raw.result.path][raw.name] = failure = self._keep(raw)
        self._guesses.put_off.append(failure)

    def take_urgent(self, has_news: bool) -> RawFailure | None:
        """Once the run has failed anyway, a repeat waits for its path's turn."""
        while self._urgent:
            raw = self._urgent.popleft()
            if not (has_news and raw.result.mismatch):
                return raw
            path, failure = raw.result.path, Outline.of(raw)
            if self._guesses.novelty(failure, self.builds[path], has_passed=True) is not Novelty.REPEAT:
                return raw
            self._own[path][raw.name] = failure
        return None

    def take(self, path: str, inherited: bool, worst: Novelty = ANY) -> RawFailure | None:
        """Repeats go last. Otherwise silent before loud, and then the likeliest to be new."""
        if inherited and self._unreduced_entries[path]:
            # Before any other case of its bug, which would be reported as new once more.
            return _on(path, self._unreduced_entries[path].pop())
        queue = (self._inherited if inherited else self._own)[path]

        def order(name: str) -> tuple[int, ...]:
            each, novelty = queue[name], self._novelty(path, queue[name])
            is_repeat = novelty is Novelty.REPEAT
            return is_repeat, not each.is_silent, novelty, self._taken[each.effect], each.size

        for name in sorted((name for name in queue if self._novelty(path, queue[name]) <= worst), key=order):
            self._taken[queue.pop(name).effect] += 1
            if raw := self.pending.load(name):
                return _on(path, raw)
        return None

    def _novelty(self, path: str, failure: Outline) -> Novelty:
        return self._guesses.novelty(failure, self.builds[path])


def _on(path: str, raw: RawFailure) -> RawFailure:
    return dataclasses.replace(raw, result=dataclasses.replace(raw.result, path=path))
