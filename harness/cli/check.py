"""`torchtrip check`."""

from __future__ import annotations

import dataclasses
import functools
import shlex
from pathlib import Path
from typing import Any

from torchtrip.harness.case_file import CaseFile, find_cases, read_case
from torchtrip.harness.check import varying
from torchtrip.harness.check.checking import USUAL_VARIATIONS, Checked, check_files
from torchtrip.harness.cli import terminal
from torchtrip.harness.cli.setup import setup_from
from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.workers.interpreters import Interpreters, usable_cores
from torchtrip.harness.workers.runner import INTERNAL_ERROR
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Rank, Verdict


def check(
    names: tuple[str, ...],
    paths: tuple[str, ...],
    vary: int,
    seed: int,
    strict: bool,
    fail_on: Rank,
    jobs: int | None,
    max_file_size: float,
    json_file: Path | None,
    **workers: Any,
) -> int:
    terminal.require_writable(json_file)
    cases, unread = _read(find_cases(names), max_file_size)
    search = functools.partial(varying.search, examples=vary, seed=seed) if vary else None
    checked: list[Checked] = []
    with Interpreters(setup_from(**workers)) as interpreters, terminal.Progress() as progress:
        chosen = interpreters.expand(paths)
        environments = [runner.interpreter.environment for runner in interpreters.runners]
        rounds = check_files(
            interpreters,
            cases,
            list(chosen),
            jobs or usable_cores(),
            search,
            lambda name: progress.update(f"checking {name}"),
        )
        for results in rounds:
            checked += results
            if not _why_invalid(results):
                _print(results)
    for name, reason in unread.items():
        checked += [
            Checked(name, environments[0]["torch"], Result(p, Verdict.INVALID, reason)) for p in chosen
        ]
    results_json = [result.to_json() for result in checked]
    terminal.write_json(
        json_file, {"environment": environments[0], "environments": environments, "results": results_json}
    )
    return _exit_status(checked, chosen, unread, strict, fail_on)


def _read(names: list[str], max_file_size: float) -> tuple[dict[str, CaseFile], dict[str, str]]:
    """One bad file among many does not stop the others."""
    cases, unread = {}, {}
    for name in names:
        try:
            cases[name] = dataclasses.replace(read_case(name, max_file_size), variations=USUAL_VARIATIONS)
        except BadInput as problem:
            unread[name] = str(problem)
    return cases, unread


def _why_invalid(results: list[Checked]) -> str | None:
    ran = [checked.result for checked in results if checked.result.verdict is not Verdict.UNAVAILABLE]
    if ran and all(result.verdict is Verdict.INVALID and result.rule != INTERNAL_ERROR for result in ran):
        return ran[0].detail
    return None


def _print(results: list[Checked]) -> None:
    file = results[0].file
    terminal.say(f"{file} on torch {results[0].torch}", "bold")
    terminal.table(("path", "verdict", "detail"), (_row(checked.result) for checked in results))
    if baked := [checked.result for checked in results if varying.is_baked_in(checked.result)]:
        where = ", ".join(result.path for result in baked)
        terminal.say(f"\nWARNING: a branch or a size of the example is BAKED IN on {where}.", "bold red")
        terminal.say(
            "The converted model is wrong for, or refuses, other inputs that eager takes.", "bold red"
        )
    steps: dict[str, list[str]] = {}
    for checked in results:
        if step := _next_step(file, checked.result):
            steps.setdefault(step, []).append(checked.result.path)
    if steps:
        terminal.say("\nNext steps:")
    for step, paths in steps.items():
        terminal.say(f"  {', '.join(paths)}: {step}")
    terminal.say()


def _row(result: Result) -> tuple[str, str, str]:
    label = result.kind or result.rule
    if result.rank is Rank.REFUSAL:
        label = "refusal"
    blame = f"from {result.blamed}: " if result.blamed and result.blamed != result.path else ""
    where = f" (in {', '.join(result.culprit[1:])})" if result.culprit[1:] else ""
    verdict = f"{result.verdict} ({label})" if label else result.verdict
    return result.path, verdict, blame + result.detail + where


def _next_step(file: str, result: Result) -> str | None:
    if result.verdict is Verdict.FINDING:
        return f"find the cause with `torchtrip minimize {shlex.quote(file)} --path {result.blamed}`."
    if varying.is_baked_in(result):
        return "convert once for each kind of input, or use script, torch.cond or DYNAMIC_DIMS there."
    return {
        Verdict.UNSUPPORTED: "change the construct that the rule names, or ship through another path.",
        Verdict.INCONCLUSIVE: "remove the cause, or judge these outputs by a metric of your own.",
        Verdict.UNAVAILABLE: "install what it lacks, or give another interpreter with --python.",
        Verdict.INVALID: "make the example call run in eager first.",
    }.get(result.verdict)


def _exit_status(
    checked: list[Checked], chosen: dict[str, bool], unread: dict[str, str], strict: bool, fail_on: Rank
) -> int:
    results = [item.result for item in checked]
    invalid = list(unread.values())
    for file in dict.fromkeys(item.file for item in checked if item.file not in unread):
        if reason := _why_invalid([item for item in checked if item.file == file]):
            invalid.append(f"{file}: {reason}")
    if invalid:
        raise BadInput("\n".join(invalid))
    if fault := next((result for result in results if result.rule == INTERNAL_ERROR), None):
        raise Problem(f"{fault.detail}. Please report it with the file.")
    for path in (path for path, by_name in chosen.items() if by_name):
        on_path = [result for result in results if result.path == path]
        if all(result.verdict is Verdict.UNAVAILABLE for result in on_path):
            raise Problem(f"the path {path} is unavailable: {on_path[0].detail}")
    if any(result.rank and result.rank.reaches(fail_on) for result in results):
        return 1
    if strict and any(result.verdict is not Verdict.PASS for result in results):
        return 1
    if not any(
        result.compared or result.calls or result.verdict is Verdict.INCONCLUSIVE for result in results
    ):
        raise Problem("nothing was compared: no path could take the model")
    return 0
