"""`torchtrip check`."""

from __future__ import annotations

import dataclasses
import functools
import os
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torchtrip.harness import files
from torchtrip.harness.case_file import ARTIFACT_SUFFIXES, CaseFile, find_cases, read_case
from torchtrip.harness.check.checking import USUAL_VARIATIONS, Checked, Search, Status, check_files
from torchtrip.harness.cli import options, terminal
from torchtrip.harness.cli.setup import setup_from
from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.reports import gate, junit
from torchtrip.harness.reports.text import clock
from torchtrip.harness.workers.interpreters import Interpreters, usable_cores
from torchtrip.harness.workers.runner import INTERNAL_ERROR
from torchtrip.oracles.types import words
from torchtrip.oracles.types.bar import Bar
from torchtrip.oracles.types.layers import first_wrong
from torchtrip.oracles.types.result import ARTIFACT_MISFIT, SIZES_UNTRIED, Result
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict


def check(
    names: tuple[str, ...],
    paths: tuple[str, ...],
    artifacts: tuple[Path, ...],
    bar: Bar,
    vary: int | None,
    seed: int,
    strict: bool,
    fail_on: Rank,
    jobs: int | None,
    max_file_size: float,
    json_file: Path | None,
    junit_file: Path | None,
    html_file: Path | None,
    **workers: Any,
) -> int:
    terminal.require_writable(json_file, junit_file, html_file)
    found = find_cases(names)
    saved = _saved_files(artifacts, found)
    cases, unread = _read(found, max_file_size, USUAL_VARIATIONS * (vary != 0), bar)
    if not cases and not (json_file or junit_file or html_file):
        raise BadInput("\n".join(unread.values()))
    checked: list[Checked] = []
    chosen: dict[str, bool] = {}
    environments: list[dict[str, str]] = []
    status, started, problem = Status(), time.monotonic(), None

    def show_progress() -> None:
        total = len(cases) * len(environments) * len(chosen)
        doing = "; ".join(list(status.under_way.values()))
        progress.update(
            f"[{clock(time.monotonic() - started)}] {len(status.finished)} of {total} done. {doing}"
        )

    try:
        with Interpreters(setup_from(**workers)) as interpreters, terminal.Progress() as progress:
            by_path = interpreters.expand(paths) if paths or not saved else {}
            chosen = {**by_path, **dict.fromkeys(saved, True)}
            environments = [runner.interpreter.environment for runner in interpreters.runners]
            search, jobs = _search(vary, seed), jobs or usable_cores()
            for results in check_files(
                interpreters, cases, list(by_path), jobs, search, show_progress, saved, status
            ):
                checked += results
                if not _why_invalid(results):
                    _print(results, saved, bar)
    except KeyboardInterrupt:
        rest = [item for item in list(status.finished) if item not in checked]
        for key in dict.fromkeys((item.file, item.torch) for item in rest):
            _print([item for item in rest if (item.file, item.torch) == key], saved, bar)
        checked += rest
        problem = Problem(f"interrupted, with {len(checked)} of the results finished")
    is_whole = problem is None
    for name, reason in unread.items() if environments else ():
        checked += [
            Checked(name, environments[0]["torch"], Result(p, Verdict.INVALID, reason)) for p in chosen
        ]
    failing = [item for item in checked if _fails(item.result, strict, fail_on)]
    problem = problem or _problem(checked, chosen, unread, bool(failing))
    facts = {"environment": next(iter(environments), {}), "environments": environments, "finished": is_whole}
    cause = str(problem) if problem else None
    terminal.write_json(json_file, {**facts, "results": [item.to_json() for item in checked]})
    if junit_file:
        seconds = time.monotonic() - started
        files.write_output(junit_file, junit.of_check(checked, failing, cause, seconds))
    if html_file:
        files.write_output(html_file, gate.page(checked, failing, cause))
    if problem:
        raise problem
    return int(bool(failing))


def _search(vary: int | None, seed: int) -> Search | None:
    if not vary:
        return None
    # Importing Hypothesis takes longer than all the rest of this command's start.
    from torchtrip.harness.check import varying

    return functools.partial(varying.search, examples=vary, seed=seed)


def _saved_files(artifacts: Sequence[Path], cases: list[str]) -> list[str]:
    if artifacts and len(cases) > 1:
        raise BadInput(f"--artifact compares files with one model, and {len(cases)} cases are given")
    for file in artifacts:
        if not os.path.isfile(file) or not os.access(file, os.R_OK):
            reason = "it is not a readable file" if os.path.exists(file) else "there is no such file"
            raise BadInput(f"cannot read {file}: {reason}")
        if file.suffix.lower() not in ARTIFACT_SUFFIXES:
            raise BadInput(f"{file} is of no known format: --artifact takes {', '.join(ARTIFACT_SUFFIXES)}")
    return list(dict.fromkeys(map(str, artifacts)))


def _read(
    names: list[str], max_file_size: float, variations: tuple[dict[str, Any], ...], bar: Bar
) -> tuple[dict[str, CaseFile], dict[str, str]]:
    """One bad file among many does not stop the others."""
    cases, unread = {}, {}
    for name in names:
        try:
            case = read_case(name, max_file_size)
            cases[name] = dataclasses.replace(
                case, variations=variations, bar=bar.arguments(), is_checked=True
            )
        except BadInput as problem:
            unread[name] = str(problem)
    return cases, unread


