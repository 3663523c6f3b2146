"""A run as a CI job summary."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.reports import overview
from torchtrip.harness.reports.text import code_block, code_span, count

Json = dict[str, Any]

# GitHub drops a summary of over 1 MiB, and refuses a pull request's text of over 64 KiB.
_FINDINGS_LISTED, _FINDINGS_WITH_CODE, _LINES_OF_CODE = 100, 10, 60


def markdown(run: Json) -> str:
    return "\n\n".join(_paragraphs(run)) + "\n"


def _cell(text: str) -> str:
    return code_span(text).replace("|", "\\|")


def _table(headings: list[str], rows: list[list[Any]]) -> str:
    return "\n".join(
        "| " + " | ".join(map(str, row)) + " |" for row in (headings, ["---"] * len(headings), *rows)
    )


def _paragraphs(run: Json) -> Iterator[str]:
    yield f"## torchtrip: {overview.headline(run)}"
    yield overview.scope(run)
    yield from (f"> **Warning:** {code_span(warning)}" for warning in overview.warnings(run))
    news = [finding for finding in run["findings"] if finding["status"] != "known"]
    if news:
        listed = news[:_FINDINGS_LISTED]
        rows: list[list[Any]] = [
            [", ".join(overview.labels(f)), _cell(f["title"]), _cell(f["id"])] for f in listed
        ]
        yield _table(["Status", "Finding", "Entry"], rows)
    rest = [f"{len(news) - _FINDINGS_LISTED} more are in the full report."] * (len(news) > _FINDINGS_LISTED)
    yield " ".join([*rest, f"{count(len(run['findings']) - len(news), 'known finding')} came up again."])
    for finding in [finding for finding in news if finding["fails_run"]][:_FINDINGS_WITH_CODE]:
        yield f"### {code_span(finding['title'])}"
        yield code_block(
            "\n".join(split_main_block(finding["code"])[0].split("\n")[:_LINES_OF_CODE]), "python"
        )
        yield code_block(finding["detail"], "text")
    yield "### Paths"
    rows = [
        [
            _cell(path),
            sum(verdicts.values()),
            overview.compared(verdicts),
            verdicts["finding"],
            _note(run["paths"][path]),
        ]
        for path, verdicts in run["verdicts"].items()
    ]
    yield _table(["Path", "Sent", "Compared", "Failing", ""], rows)


def _note(facts: Json) -> str:
    return "unavailable" if facts["unavailable"] else "**collapsed**" if facts["collapsed"] else ""
