"""A runner whose workers patch torch for speed. What fails there is confirmed by the plain runner."""

from __future__ import annotations

import contextlib
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.workers.interpreter import HURRIED
from torchtrip.harness.workers.process import Limits, Lost, Raised, Worker
from torchtrip.harness.workers.runner import Runner, _Slot


class HurriedRunner(Runner):
    def __init__(self, plain: Runner) -> None:
        super().__init__(plain.interpreter, plain.limits)
        self._patched: weakref.WeakKeyDictionary[Worker, set[str]] = weakref.WeakKeyDictionary()

    def _slot(self, path: str, case: CaseFile) -> _Slot:
        slot = super()._slot(path, case)
        if path not in (patched := self._patched.setdefault(slot.worker, set())):
            patched.add(path)
            slot.worker.ask(f"{HURRIED}:apply_savings", path=path)
        return slot

    def warm_up(self, path: str) -> None:
        """This thread's worker is replaced the first time, since it was forked cold."""
        if path not in (warm := vars(self._local).setdefault("warm", set())):
            warm.add(path)
            self.interpreter.warm_up(path)
            self.refresh(path)

    @contextlib.contextmanager
    def reaching(self, tallies: Mapping[str, Counter[str]]) -> Iterator[None]:
        """Adds to each path's tally what this thread's runs on it reach."""
        self._local.reaching = tallies
        try:
            yield
        finally:
            self._local.reaching = {}

    def ask(
        self, service: str, case: CaseFile, on: str, limits: Limits | None = None, /, **arguments: Any
    ) -> Any:
        if service == "judge" and on in getattr(self._local, "reaching", ()):
            return self._noting_reach(on, self._ask(service, case, on, limits, case=vars(case)))
        return super().ask(service, case, on, limits, **arguments)

    def groups(self, cases: Sequence[CaseFile], path: str) -> list[list[int]]:
        """The positions of the cases that can share a conversion."""
        with contextlib.suppress(Lost, Raised):
            return list(self._ask("groups", cases[0], path, None, sources=[case.source for case in cases]))
        return []

    def cleared(self, cases: Sequence[CaseFile], path: str) -> list[bool] | None:
        """Whether each passes when they are converted as one model. None if that model fails as a whole."""
        with contextlib.suppress(Lost, Raised):
            answer = self._ask("cleared", cases[0], path, None, sources=[case.source for case in cases])
            outcome: list[bool] | None = self._noting_reach(path, answer)
            return outcome
        return None

    def _noting_reach(self, path: str, answer: dict[str, Any]) -> Any:
        getattr(self._local, "reaching", {}).get(path, Counter()).update(answer["reached"])
        return answer["outcome"]

    def _ask(self, service: str, first: CaseFile, path: str, limits: Limits | None, **arguments: Any) -> Any:
        try:
            worker = self._slot(path, first).worker
            return worker.ask(f"{HURRIED}:{service}", limits or self.limits_for(path), path=path, **arguments)
        except Lost:
            self.interpreter.check_open()
            raise
