"""The entries most worth filing, as a Markdown page."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from urllib.parse import quote

from torchtrip.harness.corpus.entry import Entry, Status
from torchtrip.harness.corpus.lookalikes import similar
from torchtrip.harness.corpus.priority import by_priority, newest_release, priority
from torchtrip.harness.reports.text import code_span, count, table
from torchtrip.oracles.stages.backends import component
from torchtrip.oracles.types.verdicts import Kind

_GITHUB = re.compile(r"https://github\.com/[\w.-]+/([\w.-]+)/(?:issues|pull)/(\d+)")


def chosen(entries: Iterable[Entry], most: int) -> list[Entry]:
    """Of those that are possibly one bug, only the first. Within a priority, components take turns.

    Wrong aliasing comes last there, since it does harm only after a later write.
    """
    newest = newest_release(entries := by_priority(entries))
    turns: dict[tuple[int, bool, str], int] = {}
    listed: list[tuple[int, bool, int, Entry]] = []
    for entry in entries:
        standing = priority(entry, newest)
        is_fit = entry.status is Status.OPEN and entry.minimized and not entry.flaky
        if is_fit and standing.is_maintained and standing.fails_on_newest:
            if len(listed) >= most and standing.level > listed[-1][0]:
                break
            if not similar(entry, (other for *_, other in listed)):
                place = standing.level, entry.kind is Kind.ALIASING, component(entry.key.culprit).name
                turns[place] = turns.get(place, 0) + 1
                listed.append((standing.level, entry.kind is Kind.ALIASING, turns[place], entry))
    return [entry for *_, entry in sorted(listed, key=lambda row: row[:3])[:most]]


def page(entries: list[Entry], most: int, file_of: Callable[[Entry], str]) -> str:
    best = chosen(entries, most)
    rows = [
        [
            f"[{code_span(entry.title or entry.signature)}]({quote(file_of(entry))})",
            component(entry.key.culprit).project,
            _report(entry.upstream),
        ]
        for entry in best
    ]
    return (
        "# Bugs worth filing\n\n"
        f"{count(len(best), 'open entry', 'open entries')} of maintained components that fail on torch "
        f"{newest_release(entries)}, by priority. `torchtrip corpus shortlist` makes this page,\n"
        "and `torchtrip show ID` the text of a report.\n\n"
        f"{table(['Bug', 'Project', 'Upstream report'], rows)}\n"
    )


def _report(upstream: str | None) -> str:
    if found := _GITHUB.fullmatch(upstream or ""):
        return f"[{found[1]}#{found[2]}]({upstream})"
    return code_span(upstream) if upstream else "none on record"
