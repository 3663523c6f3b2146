"""Joins the reducer to an executor: smaller cases and shorter paths that fail in the same way."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable, Iterator

from torchtrip.harness import needs, reducer
from torchtrip.harness.identity.key import SLIGHT
from torchtrip.harness.triage import titles
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.workers import turns
from torchtrip.harness.workers.executor import Cached, Executor
from torchtrip.oracles.types import paths, upstream, words
from torchtrip.oracles.types.mismatch import Mismatch
from torchtrip.oracles.types.paths import Part, Path, PathError
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

# A candidate that hangs costs the whole wait, so the wait is only this many times an eager run.
_PATIENCE = 20
# A relative error stays above each of these. Shrunk until it barely fails, it would read as rounding.
_ERROR_STEPS = (SLIGHT, 1e-2)
# What an earlier operator can get wrong, so that later ones fail in any way.
_UPSTREAM = (Kind.VALUE, Kind.DTYPE, Kind.SHAPE, Kind.STRUCTURE, Kind.ALIASING)


def _grossness(result: Result) -> int:
    elements = result.mismatch and result.mismatch.elements
    error = math.inf if not elements or elements.relative is None else elements.relative
    return sum(error >= step for step in _ERROR_STEPS)


def _are_alike(first: Result, second: Result) -> bool:
    """Whether the same elements are wrong, by about as much. Other kernels round in other ways."""

    def outline(mismatch: Mismatch) -> object:
        elements = mismatch.elements
        error = elements and (elements.wrong, elements.index, f"{elements.absolute or 0:.1e}")
        return mismatch.call, mismatch.where, error or mismatch.actual

    return bool(first.mismatch and second.mismatch and outline(first.mismatch) == outline(second.mismatch))


def _operators(source: str) -> set[str]:
    return set(needs.operators(reducer.needs(source)))


def recorder(executor: Executor, case: Input, path: str) -> reducer.Recorder:
    """Runs the reducer's candidates eagerly, in the workers that `path` uses."""
    return lambda asked: executor.ask(
        "record", dataclasses.replace(case, source=asked["source"]), path, question=asked
    )


def short_wait(executor: Executor, failure: Failure) -> float | None:
    """For a hang, how long to wait for each variant of it."""
    if failure.result.kind is not Kind.HANG:
        return None
    started = time.monotonic()
    recorder(executor, failure.case, failure.path)({"ask": "runs", "source": failure.case.source})
    if executor.build.is_slow(failure.path):
        return executor.limits.seconds
    floor = 1.0 if executor.build.is_quick(failure.path) else 5.0
    return min(executor.limits.seconds, max(floor, _PATIENCE * (time.monotonic() - started)))


