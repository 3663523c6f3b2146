"""A run as a CI job summary."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.reports import overview, reached
from torchtrip.harness.reports.text import code_block, code_span, count, table
from torchtrip.oracles.types.records import Json

# GitHub drops a summary of over 1 MiB, and refuses a pull request's text of over 64 KiB.
_GAPS_LISTED = 4
_LISTED, _IDS_LISTED, _FINDINGS_WITH_CODE, _LINES_OF_CODE = 70, 3, 10, 60


def markdown(run: Json) -> str:
    return "\n\n".join(_paragraphs(run)) + "\n"


def _ids(findings: list[Json]) -> str:
    more = [f"{len(findings) - _IDS_LISTED} more"] * (len(findings) > _IDS_LISTED)
    return ", ".join([*(code_span(finding["id"]) for finding in findings[:_IDS_LISTED]), *more])


def _row(group: list[Json]) -> list[Any]:
    first, *rest = group
    return [", ".join(overview.labels(first)), code_span(first["title"]), code_span(first["id"]), _ids(rest)]


def _paragraphs(run: Json) -> Iterator[str]:
    yield f"## torchtrip: {overview.headline(run)}"
    yield overview.scope(run)
    if run["unreduced"]:
        yield f"Left for the next run to reduce: {count(run['unreduced'], 'failing case')}."
    yield from (f"> **Warning:** {code_span(warning)}" for warning in overview.warnings(run))
    groups = overview.groups(run["findings"])
    changed = [finding for finding in run["findings"] if finding["status"] in ("regressed", "fixed")]
    novel = [*([f] for f in changed), *(group.findings for group in groups if not group.known)]
    novel.sort(key=lambda group: group[0]["status"] == "fixed")
    if novel:
        yield table(["Status", "Finding", "Entry", "Possibly the same"], list(map(_row, novel[:_LISTED])))
    if alike := [(group.known, group.findings) for group in groups if group.known]:
        number = count(sum(len(findings) for _, findings in alike), "new finding is", "new findings are")
        yield f"<details><summary>{number} possibly the same as an older entry</summary>"
        rows: list[list[Any]] = [[code_span(known["title"]), _ids(findings)] for known, findings in alike]
        yield from (table(["Older entry", "New entries"], rows[:_LISTED]), "</details>")
    if max(len(novel), len(alike)) > _LISTED:
        yield "More are in the full report."
    yield f"{count(sum(f['status'] == 'known' for f in run['findings']), 'known finding')} came up again."
    leading = [group[0] for group in (*novel, *(findings for _, findings in alike))]
    for finding in [finding for finding in leading if finding["fails_run"]][:_FINDINGS_WITH_CODE]:
        yield f"### {code_span(finding['title'])}"
        yield code_block(
            "\n".join(split_main_block(finding["code"])[0].split("\n")[:_LINES_OF_CODE]), "python"
        )
        yield code_block(finding["detail"], "text")
    yield "### Paths"
    rows = [
        [
            code_span(path),
            sum(verdicts.values()),
            overview.compared(verdicts),
            verdicts["finding"],
            _note(run["paths"][path]),
        ]
        for path, verdicts in run["verdicts"].items()
    ]
    yield table(["Path", "Sent", "Compared", "Failing", ""], rows)
    if shares := reached.rows(run):
        yield "### Reached"
        yield table(["Backend", "Of its", "Reached", "Missed"], list(map(_reach_row, shares)))


def _reach_row(row: reached.Row) -> list[Any]:
    more = [f"{len(row.missed) - _GAPS_LISTED} more"] * (len(row.missed) > _GAPS_LISTED)
    gaps = ", ".join([*map(code_span, row.missed[:_GAPS_LISTED]), *more])
    return [
        code_span(row.backend),
        code_span(row.kind),
        f"{row.percent}% ({row.reached} of {row.total})",
        gaps,
    ]


def _note(facts: Json) -> str:
    return "unavailable" if facts["unavailable"] else "**collapsed**" if facts["collapsed"] else ""
