"""`--save-python`: one build converts and saves, and another loads and runs."""

from __future__ import annotations

import dataclasses

from torchtrip.harness.workers.build import Build
from torchtrip.harness.workers.executor import Wrapper
from torchtrip.harness.workers.worker_executor import WorkerExecutor
from torchtrip.oracles.types.paths import PathError
from torchtrip.oracles.types.request import Outcome, Request
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Verdict


class CrossVersion(Wrapper):
    """A path that saves nothing, such as a prefix of one that does, runs wholly on the build that saves."""

    def __init__(self, loading: WorkerExecutor, saving: WorkerExecutor) -> None:
        super().__init__(loading)
        self._loading, self._saving = loading.interpreter, saving

    def saver(self, path: str) -> Build | None:
        try:
            return self._saving.build if self._saving.build.resolve(path)[-1].saves else None
        except PathError:
            return None

    def why_unavailable(self, path: str) -> str | None:
        reason = self._saving.why_unavailable(path)
        return reason or (self._loading.why_unavailable(path, loads_only=True) if self.saver(path) else None)

    def run(self, request: Request) -> Outcome:
        if request.file:
            return self.inner.run(request)
        there = self._saving.run(request)
        if not self.saver(request.path):
            return there
        if there.result.verdict is not Verdict.PASS:
            detail = f"on the torch that saves: {there.result.detail}"
            return dataclasses.replace(there, result=dataclasses.replace(there.result, detail=detail))
        if saved := self._saving.ask("save", request.input, request.path):
            return self.inner.run(dataclasses.replace(request, saved=saved))
        detail = "the torch that saves passed once, and failed when it saved again"
        return Outcome(Result(request.path, Verdict.INCONCLUSIVE, detail, rule="unjudged"))
