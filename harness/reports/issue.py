"""An entry as Markdown for the issue form of the project at fault."""

from __future__ import annotations

import dataclasses
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from torchtrip.harness import privacy
from torchtrip.harness.corpus import version_status
from torchtrip.harness.corpus.entry import Entry, Environment, Status
from torchtrip.harness.identity.key import SLIGHTLY
from torchtrip.harness.reports.text import code_block, code_span, one_line, prose
from torchtrip.harness.triage.describing import stable
from torchtrip.harness.triage.explaining import Explanation
from torchtrip.harness.triage.statements import listed
from torchtrip.harness.triage.titles import place
from torchtrip.harness.workers.build import release
from torchtrip.oracles.stages.backends import component
from torchtrip.oracles.types import paths, words
from torchtrip.oracles.types.verdicts import Kind, Verdict

# The most characters that GitHub takes in an issue.
_LIMIT = 65_536
# A side that is this many times nearer to the float64 result is the right one.
_CLOSER = 10
_DIFFERS = "With {}, the code below gives another result than in eager"
_LEADS = {
    Kind.EXCEPTION: "The code below runs in eager, and fails with {}",
    Kind.MISSING_EXCEPTION: "The code below raises in eager, and does not with {}",
    Kind.CRASH: "The code below runs in eager, and crashes the process with {}",
    Kind.HANG: "The code below runs in eager, and hangs with {}",
}
_BESIDE = {Verdict.PASS: "It works with", Verdict.FINDING: "It also fails with"}
# The script shows which call it is.
_STEP = re.compile(r"^call \d+( \(run \d+\))?,? ")
# In characters. Of larger results, the assertion says enough.
_MOST_PRINTED = 1500
_MACHINE = ("torch", "python", "platform", "cpu")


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
    if reason := _why_not_to_file(entry):
        yield f"<!-- {reason} -->"
    yield f"# {prose(entry.title or entry.signature)}"
    yield f"### {form.description}"
    yield _lead(entry)
    if passed := version_status.regressed_after(entry):
        yield f"**This is a regression:** the same script passes on torch {passed}."
    error = entry.mismatch.error if entry.mismatch and entry.kind is not Kind.MISSING_EXCEPTION else None
    log = error and (explanation.traceback or error.text)
    # The script's own words are what a maintainer will see on running it.
    output = "" if log else _output(explanation)
    if not log:
        yield from _results(entry, explanation.exact, is_printed=bool(output))
    if facts := list(_facts(entry, explanation)):
        yield "\n".join(f"- {fact}" for fact in facts)
    if form.reproducer:
        yield f"### {form.reproducer}"
    yield code_block(source, "python")
    if output:
        yield from ("It prints:", code_block(output, "text"))
    if log:
        yield f"### {form.error or 'Error'}"
        yield code_block(stable(log).replace("<case>", "case.py"), "text")
    for when, graph in (("before", explanation.graph_before), ("after", explanation.graph_after)):
        if graph:
            yield f"<details><summary>The graph {when} {prose(_name(entry))}</summary>"
            yield from (code_block(stable(graph).replace("<case>", "case.py"), "text"), "</details>")
    yield f"### {form.versions}"
    yield "\n".join(f"- {line}" for line in _versions(entry, environment or {}))
    known = defaultdict(str, environment or (entry.fails_on[-1] if entry.fails_on else {}))
    for question, answer in form.answers:
        yield from (f"### {question}", one_line(answer.format_map(known)))


def _why_not_to_file(entry: Entry) -> str:
    if entry.upstream:
        return "It may have been reported, as noted below. If so, add to that thread."
    if entry.status is Status.FIXED:
        return "It is fixed in a later release, so there is nothing to file."
    return "It is marked wontfix." if entry.status is Status.WONTFIX else ""


def _output(explanation: Explanation) -> str:
    """Without the frames of the assertion, which say nothing."""
    _, is_asserted, message = (explanation.traceback or "").rpartition("\nAssertionError")
    if not is_asserted:
        return ""
    lines = explanation.printed.splitlines()
    # A converter prints its progress too.
    start = next((at for at, line in enumerate(lines) if line.startswith("eager")), len(lines))
    printed = lines[start:] if sum(map(len, lines[start:])) <= _MOST_PRINTED else []
    message = re.sub(r"\n+", "\n", message.rstrip(": "))
    # `print` shows 1 and "1" alike.
    is_telling = message or len({line.partition(": ")[2] for line in printed}) > 1
    text = "\n".join((*printed, _cut(f"AssertionError{message}", _MOST_PRINTED)))
    return stable(text) if is_telling else ""


def _name(entry: Entry) -> str:
    return component([entry.key.stage]).name


def _lead(entry: Entry) -> str:
    path, mismatch = paths.Path(entry.path), entry.mismatch
    settings = [setting for part in path.parts for setting in part.settings]
    name = prose(_name(entry)) + f" ({', '.join(map(code_span, settings))})" * bool(settings)
    text = f"{_LEADS.get(entry.kind, _DIFFERS).format(name)}."
    if mismatch and mismatch.audit:
        text = f"With {name}, {prose(mismatch.audit.summary)} in the code below."
    if mismatch and mismatch.right_runs:
        text += f" It takes {mismatch.right_runs + 1} calls with the same inputs."
    elif mismatch and mismatch.call:
        text += " The first call is right, and a later one is not."
    if reference := next(filter(None, (component([name]).reference for name in path.names[:-1])), None):
        return f"{text} Here, eager means {reference}."
    return text


