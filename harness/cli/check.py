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
from torchtrip.harness.case_file import find_cases, read_case
from torchtrip.harness.check.checking import Checked, Search, Status, check_files
from torchtrip.harness.check.scripts import Script, with_scripts
from torchtrip.harness.cli import options, terminal
from torchtrip.harness.cli.setup import setup_from
from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.reports import gate, junit
from torchtrip.harness.reports.text import clock
from torchtrip.harness.workers.interpreters import Interpreters, usable_cores
from torchtrip.harness.workers.worker_executor import INTERNAL_ERROR
from torchtrip.oracles.stages.backends import saved_suffixes
from torchtrip.oracles.types import failing, words
from torchtrip.oracles.types.layers import at_fault
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.result import ARTIFACT_MISFIT, SIZES_UNTRIED, Result
from torchtrip.oracles.types.settings import NOT_COMPARED, GateOptions, Settings
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict


def check(
    names: tuple[str, ...],
    paths: tuple[str, ...],
    artifacts: tuple[Path, ...],
    settings: Settings,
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
    found = find_cases(names)
    saved = _saved_files(artifacts, found)
    cases, unread = _read(
        found, max_file_size, GateOptions(settings, () if vary == 0 else None, workers["memory"])
    )
    if not cases and not (json_file or junit_file or html_file):
        raise BadInput("\n".join(unread.values()))
    checked: list[Checked] = []
    chosen: dict[str, bool] = {}
    environments: list[dict[str, str]] = []
    scripts: list[Script] = []
    status, started, problem = Status(), time.monotonic(), None

    def show_progress() -> None:
        total = len(cases) * len(environments) * len(chosen)
        progress.update(
            f"[{clock(time.monotonic() - started)}] {len(status.finished)} of {total} done. {status.doing()}"
        )

    def finish(results: list[Checked]) -> None:
        """Those of one file on one torch."""
        beside = [item.result for item in results]
        judged = [
            dataclasses.replace(item, fails=failing.fails(item.result, beside, chosen, strict, fail_on))
            for item in results
        ]
        checked.extend(judged)
        if not _why_invalid(results):
            _print(judged, saved, settings)

    try:
        with Interpreters(setup_from(**workers)) as interpreters, terminal.Progress() as progress:
            by_path = interpreters.expand(paths) if paths or not saved else {}
            chosen = {**by_path, **dict.fromkeys(saved, True)}
            environments = [executor.build.described for executor in interpreters.executors]
            search, jobs = _search(vary, seed), jobs or usable_cores()
            runs, scripts = with_scripts(
                interpreters, cases, by_path, bool(paths), names, bool(saved), unread, terminal.say
            )
            for some, own in runs:
                chosen = {**own, **chosen}
                for results in check_files(
                    interpreters, some, list(own), jobs, search, show_progress, saved, status
                ):
                    finish(results)
    except KeyboardInterrupt:
        done = {(item.file, item.torch) for item in checked}
        for key in dict.fromkeys((item.file, item.torch) for item in list(status.finished)):
            if key not in done:
                finish([item for item in list(status.finished) if (item.file, item.torch) == key])
        problem = Problem(f"interrupted, with {len(checked)} of the results finished")
    is_whole = problem is None
    for name, why in unread.items() if environments else ():
        checked += [Checked(name, environments[0]["torch"], Result(p, Verdict.INVALID, why)) for p in chosen]
    problem = problem or _problem(checked, chosen, unread)
    if not (problem or any(item.fails for item in checked)):
        reason = failing.unused_runtime(settings, [item.result for item in checked])
        shown = {item.file for item in checked if item.result.is_allowed or item.result.rank}
        reason = reason or "\n".join(filter(None, (s.unchecked(s.name in shown) for s in scripts)))
        problem = BadInput(reason) if reason else None
    facts = {"environment": next(iter(environments), {}), "environments": environments, "finished": is_whole}
    cause = str(problem) if problem else None
    terminal.write_json(json_file, {**facts, "results": [item.to_json() for item in checked]})
    if junit_file:
        seconds = time.monotonic() - started
        files.write_output(junit_file, junit.of_check(checked, cause, seconds))
    if html_file:
        files.write_output(html_file, gate.page(checked, cause))
    if problem:
        raise problem
    return int(any(item.fails for item in checked))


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
        if file.suffix.lower() not in saved_suffixes():
            raise BadInput(f"{file} is of no known format: --artifact takes {', '.join(saved_suffixes())}")
    return list(dict.fromkeys(map(str, artifacts)))


def _read(
    names: list[str], max_file_size: float, gate: GateOptions
) -> tuple[dict[str, Input], dict[str, str]]:
    """One bad file among many does not stop the others."""
    cases, unread = {}, {}
    for name in names:
        try:
            cases[name] = dataclasses.replace(read_case(name, max_file_size), gate=gate)
        except BadInput as problem:
            unread[name] = str(problem)
    return cases, unread


def _why_invalid(results: list[Checked]) -> str | None:
    ran = [checked.result for checked in results if checked.result.verdict is not Verdict.UNAVAILABLE]
    if ran and all(result.verdict is Verdict.INVALID and result.rule != INTERNAL_ERROR for result in ran):
        return ran[0].detail
    return None


def _print(results: list[Checked], saved: Sequence[str], settings: Settings) -> None:
    terminal.say(f"{results[0].file} on torch {results[0].torch}", "bold")
    terminal.table(("path", "verdict", "detail"), (_row(item.result) for item in results))
    for result in {item.result.blamed: item.result for item in results}.values():
        if layer := at_fault(result.layers):
            terminal.say(f"\n{words.fault_label(layer)} on {result.blamed}: {words.layer(layer)}", "bold")
            terminal.table(*gate.short_table(result.layers))
    _print_by_path(
        "Worst samples", [(c.result.path, line) for c in results for line in gate.samples(c.result)]
    )
    accepted, failed = ([item for item in results if item.fails == fails] for fails in (False, True))
    _print_by_path("Tried", [(c.result.path, line) for c in accepted for line in c.result.tried])
    _print_by_path("Notes", [(c.result.path, f"{note}.") for c in results for note in c.result.notes])
    _print_by_path("Waived", [(c.result.path, waiver) for c in results for waiver in c.waivers])
    if idle := [rule for rule in settings.allow if all(rule not in item.result.allowed for item in results)]:
        terminal.say(f"\nNo verdict needed --allow {', '.join(idle)}.")
    steps = [(c.result.path, _next_step(c.file, c.result, c.result.path in saved, settings)) for c in failed]
    _print_by_path("Next steps", [(path, step) for path, step in steps if step])
    if failed:
        terminal.say(f"\nFAILS on {', '.join(item.result.path for item in failed)}.", "bold red")
    terminal.say()


def _print_by_path(heading: str, lines: list[tuple[str, str]]) -> None:
    if lines:
        terminal.say(f"\n{heading}:")
    grouped: dict[str, list[str]] = {}
    for text in dict.fromkeys(text for _, text in lines):
        grouped.setdefault(", ".join(path for path, own in lines if own == text), []).append(text)
    for paths, texts in grouped.items():
        terminal.say(f"  {paths}: {texts[0]}" if len(texts) == 1 else "\n    ".join((f"  {paths}:", *texts)))


def _row(result: Result) -> tuple[str, str, str]:
    label, errors = result.kind or result.rule, result.errors
    blame = f"from {result.blamed}: " if result.blamed and result.blamed != result.path else ""
    where = f" (in {', '.join(result.culprit[1:])})" if result.culprit[1:] else ""
    worst = f"; {words.worst_error(errors)}" if errors and result.kind and errors.absolute != 0 else ""
    return (
        result.path,
        f"{result.verdict} ({label})" if label else result.verdict,
        blame + result.detail + where + worst,
    )


def _next_step(file: str, result: Result, is_file: bool, settings: Settings) -> str | None:
    if result.verdict is Verdict.FINDING and not is_file:
        command = [
            "torchtrip",
            "minimize",
            file,
            "--path",
            str(result.blamed),
            *options.tolerance_flags(settings),
        ]
        return f"find the cause with `{shlex.join(command)}`."
    if result.kind is Kind.VALUE and not (settings.has_tolerance or result.scores):
        return "if it is meant to differ, as a quantized file is, give --metric or --atol."
    if result.verdict is Verdict.UNAVAILABLE:
        return "install what it lacks, or give another interpreter with --python."
    if result.is_over_a_limit:
        return "raise --timeout or --memory, or give fewer or smaller calls."
    if result.rule == NOT_COMPARED:
        return "have both sides return it as a tensor. If you do not ship it, give --ignore-output NAME."
    if result.is_baked_in and is_file:
        step = "export it again with those dimensions dynamic, or declare the range that it is to take"
    elif result.is_baked_in:
        step = "convert once for each kind of input, or use script, torch.cond or DYNAMIC_DIMS there"
    elif result.rule == SIZES_UNTRIED:
        step = "correct the declared range, relate the sizes with torch.export.Dim, or raise --memory"
    elif result.verdict is Verdict.UNSUPPORTED:
        step = "change the construct that the rule names, or ship through another path"
    elif result.verdict is Verdict.INCONCLUSIVE:
        step = "remove the cause, or set a tolerance of your own with --metric or --atol"
    else:
        return None
    return f"{step}. To accept it, give --allow {result.rule}."


def _problem(checked: list[Checked], chosen: dict[str, bool], unread: dict[str, str]) -> Problem | None:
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
    for file in dict.fromkeys(item.file for item in checked):
        own = [
            item for item in checked if item.file == file and item.result.verdict is not Verdict.UNAVAILABLE
        ]
        if not any(item.fails for item in own) and not failing.has_compared([item.result for item in own]):
            return Problem(f"{file}: nothing was compared: no path could take the model")
    return None