@dataclasses.dataclass
class Minimizer:
    executor: Executor
    jobs: int = 1
    should_stop: Callable[[], bool] = lambda: False
    on_improvement: Callable[[str, str], None] = lambda source, step: None
    # For a campaign, whose runs need not be those of stock torch.
    is_patched: bool = False
    # False once `should_stop` has cut a reduction short.
    finished: bool = True

    def recorder(self, failure: Failure) -> reducer.Recorder:
        return recorder(self.executor, failure.case, failure.path)

    def same_failure(self, failure: Failure) -> reducer.Predicate:
        """Never on the stand-in: a key must not depend on whether that is installed."""
        return self._predicate(failure, failure.is_repeated_by, failure.path)

    def _cheapest_for(self, failure: Failure) -> Path:
        """Its own path, or the stand-in if the case fails there in the very same way."""
        path, executor = failure.path, self.executor
        other = executor.build.stand_in(path) if self.is_patched else None
        if not other or failure.result.rank is Rank.CRASH or executor.why_unavailable(other):
            return path
        result = executor.judge(failure.case, other)
        is_same = result.verdict is Verdict.FINDING and failure.is_repeated_by(result)
        return other if is_same and _are_alike(result, failure.result) else path

    def _predicate(
        self, failure: Failure, accepts: Callable[[Result], bool], path: Path
    ) -> reducer.Predicate:
        seconds = short_wait(self.executor, failure)
        earlier = [prefix for prefix in path.prefixes[-1:] if self._has_same_owner(prefix, path)]

        def still_fails(source: str) -> bool:
            case = failure.with_source(source)
            result = self.executor.judge(case, path, seconds)
            # If the stage before fails too, this has become another stage's bug.
            return (
                result.verdict is Verdict.FINDING
                and accepts(result)
                and all(self.executor.judge(case, p, seconds).verdict is not Verdict.FINDING for p in earlier)
            )

        return still_fails

    def _has_same_owner(self, other: Path, path: Path) -> bool:
        """A finding on the user's stage is free of the other stages' faults, and never moves to those."""
        stages = self.executor.build.stages
        return (upstream.first_own(other, stages) is None) == (upstream.first_own(path, stages) is None)

    def run_ahead(self, failure: Failure, experiments: Callable[[reducer.Predicate], object]) -> None:
        """Runs in one compile the cases that the experiments would try if each of them passed."""
        executor, path, sources = self.executor, failure.path, list[str]()
        is_worth_it = executor.build.takes_turns(path) and failure.result.rank is not Rank.CRASH
        if isinstance(executor, Cached) and is_worth_it:

            def note(source: str) -> bool:
                sources.append(source)
                return False

            experiments(note)
            turns.run(executor, path, map(failure.with_source, sources), self.should_stop)

    def moved(self, failure: Failure, case: Input, path: str) -> Failure | None:
        """How a variant of the case or of the path fails."""
        result = self.executor.blame(case, path, short_wait(self.executor, failure))
        if result.kind is Kind.HANG is failure.result.kind:
            # Its text names the full limit, with which it is verified.
            assert result.mismatch
            mismatch = dataclasses.replace(result.mismatch, error=failure.mismatch.error)
            result = dataclasses.replace(
                words.finding(result.path, mismatch, Rank.CRASH), blamed=result.blamed
            )
        return Failure(case, result) if result.verdict is Verdict.FINDING else None

    def reduce(self, failure: Failure, *, rough: bool = False) -> Failure:
        # One of several operators may only magnify another's error, and must be free to go.
        least = _grossness(failure.result) if reducer.size(failure.case.source).operators == 1 else 0
        reduced = self._reduce(failure, lambda r: failure.is_repeated_by(r) and _grossness(r) >= least, rough)
        if failure.is_repeated_by(reduced.result):
            return reduced
        # A bug that reads stale memory fails in other ways in a process that has run much.
        return Failure(reduced.case, failure.result).again(self.executor) or failure

    def _reduce(self, failure: Failure, accepts: Callable[[Result], bool], rough: bool) -> Failure:
        # What is left after a reduction on the stand-in may fail only there.
        for path in dict.fromkeys((self._cheapest_for(failure), failure.path)):
            reduction = reducer.reduce(
                failure.case.source,
                self._predicate(failure, accepts, path),
                self.recorder(failure),
                jobs=self.jobs,
                should_stop=self.should_stop,
                on_improvement=self.on_improvement,
                rough=rough,
            )
            self.finished &= reduction.finished
            if reduced := self.moved(failure, failure.with_source(reduction.source), failure.path):
                return reduced
        return failure

    def first_wrong_statement(self, failure: Failure) -> Failure:
        """One run returns every intermediate. The first that differs is then tried alone."""
        call, source = failure.mismatch.call, failure.case.source
        is_result = failure.result.kind in (Kind.VALUE, Kind.DTYPE, Kind.SHAPE, Kind.STATE, Kind.MUTATION)
        if not is_result or call is None or failure.mismatch.audit or reducer.size(source).operators < 3:
            return failure
        tensors = reducer.Intermediates(source, self.recorder(failure), call)
        if not (watching := tensors.returning_all()):
            return failure
        found = self.executor.judge(failure.with_source(watching), failure.path)
        where = found.mismatch.where if found.mismatch and found.kind in _UPSTREAM else ()
        if not (len(where) == 2 and where[0] == "output" and (alone := tensors.only(int(where[1])))):
            return failure
        moved = self.moved(failure, failure.with_source(alone), failure.path)
        return moved if moved and moved.path == failure.path and moved.result.kind in _UPSTREAM else failure

    def trace_back(self, failure: Failure) -> Failure:
        """Prefer the first thing that differs: a wrong dtype or shape makes later operators fail too."""
        operators = reducer.size(failure.case.source).operators
        # Export works out shapes as it converts, and a runtime as it loads, so a wrong one can end those too.
        static = ["static" in stage.tags for stage in self.executor.build.resolve(failure.path)]
        exports = all(static) or (static[0] and failure.result.rank is Rank.UNLOADABLE)
        has_run = exports or (failure.mismatch.call is not None and not failure.mismatch.audit)
        downstream = has_run and failure.result.rank is not Rank.CRASH
        # A wrong value that is only stored is simpler to show when it is returned.
        is_stored = failure.result.kind in (Kind.STATE, Kind.MUTATION)
        if operators < 2 - is_stored or not downstream:
            return failure
        found = self._reduce(failure, lambda r: r.kind in _UPSTREAM or failure.is_repeated_by(r), rough=True)
        left = reducer.size(found.case.source)
        is_simpler = left.operators < operators or (is_stored and left < reducer.size(failure.case.source))
        return found if is_simpler else failure

    def uncaught(self, failure: Failure) -> Failure | None:
        """The error itself, where the case catches one that eager does not raise, and returns its name."""
        source, mismatch = failure.case.source, failure.mismatch
        if not (caught := titles.error_name(mismatch.actual)) or titles.error_name(mismatch.expected):
            return None
        for bare in reducer.without_each(source, [needs.TRY], self.recorder(failure)):
            found = self.moved(failure, failure.with_source(bare), failure.path)
            error = found and found.result.kind is Kind.EXCEPTION and found.mismatch.error
            # Dynamo shows the program a RuntimeError for whatever a fake kernel has raised.
            if found and error and found.path == failure.path and caught in (error.type, "RuntimeError"):
                # Against a baseline, it must stay a regression.
                return found if found.result.baseline == failure.result.baseline else None
        return None

    def lowered(self, failure: Failure) -> Failure | None:
        """The failure again, reduced from the plainest rewriting in ATen calls that fails just as it does."""
        if failure.result.kind is Kind.HANG or failure.mismatch.call:
            return None
        for source in reversed(self.executor.ask("lowered", failure.case, failure.path) or ()):
            if _operators(source) <= _operators(failure.case.source) or self.should_stop():
                continue
            again = self.moved(failure, failure.with_source(source), failure.path)
            if again and failure.is_repeated_exactly_by(again.result):
                reduced = self.trace_back(self.reduce(again, rough=True))
                # What a half-reduced case needs is no cause.
                return reduced if self.finished else None
        return None

    def shorten_path(self, failure: Failure, *, swap: bool = True, exactly: bool = False) -> Failure:
        """Drop stages and options while the failure looks the same. With `swap`, also try simpler stages."""
        for path in self._simpler_paths(failure.path, swap):
            if self.should_stop():
                break
            found = self.moved(failure, failure.case, path)
            if found and (
                failure.is_shown_by(found) if exactly else found.symptom.effect == failure.symptom.effect
            ):
                return self.shorten_path(found, swap=swap, exactly=exactly)
        return failure

    def cheapest_path(self, failure: Failure) -> Failure:
        """For a case that is not reduced yet: a cheaper path that gives the very same wrong result."""
        swaps = paths.swaps(failure.path, self.executor.build.stages)
        swaps = [path for path in swaps if self._has_same_owner(path, failure.path)]
        other = next((path for path in swaps if path.family != failure.path.family), None)
        if other and len(failure.path.parts) == 2 and not self.executor.why_unavailable(other):
            found = Failure.of(self.executor, failure.case, other)
            failure = found if found and failure.is_shown_by(found) else failure
        return self.shorten_path(failure, exactly=True)

    def _simpler_paths(self, path: Path, swap: bool) -> Iterator[Path]:
        executor, parts = self.executor, path.parts
        edits: list[tuple[int, list[Part | str]]] = [(position, []) for position in range(1, len(parts) - 1)]
        for position, stage in enumerate(executor.build.resolve(path)):
            name, settings = parts[position]
            edits += [
                (position, [Part(name, tuple(other for other in settings if other != setting))])
                for setting in settings
                if setting not in stage.settings
            ]
            edits += [(position, [simpler]) for simpler in stage.simpler if swap]
        for position, replacement in edits:
            other = Path.of(*parts[:position], *replacement, *parts[position + 1 :])
            try:
                executor.build.resolve(other)
            except PathError:
                continue
            if not self._has_same_owner(other, path):
                continue
            if executor.saver(other) == executor.saver(path) and not executor.why_unavailable(other):
                yield other
