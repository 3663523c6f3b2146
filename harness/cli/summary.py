"""What the terminal shows when a campaign ends."""

from __future__ import annotations

from collections import Counter
from typing import Any

from torchtrip.harness.cli.terminal import say, table
from torchtrip.harness.reports import overview
from torchtrip.harness.reports.text import count, one_line

_COLUMNS = ("pass", "finding", "unsupported", "inconclusive", "invalid")


def print_run(run: dict[str, Any]) -> None:
    say(f"\n{overview.scope(run)}\n")
    table(
        ("path", "sent", "compared", *_COLUMNS),
        (
            (path, sum(verdicts.values()), overview.compared(verdicts), *(verdicts[c] for c in _COLUMNS))
            for path, verdicts in run["verdicts"].items()
            if not run["paths"][path]["unavailable"]
        ),
    )
    _print_path_notes(run["paths"])
    _print_findings(run["findings"])
    if run["unreduced"]:
        say(f"{count(run['unreduced'], 'failing case')} left unreduced. The next campaign takes them up.")
    if failures := run["generator_failures"]:
        say(f"Eager failed while {count(sum(failures.values()), 'case was', 'cases were')} being written.")
    for warning in overview.warnings({**run, "problem": None, "damaged": {}, "equal_keys": []}):
        say(warning, "yellow")


def _print_path_notes(paths: dict[str, Any]) -> None:
    missing: dict[str, list[str]] = {}
    for path, facts in paths.items():
        if facts["unavailable"]:
            missing.setdefault(facts["unavailable"], []).append(path)
        counts = facts["counts"]
        fallbacks = sum(number for name, number in counts.items() if name.startswith("fallback"))
        if fallbacks or "recompiles" in counts:
            recompiles = counts.get("recompiles", 0)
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
        if finding["status"] == "regressed":
            _print_finding(finding)
    for group in overview.groups(findings):
        if group.known:
            say(f"  Possibly the same as {one_line(group.known['title'])}:", "dim")
        for position, finding in enumerate(group.findings):
            _print_finding(
                finding, "    " if group.known else "    possibly the same: " if position else "  "
            )
    for finding in findings:
        if finding["status"] == "fixed":
            _print_finding(finding)


def _print_finding(finding: dict[str, Any], start: str = "  ") -> None:
    labels = ", ".join(overview.labels(finding))
    say(f"{start}[{labels}] {one_line(finding['title'])}", "bold" if finding["fails_run"] else "")
    say(f"      {finding['file']}")