def _results(entry: Entry, exact: float | None, is_printed: bool) -> Iterator[str]:
    remark = _in_float64(entry, exact)
    if is_printed and not (remark or entry.kind in (Kind.ALIASING, Kind.METADATA)):
        return
    if not (mismatch := entry.mismatch) or mismatch.audit or mismatch.error:
        yield code_block(_STEP.sub("", entry.detail or entry.signature), "text")
        return
    what, worst = words.place(mismatch.where), mismatch.elements
    if mismatch.actual and (shares := mismatch.actual.shares_memory) is not None:
        does, eager = ("shares", "does not") if shares else ("does not share", "does")
        other = code_span(words.place(mismatch.other))
        yield f"{code_span(what)} {does} memory with {other}. In eager it {eager}."
        return
    sides = mismatch.expected, mismatch.actual
    shown = [f"{what}:"]
    is_many = worst and worst.total > 1
    # The difference may lie past the elements or the digits that the rows have.
    if not (is_many and entry.expected == entry.actual):
        shown += [f"  eager:     {entry.expected}", f"  converted: {entry.actual}"]
    if is_many:
        shown.append(_STEP.sub("", entry.detail).removeprefix(f"{what}: "))
    if entry.kind is Kind.GRADIENT and any(side and set(side.preview) == {"0"} for side in sides):
        shown.append("A missing gradient is shown as zeros.")
    if worst and worst.absolute and worst.expected == worst.actual:
        shown.append(f"They differ by {worst.absolute:.2g}.")
    yield code_block("\n".join(shown), "text")
    if remark:
        yield remark


def _in_float64(entry: Entry, exact: float | None) -> str:
    if not (worst := entry.mismatch and entry.mismatch.elements) or exact is None:
        return ""
    if _distance(float(worst.actual), exact) * _CLOSER < _distance(float(worst.expected), exact):
        return f"**In float64 that element is {exact:.9g}, so it is eager that is wrong here.**"
    return f"In float64 that element is {exact:.9g}." if SLIGHTLY in entry.key.how else ""


def _distance(value: float, exact: float) -> float:
    if value == exact or (math.isnan(value) and math.isnan(exact)):
        return 0.0
    return math.inf if math.isnan(value - exact) else abs(value - exact)


def _neighbours(entry: Entry, explanation: Explanation) -> Iterator[str]:
    """What the same model does with less of the work, or with another backend."""

    def called(path: str) -> str:
        backend = paths.Path(path).parts[-1].options.get("backend")
        label = explanation.labels.get(path, entry.key.stage)
        return code_span(f'backend="{backend}"') if backend else prose(component([label]).name)

    for verdict, text in _BESIDE.items():
        others = (path for path, result in explanation.ablation if result.verdict is verdict)
        if names := [called(path) for path in others if called(path) != called(entry.path)]:
            yield f"{text} {listed(names)}."


def _facts(entry: Entry, explanation: Explanation) -> Iterator[str]:
    yield from _neighbours(entry, explanation)
    parts, is_silent = entry.key.culprit[1:], not (entry.mismatch and entry.mismatch.error)
    title = entry.title.lower()
    if "lowering" in parts[:-1]:
        yield f"It goes away when {code_span(parts[-1])} falls back to ATen."
    elif not all(part.lower().removeprefix("aten.").partition(".")[0] in title for part in parts):
        yield f"The fault is in {prose(place(entry.key.culprit))}."
    # A pattern is wrong as a whole, and a block is no operation.
    first = explanation.first_divergence
    if first and is_silent and "pattern" not in parts and "\n" not in first:
        yield f"The first operation that goes wrong is {code_span(first)}."
    if entry.flaky:
        yield f"It is flaky: it failed in {entry.reproduction_rate:.0%} of fresh processes."
    if entry.needs_cpu:
        yield f"It depends on the instruction set, and was seen with {code_span(entry.needs_cpu)}."
    if entry.saved_with:
        yield f"The file is saved by torch {code_span(entry.saved_with)}."
    if entry.upstream:
        yield f"This may have been reported as {code_span(entry.upstream)}."


def _versions(entry: Entry, environment: Environment) -> Iterator[str]:
    """The newest first. The machine's packages that the path does not use are left out."""

    def text(record: Environment, names: Iterable[str]) -> str:
        own = (name for name in names if name not in version_status.FAILURE_FIELDS)
        return code_span(", ".join(f"{name} {record[name]}" for name in own))

    for label, records in (("Fails on", entry.fails_on), ("Passes on", entry.passes_on)):
        for record in sorted(records, key=release, reverse=True):
            yield f"{label} {text(record, record)}" + ", in another way" * ("symptom" in record)
    used = {*_MACHINE, *(name for record in entry.fails_on for name in record)}
    if environment:
        yield f"The output above is from {text(environment, filter(used.__contains__, environment))}"
