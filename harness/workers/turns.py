"""Runs cases by turns. Each has its own graphs and verdict, and they share the runs of a C++ compiler."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable

from torchtrip.harness.workers.executor import Cached, Paused
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.request import Input, Request
from torchtrip.oracles.types.verdicts import Kind, Verdict

# More would save little, and a crash loses the work of all that have paused.
_MOST_PAUSED = 48


def run(
    executor: Cached,
    path: Path,
    cases: Iterable[Input],
    should_stop: Callable[[], bool],
    seconds: float | None = None,
) -> None:
    """`executor` then knows the outcome of each, but for those that must run again alone."""
    new = collections.deque(dict.fromkeys(cases))
    paused: list[Input] = []
    has_shared = False
    while new or paused:
        resumed, paused = collections.deque(paused), []
        while resumed or (new and len(paused) < _MOST_PAUSED):
            if should_stop():
                return
            is_resumed, case = bool(resumed), (resumed or new).popleft()
            try:
                result = executor.run(Request(case, path, seconds, may_pause=True)).result
            except Paused:
                paused.append(case)
                has_shared = True
                continue
            is_lost = result.kind in (Kind.HANG, Kind.CRASH) or result.is_over_a_limit
            # Its own hang would cost the whole wait again. A resumed case also waits for others' kernels.
            is_own_hang = result.kind is Kind.HANG and not is_resumed
            is_settled = is_own_hang if is_lost else result.verdict in (Verdict.PASS, Verdict.INCONCLUSIVE)
            if has_shared and not is_settled:
                # Another case may have had a hand in it.
                executor.forget(case, path)
            if has_shared and is_lost:
                # The paused cases went with the worker, and would share the same fatal build again.
                return
