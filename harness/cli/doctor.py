"""`torchtrip doctor`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

from torchtrip.harness.check.checking import check_files
from torchtrip.harness.check.glue import PROBES, Probe
from torchtrip.harness.cli import terminal
from torchtrip.harness.cli.setup import setup_from
from torchtrip.harness.problems import Problem
from torchtrip.harness.workers.interpreters import Interpreters, usable_cores
from torchtrip.oracles.types import upstream
from torchtrip.oracles.types.paths import ANYTHING, MODULE, resolve, shortest_to
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Verdict

# By probe. None stands for the smoke test.
_Results = dict[Probe | None, Result]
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
                elif stage.is_plugin and (path := shortest_to(stage, build.stages)):
                    chosen.setdefault(path, False)
        for executor, checks in zip(interpreters.executors, _checks(interpreters, chosen, jobs), strict=True):
            environment = executor.build.environment
            states = {path: _state(results) for path, results in checks.items()}
            for path in slow:
                reason = executor.why_unavailable(path)
                states[path] = (
                    ("unavailable", reason) if reason else ("not tried", "it is slow: name it in --paths")
                )
            terminal.say(executor.build.python, "bold")
            terminal.say(", ".join(f"{name} {value}" for name, value in environment.items()))
            terminal.table(("path", "state", "detail"), ((path, *state) for path, state in states.items()))
            found: dict[str, Any] = {path: {"state": s, "detail": text} for path, (s, text) in states.items()}
            for path, results in checks.items():
                found[path]["glue"] = _glue(results)
                for row in found[path]["glue"]:
                    terminal.say(f"{path}, {row['probe']}: {row['verdict']}: {row['detail']}")
                    if row["advice"]:
                        terminal.say(f"  {row['advice']}", "bold")
            terminal.say()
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


def _checks(
    interpreters: Interpreters, paths: Collection[str], jobs: int | None
) -> list[dict[str, _Results]]:
    """For each interpreter, by path. A stage of the user's own gets the probes of its glue too."""
    stages, users = interpreters.stages, dict[tuple[Probe | None, str], list[str]]()
    for path in paths:
        users.setdefault((None, resolve(path, stages)[-1].example or _SMOKE_TEST), []).append(path)
        for each in PROBES if upstream.first_own(path, stages) is not None else ():
            users.setdefault((each, each.source), []).append(path)
    found: list[dict[str, _Results]] = [{path: {} for path in paths} for _ in interpreters.executors]
    for (probe, source), some in users.items():
        rounds = check_files(interpreters, {"": Input(source)}, some, jobs or usable_cores())
        for by_path, results in zip(found, rounds, strict=True):
            for checked in results:
                by_path[checked.result.path][probe] = checked.result
    return found


def _state(results: _Results) -> tuple[str, str]:
    smoke, probes = results[None], [result for probe, result in results.items() if probe]
    if smoke.verdict is Verdict.UNAVAILABLE:
        return "unavailable", smoke.detail
    if smoke.verdict is not Verdict.PASS:
        return "fails", f"on a small model: {smoke.detail}"
    verdicts = Counter(result.verdict for result in probes)
    if verdicts[Verdict.FINDING]:
        return "fails", f"its glue fails {verdicts[Verdict.FINDING]} of {len(probes)} probes"
    return "works", f"its glue passes {verdicts[Verdict.PASS]} of {len(probes)} probes" if probes else ""


def _glue(results: _Results) -> list[dict[str, str]]:
    """The probes that did not pass."""
    return [
        {
            "probe": probe.name,
            "verdict": str(result.verdict),
            "detail": result.detail,
            "advice": probe.advice_on(result) if result.kind else "",
        }
        for probe, result in results.items()
        if probe and result.verdict not in (Verdict.PASS, Verdict.UNAVAILABLE)
    ]
