"""Runs an entry again, and says what the outcome means for it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from torchtrip.harness import privacy
from torchtrip.harness.corpus import version_status
from torchtrip.harness.corpus.entry import Entry, Environment, Status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.identity.signature import SCHEME, Symptom
from torchtrip.harness.triage.describing import publishable
from torchtrip.harness.workers import crashes
from torchtrip.harness.workers.baseline import BROKEN
from torchtrip.harness.workers.build import Build, release
from torchtrip.harness.workers.cross_version import CrossVersion
from torchtrip.harness.workers.executor import Executor, Fresh
from torchtrip.oracles.types import records
from torchtrip.oracles.types.change import AS_ON_BASELINE
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Verdict, Word

# A reduced case ends in well under a second when it ends at all.
_HANG_SECONDS = 10.0


class Outcome(Word):
    KNOWN = "known"  # fails as on record
    FIXED = "fixed"  # passes, and the record says that it fails
    PASSES = "passes"  # passes, as on record
    REGRESSED = "regressed"  # fails, and the record says that it passes
    NEW = "new"  # fails in another way than on record
    SKIPPED = "skipped"  # could not be compared


@dataclass(frozen=True)
class Replayed:
    entry: Entry
    build: Build
    result: Result
    outcome: Outcome
    # One line on why it has that outcome.
    reason: str

    @property
    def environment(self) -> Environment:
        return self.build.environment

    @property
    def is_bad(self) -> bool:
        return self.outcome in (Outcome.REGRESSED, Outcome.NEW)

    def to_json(self, corpus: Corpus) -> dict[str, Any]:
        result = self.result
        signature = Symptom.of(result).signature() if result.kind else None
        return {
            "id": self.entry.id,
            "file": str(corpus.case_file(self.entry)),
            "path": result.path,
            "verdict": result.verdict,
            "kind": result.kind,
            "rank": result.rank,
            "blamed": result.blamed,
            "signature": self.entry.signature if signature and self.outcome is not Outcome.NEW else signature,
            "detail": result.detail,
            "mismatch": records.dump(result)["mismatch"],
            "status": self.outcome,
            "reason": self.reason,
            "torch": self.build.name,
        }


def replay(executor: Executor, entry: Entry, source: str) -> Replayed:
    if isinstance(executor, CrossVersion) and not (entry.saved_with or executor.saver(entry.path)):
        executor = executor.inner
    build = executor.build
    if reason := _why_not(executor, entry):
        outcome = Outcome.REGRESSED if reason.startswith(BROKEN) else Outcome.SKIPPED
        return Replayed(entry, build, Result(entry.path, Verdict.UNAVAILABLE, reason), outcome, reason)
    seconds = min(executor.limits.seconds, _HANG_SECONDS) if entry.kind is Kind.HANG else None
    replayed = _interpret(entry, source, build, executor.blame(Input(source), entry.path, seconds))
    if replayed.outcome in (Outcome.KNOWN, Outcome.PASSES):
        return replayed
    # News must not come from what an earlier entry left in the process.
    return _interpret(entry, source, build, Fresh(executor).blame(Input(source), entry.path, seconds))


def _why_not(executor: Executor, entry: Entry) -> str | None:
    if entry.saved_with and not isinstance(executor, CrossVersion):
        return f"it needs a file saved by torch {entry.saved_with}: give that interpreter with --save-python"
    return executor.why_unavailable(entry.path)


def _interpret(entry: Entry, source: str, build: Build, result: Result) -> Replayed:
    if entry.private:
        result = privacy.without_values(result)
    shown, _ = publishable(entry, source)
    outcome, reason = _outcome(entry, build, result)
    if shown.private and not entry.private:
        # An earlier release stored its words, so the outcome goes by those.
        result = privacy.without_values(result)
        reason = shown.title if outcome is Outcome.KNOWN else f"{outcome}: {result.detail}"
    return Replayed(entry, build, result, outcome, reason)


def _outcome(entry: Entry, build: Build, result: Result) -> tuple[Outcome, str]:
    environment = build.environment
    torch, expects_pass = (
        f"torch {build.name if build.has_twin else release(environment)}",
        version_status.expects_pass(entry, build),
    )
    if result.rule == AS_ON_BASELINE:
        return Outcome.KNOWN, result.detail
    if result.verdict is Verdict.FINDING:
        if result.baseline:
            return Outcome.REGRESSED, f"it fails on {torch}, and not so on the baseline: {result.detail}"
        if expects_pass:
            return Outcome.REGRESSED, f"it is on record as fixed, and fails on {torch}: {result.detail}"
        if _fails_alike(entry, build, Symptom.of(result)):
            return Outcome.KNOWN, entry.title or result.detail
        return Outcome.NEW, f"it fails in a new way on {torch}, at {result.blamed}: {result.detail}"
    has_run = release(environment) in map(release, (*entry.fails_on, *entry.passes_on))
    if result.verdict is Verdict.INVALID and has_run:
        return Outcome.NEW, f"it no longer runs on {torch}: {result.detail}"
    if result.verdict is not Verdict.PASS:
        return Outcome.SKIPPED, f"{result.verdict} on {torch}: {result.detail}"
    if entry.flaky and not expects_pass:
        return Outcome.SKIPPED, f"it is flaky (rate {entry.reproduction_rate:.0%}), and passed this time"
    if entry.needs_cpu and entry.needs_cpu != environment["cpu"]:
        return (
            Outcome.SKIPPED,
            f"it needs {entry.needs_cpu} instructions, and this CPU uses {environment['cpu']}",
        )
    predates = entry.fails_on and all(release(record) > release(environment) for record in entry.fails_on)
    if expects_pass or predates or (entry.status is Status.WONTFIX and entry.passes_on):
        return Outcome.PASSES, f"it passes on {torch}"
    return Outcome.FIXED, f"it is fixed: it now passes on {torch}"


def fails_as_titled(entry: Entry, symptom: Symptom) -> bool:
    """Whether this is the entry's first symptom, and not one that another release has."""
    has_other_words = entry.signature_scheme != SCHEME or entry.symptom.message == crashes.BAD_MEMORY
    compared = 1 if has_other_words else 2
    return symptom.effect[:compared] == entry.symptom.effect[:compared]


