"""A runner whose workers patch torch for speed. What fails there is confirmed by the plain runner."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Sequence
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

    def groups(self, cases: Sequence[CaseFile], path: str) -> list[list[int]]:
        """The positions of the cases that can share a conversion."""
        return self._ask_together("groups", cases, path) or []

    def cleared(self, cases: Sequence[CaseFile], path: str) -> list[bool] | None:
        """Whether each passes when they are converted as one model. None if that model fails as a whole."""
        outcome: list[bool] | None = self._ask_together("cleared", cases, path)
        return outcome

    def _ask_together(self, service: str, cases: Sequence[CaseFile], path: str) -> Any:
        limits = self.limits_for(path)
        with contextlib.suppress(Lost, Raised):
            return self._slot(path, cases[0]).worker.ask(
                f"{HURRIED}:{service}",
                Limits(limits.seconds * 2, limits.gigabytes),
                sources=[case.source for case in cases],
                path=path,
            )
        self.interpreter.check_open()
        return None
