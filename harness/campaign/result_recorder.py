"""Records what tasks bring back, in an order that lets the process die between any two writes."""

from __future__ import annotations

import dataclasses
import random
import traceback
from collections.abc import Callable, Container

from torchtrip.harness.campaign.backlog import Backlog, awaits_reduction, raw_failure_of
from torchtrip.harness.campaign.checkpoint import Checkpoint
from torchtrip.harness.campaign.feedback import Feedback
from torchtrip.harness.campaign.fuzzing import Fuzzed
from torchtrip.harness.campaign.guide import Candidate, Guide
from torchtrip.harness.campaign.novelty import ANY, Novelty
from torchtrip.harness.campaign.tally import (
    KNOWN,
    NEW,
    REGRESSED,
    REPEATS,
    STATUSES,
    Change,
    Example,
    PathTally,
    Seen,
)
from torchtrip.harness.campaign.triaging import Triaged
from torchtrip.harness.campaign.versus import Versus
from torchtrip.harness.corpus import version_status
from torchtrip.harness.corpus.entry import Entry, Status
from torchtrip.harness.corpus.lookalikes import similar
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.problems import Problem
from torchtrip.harness.triage import replaying
from torchtrip.harness.triage.describing import stable, stable_mismatch
from torchtrip.harness.triage.merging import fold_entry, with_edits
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.triage.replaying import Outcome, Replayed
from torchtrip.harness.triage.saving import save
from torchtrip.harness.triage.triage import Ending, Found, Hit, Stopped
from torchtrip.harness.workers.build import Build
from torchtrip.oracles.types import signal as signals
from torchtrip.oracles.types.change import Changed
from torchtrip.oracles.types.verdicts import Verdict

_FAULTS_KEPT = 5
_FAULTS_TO_GIVE_UP = 20
_EXAMPLES_KEPT = 5


