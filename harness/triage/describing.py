"""Makes the entry for a failure: its signature, its name and its title."""

from __future__ import annotations

import re

from torchtrip.harness import reducer
from torchtrip.harness.corpus.entry import Entry, name_for
from torchtrip.harness.identity.signature import Cause, operators_named
from torchtrip.harness.triage.minimizing import Failure
from torchtrip.harness.workers.installation import release
from torchtrip.harness.workers.runner import Runner
from torchtrip.oracles.types.verdicts import Kind, Rank

_WHAT = {
    Kind.VALUE: "wrong values",
    Kind.DTYPE: "wrong dtype",
    Kind.SHAPE: "wrong shape",
    Kind.STRUCTURE: "wrong output type",
    Kind.MUTATION: "inputs left with wrong values",
    Kind.STATE: "buffers left with wrong values",
    Kind.ALIASING: "wrong aliasing",
    Kind.GRADIENT: "wrong gradient",
    Kind.MISSING_EXCEPTION: "no error where eager raises",
    Kind.HANG: "hang",
}
_TITLE_LENGTH = 140
# Scratch folders, build machines' folders and object addresses would make each run's entry differ.
_UNSTABLE = (
    # A trace notes the whole Python stack, ours included.
    (re.compile(r"(?m)^.*/oracles/[\w/]+\.py\(\d+\): .*\n?"), ""),
    (re.compile(r"(?:/[\w.+~-]+)*/(?:site|dist)-packages/"), ""),
    (re.compile(r"(?:/[\w.+~-]+)*/torchtrip-[0-9a-f]{12}[\w/]*/"), ""),
    (re.compile(r'File "(?:/[\w.+~-]+)+/([\w.]+)"'), r'File "\1"'),
    (re.compile(r"torchtrip_case_\d+"), "case"),
    (re.compile(r"___torch_mangle_\d+\."), ""),
    (re.compile(r"0x[0-9a-f]{6,}"), "0x..."),
)
_TEXT_LENGTH = 1200


def stable(text: str) -> str:
    for pattern, replacement in _UNSTABLE:
        text = pattern.sub(replacement, text)
    return text


def short(text: str) -> str:
    text = stable(text)
    return text if len(text) <= _TEXT_LENGTH else text[:_TEXT_LENGTH] + " ..."


def _in_words(cause: Cause) -> str:
    return ", ".join(need.rpartition(":")[2] for need in sorted(cause, key=lambda need: ":" in need))


def _subject(path: str, cause: Cause) -> str:
    return f"{path}: {_in_words(cause)}: " if cause else f"{path}: "


def has_its_first_title(entry: Entry) -> bool:
    """Whether the title is still the one that `describe` wrote, and not a person's."""
    subject = _subject(entry.path, entry.causes[0] if entry.causes else ())
    what = re.sub(r"^crash \(|\)$|\.\.\.$", "", entry.title.removeprefix(subject))
    return entry.title.startswith(subject) and (what == _WHAT.get(entry.kind) or what in entry.detail)


def describe(failure: Failure, cause: Cause, runner: Runner, *, suffix: str = "") -> Entry:
    """`suffix` tells the signature from that of an entry that looks the same and is not."""
    result, symptom = failure.result, failure.symptom
    operators = sorted(
        {
            *reducer.operators_of(cause),
            *operators_named(failure.mismatch.message),
            failure.mismatch.operator or "",
        }
        - {""}
    )
    saver = runner.saver if runner.crosses_versions(failure.path) else None
    saved_with = str(release(saver.interpreter.environment)) if saver else None
    signature = symptom.signature(cause) + suffix + (f" | saved with {saved_with}" if saved_with else "")
    needs = _in_words(cause)
    what = _WHAT.get(symptom.kind) or stable(failure.mismatch.message)
    what = f"crash ({what})" if symptom.kind is Kind.CRASH else what
    title = _subject(failure.path, cause) + what
    return Entry(
        id=name_for(signature, needs or symptom.message.partition(": ")[2] or symptom.message),
        path=failure.path,
        kind=symptom.kind,
        signature=signature,
        rank=result.rank or Rank.EXCEPTION,
        title=title if len(title) <= _TITLE_LENGTH else title[: _TITLE_LENGTH - 3] + "...",
        detail=short(result.detail),
        expected=short(result.expected),
        actual=short(result.actual),
        fails_on=(runner.interpreter.installation.versions(failure.path),),
        causes=(cause,) if cause else (),
        operators=tuple(operators),
        saved_with=saved_with,
    )
