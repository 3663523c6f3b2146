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


def run(executor: Cached, path: Path, cases: Iterable[Input], should_stop: Callable[[], bool]) -> None:
    """`executor` then knows the outcome of each, but for those that must run again alone."""
    new = collections.deque(dict.fromkeys(cases))
    paused: list[Input] = []
    has_shared = False
    while new or paused:
        resumed, paused = collections.deque(paused), []
        while resumed or (new and len(paused) < _MOST_PAUSED):
            if should_stop():
                return
            case = (resumed or new).popleft()
            try:
                result = executor.run(Request(case, path, may_pause=True)).result
            except Paused:
                paused.append(case)
                has_shared = True
                continue
            # A hang would cost its whole wait again, and triage confirms it anyway.
            is_settled = result.verdict in (Verdict.PASS, Verdict.INCONCLUSIVE) or result.kind is Kind.HANG
            if has_shared and not is_settled:
                # Another case may have had a hand in it.
                executor.forget(case, path)
