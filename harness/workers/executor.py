"""The executor, through which every case runs, and the wrappers that change how it runs."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Container, Sequence
from typing import Any

from torchtrip.harness.workers.build import Build
from torchtrip.harness.workers.process import Limits, Lost, Raised
from torchtrip.oracles.types import paths, upstream
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.request import Input, Outcome, Request
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind

# The first use of a stage that builds native code takes most of a minute.
_SLOW_SECONDS = 300.0
# The workers of this path have imported nothing but torch, so they take saved files of any format.
PLAIN = Path("trace")


class Paused(Exception):
    """A request that `may_pause` has. Sent again, it goes on, and its outcome is that of the whole run."""


class Executor(abc.ABC):
    """Runs requests on one build."""

    build: Build
    limits: Limits

    @abc.abstractmethod
    def run(self, request: Request) -> Outcome:
        """A crash or a hang is an outcome too."""

    @abc.abstractmethod
    def call(self, service: str, request: Request, **arguments: Any) -> Any:
        """Call `module:function`, or one of oracles.worker.services, where the request would run.

        Raises Lost or Raised.
        """

    def why_unavailable(self, path: str) -> str | None:
        return None

    def saver(self, path: str) -> Build | None:
        """The other build that saves what this one loads, if the path crosses versions."""
        return None

    def seconds_for(self, path: str, wanted: float | None = None) -> float:
        seconds = wanted or self.limits.seconds
        return max(seconds, _SLOW_SECONDS) if self.build.is_slow(path) else seconds

    def ask(self, service: str, case: Input, path: str, seconds: float | None = None, **rest: Any) -> Any:
        """The service's answer, or None if it raises or its worker dies."""
        try:
            return self.call(service, Request(case, Path(path), seconds), **rest)
        except (Lost, Raised):
            return None

    def judge(self, case: Input, path: str, seconds: float | None = None) -> Result:
        """The verdict on this very path."""
        return self.run(Request(case, Path(path), seconds)).result

    def judge_file(self, case: Input, file: str) -> Result:
        """The verdict on a saved model."""
        result = self.run(Request(case, PLAIN, file=file)).result
        return dataclasses.replace(result, blamed=file, culprit=("artifact",)) if result.kind else result

    def blame(self, case: Input, path: str, seconds: float | None = None) -> Result:
        """The verdict, with a finding traced to the shortest prefix of the path that has one.

        Outside the gate, a path with a stage of the user's own has only the findings of that stage.
        """

        def run(part: str) -> Result:
            return self.judge(case, part, seconds)

        if case.gate:
            return paths.blame(path, self.build.resolve(path), run)
        return upstream.blame(path, self.build.stages, run)


class Wrapper(Executor):
    """Passes everything on. A subclass changes the requests in `adapt`, or the runs in `run`."""

    def __init__(self, inner: Executor) -> None:
        self.inner, self.build, self.limits = inner, inner.build, inner.limits

    def adapt(self, request: Request) -> Request:
        return request

    def run(self, request: Request) -> Outcome:
        return self.inner.run(self.adapt(request))

    def call(self, service: str, request: Request, **arguments: Any) -> Any:
        return self.inner.call(service, self.adapt(request), **arguments)

    def why_unavailable(self, path: str) -> str | None:
        return self.inner.why_unavailable(path)

    def saver(self, path: str) -> Build | None:
        return self.inner.saver(path)


class Patched(Wrapper):
    """Runs in workers that patch torch for speed. What fails there must be verified without the patches."""

    def adapt(self, request: Request) -> Request:
        return dataclasses.replace(request, patched=True)


class Fresh(Wrapper):
    """Its first request starts a new process, and the later ones go on in that."""

    _has_started = False

    def adapt(self, request: Request) -> Request:
        is_first, self._has_started = not self._has_started, True
        return dataclasses.replace(request, fresh=True) if is_first else request


class Cached(Wrapper):
    """Runs each request once, so that the paths of a case share the runs of their prefixes."""

    def __init__(self, inner: Executor) -> None:
        super().__init__(inner)
        self._outcomes: dict[tuple[str, str | None, Path], Outcome] = {}
        self._forgotten: dict[tuple[str, str | None, Path], Outcome] = {}

    def known(self, case: Input, path: str) -> Outcome | None:
        return self._outcomes.get((repr(case), None, Path(path)))

    def remember(self, case: Input, result: Result) -> None:
        self._outcomes[repr(case), None, Path(result.path)] = Outcome(result)

    def forget(self, case: Input, path: str) -> None:
        key = repr(case), None, Path(path)
        self._forgotten[key] = self._outcomes.pop(key)

    def recall_findings(self) -> None:
        """With no time to run them alone, triage must confirm them."""
        for key, outcome in self._forgotten.items():
            if outcome.result.kind not in (None, Kind.HANG, Kind.CRASH):
                self._outcomes.setdefault(key, outcome)

    def run(self, request: Request) -> Outcome:
        key = repr(request.input), request.file, request.path
        if request.fresh or key not in self._outcomes:
            self._outcomes[key] = self.inner.run(request)
        return self._outcomes[key]

    def blame(self, case: Input, path: str, seconds: float | None = None) -> Result:
        # After a prefix that hangs, each longer path would wait as long and be blamed on that prefix.
        hanging = (
            p
            for p in Path(path).prefixes
            if (known := self.known(case, p)) and known.result.kind is Kind.HANG
        )
        return dataclasses.replace(super().blame(case, next(hanging, path), seconds), path=path)


class Covered(Wrapper):
    """Has the runs of some paths say what they reached, and keeps that."""

    def __init__(self, inner: Executor, paths: Container[str], with_lines: Container[str]) -> None:
        super().__init__(inner)
        self._paths, self._with_lines = paths, with_lines
        self.reached: list[tuple[Path, Sequence[Input], dict[str, int]]] = []

    def adapt(self, request: Request) -> Request:
        path = request.path
        return dataclasses.replace(request, coverage=path in self._paths, lines=path in self._with_lines)

    def run(self, request: Request) -> Outcome:
        outcome = super().run(request)
        if request.path in self._paths:
            self.note(request.path, [request.input], outcome.reached)
        return outcome

    def note(self, path: Path, cases: Sequence[Input], reached: dict[str, int]) -> None:
        self.reached.append((path, cases, reached))