def _why_invalid(results: list[Checked]) -> str | None:
    ran = [checked.result for checked in results if checked.result.verdict is not Verdict.UNAVAILABLE]
    if ran and all(result.verdict is Verdict.INVALID and result.rule != INTERNAL_ERROR for result in ran):
        return ran[0].detail
    return None


def _print(results: list[Checked], saved: Sequence[str], bar: Bar) -> None:
    file = results[0].file
    terminal.say(f"{file} on torch {results[0].torch}", "bold")
    terminal.table(("path", "verdict", "detail"), (_row(checked.result) for checked in results))
    for result in {checked.result.blamed: checked.result for checked in results}.values():
        if layer := first_wrong(result.layers):
            terminal.say(f"\nFirst wrong layer on {result.blamed}: {words.layer(layer)}", "bold")
            terminal.table(gate.HEADINGS, gate.short_table(result.layers))
    if baked := [checked.result for checked in results if checked.result.is_baked_in]:
        where = ", ".join(result.path for result in baked)
        terminal.say(f"\nWARNING: a branch or a size of the example is BAKED IN on {where}.", "bold red")
        terminal.say(
            "The converted model is wrong for, or refuses, other inputs that eager takes.", "bold red"
        )
    _print_by_path("Notes", [(c.result.path, f"{note}.") for c in results for note in c.result.notes])
    steps = [(c.result.path, _next_step(file, c.result, c.result.path in saved, bar)) for c in results]
    _print_by_path("Next steps", [(path, step) for path, step in steps if step])
    terminal.say()


def _print_by_path(heading: str, lines: list[tuple[str, str]]) -> None:
    if lines:
        terminal.say(f"\n{heading}:")
    for text in dict.fromkeys(text for _, text in lines):
        terminal.say(f"  {', '.join(path for path, own in lines if own == text)}: {text}")


def _row(result: Result) -> tuple[str, str, str]:
    label = result.kind or result.rule
    if result.rank is Rank.REFUSAL:
        label = "refusal"
    blame = f"from {result.blamed}: " if result.blamed and result.blamed != result.path else ""
    where = f" (in {', '.join(result.culprit[1:])})" if result.culprit[1:] else ""
    verdict = f"{result.verdict} ({label})" if label else result.verdict
    # The detail of a pass has the errors already, unless there are none.
    errors = result.errors
    is_told = result.verdict is Verdict.PASS and words.errors(errors)
    is_about_values = result.kind in (None, Kind.VALUE) or (errors and errors.absolute != 0)
    worst = f"; {words.worst_error(errors)}" if errors and is_about_values and not is_told else ""
    return result.path, verdict, blame + result.detail + where + worst


def _next_step(file: str, result: Result, is_file: bool, bar: Bar) -> str | None:
    if is_file and result.is_baked_in:
        return "export it again with those dimensions dynamic, or give only the calls that it is to take."
    if is_file and result.verdict in (Verdict.FINDING, Verdict.INVALID):
        is_close = result.kind is Kind.VALUE and not bar and not result.scores
        return "if it is meant to differ, as a quantized file is, give --metric or --atol." * is_close or None
    if result.verdict is Verdict.FINDING:
        command = ["torchtrip", "minimize", file, "--path", str(result.blamed), *options.flags_of(bar)]
        return f"find the cause with `{shlex.join(command)}`."
    if result.is_baked_in and any("larger example" in note for note in result.notes):
        return "give a larger example: a dynamic dimension must be at least 2 in call 0."
    if result.is_baked_in:
        return "convert once for each kind of input, or use script, torch.cond or DYNAMIC_DIMS there."
    if result.rule == SIZES_UNTRIED:
        return "add a call of another size to get_calls(), or relate the sizes with torch.export.Dim."
    return {
        Verdict.UNSUPPORTED: "change the construct that the rule names, or ship through another path.",
        Verdict.INCONCLUSIVE: "remove the cause, or set a bar of your own with --metric or --atol.",
        Verdict.UNAVAILABLE: "install what it lacks, or give another interpreter with --python.",
        Verdict.INVALID: "make the example call run in eager first.",
    }.get(result.verdict)


def _fails(result: Result, strict: bool, fail_on: Rank) -> bool:
    return bool(result.rank and result.rank.reaches(fail_on)) or (
        strict and result.verdict is not Verdict.PASS
    )


def _problem(
    checked: list[Checked], chosen: dict[str, bool], unread: dict[str, str], fails: bool
) -> Problem | None:
    """Why the check could not be done."""
    results = [item.result for item in checked]
    invalid = list(unread.values())
    for file in dict.fromkeys(item.file for item in checked if item.file not in unread):
        own = [item for item in checked if item.file == file]
        misfits = [item.result.detail for item in own if item.result.rule == ARTIFACT_MISFIT]
        invalid += [f"{file}: {why}" for why in dict.fromkeys(misfits or [_why_invalid(own) or ""]) if why]
    if invalid:
        return BadInput("\n".join(invalid))
    if fault := next((result for result in results if result.rule == INTERNAL_ERROR), None):
        return Problem(f"{fault.detail}. Please report it with the file.")
    for path in (path for path, by_name in chosen.items() if by_name):
        on_path = [result for result in results if result.path == path]
        if all(result.verdict is Verdict.UNAVAILABLE for result in on_path):
            return Problem(f"the path {path} is unavailable: {on_path[0].detail}")
    if not fails and not any(
        result.compared or result.calls or result.verdict is Verdict.INCONCLUSIVE for result in results
    ):
        return Problem("nothing was compared: no path could take the model")
    return None
