"""Turns the loss of a worker into a verdict on the case that it was running."""

from __future__ import annotations

import dataclasses
import re
import signal

from torchtrip.harness.workers.process import Limits, Lost
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Error, Mismatch
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

# What C++ prints on its way to abort().
_DIAGNOSIS = re.compile(
    r"what\(\): +(.+)|^F\d{4} [^\]]*\] (.+)|: F [^\]]*\] (.+)|(Assertion .+ failed)"
    r"|In function \S+ assert failed \(.*?\): (.+)",
    re.M,
)
# One bad write ends in any of these, by the luck of the heap.
_MEMORY_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT")

OUT_OF_MEMORY = "memory limit"
BAD_MEMORY = "bad memory access"
KILLED = "SIGKILL"
# In the detail of a difference that may yet be rounding.
UNFINISHED = "the search for an excuse"


def judge_loss(path: str, lost: Lost, limits: Limits, is_gate: bool = False) -> Result:
    error = describe(lost, limits)
    if (found := lost.standing) and found.blamed:
        return dataclasses.replace(
            found, path=path, notes=(f"measuring the later calls {words.ending(error)}",)
        )
    # Where one limit holds for many steps, only a step that has used most of it hangs.
    is_late = lost.limit == "time" and lost.seconds_in_step < limits.seconds / 2
    if is_gate and lost.limit and lost.left_eager and (is_late or not lost.step):
        detail = f"the check {words.ending(error)}"
        if found:
            detail += f", before it knew whether this is only rounding: {found.detail}"
        return Result(path, Verdict.INCONCLUSIVE, detail, rule=f"{lost.limit}-limit")
    if step := lost.step:
        kind = Kind.HANG if lost.limit == "time" else Kind.CRASH
        return words.finding(path, Mismatch(kind, step.stage, step.phase, step.call, error=error), Rank.CRASH)
    if found:
        detail = f"{found.detail} ({UNFINISHED} {words.ending(error)})"
        return dataclasses.replace(found, path=path, detail=detail)
    if lost.left_eager:
        detail = f"eager, as it took the gradients of the parameters, {words.ending(error)}"
        return Result(path, Verdict.INCONCLUSIVE, detail, rule="unjudged")
    return Result(
        path, Verdict.INVALID, f"eager {words.ending(error)}", rule=lost.limit and f"{lost.limit}-limit"
    )


def describe(lost: Lost, limits: Limits) -> Error:
    if lost.limit == "time":
        return Error("", "", seconds=limits.seconds)
    if lost.limit == "memory":
        return Error("", OUT_OF_MEMORY, gigabytes=limits.gigabytes)
    code = -signal.SIGKILL if lost.exit_code is None else lost.exit_code
    if code >= 0:
        return Error("", "exit", exit_status=code)
    name = next((s.name for s in signal.Signals if s == -code), f"signal {-code}")
    if found := _DIAGNOSIS.search(lost.output):
        diagnosis = found[found.lastindex or 0].strip()[:300]
        return Error("", diagnosis, diagnosis, signal=name)
    return Error("", BAD_MEMORY if name in _MEMORY_SIGNALS else name, signal=name)
