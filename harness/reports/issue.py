"""An entry as Markdown for PyTorch's issue form."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator

from torchtrip.harness.corpus import version_status
from torchtrip.harness.corpus.entry import Entry, Environment
from torchtrip.harness.reports.text import code_block, code_span
from torchtrip.harness.triage.explaining import Explanation

# The most characters that GitHub takes in an issue.
_LIMIT = 65_536


def issue_text(
    entry: Entry,
    source: str,
    explanation: Explanation | None = None,
    environment: Environment | None = None,
) -> str:
    explanation = explanation or Explanation()

    def text(for_graphs: int, for_source: int) -> str:
        before, after = (
            graph and _cut(graph, for_graphs) for graph in (explanation.graph_before, explanation.graph_after)
        )
        shorter = dataclasses.replace(explanation, graph_before=before, graph_after=after)
        return "\n\n".join(_paragraphs(entry, _cut(source, for_source), shorter, environment)) + "\n"

    # The graphs give way first, since the reproducer is of use only whole.
    rooms = [_LIMIT >> halvings for halvings in range(8)]
    limits = (*((room, _LIMIT) for room in rooms), *((rooms[-1], room) for room in rooms))
    return next(
        (t for t in itertools.starmap(text, limits) if len(t) <= _LIMIT), _cut(text(0, 0), _LIMIT - 100)
    )


def _cut(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return f"{text[:length]}\n# ... {len(text) - length:,} more characters do not fit in an issue."


def _paragraphs(
    entry: Entry, source: str, explanation: Explanation, environment: Environment | None
) -> Iterator[str]:
    yield f"# {code_span(entry.title or entry.signature)}"
    yield "### 🐛 Describe the bug"
    *earlier, stage = map(code_span, entry.path.split("+"))
    healthy = f" It agrees with eager after {' and '.join(earlier)}." if earlier else ""
    yield f"The model below differs from eager after {stage}.{healthy}"
    yield "The script exits 1 while the bug is there."
    yield code_block(source, "python")
    yield code_block(entry.detail or entry.signature, "text")
    for label, value in (("Expected (eager)", entry.expected), ("Actual", entry.actual)):
        if value:
            yield f"{label}:\n\n{code_block(value, 'text')}"
    if facts := list(_facts(entry, explanation)):
        yield "\n".join(f"- {fact}" for fact in facts)
    for when, graph in (("before", explanation.graph_before), ("after", explanation.graph_after)):
        if graph:
            yield f"<details><summary>Graph {when} the stage</summary>"
            yield from (code_block(graph, "text"), "</details>")
    yield "### Versions"
    versions = [
        ("Fails on", entry.fails_on),
        ("Passes on", entry.passes_on),
        ("Run here with", [environment or {}]),
    ]
    yield "\n".join(
        f"- {label} {_versions(record)}" for label, records in versions for record in records if record
    )


def _facts(entry: Entry, explanation: Explanation) -> Iterator[str]:
    if explanation.first_divergence:
        yield f"The first operation that diverges is {code_span(explanation.first_divergence)}."
    if explanation.responsible_pass:
        yield f"With the passes run singly, it first shows after {code_span(explanation.responsible_pass)}."
    if entry.aliases:
        yield f"Filed with it: {', '.join(map(code_span, entry.aliases))}."
    if entry.flaky:
        yield f"It is flaky: it failed in {entry.reproduction_rate:.0%} of fresh processes."
    if entry.needs_cpu:
        yield f"It depends on the instruction set, and was seen with {code_span(entry.needs_cpu)}."
    if entry.saved_with:
        yield f"The file is saved by torch {code_span(entry.saved_with)}."
    if entry.upstream:
        yield f"Related report: {code_span(entry.upstream)}"


def _versions(record: Environment) -> str:
    text = code_span(", ".join(f"{name} {value}" for name, value in version_status.versions(record).items()))
    return f"{text}, as {code_span(record['symptom'])}" if "symptom" in record else text
