"""Turns the loss of a worker into a verdict on the case that it was running."""

from __future__ import annotations

import re
import signal

from torchtrip.harness.workers.process import Limits, Lost
from torchtrip.oracles.types.verdicts import Kind, Rank, Result, Verdict
from torchtrip.oracles.worker.steps import EAGER

# What C++ prints on its way to abort().
_DIAGNOSIS = re.compile(
    r"what\(\): +(.+)|^F\d{4} [^\]]*\] (.+)|: F [^\]]*\] (.+)|(Assertion .+ failed)", re.M
)
# One bad write ends in any of these, by the luck of the heap.
_MEMORY_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT")

OUT_OF_MEMORY = "memory limit"
BAD_MEMORY = "bad memory access"
KILLED = "SIGKILL"


def judge_loss(path: str, lost: Lost, limits: Limits) -> Result:
    step = lost.step
    kind, message, happened = _describe(lost, limits)
    if step != EAGER:
        call = int(step.removeprefix("call ")) if step.startswith("call ") else None
        detail = f"{step} {happened}"
        return Result(
            path,
            Verdict.FINDING,
            detail,
            kind,
            Rank.CRASH,
            message=message,
            actual=happened,
            failing_call=call,
        )
    if lost.left_eager:
        detail = f"the results differ, and the eager reruns that judge the difference {happened}"
        return Result(path, Verdict.INCONCLUSIVE, detail, rule="unjudged")
    return Result(path, Verdict.INVALID, f"eager {happened}", rule=lost.limit and f"{lost.limit}-limit")


def _describe(lost: Lost, limits: Limits) -> tuple[Kind, str, str]:
    if lost.limit == "time":
        return Kind.HANG, "", f"did not end within the limit of {limits.seconds:g} s (--timeout)"
    if lost.limit == "memory":
        return Kind.CRASH, OUT_OF_MEMORY, f"used more than the limit of {limits.gigabytes:.3g} GB (--memory)"
    code = -signal.SIGKILL if lost.exit_code is None else lost.exit_code
    if code >= 0:
        return Kind.CRASH, "exit", f"ended the process with exit status {code}"
    name = next((s.name for s in signal.Signals if s == -code), f"signal {-code}")
    if found := _DIAGNOSIS.search(lost.output):
        diagnosis = found[found.lastindex or 0].strip()[:300]
        return Kind.CRASH, diagnosis, f"killed the process with {name}: {diagnosis}"
    return Kind.CRASH, BAD_MEMORY if name in _MEMORY_SIGNALS else name, f"killed the process with {name}"
