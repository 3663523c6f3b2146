"""Runs requests in worker processes. Each thread gets workers of its own, and a death costs one case."""

from __future__ import annotations

import collections
import dataclasses
import threading
import time
from typing import Any

from torchtrip.harness.problems import Problem
from torchtrip.harness.workers import allowance, crashes, scratch
from torchtrip.harness.workers.executor import Executor, Paused
from torchtrip.harness.workers.interpreter import SERVICES, Interpreter
from torchtrip.harness.workers.process import Limits, Lost, Raised, Worker
from torchtrip.oracles.types import records
from torchtrip.oracles.types.request import PAUSED, Outcome, Request
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Verdict

# The `rule` of an `invalid` verdict that is torchtrip's fault and not the case's.
INTERNAL_ERROR = "internal-error"
# A fork and its cold caches cost about five cases, and torch leaks a little with each one.
_CASES_PER_WORKER = 400
_HISTORY_KEPT = 20
# A compiler leaks megabytes with each case, so a worker may grow only this much after its first.
_MOST_GROWTH_GIGABYTES = 0.25
# Each family has up to two workers for each job, and one that is seldom needed would only hold its memory.
_IDLE_SECONDS = 120.0


class _Slot:
    def __init__(self, worker: Worker, warm: frozenset[str], probed: frozenset[str]) -> None:
        # The paths that were warmed up, and given probes, before the worker was forked.
        self.worker, self.warm, self.probed = worker, warm, probed
        self.cases, self.last_used, self.first_gigabytes = 0, time.monotonic(), 0.0
        self.history: collections.deque[str] = collections.deque(maxlen=_HISTORY_KEPT)
        # The requests that have paused, and what each has reached so far.
        self.paused: dict[Request, dict[str, int]] = {}


class WorkerExecutor(Executor):
    def __init__(self, interpreter: Interpreter, limits: Limits) -> None:
        self.interpreter, self.build, self.limits = interpreter, interpreter.build, limits
        self._local = threading.local()

    def why_unavailable(self, path: str) -> str | None:
        return self.interpreter.why_unavailable(path)

    def run(self, request: Request) -> Outcome:
        name, slot = request.file or request.path, self._slot(request)
        try:
            outcome = records.load(Outcome, self._ask(slot, "run", request))
        except Lost as lost:
            outcome = Outcome(crashes.judge_loss(name, lost, self._limits(request), bool(request.input.gate)))
        except Raised as error:
            outcome = Outcome(_invalid(name, error))
        if request.may_pause:
            outcome = _with_earlier_turns(slot, request, outcome)
        if (result := outcome.result).verdict is not Verdict.PASS:
            scratch.require_room(
                result.mismatch.error.text if result.mismatch and result.mismatch.error else ""
            )
        return dataclasses.replace(outcome, history=tuple(slot.history)[:-1])

    def call(self, service: str, request: Request, **arguments: Any) -> Any:
        return self._ask(self._slot(request), service, request, **arguments)

    def _ask(self, slot: _Slot, service: str, request: Request, **arguments: Any) -> Any:
        function = service if ":" in service else f"{SERVICES}:{service}"
        try:
            return slot.worker.ask(function, self._limits(request), request=request, **arguments)
        except Lost:
            self.interpreter.check_open()
            raise

    def _limits(self, request: Request) -> Limits:
        shared = allowance.current.get()
        # A patched worker is warm, so a wait that is asked for needs no room for a compiler's first use.
        asked = request.seconds if request.patched else None
        seconds = shared.seconds if shared else asked or self.seconds_for(request.path, request.seconds)
        return Limits(seconds, self.limits.gigabytes, shared)

    def _slot(self, request: Request) -> _Slot:
        slots: dict[object, _Slot] = vars(self._local).setdefault("slots", {})
        key = self.interpreter.family(request.path, request.patched), request.patched
        source = request.input.source
        slot = slots.get(key)
        if slot is None or not self._can_take(slot, request):
            if slot:
                slot.worker.close()
            slot = slots[key] = self._start(request.path, request.patched)
        slot.last_used = time.monotonic()
        for other in slots.values():
            if other.last_used < slot.last_used - _IDLE_SECONDS:
                other.worker.close()
        is_resumed = request.may_pause and request in slot.paused
        if not (is_resumed or (slot.history and slot.history[-1] == source)):
            slot.cases += 1
            slot.history.append(source)
        return slot

    def _can_take(self, slot: _Slot, request: Request) -> bool:
        is_cold = request.patched and request.path in self.interpreter.warm - slot.warm
        is_blind = request.lines and request.path in self.interpreter.probed - slot.probed
        if request.fresh or is_cold or is_blind or not slot.worker.alive:
            return False
        if slot.paused and request.may_pause:
            return True
        if slot.history[-1] == request.input.source:
            return True
        gigabytes = slot.worker.gigabytes()
        slot.first_gigabytes = slot.first_gigabytes or gigabytes
        # What earlier cases have left behind must not count against the next one's limit.
        most = min(self.limits.gigabytes / 2, slot.first_gigabytes + _MOST_GROWTH_GIGABYTES)
        return slot.cases < _CASES_PER_WORKER and gigabytes <= most

    def _start(self, path: str, patched: bool) -> _Slot:
        try:
            warm, probed = self.interpreter.warm, self.interpreter.probed
            return _Slot(self.interpreter.fork_for(path, patched), warm, probed)
        except (Lost, Raised, OSError) as error:
            self.interpreter.check_open()
            scratch.require_room(str(error))
            raise Problem(f"cannot start a worker for {path}: {error}") from None


def _with_earlier_turns(slot: _Slot, request: Request, outcome: Outcome) -> Outcome:
    reached = slot.paused.pop(request, {})
    for name, bits in outcome.reached.items():
        reached[name] = reached.get(name, 0) | bits
    if outcome.result.rule == PAUSED:
        slot.paused[request] = reached
        raise Paused
    return dataclasses.replace(outcome, reached=reached) if outcome.result.compared else outcome


def _invalid(path: str, error: Raised) -> Result:
    if error.name in ("SystemExit", "KeyboardInterrupt"):
        return Result(path, Verdict.INVALID, f"the case raised {error}")
    detail = f"torchtrip failed to judge this case: {error}"
    return Result(path, Verdict.INVALID, detail, rule=INTERNAL_ERROR, actual=error.traceback)
