"""Finds the failure in a file that a user gives."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Callable

from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.check.checking import check_files
from torchtrip.harness.check.scripts import Script, described
from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.triage.explaining import with_layers
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.workers.executor import Executor
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.request import Input, Request
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.settings import GateOptions, Settings
from torchtrip.oracles.types.verdicts import Rank, Verdict


def failure_in(
    interpreters: Interpreters, name: str, case: Input, path: str | None, jobs: int, varies: bool = True
) -> tuple[Executor, Failure]:
    """The worst finding on `path`, or on the default paths. Raises BadInput if there is none."""
    paths = interpreters.expand(path.split(",") if path else ())
    results: list[tuple[Executor, Result]] = []
    for gate in (None, GateOptions()) if varies else (None,):
        varied = dataclasses.replace(case, gate=gate)
        rounds = zip(
            interpreters.executors, check_files(interpreters, {name: varied}, list(paths), jobs), strict=True
        )
        results = [(executor, checked.result) for executor, found in rounds for checked in found]
        if findings := [pair for pair in results if pair[1].verdict is Verdict.FINDING]:
            executor, result = min(findings, key=lambda pair: (pair[1].rank or Rank.EXCEPTION).order)
            return executor, Failure(_standing_alone(executor, varied, result), result)
        if all(result.verdict in (Verdict.INVALID, Verdict.UNAVAILABLE) for _, result in results):
            break
    raise _no_finding(name, [result for _, result in results])


def failure_in_script(
    interpreters: Interpreters,
    script: Script,
    path: str | None,
    jobs: int,
    say: Callable[[str], None],
    settings: Settings | None = None,
) -> tuple[Executor, Failure]:
    """The finding with the script's own error, or else that of its first conversion to have one."""
    found, reasons = [], []
    for each in script.conversions:
        if each.problem:
            reasons.append(f"{each.label}: {each.problem}")
            continue
        case = with_tolerances(script.case(each.exact), settings or Settings())
        try:
            found.append(
                (each, *failure_in(interpreters, each.label, case, path or each.path, jobs, varies=False))
            )
        except BadInput as problem:
            reasons.append("; ".join((str(problem).rstrip("."), *each.gaps, *each.value_gaps)))
    if not found:
        listed = "".join(f"\n  {reason}." for reason in reasons)
        raise BadInput(
            f"{script.name}: torchtrip's comparison shows no failure. {script.how_it_ends()}{listed}"
        )

    def has_its_error(failure: Failure) -> bool:
        ours, theirs = failure.mismatch.error, script.ending and script.ending.error
        return bool(ours and theirs and (ours.type, ours.frame) == (theirs.type, theirs.frame))

    taken, executor, failure = max(found, key=lambda item: has_its_error(item[2]))
    say(script.how_it_ends())
    say(f"{described(taken)} There torchtrip finds: {failure.result.detail}")
    for each, _, other in found:
        if each is not taken:
            say(f"Left aside: {each.label} fails too, on {other.result.path}: {other.result.detail}")
    for reason in reasons:
        say(f"Left aside: {reason}.")
    plain = Failure.of(
        executor, with_tolerances(script.case(taken.plain), settings or Settings()), failure.path
    )
    return executor, plain if plain and failure.is_repeated_by(plain.result) else failure


def with_tolerances(case: Input, settings: Settings) -> Input:
    """Write those of the command line into the file."""
    lines = [f"{name.upper()} = {value!r}\n" for name, value in settings.arguments().items() if value]
    text = re.sub(r"\{'': ([^,}]+)\}", r"\1", "".join(lines))
    return dataclasses.replace(case, source=f"{split_main_block(case.source)[0]}\n\n{text}") if text else case


def narrowed(
    executor: Executor, failure: Failure, should_stop: Callable[[], bool], whole: str | None = None
) -> tuple[Failure, str] | None:
    """The failure of the first wrong layer alone, and that layer's name, where it fails in the same way.

    The layer named `whole` is all of the model.
    """
    if not failure.result.is_wrong_output:
        return None
    gated = dataclasses.replace(failure.case, gate=GateOptions(variations=()))
    found = with_layers(executor, Failure(gated, failure.result)).mismatch
    if not (found and found.module) or found.module == whole:
        return None
    endings = executor.ask("layer_cases", failure.case, failure.path, module=found.module, call=found.call)
    for ending in itertools.takewhile(lambda _: not should_stop(), endings or ()):
        body = split_main_block(failure.case.source)[0]
        has_torch = re.search(r"(?m)^import torch$", body)
        case = failure.with_source(
            f"{body}\n\n{ending.removeprefix('import torch') if has_torch else ending}"
        )
        result = executor.blame(case, failure.path)
        if result.verdict is Verdict.FINDING and failure.is_repeated_by(result):
            return Failure(case, result), found.module
    return None


def _standing_alone(executor: Executor, case: Input, finding: Result) -> Input:
    """Write the calls that torchtrip made up into the file."""
    if not case.gate:
        return case
    calls = executor.call(
        "calls_source", Request(case, Path(finding.path)), failing=finding.mismatch and finding.mismatch.call
    )
    return dataclasses.replace(case, source=f"{split_main_block(case.source)[0]}\n\n{calls}", gate=None)


def _no_finding(name: str, results: list[Result]) -> Problem:
    ran = [result for result in results if result.verdict is not Verdict.UNAVAILABLE]
    if not ran:
        return Problem(f"the path {results[0].path} is unavailable: {results[0].detail}")
    if all(result.verdict is Verdict.INVALID for result in ran):
        return BadInput(f"{name}: {ran[0].detail}")
    if len(ran) == 1:
        return BadInput(
            f"{name} has no finding on {ran[0].path}. Its verdict is {ran[0].verdict}: {ran[0].detail}"
        )
    return BadInput(f"{name} has no finding on any of the {len(ran)} paths tried. Name another with --path.")
