"""`torchtrip bisect`."""

from __future__ import annotations

import dataclasses
import math
import sys
from pathlib import Path
from typing import Any

import click
from packaging.version import Version

from torchtrip.harness.case_file import read_case
from torchtrip.harness.check.checking import Checked
from torchtrip.harness.check.locating import failure_in
from torchtrip.harness.cli import terminal
from torchtrip.harness.cli.setup import path_of_entry, setup_from
from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.triage import bisection, releases
from torchtrip.harness.workers.build import Build
from torchtrip.harness.workers.interpreters import Interpreters, Setup, Unavailable, usable_cores
from torchtrip.oracles.types.paths import resolve
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import StageInfo
from torchtrip.oracles.types.verdicts import Verdict


def bisect(
    name: str,
    span: str | None,
    path: str | None,
    yes: bool,
    max_file_size: float,
    json_file: Path | None,
    **workers: Any,
) -> int:
    case, setup = read_case(name, max_file_size), setup_from(**workers)
    wanted = releases.parse_releases(span) if span else []
    if len(wanted) < 2 and len(setup.pythons) < 2:
        raise BadInput(
            "give the releases to search with --torch 2.3..2.16, or at least two interpreters with --python"
        )
    with Interpreters(setup) as interpreters:
        pythons = _by_version([executor.build for executor in interpreters.executors])
        path = path or path_of_entry(case)
        if path is None:
            failure = failure_in(interpreters, name, case, None, usable_cores())[1]
            case, path = failure.case, failure.path
        if len(interpreters.expand([path])) > 1:
            raise BadInput(f"{path} is a group, and bisect takes one path")
        stages = resolve(path, interpreters.stages)
    candidates = sorted(
        {*wanted, *(r for r in pythons if not wanted or wanted[0] <= Version(r.public) <= wanted[-1])}
    )
    _announce(
        [r for r in candidates if r not in pythons and not releases.is_built(r, stages)],
        len(candidates),
        stages,
        yes,
    )
    results: dict[Version, Result] = {}

    def fails(version: Version) -> bool | None:
        result = results[version] = _run(case, path, stages, version, pythons.get(version), setup)
        state = {Verdict.FINDING: "fails", Verdict.PASS: "passes"}.get(
            result.verdict, f"skipped ({result.verdict})"
        )
        terminal.say(f"torch {version}: {state}" + ("" if state == "passes" else f": {result.detail}"))
        return result.verdict is Verdict.FINDING if result.compared else None

    change = bisection.bisect(candidates, fails)
    fixed = change and results[change[1]].verdict is Verdict.PASS
    terminal.write_json(
        json_file,
        {
            "fixed_in": str(change[1]) if change and fixed else None,
            "broken_in": str(change[1]) if change and not fixed else None,
            "results": [
                Checked(name, str(version), results[version]).to_json() for version in sorted(results)
            ],
        },
    )
    return _conclude(name, path, change, results)


def _by_version(builds: list[Build]) -> dict[Version, str]:
    """Builds of one release stay apart, in the order of `--python`, as 2.9.0+1.FINGERPRINT and so on."""
    pythons = {}
    for build in builds:
        alike = [other for other in builds if other.release == build.release]
        mark = f"+{alike.index(build) + 1}.{build.fingerprint}" if len(alike) > 1 else ""
        pythons[Version(f"{build.release}{mark}")] = build.python
    return pythons


def _announce(missing: list[Version], total: int, stages: list[StageInfo], yes: bool) -> None:
    if not missing:
        return
    packages = ", ".join(package.partition("==")[0] for package in releases.requirements(missing[-1], stages))
    steps = min(len(missing), math.ceil(math.log2(total)) + 2)
    terminal.say(
        f"This downloads {packages} for about {steps} of these releases: "
        f"{', '.join(map(str, missing))}. On Linux each is about 3 GB to download and 7 GB on disk. "
        f"They are kept in {releases.folder_of(missing[0]).parent}."
    )
    if not yes and sys.stdin.isatty():
        click.confirm("Go on?", default=True, abort=True)


def _run(
    case: Input, path: str, stages: list[StageInfo], version: Version, python: str | None, setup: Setup
) -> Result:
    if python is None and not releases.is_built(version, stages):
        terminal.say(f"Installing {' '.join(releases.requirements(version, stages))}", "dim")
    try:
        with Interpreters(
            dataclasses.replace(setup, pythons=(python or releases.build(version, stages),))
        ) as interpreters:
            return interpreters.executor_for(path).blame(case, path)
    except Unavailable as error:
        return Result(path, Verdict.UNAVAILABLE, error.reason)
    except (releases.NotInstalled, Problem, OSError) as error:
        return Result(path, Verdict.UNAVAILABLE, f"it does not install here: {error}")


def _conclude(
    name: str, path: str, change: tuple[Version, Version] | None, results: dict[Version, Result]
) -> int:
    judged = sorted(version for version, result in results.items() if result.compared)
    if change:
        before, after = change
        fixed = results[after].verdict is Verdict.PASS
        skipped = [str(version) for version in sorted(results) if before < version < after]
        doubt = f" or in {', '.join(skipped)}, which could not tell" if skipped else ""
        terminal.say(
            f"{name} on {path} was {'fixed' if fixed else 'broken'} in torch {after}{doubt}. "
            f"It {'fails' if fixed else 'passes'} on {before}.",
            "bold",
        )
        return 0
    if not judged:
        if invalid := next((r for r in results.values() if r.verdict is Verdict.INVALID), None):
            raise BadInput(f"{name}: {invalid.detail}")
        raise Problem(f"nothing was compared: no release could run {name} on {path}")
    if results[judged[0]].verdict is Verdict.PASS:
        raise BadInput(f"{name} passes on {path} with every release from {judged[0]} to {judged[-1]}")
    terminal.say(f"{name} fails on {path} at both ends, {judged[0]} and {judged[-1]}.", "bold")
    return 1
