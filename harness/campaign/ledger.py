"""Books what tasks bring back, in an order that lets the process die between any two writes."""

from __future__ import annotations

import dataclasses
import traceback
from collections import defaultdict, deque
from collections.abc import Callable

from torchtrip.harness.campaign.checkpoint import Checkpoint
from torchtrip.harness.campaign.fuzzing import Fuzzed
from torchtrip.harness.campaign.sighting import Pending, Sighting
from torchtrip.harness.campaign.tally import KNOWN, NEW, REGRESSED, Seen, Tally
from torchtrip.harness.campaign.triage import Found, Known, Triaged
from torchtrip.harness.corpus import merging, standing
from torchtrip.harness.corpus.entry import Entry, Environment, Status
from torchtrip.harness.corpus.likeness import same_bug
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.problems import Problem
from torchtrip.oracles.verdicts import Result, Verdict

_FAULTS_KEPT = 5
_FAULTS_TO_GIVE_UP = 20


class Ledger:
    def __init__(
        self, corpus: Corpus, tally: Tally, checkpoint: Checkpoint, on_finding: Callable[[Entry, str], None]
    ) -> None:
        self._corpus, self._tally, self._checkpoint, self._on_finding = corpus, tally, checkpoint, on_finding
        self._faults_in_a_row = 0
        self.pending = Pending(corpus)
        # The sightings that wait for triage, by the path whose time it will cost. The disk holds their text.
        self.waiting: dict[str, deque[str | Sighting]] = defaultdict(deque)
        # A checkpoint is written before its entry, so a killed campaign may name one that never came.
        tally.findings = {name: seen for name, seen in tally.findings.items() if name in corpus.entries}
        self._leftovers = self._find_leftovers()

    def _find_leftovers(self) -> dict[str, list[str | Sighting]]:
        """What earlier campaigns saw and did not get to reduce, by the blamed path."""
        leftovers: dict[str, list[str | Sighting]] = defaultdict(list)
        for name in self.pending.names():
            if sighting := self.pending.load(name):
                leftovers[sighting.result.blamed or ""].append(name)
        for entry in self._corpus.entries.values():
            untouched = (
                entry.origin == "fuzzer"
                and entry.status is Status.OPEN
                and not (entry.upstream or entry.extra)
            )
            if untouched and not (entry.minimized or entry.flaky or entry.saved_with):
                result = Result(entry.path, Verdict.FINDING, entry.detail, entry.kind, entry.rank, entry.path)
                leftovers[entry.path].append(Sighting(self._corpus.source(entry), result, entry=entry.id))
        return leftovers

    def take_up_leftovers(self, path: str, stages: set[str]) -> None:
        for blamed in [blamed for blamed in self._leftovers if set(blamed.split("+")) <= stages]:
            self.waiting[path].extend(self._leftovers.pop(blamed))

    def next_sighting(self, path: str) -> Sighting | None:
        while self.waiting[path]:
            item = self.waiting[path].popleft()
            if sighting := self.pending.load(item) if isinstance(item, str) else item:
                return dataclasses.replace(sighting, result=dataclasses.replace(sighting.result, path=path))
        return None

    def known(self, stages: set[str], environment: Environment) -> tuple[Known, ...]:
        entries = (e for e in self._corpus.entries.values() if e.signature.partition(" | ")[0] in stages)
        return tuple(
            Known(
                entry,
                None if standing.recorded_as_failing(entry, environment) else self._corpus.source(entry),
            )
            for entry in entries
        )

    def book_cases(self, fuzzed: Fuzzed) -> None:
        for sighting in fuzzed.sightings:
            self.pending.save(sighting)
            self.waiting[sighting.result.path].append(sighting.name)
        self._faults_in_a_row = 0
        self._tally.cases += fuzzed.cases
        self._tally.unwritten.update(fuzzed.unwritten)
        self._tally.faults = [*self._tally.faults, *fuzzed.faults][:_FAULTS_KEPT]
        for path, tally in fuzzed.paths.items():
            self._tally.paths[path].add(tally)

    def book_fault(self, error: BaseException) -> None:
        """A fault of ours costs one task, whose sighting stays on disk. Many in a row end the campaign."""
        self._faults_in_a_row += 1
        self._tally.faults = [*self._tally.faults, "".join(traceback.format_exception(error))][:_FAULTS_KEPT]
        if self._faults_in_a_row >= _FAULTS_TO_GIVE_UP:
            raise Problem(f"task after task fails with {type(error).__name__}: {error}")

    def book_triage(self, sighting: Sighting, triaged: Triaged, environment: Environment) -> None:
        self._tally.paths[sighting.result.path].cpu["triage"] += triaged.cpu
        self._tally.passing_troubles += triaged.passing_trouble
        for name in triaged.hits:
            if entry := self._corpus.entries.get(name):
                self._count(entry, REGRESSED if standing.expects_pass(entry, environment) else KNOWN)
        for lesson in triaged.lessons:
            self._learn(lesson)
        if sighting.entry:
            self._succeed(sighting.entry, triaged)
            return
        if triaged.found:
            self._admit(triaged.found, NEW)
        if triaged.unfinished:
            self.pending.save(triaged.unfinished)
        if not triaged.unfinished or triaged.unfinished.name != sighting.name:
            self.pending.discard(sighting.name)

    def _succeed(self, name: str, triaged: Triaged) -> None:
        """An unreduced entry gives way to its reduced form, which is no more new than it was."""
        before, found = self._corpus.entries.get(name), triaged.found
        if before is None or (found and not found.entry.minimized) or not (found or triaged.hits):
            return
        seen = self._tally.findings.get(name)
        after = self._admit(found, seen.status if seen else KNOWN) if found else None
        if after is None or after.id != name:
            self._corpus.remove(before)
            self._tally.findings.pop(name, None)

    def _admit(self, found: Found, status: str) -> Entry:
        with self._corpus.writing():
            match = same_bug(found.entry, self._corpus.entries.values())
            if match is None:
                entry = dataclasses.replace(found.entry, id=self._corpus.free_id(found.entry.id))
                self._tally.findings[entry.id] = Seen(status, 1, self._tally.seconds)
                self._checkpoint.save(self._tally)
                self._on_finding(self._corpus.add(entry, found.source, found.history), status)
                return entry
            # Rewriting an entry that people have already read would only make noise in their diffs.
            ours = match.id in self._tally.findings and self._tally.findings[match.id].status == NEW
            if ours or not match.minimized or match.flaky:
                match, _ = merging.merge_entry(self._corpus, found.entry, found.source)
            self._count(match, KNOWN)
            return match

    def _count(self, entry: Entry, status: str) -> None:
        if entry.id not in self._tally.findings:
            self._tally.findings[entry.id] = Seen(status, 0, self._tally.seconds)
            if status == REGRESSED:
                self._checkpoint.save(self._tally)
                self._on_finding(entry, status)
        self._tally.findings[entry.id].hits += 1

    def _learn(self, lesson: Entry) -> None:
        with self._corpus.writing():
            if lesson.id in self._corpus.entries and (entry := self._corpus.reread(lesson.id)):
                self._corpus.update(merging.learn(entry, lesson))
