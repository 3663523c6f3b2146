"""What a run means for an entry: known, fixed or regressed. That is judged for each release of torch."""

from __future__ import annotations

import dataclasses
import functools

from packaging.version import InvalidVersion, Version

from torchtrip.harness.corpus.entry import Entry, Environment, Status
from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.workers.build import Build, release

# In a record whose symptom is in the words of an older signature scheme.
SCHEME_FIELD = "symptom_scheme"
FAILURE_FIELDS = ("symptom", SCHEME_FIELD)


def recorded_as_failing(entry: Entry, build: Build) -> bool:
    return entry.status is not Status.FIXED and any(
        release(r) == release(build.environment) for r in entry.fails_on
    )


def fails_with_these(entry: Entry, build: Build) -> bool:
    return age(build.versions(entry.path)) in map(age, entry.fails_on)


def versions(record: Environment) -> dict[str, Version]:
    """A record without what it says of the failure, and without a person's notes."""
    parsed = {name: _version(str(value)) for name, value in record.items() if name not in FAILURE_FIELDS}
    return {name: version for name, version in parsed.items() if version}


@functools.cache
def _version(text: str) -> Version | None:
    try:
        return Version(Version(text).public)
    except InvalidVersion:
        return None


def _compare(record: Environment, other: Environment) -> int:
    ours, theirs = versions(record), versions(other)
    for name in ("torch", *sorted(ours.keys() & theirs.keys())):
        if ours[name] != theirs[name]:
            return -1 if ours[name] < theirs[name] else 1
    return 0


# Orders records by torch, and then by the packages that both name. A key that a person has added to one
# record therefore counts for nothing, even if it reads as a version.
age = functools.cmp_to_key(_compare)


def _only(names: Environment, records: tuple[Environment, ...]) -> list[Environment]:
    """A person may have added the same key to several records. What is installed says which are packages."""
    return [{name: value for name, value in record.items() if name in names} for record in records]


def expects_pass(entry: Entry, build: Build) -> bool:
    """Whether a failure here is a regression: the last word on these versions, or older ones, is a pass."""
    if entry.status is Status.WONTFIX:
        return False
    here = build.versions(entry.path)
    if _is_only_marked_fixed(entry, here):
        return True
    passed, failed = (
        [a for a in map(age, _only(here, records)) if a <= age(here)]
        for records in (entry.passes_on, entry.fails_on)
    )
    return bool(passed) and (not failed or bool(max(passed) >= max(failed)))


def _is_only_marked_fixed(entry: Entry, here: Environment) -> bool:
    """Whether a person has said so, and no pass since its last failure says from which release on."""
    passed, failed = (_only(here, records) for records in (entry.passes_on, entry.fails_on))
    later = (record for record in passed if all(age(record) >= age(r) for r in failed))
    return entry.status is Status.FIXED and not any(later)


def regressed_after(entry: Entry) -> Version | None:
    """The last release of torch on which it passed, if it fails on a later one."""
    newest = max(map(release, entry.fails_on), default=Version("0"))
    return max((passed for passed in map(release, entry.passes_on) if passed < newest), default=None)


def with_status(entry: Entry, status: Status) -> Entry:
    """To reopen an entry is to say that its fix did not hold, so the passes since its last failure go."""
    older = (record for record in entry.passes_on if any(age(record) < age(r) for r in entry.fails_on))
    kept = tuple(older) if status is Status.OPEN else entry.passes_on
    return dataclasses.replace(entry, status=status, passes_on=kept)


def with_failure(entry: Entry, build: Build, symptom: Symptom) -> Entry:
    record = _record(entry, build)
    if symptom != entry.symptom:
        record["symptom"] = symptom.signature()
        entry = dataclasses.replace(entry, symptoms=tuple(dict.fromkeys((*entry.symptoms, symptom))))
    return _settled(entry, build, _put(entry.fails_on, record), _drop(entry.passes_on, record))


def with_pass(entry: Entry, build: Build) -> Entry:
    record = _record(entry, build)
    passing = _settled(entry, build, _drop(entry.fails_on, record), _put(entry.passes_on, record))
    # A pass on an older release reopens nothing.
    return dataclasses.replace(passing, status=entry.status) if entry.status is Status.FIXED else passing


def _record(entry: Entry, build: Build) -> Environment:
    """The installed versions, with what a person wrote in the record that this one replaces."""
    here = build.versions(entry.path)
    replaced = (record for record in (*entry.fails_on, *entry.passes_on) if age(record) == age(here))
    ours = (*here, *FAILURE_FIELDS)
    return here | {name: value for record in replaced for name, value in record.items() if name not in ours}


def _settled(
    entry: Entry,
    build: Build,
    fails_on: tuple[Environment, ...],
    passes_on: tuple[Environment, ...],
) -> Entry:
    """The status follows the newest torch on record, unless a person has said `wontfix`."""
    failed, passed = (_only(build.versions(entry.path), records) for records in (fails_on, passes_on))
    status = Status.FIXED if max((*failed, *passed), key=age) in passed else Status.OPEN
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
