"""One entry's `finding.json`. docs/corpus.md describes the format."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from packaging.version import InvalidVersion, Version

from torchtrip.harness.identity.key import Key, digest
from torchtrip.harness.identity.same_cause import Evidence
from torchtrip.harness.identity.signature import SCHEME, Cause, Symptom
from torchtrip.oracles.types import records
from torchtrip.oracles.types.mismatch import Mismatch
from torchtrip.oracles.types.records import Json
from torchtrip.oracles.types.verdicts import Kind, Rank, Word

FORMAT = 2

# Versions by package, and whatever a person has added.
Environment = dict[str, Any]

# These come from the folder, not from the file.
_NOT_STORED = ("id", "folded_keys")
_LEFT_OUT_IF_EMPTY = (
    *("aten_key", "since", "needs_cpu", "saved_with", "symptoms"),
    *("times_marked", "former_upstream", "private", "suspects", "same_cause_as"),
)


class Status(Word):
    OPEN = "open"
    FIXED = "fixed"
    WONTFIX = "wontfix"


class Unreadable(ValueError):
    """The text is not an entry that this version can read. The message says why."""


@dataclass(frozen=True)
class Entry:
    # The name of its folder.
    id: str
    path: str
    kind: Kind
    # The key in words, for people.
    signature: str
    key: Key
    # The key of the same failure with the case rewritten as ATen calls.
    aten_key: Key | None = None
    # The release on which it was found though an entry of the same key passed there.
    since: str | None = None
    culprit: tuple[str, ...] = ()
    # Places in the compiler that its case runs and passing ones seldom do. They are only hints.
    suspects: tuple[str, ...] = ()
    # The id of the entry whose cause it is another way into.
    same_cause_as: str | None = None
    rank: Rank = Rank.EXCEPTION
    title: str = ""
    status: Status = Status.OPEN
    # How often `corpus mark` has set the status. Of two copies, the one marked more often is the later.
    times_marked: int = 0
    upstream: str | None = None
    # Links that it had before. Merging an older copy does not bring them back.
    former_upstream: tuple[str, ...] = ()
    # "fuzzer", or "added" for a file that a person gave.
    origin: str = "fuzzer"
    # Its case holds or reads the user's data or code. Its texts and reports then show neither.
    private: bool = False
    detail: str = ""
    expected: str = ""
    actual: str = ""
    # None for an entry that was written in format 1.
    mismatch: Mismatch | None = None
    # One that fails in another way than the signature says holds that way in words, under "symptom".
    fails_on: tuple[Environment, ...] = ()
    passes_on: tuple[Environment, ...] = ()
    # The other ways in which its case has failed, which replay accepts.
    symptoms: tuple[Symptom, ...] = ()
    # The share of fresh processes in which it failed.
    reproduction_rate: float = 1.0
    minimized: bool = True
    # What its case needs, and then hints at other ways to the same bug. They only group entries for a reader.
    causes: tuple[Cause, ...] = ()
    operators: tuple[str, ...] = ()
    # The signatures of the entries that were folded into it, for people.
    aliases: tuple[str, ...] = ()
    # The instruction set that it needs, where it passes under the baseline one.
    needs_cpu: str | None = None
    # The torch that saved the file, for a failure between two versions.
    saved_with: str | None = None
    signature_scheme: int = SCHEME
    # Digests of the "title" and the "case" as torchtrip wrote them. What differs is a person's.
    generated: dict[str, str] = field(default_factory=dict)
    # The keys of the entries in its `folded/`.
    folded_keys: tuple[Key, ...] = ()
    # Fields that people or later releases have added. They are written back as they were.
    extra: Json = field(default_factory=dict)

    @property
    def flaky(self) -> bool:
        return self.reproduction_rate < 1

    @property
    def symptom(self) -> Symptom:
        return Symptom(self.key.stage, self.kind, self.key.message)

    @property
    def evidence(self) -> Evidence:
        error = self.mismatch and self.mismatch.error
        return Evidence(self.key, self.causes[0] if self.causes else (), error.frame if error else None)

    @property
    def own_keys(self) -> tuple[Key, ...]:
        return (self.key, self.aten_key) if self.aten_key else (self.key,)

    @property
    def keys(self) -> tuple[Key, ...]:
        return tuple(dict.fromkeys((*self.own_keys, *self.folded_keys)))

    @property
    def has_written_title(self) -> bool:
        return bool(self.title) and digest(self.title) != self.generated.get("title")

    def to_json(self) -> Json:
        fields = records.dump(self)
        unwanted = (*_NOT_STORED, *(name for name in _LEFT_OUT_IF_EMPTY if not fields[name]))
        kept = {name: value for name, value in fields.items() if name not in unwanted}
        added = {name: self.extra[name] for name in _NOT_STORED if name in self.extra}
        return {"format": FORMAT, **kept, **added}

    def to_text(self) -> str:
        """One field or record a line, so that a change is a small diff."""
        lines = []
        for name, value in self.to_json().items():
            text = _dumps(value)
            if name in ("fails_on", "passes_on", "symptoms", "causes", "aliases") and value:
                text = "[\n" + ",\n".join(f"    {_dumps(item)}" for item in value) + "\n  ]"
            lines.append(f"  {_dumps(name)}: {text}")
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def from_json(cls, name: str, fields: Json) -> Entry:
        stored = {key: value for key, value in fields.items() if key not in ("format", *_NOT_STORED)}
        try:
            entry = records.load(cls, {**stored, "id": name})
        except records.Invalid as error:
            raise Unreadable(_explain(error, fields)) from None
        entry.extra.update({key: fields[key] for key in _NOT_STORED if key in fields})
        for record in (*entry.fails_on, *entry.passes_on):
            try:
                Version(record["torch"])
            except (InvalidVersion, KeyError, TypeError):
                raise Unreadable(f"finding.json has a record with no release of torch: {record}") from None
        return entry


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _explain(error: records.Invalid, fields: Json) -> str:
    if not error.where:
        return f"finding.json is not an entry: {error}"
    name = str(error.where[0])
    return bad_field(name, fields.get(name))


def bad_field(name: str, value: Any) -> str:
    valid: Any = {"status": Status, "kind": Kind, "rank": Rank}.get(name)
    advice = f". Write one of {', '.join(valid)}." if valid else ""
    return f"finding.json has a bad {name}: {_dumps(value)[:80]}{advice}"


def read_fields(text: bytes) -> Json:
    """The fields of a `finding.json` of any format up to this release's."""
    try:
        fields = json.loads(text)
    except ValueError as error:
        raise Unreadable(f"finding.json is not JSON: {error}") from None
    if not isinstance(fields, dict) or type(fields.get("format")) is not int:
        raise Unreadable("finding.json has no format number")
    if fields["format"] > FORMAT:
        raise Unreadable(
            f"it has format {fields['format']}, and this release reads {FORMAT}. Upgrade torchtrip."
        )
    if missing := [key for key in ("path", "kind", "signature") if key not in fields]:
        raise Unreadable(f"finding.json lacks {', '.join(missing)}")
    return fields
