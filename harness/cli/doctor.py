"""`torchtrip doctor`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from torchtrip.harness.check.checking import check_files
from torchtrip.harness.cli import terminal
from torchtrip.harness.cli.setup import setup_from
from torchtrip.harness.problems import Problem
from torchtrip.harness.workers.interpreters import Interpreters, usable_cores
from torchtrip.oracles.types.paths import ANYTHING, MODULE, shortest_to
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Verdict

_SMOKE_TEST = """\
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 2)

    def forward(self, x):
        return torch.relu(self.linear(x)) + 1


def get_inputs():
    return [torch.randn(4, 3)]
"""


def doctor(paths: tuple[str, ...], jobs: int | None, json_file: Path | None, **workers: Any) -> int:
    reports: list[dict[str, Any]] = []
    with Interpreters(setup_from(**workers)) as interpreters:
        chosen = interpreters.expand(paths or ("all",))
        # Stages that build native code are tried only when they are named.
        slow: list[str] = []
        for build in () if paths else (executor.build for executor in interpreters.executors):
            for stage in build.stages:
                if stage.cost == "slow":
                    slow += filter(None, [shortest_to(stage, build.stages)])
                elif stage.takes in (MODULE, ANYTHING):
                    chosen.setdefault(stage.name, False)
        rounds = check_files(interpreters, {"": Input(_SMOKE_TEST)}, list(chosen), jobs or usable_cores())
        for executor, results in zip(interpreters.executors, rounds, strict=True):
            environment = executor.build.environment
            states = {checked.result.path: _state(checked.result) for checked in results}
            for path in slow:
                reason = executor.why_unavailable(path)
                states[path] = (
                    ("unavailable", reason) if reason else ("not tried", "it is slow: name it in --paths")
                )
            terminal.say(executor.build.python, "bold")
            terminal.say(", ".join(f"{name} {value}" for name, value in environment.items()))
            terminal.table(("path", "state", "detail"), ((path, *state) for path, state in states.items()))
            terminal.say()
            found = {path: {"state": state, "detail": detail} for path, (state, detail) in states.items()}
            reports.append({"environment": environment, "paths": found})
    terminal.write_json(json_file, {**reports[0], "interpreters": reports})
    working = {
        path for report in reports for path, facts in report["paths"].items() if facts["state"] == "works"
    }
    if missing := [
        path for path, by_name in chosen.items() if path not in working and (by_name or not working)
    ]:
        raise Problem(f"the path {missing[0]} does not work here")
    return 0


def _state(result: Result) -> tuple[str, str]:
    if result.verdict is Verdict.PASS:
        return "works", ""
    if result.verdict is Verdict.UNAVAILABLE:
        return "unavailable", result.detail
    return "fails", f"on one linear layer: {result.detail}"