def _fails_alike(entry: Entry, build: Build, symptom: Symptom) -> bool:
    if entry.symptom.message == crashes.BAD_MEMORY and symptom.stage == entry.symptom.stage:
        # How a bad access ends depends on what the memory happens to hold.
        return True
    known = (entry.symptom, *entry.symptoms)
    if any((other.stage, other.effect) == (symptom.stage, symptom.effect) for other in known):
        return True
    # For older signatures, compare only stage and kind, and only if this torch has no newer record.
    here = version_status.age(build.versions(entry.path))
    records = [record for record in entry.fails_on if version_status.age(record) == here]
    if any("symptom" in record and version_status.SCHEME_FIELD not in record for record in records):
        return False
    in_old_words = entry.signature_scheme != SCHEME or any(
        version_status.SCHEME_FIELD in record for record in records or entry.fails_on
    )
    loosely = ((other.stage, other.effect[0]) for other in known)
    return in_old_words and (symptom.stage, symptom.effect[0]) in loosely


def record(corpus: Corpus, replayed: Replayed) -> None:
    """Write down that the entry fails, or passes, on this torch."""
    with corpus.writing():
        entry = corpus.reread(replayed.entry.id)
        if entry and replayed.result.verdict is Verdict.FINDING:
            corpus.update(version_status.with_failure(entry, replayed.build, Symptom.of(replayed.result)))
        elif entry and replayed.outcome in (Outcome.FIXED, Outcome.PASSES):
            corpus.update(version_status.with_pass(entry, replayed.build))
