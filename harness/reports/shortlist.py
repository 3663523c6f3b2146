"""The entries most worth filing, as a Markdown page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from urllib.parse import quote

from torchtrip.harness.corpus.entry import Entry, Status
from torchtrip.harness.corpus.lookalikes import similar
from torchtrip.harness.corpus.priority import by_priority, newest_release, priority
from torchtrip.harness.corpus.version_status import regressed_after
from torchtrip.harness.reports.text import count, prose, table
from torchtrip.oracles.stages.backends import component
from torchtrip.oracles.types.verdicts import Kind


def chosen(entries: Iterable[Entry], most: int) -> list[Entry]:
    """Regressions lead. Of those that are possibly one bug, only the first, and none if one is reported.

    Within a priority, components take turns. Wrong aliasing comes last there, since it does harm only after a
    later write.
    """
    newest = newest_release(entries := by_priority(entries))
    # A report of a bug that has been fixed is no report of one that is still there.
    taken = [entry for entry in entries if entry.upstream and entry.status is Status.OPEN]
    turns, listed = Counter[tuple[object, ...]](), list[tuple[tuple[int, ...], Entry]]()
    for entry in sorted(entries, key=lambda entry: not regressed_after(entry)):
        standing = priority(entry, newest)
        is_fit = entry.status is Status.OPEN and entry.minimized and not (entry.flaky or entry.upstream)
        if is_fit and standing.is_maintained and standing.fails_on_newest and not similar(entry, taken):
            place = not regressed_after(entry), standing.level, entry.kind is Kind.ALIASING
            if len(listed) >= most and place[:2] > listed[-1][0][:2]:
                break
            turns[turn := (*place, component(entry.key.culprit).name)] += 1
            listed.append(((*place, turns[turn]), entry))
            taken.append(entry)
    return [entry for _, entry in sorted(listed, key=lambda row: row[0])[:most]]


def page(entries: list[Entry], most: int, file_of: Callable[[Entry], str]) -> str:
    best = chosen(entries, most)
    rows = [
        [
            f"[{prose(entry.title or entry.signature)}]({quote(file_of(entry))})",
            component(entry.key.culprit).project,
            regressed_after(entry) or "",
        ]
        for entry in best
    ]
    return (
        "# Bugs worth filing\n\n"
        f"{count(len(best), 'open entry', 'open entries')} that fail on torch {newest_release(entries)} and "
        "have no upstream report on record: regressions, and then by priority.\n"
        "`torchtrip corpus shortlist` makes this page, and `torchtrip show ID` the text of a report.\n\n"
        f"{table(['Bug', 'Project', 'Last passed on'], rows)}\n"
    )
