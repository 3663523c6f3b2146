"""Books what tasks bring back, in an order that lets the process die between any two writes."""

from __future__ import annotations

import contextlib
import dataclasses
import traceback
from collections.abc import Callable

from torchtrip.harness.campaign.backlog import Backlog, awaits_reduction
from torchtrip.harness.campaign.checkpoint import Checkpoint
from torchtrip.harness.campaign.feedback import Feedback
from torchtrip.harness.campaign.fuzzing import Fuzzed
from torchtrip.harness.campaign.tally import KNOWN, NEW, REGRESSED, STATUSES, Seen
from torchtrip.harness.corpus import version_status
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.problems import Problem
from torchtrip.harness.triage import merging, replaying
from torchtrip.harness.triage.describing import stable
from torchtrip.harness.triage.likeness import same_bug
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.triage.replaying import Outcome, Replayed
from torchtrip.harness.triage.triage import Found, Known, Triaged
from torchtrip.harness.workers.installation import Installation

_FAULTS_KEPT = 5
_FAULTS_TO_GIVE_UP = 20


class ResultRecorder:
    def __init__(
        self, corpus: Corpus, checkpoint: Checkpoint, on_finding: Callable[[Entry, str], None]
    ) -> None:
        self._corpus, self._checkpoint, self._on_finding = corpus, checkpoint, on_finding
        self._tally = tally = checkpoint.tally
        self._faults_in_a_row = 0
        self.backlog = Backlog(corpus)
        self.feedback = Feedback()
        # A checkpoint is written before its entry, so a killed campaign may name one that never came.
        tally.findings = {name: seen for name, seen in tally.findings.items() if name in corpus.entries}

    def known(self, stages: set[str], installation: Installation) -> tuple[Known, ...]:
        known = []
        for entry in self._corpus.entries.values():
            if entry.stages & stages:
                is_sure = version_status.recorded_as_failing(entry, installation)
                # Another campaign may just have replaced it.
                with contextlib.suppress(Problem):
                    known.append(Known(entry, None if is_sure else self._corpus.source(entry)))
        return tuple(known)

    def book_replays(self, replays: list[Replayed]) -> None:
        """News is written into the entry, so that it is news only once."""
        self._faults_in_a_row = 0
        for replayed in replays:
            entry, result = replayed.entry, replayed.result
            self._tally.replays.append(replayed.to_json(self._corpus))
            replaying.sign_again(self._corpus, replayed)
            if not (replayed.is_bad or replayed.outcome is Outcome.FIXED):
                continue
            seen = self._tally.findings.setdefault(entry.id, Seen(KNOWN, 0, self._tally.seconds))
            seen.status = min(seen.status, str(replayed.outcome), key=STATUSES.index)
            if replayed.outcome is Outcome.NEW:
                texts = {name: stable(getattr(result, name)) for name in ("detail", "expected", "actual")}
                seen.differently = {
                    **texts,
                    "kind": result.kind or entry.kind,
                    "rank": result.rank or entry.rank,
                }
            self._checkpoint.save()
            self._on_finding(entry, str(replayed.outcome))
            # A pass with the very versions that failed says more about this machine than about the bug.
            doubtful = replayed.outcome is Outcome.FIXED and version_status.fails_with_these(
                entry, replayed.installation
            )
            if replayed.outcome is not Outcome.REGRESSED and not doubtful:
                replaying.record(self._corpus, replayed)

    def book_cases(self, fuzzed: Fuzzed) -> None:
        for trial in fuzzed.trials:
            self.feedback.note(trial)
        for raw in fuzzed.raw_failures:
            self.backlog.add(raw)
        self._faults_in_a_row = 0
        self._tally.cases += fuzzed.cases
        self._tally.unwritten.update(fuzzed.unwritten)
        self._tally.faults = [*self._tally.faults, *fuzzed.faults][:_FAULTS_KEPT]
        for path, tally in fuzzed.paths.items():
            self._tally.paths[path].add(tally)

    def book_fault(self, error: BaseException) -> None:
        """A fault, of ours or of one machine, costs one task. Its raw failure stays on disk."""
        self._faults_in_a_row += 1
        self._tally.faults = [*self._tally.faults, "".join(traceback.format_exception(error))][:_FAULTS_KEPT]
        if self._faults_in_a_row >= _FAULTS_TO_GIVE_UP:
            cause = error if isinstance(error, Problem) else f"{type(error).__name__}: {error}"
            raise Problem(f"task after task fails: {cause}")

    def book_triage(self, raw: RawFailure, triaged: Triaged, installation: Installation) -> None:
        self._tally.paths[raw.result.path].cpu["triage"] += triaged.cpu
        self._tally.passing_troubles += triaged.passing_trouble
        self.feedback.settle(raw.name, is_new=triaged.found is not None)
        for name in triaged.hits:
            if entry := self._corpus.entries.get(name):
                self._count(entry, REGRESSED if version_status.expects_pass(entry, installation) else KNOWN)
        for lesson in triaged.lessons:
            self._learn(lesson)
        if raw.entry:
            self._succeed(raw.entry, triaged)
            return
        if triaged.found:
            entries = len(self._corpus.entries)
            entry = self._admit(triaged.found, NEW)
            if len(self._corpus.entries) > entries and not entry.flaky:
                self._tally.paths[raw.result.path].news[str(entry.rank)] += 1
        rest = triaged.unfinished and dataclasses.replace(triaged.unfinished, torch=raw.torch)
        if rest:
            self.backlog.pending.save(rest)
        if not rest or rest.name != raw.name:
            self.backlog.pending.discard(raw.name)

    def _succeed(self, name: str, triaged: Triaged) -> None:
        """An unreduced entry gives way to its reduced form, which is no more new than it was."""
        found = triaged.found
        if triaged.unfinished or (found and not found.entry.minimized) or not (found or triaged.hits):
            return
        seen = self._tally.findings.get(name)
        with self._corpus.writing():
            after = self._admit(found, seen.status if seen else KNOWN) if found else None
            # Another campaign may have reduced it meanwhile, or a person may have edited it.
            before = self._corpus.reread(name) if name in self._corpus.entries else None
            if before and awaits_reduction(before) and (after is None or after.id != name):
                self._corpus.remove(before)
                self._tally.findings.pop(name, None)

    def _admit(self, found: Found, status: str) -> Entry:
        with self._corpus.writing():
            match = same_bug(found.entry, self._corpus.entries.values())
            if match is None:
                entry = dataclasses.replace(found.entry, id=self._corpus.free_id(found.entry.id))
                self._tally.findings[entry.id] = Seen(status, 1, self._tally.seconds)
                self._checkpoint.save()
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
                self._checkpoint.save()
                self._on_finding(entry, status)
        self._tally.findings[entry.id].hits += 1

    def _learn(self, lesson: Entry) -> None:
        with self._corpus.writing():
            if lesson.id in self._corpus.entries and (entry := self._corpus.reread(lesson.id)):
                self._corpus.update(merging.learn(entry, lesson))