class ResultRecorder:
    def __init__(
        self,
        corpus: Corpus,
        checkpoint: Checkpoint,
        guide: Guide,
        versus: Versus,
        on_finding: Callable[[Entry, str], None],
    ) -> None:
        self.corpus, self._checkpoint, self._on_finding = corpus, checkpoint, on_finding
        self.tally = tally = checkpoint.tally
        self._faults_in_a_row = 0
        self.backlog = Backlog(corpus, tally)
        self.feedback, self.guide, self.versus = Feedback(), guide, versus
        # The paths whose lines are reported.
        self.counted: set[str] = set()
        # By line, the passing cases that ran it.
        self.passing_runs = signals.Counts()
        # New entries for which no function has been named yet, each with the path that found it.
        self.unblamed: list[tuple[str, str]] = []
        # By the name of a raw failure, the source of its case.
        self._sources: dict[str, str] = {}
        self._sampler = random.Random(tally.seed)
        # A checkpoint is written before its entry, so a killed campaign may name one that never came.
        found = ((corpus.follow(name, seen.signature), seen) for name, seen in tally.findings.items())
        tally.findings = {entry.id: seen for entry, seen in found if entry}

    def record_replays(self, replays: list[Replayed]) -> None:
        """News is written into the entry, so that it is news only once."""
        self._faults_in_a_row = 0
        for replayed in replays:
            entry, result = replayed.entry, replayed.result
            self.tally.replays.append(replayed.to_json(self.corpus))
            if not (replayed.is_bad or replayed.outcome is Outcome.FIXED):
                continue
            seen = self.tally.findings.setdefault(entry.id, self._first_seen(entry, KNOWN))
            seen.status = min(seen.status, str(replayed.outcome), key=STATUSES.index)
            if replayed.outcome is Outcome.NEW:
                seen.change = Change(
                    result.kind or entry.kind,
                    result.rank or entry.rank,
                    stable(result.detail),
                    stable(result.expected),
                    stable(result.actual),
                    result.mismatch and stable_mismatch(result.mismatch),
                )
            self._checkpoint.save()
            self._on_finding(entry, str(replayed.outcome))
            # A pass with the very versions that failed says more about this machine than about the bug.
            doubtful = replayed.outcome is Outcome.FIXED and version_status.fails_with_these(
                entry, replayed.build
            )
            if replayed.outcome is not Outcome.REGRESSED and not doubtful:
                replaying.record(self.corpus, replayed)

    def record_cases(self, fuzzed: Fuzzed, source: str, urgent: Container[str] = ()) -> None:
        """Failures of the `urgent` sources are triaged first."""
        for trial in fuzzed.trials:
            self.feedback.note(trial)
        for run in fuzzed.runs:
            signals.add(self.tally.coverage, signals.lines(run.reached) if run.path in self.counted else {})
            self.passing_runs.add(signals.lines(run.reached) if run.passed else {})
            if self.versus.aim:
                ran, exactly = self.versus.aim.note(run)
                self.tally.change_runs.update(each.name for each in ran)
                self.tally.changed_line_runs.update(each.name for each in exactly)
                self.tally.paths[run.path].on_target[source] += bool(
                    # Until a changed line has run, the cases that run its function are the nearest.
                    exactly or any(not self.tally.changed_line_runs[each.name] for each in ran)
                )
            elif run.path in self.guide and not self.versus.is_change:
                self.tally.paths[run.path].seeds[source] += self.guide.note(run, source)
        self.tally.cases += fuzzed.cases
        self.tally.unwritten.update(fuzzed.unwritten)
        for path, tally in fuzzed.paths.items():
            self.tally.paths[path].add(tally)
        self._record_runs(fuzzed, source, urgent)

    def record_repeats(self, path: str, candidates: list[Candidate], fuzzed: Fuzzed) -> None:
        """Their cases have been counted already."""
        for candidate in candidates:
            self.tally.paths[path].seeds[candidate.source] += self.guide.settle(path, candidate, fuzzed.runs)
        self.tally.paths[path].add(PathTally(cpu=fuzzed.paths[path].cpu))
        self._record_runs(fuzzed, REPEATS)

    def _record_runs(self, fuzzed: Fuzzed, source: str, urgent: Container[str] = ()) -> None:
        for raw in fuzzed.raw_failures:
            raw = dataclasses.replace(raw, has_passed=raw.source in urgent)
            self.backlog.add(raw, raw.has_passed or bool(self.versus.baseline))
            self._sources[raw.name] = source
        for path, tally in fuzzed.paths.items():
            self.tally.paths[path].sources[source] += tally.spent
            self.tally.paths[path].cases[source] += fuzzed.cases
        self._faults_in_a_row = 0
        self._note_faults(*fuzzed.faults)

    def record_fault(self, error: BaseException) -> None:
        """A fault, of ours or of one machine, costs one task. Its raw failure stays on disk."""
        self._faults_in_a_row += 1
        self._note_faults("".join(traceback.format_exception(error)))
        if self._faults_in_a_row >= _FAULTS_TO_GIVE_UP:
            cause = error if isinstance(error, Problem) else f"{type(error).__name__}: {error}"
            raise Problem(f"task after task fails: {cause}")

    def record_triage(self, raw: RawFailure, triaged: Triaged, build: Build) -> None:
        tally, ending, rest = self.tally.paths[raw.result.path], triaged.ending, triaged.rest
        tally.cpu["triage"] += triaged.cpu
        if ending is Stopped.TRANSIENT:
            self.tally.transient_failures += 1
        if ending is Stopped.NEEDS_PATCHES:
            self._note_faults(f"{raw.result.path} fails only with the speed patches:\n{raw.source}")
        if raw.entry:
            with self.corpus.writing():
                self._replace_unreduced(raw, ending, build)
            return
        # Whether it is a regression is a fact about the reduced case.
        raw = dataclasses.replace(raw, result=dataclasses.replace(raw.result, baseline=rest.result.baseline))
        is_novel = False
        if isinstance(ending, Found) and raw.has_passed:
            # It passed while the known bug was there, so that bug does not explain it.
            ending = Found(dataclasses.replace(ending.entry, same_cause_as=None), ending.source)
        if isinstance(ending, Hit):
            self._count(raw, ending.entry, build)
        elif isinstance(ending, Found):
            with self.corpus.writing():
                if (
                    awaits_reduction(ending.entry)
                    and not self.awaits_a_regression
                    and self._has_lookalike(ending.entry)
                ):
                    # Another task has saved one since this began.
                    ending = Stopped.POSTPONED
                else:
                    entry, is_new = self._save(raw, ending, NEW, build)
                    is_novel = is_new and not entry.flaky and not similar(entry, self.corpus.entries.values())
                    tally.news[str(entry.rank)] += is_novel
                    if (
                        self.versus.baseline
                        and awaits_reduction(entry)
                        and self._checkpoint.settings.minimize
                    ):
                        self.backlog.put_first(raw_failure_of(self.corpus, entry), raw.result.path)
        if (source := self._sources.pop(raw.name, "")) and is_novel:
            tally.bugs[source] += 1
        self.feedback.settle(raw.name, is_new=is_novel)
        if ending is Stopped.POSTPONED:
            (self.backlog.put_off if triaged.is_cut_short else self.backlog.pending.save)(rest)
        if ending is not Stopped.POSTPONED or rest.name != raw.name:
            self.backlog.pending.discard(raw.name)

    def _note_faults(self, *faults: str) -> None:
        self.tally.faults = [*self.tally.faults, *faults][:_FAULTS_KEPT]

    def _has_lookalike(self, entry: Entry) -> bool:
        others = (other for other in self.corpus.entries.values() if other.status is not Status.FIXED)
        return any(other.key.symptom == entry.key.symptom for other in others)

    def _replace_unreduced(self, raw: RawFailure, ending: Ending | None, build: Build) -> None:
        """An unreduced entry is folded into its reduced form, which is no more new than it was."""
        # Another campaign may have reduced it meanwhile, or a person may have edited its case.
        before = self.corpus.reread(raw.entry or "")
        if not (before and awaits_reduction(before) and self.corpus.source(before) == raw.source):
            return
        seen, after = self.tally.findings.get(before.id), None
        if isinstance(ending, Found) and ending.entry.minimized:
            after, _ = self._save(raw, ending, seen.status if seen else KNOWN, build)
        elif isinstance(ending, Hit):
            self._count(raw, ending.entry, build)
            after = self.corpus.reread(ending.entry)
        if after:
            fold_entry(self.corpus, before, with_edits(after, before)[0])
            self.tally.findings.pop(before.id, None)

    def _save(self, raw: RawFailure, found: Found, status: str, build: Build) -> tuple[Entry, bool]:
        def note(entry: Entry) -> None:
            self.tally.findings[entry.id] = dataclasses.replace(self._first_seen(entry, status), hits=1)
            self._checkpoint.save()

        found = dataclasses.replace(found, entry=self._with_baseline(found.entry, raw))
        entry, is_new = save(self.corpus, found, build, history=raw.history, before_writing=note)
        is_measured = raw.result.path in self.guide and entry.minimized and not entry.flaky
        if is_new and is_measured and not self.versus.only_suspect:
            self.unblamed.append((entry.id, raw.result.path))
        if is_new:
            self._on_finding(entry, status)
        else:
            self._count(raw, entry.id, build)
        return entry, is_new

    def _with_baseline(self, entry: Entry, raw: RawFailure) -> Entry:
        baseline, suspect = self.versus.baseline, self.versus.only_suspect
        if baseline and not self.versus.is_change and raw.result.baseline is Verdict.PASS:
            entry = dataclasses.replace(entry, passes_on=(baseline.versions(entry.path),))
        return dataclasses.replace(entry, culprit=(*entry.culprit, suspect.name)) if suspect else entry

    def record_blame(self, name: str, change: Changed | None) -> None:
        with self.corpus.writing():
            if change and (entry := self.corpus.reread(name)):
                self.corpus.update(dataclasses.replace(entry, culprit=(*entry.culprit, change.name)))

    def record_suspects(self, name: str, path: str, found: tuple[list[str], float]) -> None:
        suspects, cpu = found
        self.tally.paths[path].cpu["triage"] += cpu
        with self.corpus.writing():
            if suspects and (entry := self.corpus.reread(name)):
                self.corpus.update(dataclasses.replace(entry, suspects=tuple(suspects)))

    @property
    def has_news(self) -> bool:
        return any(tally.news.total() for tally in self.tally.paths.values())

    @property
    def pressing(self) -> Novelty:
        """The failures that hold up the search. Until the run has failed anyway, any may be its only news."""
        return Novelty.LIKE_NONE if self.has_news else ANY

    @property
    def awaits_a_regression(self) -> bool:
        """Whether it checks a change, and nothing fails that yet."""
        met = (self.corpus.entries.get(name) for name, seen in self.tally.findings.items() if seen.hits)
        return bool(self.versus.baseline and self.versus.is_change) and all(not e or e.flaky for e in met)

    def _first_seen(self, entry: Entry, status: str) -> Seen:
        return Seen(status, 0, self.tally.seconds, entry.signature)

    def _count(self, raw: RawFailure, name: str, build: Build) -> None:
        if not (entry := self.corpus.entries.get(name)):
            return
        # This very case has done better on the baseline, or on another build that had the entry's bug too.
        has_fallen = bool(self.versus.baseline or raw.has_passed) and not entry.flaky
        seen = self.tally.findings.setdefault(entry.id, self._first_seen(entry, KNOWN))
        if seen.status == KNOWN and (has_fallen or version_status.expects_pass(entry, build)):
            seen.status = REGRESSED
            self._checkpoint.save()
            self._on_finding(entry, REGRESSED)
        if raw.has_passed:
            self.guide.note_fall(raw.result.path, raw.source)
        if raw.has_passed and seen.status == NEW and entry.same_cause_as:
            # Another case came first, and had no such evidence against that cause.
            with self.corpus.writing():
                self.corpus.update(dataclasses.replace(self.corpus.reread(name) or entry, same_cause_as=None))
        seen.hits += 1
        # Each hit so far has the same chance of being among the examples.
        place = (
            self._sampler.randrange(seen.hits) if len(seen.examples) >= _EXAMPLES_KEPT else len(seen.examples)
        )
        if place < _EXAMPLES_KEPT:
            example = Example(raw.result.blamed or raw.result.path, raw.source)
            seen.examples[place : place + 1] = [example]
