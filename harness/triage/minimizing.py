"""Joins the reducer to workers: what "the same failure" is, shorter paths, and the reproducer."""

from __future__ import annotations

import ast
import dataclasses
import math
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

from torchtrip.harness import reducer, syntax
from torchtrip.harness.case_file import CaseFile, split_main_block
from torchtrip.harness.identity.key import SLIGHT
from torchtrip.harness.identity.signature import Cause, Symptom, normalize
from torchtrip.harness.workers.process import Lost, Raised
from torchtrip.harness.workers.runner import Runner
from torchtrip.oracles.types import paths, records, words
from torchtrip.oracles.types.mismatch import Error, Mismatch
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

# A candidate that hangs costs the whole wait, so the wait is only this many times an eager run.
_PATIENCE = 20
# A relative error stays above each of these. Shrunk until it barely fails, it would read as rounding.
_ERROR_STEPS = (SLIGHT, 1e-2)

_LAST_RESORT = """\
if __name__ == "__main__":
    # Plain torch has no short way to show this one.
    import subprocess
    import sys

    command = [sys.executable, "-m", "torchtrip", "check", __file__, "--paths", "{path}"]
    sys.exit(subprocess.run([*command, "--fail-on", "refusal", *sys.argv[1:]]).returncode)
"""


def _missing_name(result: Result) -> list[str]:
    """A careless deletion gives these errors too, about another name."""
    return re.findall(
        r"^(?:Attribute|Name|UnboundLocal)Error: .*?('\w+')[^']*$",
        result.mismatch.message if result.mismatch else "",
    )


def _grossness(result: Result) -> int:
    elements = result.mismatch and result.mismatch.elements
    error = math.inf if not elements or elements.relative is None else elements.relative
    return sum(error >= step for step in _ERROR_STEPS)


def _with_header(source: str, header: str) -> str:
    """The header goes after the file's first imports."""
    if not header:
        return source
    statements = syntax.parse(source).body
    first = next(
        (s for s in statements if not isinstance(s, ast.Import | ast.ImportFrom | ast.Expr)), statements[-1]
    )
    at = min(node.lineno for node in (first, *getattr(first, "decorator_list", ()))) - 1
    lines = source.split("\n")
    return "\n".join((*lines[:at], header + "\n", *lines[at:]))


def _operators(source: str) -> set[str]:
    return set(reducer.operators_of(reducer.needs(source)))


@dataclasses.dataclass(frozen=True)
class Failure:
    """A case, and its finding on the shortest path that has it."""

    case: CaseFile
    result: Result

    @property
    def path(self) -> str:
        return self.result.blamed or self.result.path

    @property
    def mismatch(self) -> Mismatch:
        assert self.result.mismatch
        return self.result.mismatch

    @property
    def symptom(self) -> Symptom:
        return Symptom.of(self.result)

    def is_repeated_by(self, result: Result) -> bool:
        return Symptom.of(result) == self.symptom and _missing_name(result) == _missing_name(self.result)

    def is_repeated_exactly_by(self, result: Result) -> bool:
        """Silent failures all look alike, so they must also give the same wrong result."""
        actual = result.mismatch and result.mismatch.actual
        is_same = self.result.rank is not Rank.WRONG_RESULT or actual == self.mismatch.actual
        return is_same and self.is_repeated_by(result)

    def is_shown_by(self, other: Failure) -> bool:
        """On another path. In a case that is not reduced yet, another wrong result may be another bug."""
        ours, theirs = ((found.mismatch.where, found.mismatch.actual) for found in (self, other))
        is_same = self.result.rank is not Rank.WRONG_RESULT or ours == theirs
        return is_same and other.symptom.effect == self.symptom.effect

    def with_source(self, source: str) -> CaseFile:
        return dataclasses.replace(self.case, source=source)


def recorder(runner: Runner, case: CaseFile, path: str) -> reducer.Recorder:
    """Runs the reducer's candidates eagerly, in the workers that `path` uses."""

    def record(request: dict[str, Any]) -> dict[str, Any] | None:
        try:
            candidate = dataclasses.replace(case, source=request["source"])
            return dict(runner.ask("record", candidate, path, request=request))
        except (Lost, Raised):
            return None

    return record


