"""What a run means for an entry: known, fixed or regressed. That is judged for each release of torch."""

from __future__ import annotations

import dataclasses

from packaging.version import InvalidVersion, Version

from torchtrip.harness.corpus.entry import Entry, Environment, Status
from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.workers.installation import Installation, release

# In a record whose symptom is in the words of an older signature scheme.
SCHEME_FIELD = "symptom_scheme"


def recorded_as_failing(entry: Entry, installation: Installation) -> bool:
    return entry.status is not Status.FIXED and any(
        release(r) == release(installation.environment) for r in entry.fails_on
    )


def fails_with_these(entry: Entry, installation: Installation) -> bool:
    return age(installation.versions(entry.path)) in map(age, entry.fails_on)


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


def expects_pass(entry: Entry, installation: Installation) -> bool:
    """Whether a failure here is a regression: the last word on these versions, or older ones, is a pass."""
    if entry.status is Status.WONTFIX:
        return False
    if entry.status is Status.FIXED and not entry.passes_on:
        return True
    here = age(installation.versions(entry.path))
    passed, failed = (
        [a for a in map(age, records) if a <= here] for records in (entry.passes_on, entry.fails_on)
    )
    return bool(passed) and (not failed or max(passed) >= max(failed))


def with_status(entry: Entry, status: Status) -> Entry:
    """To reopen an entry is to say that its fix did not hold, so the passes since its last failure go."""
    last = max(map(age, entry.fails_on), default=())
    kept = tuple(record for record in entry.passes_on if status is not Status.OPEN or age(record) < last)
    return dataclasses.replace(entry, status=status, passes_on=kept)


def with_failure(entry: Entry, installation: Installation, symptom: Symptom) -> Entry:
    record = installation.versions(entry.path)
    if symptom != entry.symptom:
        record["symptom"] = symptom.signature()
        entry = dataclasses.replace(entry, symptoms=tuple(dict.fromkeys((*entry.symptoms, symptom))))
    return _settled(entry, _put(entry.fails_on, record), _drop(entry.passes_on, record))


def with_pass(entry: Entry, installation: Installation) -> Entry:
    record = installation.versions(entry.path)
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
