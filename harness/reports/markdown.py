"""A run as a CI job summary."""

from __future__ import annotations

from collections.abc import Iterator

from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.reports import coverage, overview, reached
from torchtrip.harness.reports.text import code_block, code_span, prose, table
from torchtrip.oracles.types.records import Json

# GitHub drops a summary of over 1 MiB, and refuses a pull request's text of over 64 KiB.
_GROUPS_LISTED, _NAMES_LISTED, _FINDINGS_WITH_CODE, _LINES_OF_CODE = 70, 4, 10, 60


def markdown(run: Json) -> str:
    return "\n\n".join(_paragraphs(run)) + "\n"


def _paragraphs(run: Json) -> Iterator[str]:
    yield f"## torchtrip: {overview.headline(run)}"
    yield overview.scope(run)
    yield from (f"> **Warning:** {code_span(warning)}" for warning in overview.warnings(run))
    if groups := overview.groups(run["findings"]):
        yield table(["Status", "Finding", "Entry", "Possibly the same"], map(_row, groups[:_GROUPS_LISTED]))
    if len(groups) > _GROUPS_LISTED:
        yield "More are in the full report."
    yield overview.totals(run)
    failing = [group.findings[0] for group in groups if group.findings[0]["fails_run"]]
    for finding in failing[:_FINDINGS_WITH_CODE]:
        lines = split_main_block(finding["code"])[0].split("\n")
        yield f"### {prose(finding['title'])}"
        if cause := overview.changed_culprit(finding):
            yield f"Caused by {code_span(cause)}."
        yield code_block("\n".join(lines[:_LINES_OF_CODE]), "python")
        yield code_block(finding["detail"], "text")
    if changes := overview.change_rows(run)[:_GROUPS_LISTED]:
        yield "### The change"
        yield table(overview.CHANGE_HEADINGS, ((code_span(name), *runs) for name, *runs in changes))
    yield "### Paths"
    yield table(overview.PATH_HEADINGS, ((code_span(path), *rest) for path, *rest in overview.path_rows(run)))
    yield from map(code_span, overview.unavailable(run))
    if packages := coverage.rows(run):
        yield "### Lines run"
        yield table(["Package", "Run", "The largest functions that never ran"], map(_coverage_row, packages))
    if shares := reached.rows(run):
        yield "### Reached"
        yield table(["Backend", "Of its", "Reached", "Missed"], map(_reach_row, shares))


def _some(names: list[str]) -> str:
    listed = ", ".join(map(code_span, names[:_NAMES_LISTED]))
    return f"{listed}, {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else listed


def _row(group: overview.Group) -> list[str]:
    first, *rest = group.findings
    alike = _some([other["id"] for other in (group.known, *rest) if other])
    return [", ".join(overview.labels(first)), prose(first["title"]), code_span(first["id"]), alike]


def _reach_row(row: Json) -> list[str]:
    share = f"{row['percent']}% ({len(row['reached'])} of {row['total']})"
    return [code_span(row["backend"]), code_span(row["kind"]), share, _some(row["missed"])]


def _coverage_row(row: Json) -> list[str]:
    never = ", ".join(map(code_span, list(row["never_run"])[:_NAMES_LISTED]))
    return [code_span(row["package"]), f"{row['percent']}% ({row['run']:,} of {row['lines']:,})", never]
