"""What the terminal shows when a campaign ends."""

from __future__ import annotations

from collections import Counter
from typing import Any

from torchtrip.harness.cli.terminal import clock, count, say, table, warn

_COLUMNS = ("pass", "finding", "unsupported", "inconclusive", "invalid")


def print_run(run: dict[str, Any]) -> None:
    versions = ", ".join(environment["torch"] for environment in run["environments"])
    cut = " It was interrupted: --resume carries on." if run["stopped"] == "interrupted" else ""
    say(
        f"\n{count(run['cases'], 'case')} in {clock(run['seconds'])} on torch {versions}, seed {run['seed']}.{cut}\n"
    )
    usable = {
        path: verdicts for path, verdicts in run["verdicts"].items() if not run["paths"][path]["unavailable"]
    }
    table(
        ("path", "sent", "compared", *_COLUMNS),
        (
            (
                path,
                sum(verdicts.values()),
                verdicts["pass"] + verdicts["finding"],
                *(verdicts[c] for c in _COLUMNS),
            )
            for path, verdicts in usable.items()
        ),
    )
    _print_path_notes(run["paths"])
    _print_findings(run["findings"])
    if run["unreduced"]:
        say(
            f"{count(run['unreduced'], 'sighting')} left unreduced. The next campaign on this corpus takes them up."
        )
    if failures := run["generator_failures"]:
        say(f"Eager failed while {count(sum(failures.values()), 'case was', 'cases were')} being written.")
    if run["internal_errors"]:
        warn(
            "it failed to judge some cases, which count as invalid. Please report `internal_errors` of --json."
        )


def _print_path_notes(paths: dict[str, Any]) -> None:
    missing: dict[str, list[str]] = {}
    for path, facts in paths.items():
        if facts["unavailable"]:
            missing.setdefault(facts["unavailable"], []).append(path)
        if facts["collapsed"]:
            commonest = Counter(facts["rules"]).most_common(1)
            say(
                f"{path} compared under half of its cases"
                + (f", mostly for {commonest[0][0]}." if commonest else "."),
                "red",
            )
        fallbacks = sum(number for name, number in facts["counts"].items() if name.startswith("fallback"))
        if facts["counts"]:
            recompiles = facts["counts"].get("recompiles", 0)
            say(f"{path}: {count(fallbacks, 'CPU fallback')}, {count(recompiles, 'recompile')}.")
    for reason, names in missing.items():
        say(f"Unavailable: {', '.join(names)}. {reason}", "dim")


def _print_findings(findings: list[dict[str, Any]]) -> None:
    statuses = Counter(finding["status"] for finding in findings)
    others = "".join(
        f", {statuses[status]} {status}" for status in ("regressed", "fixed") if statuses[status]
    )
    say(f"\nFindings: {statuses['new']} new, {statuses['known']} known{others}.")
    for finding in findings:
        if finding["status"] != "known":
            state = "flaky" if finding["flaky"] else "" if finding["minimized"] else "unreduced"
            labels = ", ".join(filter(None, (finding["status"], finding["rank"], state)))
            say(f"  [{labels}] {finding['title']}", "bold" if finding["fails_run"] else "")
            say(f"      {finding['file']}")
