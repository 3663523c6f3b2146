"""What a run means for an entry: known, fixed or regressed. That is judged for each release of torch."""

from __future__ import annotations

import dataclasses

from packaging.version import InvalidVersion, Version

from torchtrip.harness.corpus.entry import Entry, Environment, Status
from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.workers.interpreters import release

# In a record whose symptom is in the words of an older signature scheme.
SCHEME_FIELD = "symptom_scheme"

# The packages whose version can change a path's result, by the stage that uses them.
_PACKAGES = {
    "xla": ("torch_xla",),
    "onnx": ("onnxscript", "onnxruntime"),
    "onnx-legacy": ("onnxruntime",),
    "executorch": ("executorch",),
    "xnnpack": ("executorch",),
}


def record_of(environment: Environment, path: str) -> Environment:
    """Only what matters to the path, so that another machine writes the same record."""
    packages = [package for stage in path.split("+") for package in _PACKAGES.get(stage, ())]
    return {"torch": str(release(environment)), **{p: environment[p] for p in packages if p in environment}}


def recorded_as_failing(entry: Entry, environment: Environment) -> bool:
    return entry.status is not Status.FIXED and any(
        release(r) == release(environment) for r in entry.fails_on
    )


def fails_with_these(entry: Entry, environment: Environment) -> bool:
    return age(record_of(environment, entry.path)) in map(age, entry.fails_on)


def versions(record: Environment) -> Environment:
    """A record without what it says of the failure."""
    return {name: value for name, value in record.items() if name not in ("symptom", SCHEME_FIELD)}


def age(record: Environment) -> tuple[Version, ...]:
    """Orders records by torch, and then by the versions of the path's packages."""
    packages = sorted(versions(record).keys() - {"torch"})
    return release(record), *(_version(record[name]) for name in packages)


def _version(text: object) -> Version:
    try:
        return Version(Version(str(text)).public)
    except InvalidVersion:
        return Version("0")


def expects_pass(entry: Entry, environment: Environment) -> bool:
    """Whether a failure here is a regression: the last word on these versions, or older ones, is a pass."""
    if entry.status is Status.WONTFIX:
        return False
    if entry.status is Status.FIXED and not entry.passes_on:
        return True
    here = age(record_of(environment, entry.path))
    passed, failed = (
        [a for a in map(age, records) if a <= here] for records in (entry.passes_on, entry.fails_on)
    )
    return bool(passed) and (not failed or max(passed) >= max(failed))


def with_status(entry: Entry, status: Status) -> Entry:
    """To reopen an entry is to say that its fix did not hold, so the passes since its last failure go."""
    last = max(map(age, entry.fails_on), default=())
    kept = tuple(record for record in entry.passes_on if status is not Status.OPEN or age(record) < last)
    return dataclasses.replace(entry, status=status, passes_on=kept)


def with_failure(entry: Entry, environment: Environment, symptom: Symptom) -> Entry:
    record = record_of(environment, entry.path)
    if symptom != entry.symptom:
        record["symptom"] = symptom.signature()
    return _settled(entry, _put(entry.fails_on, record), _drop(entry.passes_on, record))


def with_pass(entry: Entry, environment: Environment) -> Entry:
    record = record_of(environment, entry.path)
    return _settled(entry, _drop(entry.fails_on, record), _put(entry.passes_on, record))


def _settled(entry: Entry, fails_on: tuple[Environment, ...], passes_on: tuple[Environment, ...]) -> Entry:
    """The status follows the newest torch on record, unless a person has said `wontfix`."""
    newest = max((*fails_on, *passes_on), key=age)
    status = Status.FIXED if newest in passes_on else Status.OPEN
    return dataclasses.replace(
        entry,
        fails_on=fails_on,
        passes_on=passes_on,
        status=entry.status if entry.status is Status.WONTFIX else status,
    )


def _drop(records: tuple[Environment, ...], record: Environment) -> tuple[Environment, ...]:
    return tuple(other for other in records if age(other) != age(record))


def _put(records: tuple[Environment, ...], record: Environment) -> tuple[Environment, ...]:
    return tuple(sorted((*_drop(records, record), record), key=age))
