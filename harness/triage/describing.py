"""Makes the entry for a failure, in text that is the same on every machine."""

from __future__ import annotations

import dataclasses
import re

from torchtrip.harness import reducer
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.identity.key import digest
from torchtrip.harness.identity.signature import operators_named
from torchtrip.harness.triage import titles
from torchtrip.harness.triage.identifying import Identity
from torchtrip.harness.triage.minimizing import Failure
from torchtrip.harness.triage.omissions import omission
from torchtrip.harness.workers.runner import Runner
from torchtrip.oracles.types.mismatch import Mismatch
from torchtrip.oracles.types.verdicts import Rank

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
    # The library of a C++ frame, in a headline that was cut before its site-packages.
    (re.compile(r"(?<=0x\.\.\.) in /[^\s)]*"), ""),
)
_TEXT_LENGTH = 1200


def stable(text: str) -> str:
    for pattern, replacement in _UNSTABLE:
        text = pattern.sub(replacement, text)
    return text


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


def describe(failure: Failure, identity: Identity, runner: Runner) -> Entry:
    result, mismatch, key = failure.result, stable_mismatch(failure.mismatch), identity.key
    named = (*reducer.operators_of(identity.cause), *operators_named(mismatch.message), mismatch.operator)
    source, left_out = failure.case.source, omission(runner, failure, key)
    title = titles.title(failure.path, key.culprit, mismatch, identity.cause, source, key.how, left_out)
    return Entry(
        id=key.folder_name(),
        path=failure.path,
        kind=mismatch.kind,
        signature=key.signature(mismatch.kind),
        key=key,
        aten_key=identity.aten_key,
        culprit=key.culprit,
        rank=result.rank or Rank.EXCEPTION,
        title=title,
        detail=short(result.detail),
        expected=short(result.expected),
        actual=short(result.actual),
        mismatch=mismatch,
        fails_on=(runner.interpreter.installation.versions(failure.path),),
        minimized=not key.unreduced,
        causes=(identity.cause,) if identity.cause else (),
        operators=tuple(sorted(set(filter(None, named)))),
        saved_with=key.saved_with,
        generated={"title": digest(title)},
    )


def with_source(entry: Entry, source: str) -> Entry:
    """Notes that torchtrip wrote this case, so that a person's edit can be told from it later."""
    return dataclasses.replace(entry, generated={**entry.generated, "case": digest(source)})