class Minimizer:
    def __init__(
        self,
        runner: Runner,
        *,
        jobs: int = 1,
        should_stop: Callable[[], bool] = lambda: False,
        on_improvement: Callable[[str, str], None] = lambda source, step: None,
    ) -> None:
        self._runner, self._jobs = runner, jobs
        self._should_stop, self._on_improvement = should_stop, on_improvement
        self._installation = runner.interpreter.installation
        self.finished = True

    def failure(self, case: CaseFile, path: str) -> Failure | None:
        result = self._runner.blame(case, path)
        return Failure(case, result) if result.verdict is Verdict.FINDING else None

    def confirm(self, failure: Failure) -> Failure | None:
        """The same failure again, as the first thing that a new process does."""
        self._runner.refresh(failure.path)
        again = self.failure(failure.case, failure.path)
        return again if again and again.symptom.effect == failure.symptom.effect else None

    def recorder(self, failure: Failure) -> reducer.Recorder:
        return recorder(self._runner, failure.case, failure.path)

    def _predicate(self, failure: Failure, accepts: Callable[[Result], bool]) -> reducer.Predicate:
        seconds = self._short_wait(failure)
        earlier = paths.prefixes(failure.path)[-2:-1]

        def still_fails(source: str) -> bool:
            case = failure.with_source(source)
            result = self._runner.run(case, failure.path, seconds)
            # If the stage before fails too, this has become another stage's bug.
            return (
                result.verdict is Verdict.FINDING
                and accepts(result)
                and all(self._runner.run(case, p, seconds).verdict is not Verdict.FINDING for p in earlier)
            )

        return still_fails

    def _moved(self, failure: Failure, case: CaseFile, path: str) -> Failure | None:
        """How a variant of the case or of the path fails."""
        result = self._runner.blame(case, path, seconds=self._short_wait(failure))
        if result.kind is Kind.HANG is failure.result.kind:
            # Its text names the full limit, to which `confirm` holds it.
            assert result.mismatch
            mismatch = dataclasses.replace(result.mismatch, error=failure.mismatch.error)
            result = dataclasses.replace(
                words.finding(result.path, mismatch, Rank.CRASH), blamed=result.blamed
            )
        return Failure(case, result) if result.verdict is Verdict.FINDING else None

    def _short_wait(self, failure: Failure) -> float | None:
        if failure.result.kind is not Kind.HANG:
            return None
        started = time.monotonic()
        self.recorder(failure)({"ask": "runs", "source": failure.case.source})
        floor = 1.0 if self._installation.is_quick(failure.path) else 5.0
        return min(self._runner.limits.seconds, max(floor, _PATIENCE * (time.monotonic() - started)))

    def same_failure(self, failure: Failure) -> reducer.Predicate:
        return self._predicate(failure, failure.is_repeated_by)

    def reduce(self, failure: Failure, *, rough: bool = False) -> Failure:
        # One of several operators may only magnify another's error, and must be free to go.
        least = _grossness(failure.result) if reducer.size(failure.case.source).operators == 1 else 0
        stays = self._predicate(failure, lambda r: failure.is_repeated_by(r) and _grossness(r) >= least)
        reduced = self._reduce(failure, stays, rough)
        if failure.is_repeated_by(reduced.result):
            return reduced
        # A bug that reads stale memory fails in other ways in a process that has run much.
        return self.confirm(Failure(reduced.case, failure.result)) or failure

    def _reduce(self, failure: Failure, predicate: reducer.Predicate, rough: bool) -> Failure:
        reduction = reducer.reduce(
            failure.case.source,
            predicate,
            self.recorder(failure),
            jobs=self._jobs,
            should_stop=self._should_stop,
            on_improvement=self._on_improvement,
            rough=rough,
        )
        self.finished &= reduction.finished
        return self._moved(failure, failure.with_source(reduction.source), failure.path) or failure

    def trace_back(self, failure: Failure) -> Failure:
        """Prefer the first thing that differs: a wrong dtype or shape makes later operators fail too."""
        operators = reducer.size(failure.case.source).operators
        # Export works out shapes as it converts, and a runtime as it loads, so a wrong one can end those too.
        static = ["static" in stage.tags for stage in self._installation.resolve(failure.path)]
        exports = all(static) or (static[0] and failure.result.rank is Rank.UNLOADABLE)
        has_run = exports or (failure.mismatch.call is not None and not failure.mismatch.audit)
        downstream = has_run and failure.result.rank is not Rank.CRASH
        # A wrong value that is only stored is simpler to show when it is returned.
        is_stored = failure.result.kind in (Kind.STATE, Kind.MUTATION)
        if operators < 2 - is_stored or not downstream:
            return failure
        upstream = (Kind.VALUE, Kind.DTYPE, Kind.SHAPE, Kind.STRUCTURE, Kind.ALIASING)
        differs = self._predicate(
            failure, lambda result: result.kind in upstream or failure.is_repeated_by(result)
        )
        found = self._reduce(failure, differs, rough=True)
        left = reducer.size(found.case.source)
        is_simpler = left.operators < operators or (is_stored and left < reducer.size(failure.case.source))
        return found if is_simpler else failure

    def cause(self, failure: Failure) -> Cause:
        return tuple(reducer.cause(failure.case.source, self.same_failure(failure), self.recorder(failure)))

    def needs_its_values(self, failure: Failure) -> bool:
        return reducer.needs_its_values(
            failure.case.source, self.same_failure(failure), self.recorder(failure)
        )

    def lowered(self, failure: Failure) -> Iterator[Failure]:
        """The failure again, reduced from each rewriting in plainer operators that fails just as it does."""
        if failure.result.kind is Kind.HANG or failure.mismatch.call:
            return
        try:
            sources = self._runner.ask("lowered", failure.case, failure.path)
        except (Lost, Raised):
            return
        for source in sources:
            if _operators(source) <= _operators(failure.case.source) or self._should_stop():
                continue
            again = self._moved(failure, failure.with_source(source), failure.path)
            if again and failure.is_repeated_exactly_by(again.result):
                reduced = self.trace_back(self.reduce(again, rough=True))
                # What a half-reduced case needs is no cause.
                if self.finished:
                    yield reduced

    def without(self, failure: Failure, cause: Cause) -> CaseFile | None:
        source = reducer.without(failure.case.source, cause, self.recorder(failure))
        return None if source is None or source == failure.case.source else failure.with_source(source)

    def shorten_path(self, failure: Failure, *, swap: bool = True, exactly: bool = False) -> Failure:
        """Drop stages and options while the failure looks the same. With `swap`, also try simpler stages."""
        for path in self._simpler_paths(failure.path, swap):
            if self._should_stop():
                break
            found = self._moved(failure, failure.case, path)
            if found and (
                failure.is_shown_by(found) if exactly else found.symptom.effect == failure.symptom.effect
            ):
                return self.shorten_path(found, swap=swap, exactly=exactly)
        return failure

    def _simpler_paths(self, path: str, swap: bool) -> Iterator[str]:
        parts = path.split("+")
        edits: list[tuple[int, list[str]]] = [(position, []) for position in range(1, len(parts) - 1)]
        for position, stage in enumerate(self._installation.resolve(path)):
            words = parts[position].split(":")
            edits += [
                (position, [":".join(words[:at] + words[at + 1 :])])
                for at in range(1, len(words))
                if words[at] not in stage.plainer
            ]
            edits += [(position, [simpler]) for simpler in stage.simpler if swap]
        for position, replacement in edits:
            other = "+".join((*parts[:position], *replacement, *parts[position + 1 :]))
            try:
                self._installation.resolve(other)
            except paths.PathError:
                continue
            alike = self._runner.crosses_versions(other) == self._runner.crosses_versions(path)
            if alike and not self._runner.why_unavailable(other):
                yield other

    def reproducer(self, failure: Failure) -> tuple[str, bool]:
        """The case with a `__main__` block, and whether that block was seen to work with plain torch."""
        body = split_main_block(failure.case.source)[0].rstrip() + "\n\n\n"
        if "import torch\n" not in body:
            body = body + "import torch\n\n"
        runner, path = self._runner, failure.path
        try:
            offers = runner.ask(
                "reproducers",
                failure.case,
                path,
                path=path,
                mismatch=records.dump(failure.mismatch),
                timeout=runner.limits_for(path).seconds + 30,
                cross_version=runner.crosses_versions(path),
            )
        except (Lost, Raised):
            offers = []
        for offer in offers:
            start = _with_header(body, offer["header"])
            block, control = start + offer["block"], start + offer["control"]
            if self._shows(failure, block) and self._control_passes(failure, control):
                return block, True
        return body + _LAST_RESORT.format(path=path), False

    def _run_script(self, failure: Failure, source: str) -> Error | None:
        runner, path = self._runner, failure.path
        saver = runner.saver if runner.crosses_versions(path) else None
        arguments = [saver.interpreter.python] if saver else ["child"]
        limits = runner.limits_for(path, self._short_wait(failure))
        runner.refresh(path)
        try:
            error = runner.ask("run_script", failure.with_source(source), path, limits, arguments=arguments)
            return Error(**error) if error else None
        finally:
            runner.refresh(path)

    def _shows(self, failure: Failure, source: str) -> bool:
        kind = failure.result.kind
        try:
            error = self._run_script(failure, source)
        except Lost as lost:
            return kind is (Kind.HANG if lost.limit == "time" else Kind.CRASH)
        if error is None or kind in (Kind.CRASH, Kind.HANG):
            return False
        if kind is Kind.EXCEPTION and (wanted := failure.mismatch.error):
            # torch_xla raises one error as two classes, by whether a sync or a copy meets it.
            shown = dataclasses.replace(error, type=wanted.type) if error.headline else error
            # ExecuTorch raises only a number, and the runner puts what it logged in front of that.
            is_explained = bool(error.headline) and wanted.text.endswith(f"\n{error.headline}")
            return is_explained or normalize(shown.line) == normalize(wanted.line)
        # assert_close raises TypeError where it is given a tensor and a number.
        return error.type == "AssertionError" or error.line.startswith("TypeError: No comparison pair")

    def _control_passes(self, failure: Failure, source: str) -> bool:
        try:
            return self._run_script(failure, source) is None
        except Lost:
            return False
