"""An entry as Markdown for the issue form of the project at fault."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

from torchtrip.harness import privacy
from torchtrip.harness.corpus import version_status
from torchtrip.harness.corpus.entry import Entry, Environment
from torchtrip.harness.reports.text import code_block, code_span, one_line, prose, table
from torchtrip.harness.triage.describing import stable
from torchtrip.harness.triage.explaining import Explanation
from torchtrip.oracles.stages.backends import component
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Verdict

# The most characters that GitHub takes in an issue.
_LIMIT = 65_536
# A side that is this many times nearer to the float64 result is the right one.
_CLOSER = 10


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
        paragraphs = _paragraphs(entry, _cut(source, for_source), shorter, environment)
        return privacy.without_paths("\n\n".join(paragraphs)) + "\n"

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
    part = component(entry.key.culprit)
    form = part.form
    if part.project:
        advice = f"For https://github.com/{part.project}/issues. Search there first. {form.advice}"
        yield f"<!-- {advice.strip()} -->"
    yield f"# {prose(entry.title or entry.signature)}"
    yield f"### {form.description}"
    path = paths.Path(entry.path)
    *earlier, stage = (code_span(str(part)) for part in path.parts)
    healthy = f" It agrees with eager after {' and '.join(earlier)}." if earlier else ""
    if reference := next(filter(None, (component([name]).reference for name in path.names[:-1])), None):
        yield f"After {stage}, the model below differs from {reference}, which is called eager here."
    else:
        yield f"The model below differs from eager after {stage}.{healthy}"
    if passed := version_status.regressed_after(entry):
        yield f"**This is a regression:** the same script passes on torch {passed}."
    yield from _results(entry, explanation.exact)
    if facts := list(_facts(entry, explanation)):
        yield "\n".join(f"- {fact}" for fact in facts)
    if explanation.ablation:
        rows = [(code_span(path), _outcome(result)) for path, result in explanation.ablation]
        yield table(("Ablation", "Against eager"), rows)
    if form.reproducer:
        yield f"### {form.reproducer}"
    yield "The script exits 1 while the bug is there."
    yield code_block(source, "python")
    for when, graph in (("before", explanation.graph_before), ("after", explanation.graph_after)):
        if graph:
            yield f"<details><summary>Graph {when} the stage</summary>"
            yield from (code_block(stable(graph), "text"), "</details>")
    if entry.mismatch and entry.mismatch.error and (log := entry.mismatch.error.text):
        if form.error:
            yield f"### {form.error}"
        yield code_block(log, "text")
    yield f"### {form.versions}"
    versions = [
        ("Fails on", entry.fails_on),
        ("Passes on", entry.passes_on),
        ("Run here with", [environment or {}]),
    ]
    yield "\n".join(
        f"- {label} {_versions(record)}" for label, records in versions for record in records if record
    )
    known = defaultdict(str, environment or (entry.fails_on[-1] if entry.fails_on else {}))
    for question, answer in form.answers:
        yield from (f"### {question}", one_line(answer.format_map(known)))


def _results(entry: Entry, exact: float | None) -> Iterator[str]:
    yield code_block(entry.detail or entry.signature, "text")
    mismatch = entry.mismatch
    # The error has a place of its own.
    has_raised = (
        mismatch and mismatch.error and mismatch.error.text and entry.kind is not Kind.MISSING_EXCEPTION
    )
    for label, value in (
        ("Expected (eager)", entry.expected),
        ("Actual", "" if has_raised else entry.actual),
    ):
        if value:
            yield f"{label}:\n\n{code_block(value, 'text')}"
    if exact is not None and mismatch and (worst := mismatch.elements):
        values = (worst.expected, worst.actual, f"{exact:.9g}")
        yield table(
            ("The worst element in eager", "Converted", "Eager in float64"), [list(map(code_span, values))]
        )
        if _distance(float(worst.actual), exact) * _CLOSER < _distance(float(worst.expected), exact):
            yield "**By the float64 result, it is eager that is wrong here, and not the converted model.**"


def _distance(value: float, exact: float) -> float:
    if value == exact or (math.isnan(value) and math.isnan(exact)):
        return 0.0
    return math.inf if math.isnan(value - exact) else abs(value - exact)


def _outcome(result: Result) -> str:
    reason = result.kind or result.rule
    word = {Verdict.PASS: "agrees", Verdict.FINDING: "**fails**"}.get(result.verdict, str(result.verdict))
    return f"{word} ({reason})" if reason else word


def _facts(entry: Entry, explanation: Explanation) -> Iterator[str]:
    if parts := entry.key.culprit[1:]:
        yield f"Switching parts of the stage off points to {', '.join(map(code_span, parts))}."
    if entry.suspects:
        yield f"It runs {', '.join(map(code_span, entry.suspects))}, as few passing programs do."
    if explanation.first_divergence:
        yield f"The first operation that diverges is {code_span(explanation.first_divergence)}."
    if entry.flaky:
        yield f"It is flaky: it failed in {entry.reproduction_rate:.0%} of fresh processes."
    if entry.needs_cpu:
        yield f"It depends on the instruction set, and was seen with {code_span(entry.needs_cpu)}."
    if entry.saved_with:
        yield f"The file is saved by torch {code_span(entry.saved_with)}."
    if entry.upstream:
        yield f"Related report: {code_span(entry.upstream)}"


def _versions(record: Environment) -> str:
    names = (name for name in record if name not in version_status.FAILURE_FIELDS)
    text = code_span(", ".join(f"{name} {record[name]}" for name in names))
    return f"{text}, as {code_span(record['symptom'])}" if "symptom" in record else text
