"""What the terminal shows when a campaign ends."""

from __future__ import annotations

from pathlib import Path

from torchtrip.harness.cli.terminal import say, table
from torchtrip.harness.corpus.store import CASE
from torchtrip.harness.reports import coverage, overview
from torchtrip.harness.reports.text import count, one_line
from torchtrip.oracles.types.records import Json


def print_run(run: Json, corpus: Path) -> None:
    """The terminal is the user's own, so its paths are those that the user can open."""
    say(f"\n{overview.scope(run)}\n")
    table(overview.PATH_HEADINGS, overview.path_rows(run))
    for path, facts in run["paths"].items():
        counts = facts["counts"]
        fallbacks = sum(number for name, number in counts.items() if name.startswith("fallback"))
        if fallbacks or "recompiles" in counts:
            recompiles = counts.get("recompiles", 0)
            say(f"{path}: {count(fallbacks, 'CPU fallback')}, {count(recompiles, 'recompile')}.")
    for line in overview.unavailable(run):
        say(line, "dim")
    if run["changed"]:
        say()
        table(overview.CHANGE_HEADINGS, overview.change_rows(run))
    elif lines := coverage.summary(run):
        say(lines)
    say(f"\n{overview.totals(run)}")
    for group in overview.groups(run["findings"]):
        for position, finding in enumerate(group.findings):
            start = "    possibly the same: " if position else "  "
            labels = ", ".join(overview.labels(finding))
            say(f"{start}[{labels}] {one_line(finding['title'])}", "bold" if finding["fails_run"] else "")
            if cause := overview.changed_culprit(finding):
                say(f"      caused by {cause}")
            elif finding["suspects"]:
                say(f"      look first at {finding['suspects'][0]}", "dim")
            say(f"      {corpus / finding['id'] / CASE}")
        if group.known:
            how = "the same cause" if group.findings[0]["same_cause_as"] else "possibly the same"
            say(f"    {how} as the older {one_line(group.known['title'])}", "dim")
    if failures := run["generator_failures"]:
        say(f"{count(sum(failures.values()), 'case')} could not be written: see `generator_failures`.")
    # The command has said these itself.
    for warning in overview.warnings({**run, "problem": None, "damaged": {}, "equal_keys": []}):
        say(warning, "yellow")
