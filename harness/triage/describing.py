"""Makes the entry for a failure, in text that is the same on every machine."""

from __future__ import annotations

import dataclasses
import re

from torchtrip.harness import needs, privacy
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.identity.key import digest
from torchtrip.harness.identity.signature import Symptom, operators_named
from torchtrip.harness.triage import titles
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.identifying import Identity
from torchtrip.harness.workers.build import Build
from torchtrip.oracles.types.mismatch import Mismatch
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Rank, Verdict

# Scratch folders and object addresses would make each run's entry differ.
_UNSTABLE = (
    # A trace notes the whole Python stack, ours included.
    (re.compile(r"(?m)^.*/oracles/[\w/]+\.py\(\d+\): .*\n?"), ""),
    (re.compile(r"torchtrip_case_\d+"), "case"),
    (re.compile(r"___torch_mangle_\d+\."), ""),
    (re.compile(r"0x[0-9a-f]{6,}"), "0x..."),
    # The library of a C++ frame, in a headline that was cut before its site-packages.
    (re.compile(r"(?<=0x\.\.\.) in /(?!\S*-packages/)[^\s)]*"), ""),
)
_TEXT_LENGTH = 1200
_CASE_LEFT_OUT = (
    "# Left out: this entry is private, since its case holds or reads its author's data or code.\n"
)


def stable(text: str) -> str:
    for pattern, replacement in _UNSTABLE:
        text = pattern.sub(replacement, text)
    return privacy.without_paths(text)


def short(text: str) -> str:
    text = stable(text)
    return text if len(text) <= _TEXT_LENGTH else text[:_TEXT_LENGTH] + " ..."


def stable_mismatch(mismatch: Mismatch) -> Mismatch:
    error, audit = mismatch.error, mismatch.audit
    return dataclasses.replace(
        mismatch,
        error=error and dataclasses.replace(error, headline=short(error.headline), text=short(error.text)),
        audit=audit and dataclasses.replace(audit, detail=short(audit.detail)),
    )


def describe(failure: Failure, identity: Identity, build: Build) -> Entry:
    result, mismatch, key = failure.result, stable_mismatch(failure.mismatch), identity.key
    named = (*needs.operators(identity.cause), *operators_named(mismatch.message), mismatch.operator)
    entry = Entry(
        id=key.folder_name(),
        path=failure.path,
        kind=mismatch.kind,
        signature=key.signature(mismatch.kind),
        key=key,
        aten_key=identity.aten_key,
        culprit=key.culprit,
        rank=result.rank or Rank.EXCEPTION,
        detail=short(result.detail),
        expected=short(result.expected),
        actual=short(result.actual),
        mismatch=mismatch,
        fails_on=(build.versions(failure.path),),
        minimized=not key.unreduced,
        causes=(identity.cause,) if identity.cause else (),
        operators=tuple(sorted(set(filter(None, named)))),
        saved_with=key.saved_with,
    )
    if not privacy.is_marked(failure.case.source):
        return _titled(entry, failure.case.source)
    entry = _without_values(entry)
    return dataclasses.replace(entry, id=entry.key.folder_name())


def publishable(entry: Entry, source: str) -> tuple[Entry, str]:
    """What reports show of an entry and its case. One from an earlier release is private by its source."""
    if entry.private:
        return entry, _CASE_LEFT_OUT
    if entry.origin == "added" and privacy.is_private(source):
        return _without_values(entry), _CASE_LEFT_OUT
    return entry, source


def _without_values(entry: Entry) -> Entry:
    """Its key then equals no public entry's, so that neither `add` nor `merge` puts its case in one."""
    found = Result(entry.path, Verdict.FINDING, rank=entry.rank, mismatch=entry.mismatch)
    result = privacy.without_values(found)
    message = Symptom.of(result).message if result.mismatch else ""
    sides = (entry.mismatch.expected, entry.mismatch.actual) if entry.mismatch else ()
    own_classes = [side.type for side in sides if side and privacy.public_type(side.type) != side.type]
    how = (part for part in entry.key.how if not any(name in part for name in own_classes))
    key = dataclasses.replace(entry.key, message=message, how=(*how, "private"))
    hidden = dataclasses.replace(
        entry,
        private=True,
        key=key,
        aten_key=None,
        signature=key.signature(entry.kind),
        detail=result.detail,
        expected=result.expected,
        actual=result.actual,
        mismatch=result.mismatch,
    )
    return hidden if entry.has_written_title else _titled(hidden, source="")


def _titled(entry: Entry, source: str) -> Entry:
    title = titles.title(entry, source)
    return dataclasses.replace(entry, title=title, generated={**entry.generated, "title": digest(title)})


def with_source(entry: Entry, source: str) -> Entry:
    """Notes that torchtrip wrote this case, so that a person's edit can be told from it later."""
    return dataclasses.replace(entry, generated={**entry.generated, "case": digest(source)})
