"""Records what tasks bring back, in an order that lets the process die between any two writes."""

from __future__ import annotations

import contextlib
import dataclasses
import random
import traceback
from collections.abc import Callable

from torchtrip.harness.campaign.backlog import Backlog, awaits_reduction
from torchtrip.harness.campaign.checkpoint import Checkpoint
from torchtrip.harness.campaign.feedback import Feedback
from torchtrip.harness.campaign.fuzzing import Fuzzed
from torchtrip.harness.campaign.guesses import Guesses
from torchtrip.harness.campaign.tally import KNOWN, NEW, REGRESSED, STATUSES, Change, Example, Seen
from torchtrip.harness.corpus import version_status
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.lookalikes import similar
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.problems import Problem
from torchtrip.harness.triage import replaying
from torchtrip.harness.triage.admitting import admit, lookup_keys
from torchtrip.harness.triage.describing import stable, stable_mismatch
from torchtrip.harness.triage.merging import fold_entry, with_edits
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.triage.replaying import Outcome, Replayed
from torchtrip.harness.triage.triage import Found, Hit, Triaged
from torchtrip.harness.workers.installation import Installation

_FAULTS_KEPT = 5
_FAULTS_TO_GIVE_UP = 20
_EXAMPLES_KEPT = 5


class ResultRecorder:
    def __init__(
        self, corpus: Corpus, checkpoint: Checkpoint, on_finding: Callable[[Entry, str], None]
    ) -> None:
        self._corpus, self._checkpoint, self._on_finding = corpus, checkpoint, on_finding
        self._tally = tally = checkpoint.tally
        self._faults_in_a_row = 0
        self.backlog = Backlog(corpus)
        self.feedback = Feedback()
        self.guesses = Guesses()
        self._sampler = random.Random(tally.seed)
        # A checkpoint is written before its entry, so a killed campaign may name one that never came.
        found = ((corpus.follow(name, seen.signature), seen) for name, seen in tally.findings.items())
        tally.findings = {entry.id: seen for entry, seen in found if entry}

    def record_replays(self, replays: list[Replayed]) -> None:
        """News is written into the entry, so that it is news only once."""
        self._faults_in_a_row = 0
        for replayed in replays:
            entry, result = replayed.entry, replayed.result
            self._tally.replays.append(replayed.to_json(self._corpus))
            if not (replayed.is_bad or replayed.outcome is Outcome.FIXED):
                continue
            seen = self._tally.findings.setdefault(entry.id, self._first_seen(entry, KNOWN))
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
                entry, replayed.installation
            )
            if replayed.outcome is not Outcome.REGRESSED and not doubtful:
                replaying.record(self._corpus, replayed)

    def record_cases(self, fuzzed: Fuzzed) -> None:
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

    def record_fault(self, error: BaseException) -> None:
        """A fault, of ours or of one machine, costs one task. Its raw failure stays on disk."""
        self._faults_in_a_row += 1
        self._tally.faults = [*self._tally.faults, "".join(traceback.format_exception(error))][:_FAULTS_KEPT]
        if self._faults_in_a_row >= _FAULTS_TO_GIVE_UP:
            cause = error if isinstance(error, Problem) else f"{type(error).__name__}: {error}"
            raise Problem(f"task after task fails: {cause}")

    def record_triage(self, raw: RawFailure, triaged: Triaged, installation: Installation) -> None:
        path = self._tally.paths[raw.result.path]
        path.cpu["triage"] += triaged.cpu
        self._tally.transient_failures += triaged.transient
        self._tally.faults = [*self._tally.faults, *filter(None, [triaged.fault])][:_FAULTS_KEPT]
        with self._corpus.writing() if raw.entry or triaged.found else contextlib.nullcontext():
            if raw.entry:
                self._replace_unreduced(raw, triaged, installation)
                return
            hits, rest, is_novel = triaged.hits, triaged.unfinished, False
            if (
                (found := triaged.found)
                and awaits_reduction(found.entry)
                and self._has_lookalike(found.entry)
            ):
                # Another task has saved one since this began.
                rest = raw
            elif found:
                entry, is_new = self._admit(found, NEW, installation)
                hits = hits if is_new else [*hits, Hit(entry.id, raw.source, guessed=False)]
                is_novel = is_new and not entry.flaky and not similar(entry, self._corpus.entries.values())
                path.news[str(entry.rank)] += is_novel
        for hit in hits:
            self._count(raw, hit, installation)
        if guess := triaged.tested_guess:
            self.guesses.settle(guess, any(hit.entry == guess and not hit.guessed for hit in hits))
        self.feedback.settle(raw.name, is_new=is_novel)
        rest = rest and dataclasses.replace(rest, torch=raw.torch)
        if rest:
            self.backlog.pending.save(rest)
        if not rest or rest.name != raw.name:
            self.backlog.pending.discard(raw.name)

    def _has_lookalike(self, entry: Entry) -> bool:
        return any(other.key.symptom == entry.key.symptom for other in self._corpus.entries.values())

    def _replace_unreduced(self, raw: RawFailure, triaged: Triaged, installation: Installation) -> None:
        """An unreduced entry is folded into its reduced form, which is no more new than it was."""
        corpus, found = self._corpus, triaged.found
        # Another campaign may have reduced it meanwhile, or a person may have edited its case.
        before = corpus.reread(raw.entry or "")
        if not (before and awaits_reduction(before) and corpus.source(before) == raw.source):
            return
        seen, after = self._tally.findings.get(before.id), None
        if found and found.entry.minimized:
            after, _ = self._admit(found, seen.status if seen else KNOWN, installation)
        for hit in triaged.hits:
            self._count(raw, hit, installation)
            after = corpus.reread(hit.entry)
        if after:
            fold_entry(corpus, before, with_edits(after, before)[0])
            self._tally.findings.pop(before.id, None)

    def _admit(self, found: Found, status: str, installation: Installation) -> tuple[Entry, bool]:
        def write(entry: Entry) -> Entry:
            self._tally.findings[entry.id] = dataclasses.replace(self._first_seen(entry, status), hits=1)
            self._checkpoint.save()
            self._on_finding(added := self._corpus.add(entry, found.source, found.history), status)
            return added

        def accepts(entry: Entry) -> bool:
            # Triage has tried the entries that it was given. This is for those that have come since.
            return entry.flaky or version_status.recorded_as_failing(entry, installation)

        return admit(self._corpus, found.entry, lookup_keys(found.entry.own_keys), accepts, write)

    def _first_seen(self, entry: Entry, status: str) -> Seen:
        return Seen(status, 0, self._tally.seconds, entry.signature)

    def _count(self, raw: RawFailure, hit: Hit, installation: Installation) -> None:
        if not (entry := self._corpus.entries.get(hit.entry)):
            return
        if entry.id not in self._tally.findings:
            status = REGRESSED if version_status.expects_pass(entry, installation) else KNOWN
            self._tally.findings[entry.id] = self._first_seen(entry, status)
            if status == REGRESSED:
                self._checkpoint.save()
                self._on_finding(entry, status)
        seen = self._tally.findings[entry.id]
        seen.hits += 1
        if hit.guessed:
            seen.guessed += 1
            self.guesses.believe(entry.id)
        # Each hit so far has the same chance of being among the examples.
        place = (
            self._sampler.randrange(seen.hits) if len(seen.examples) >= _EXAMPLES_KEPT else len(seen.examples)
        )
        if place < _EXAMPLES_KEPT:
            example = Example(raw.result.blamed or raw.result.path, hit.source, hit.guessed)
            seen.examples[place : place + 1] = [example]
