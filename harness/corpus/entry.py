"""One entry's `finding.json`. docs/corpus.md describes the format."""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import Any

from packaging.version import Version

from torchtrip.harness.identity.signature import SCHEME, Cause, Symptom
from torchtrip.oracles.types.verdicts import Kind, Rank

FORMAT = 1

Environment = dict[str, str]


class Status(str, enum.Enum):
    OPEN = "open"
    FIXED = "fixed"
    WONTFIX = "wontfix"

    def __str__(self) -> str:
        return self.value


class Unreadable(ValueError):
    """The text is not an entry that this version can read. The message says why."""


@dataclass(frozen=True)
class Entry:
    # The name of its folder.
    id: str
    path: str
    kind: Kind
    signature: str
    rank: Rank = Rank.EXCEPTION
    title: str = ""
    status: Status = Status.OPEN
    upstream: str | None = None
    # "fuzzer", or "added" for a file that a person gave.
    origin: str = "fuzzer"
    detail: str = ""
    expected: str = ""
    actual: str = ""
    # One that fails in another way than the signature says holds that way under the key "symptom".
    fails_on: tuple[Environment, ...] = ()
    passes_on: tuple[Environment, ...] = ()
    # The share of fresh processes in which it failed.
    reproduction_rate: float = 1.0
    minimized: bool = True
    # Each is a set of operators and features that has been seen to be enough for this failure.
    causes: tuple[Cause, ...] = ()
    operators: tuple[str, ...] = ()
    # The signatures of other failures that turned out to be this bug.
    aliases: tuple[str, ...] = ()
    # The instruction set that it needs, where it passes under the baseline one.
    needs_cpu: str | None = None
    # The torch that saved the file, for a failure between two versions.
    saved_with: str | None = None
    signature_scheme: int = SCHEME
    # Fields that people have added. They are written back as they were.
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def flaky(self) -> bool:
        return self.reproduction_rate < 1

    @property
    def symptom(self) -> Symptom:
        return Symptom.parse(self.signature)

    @property
    def stages(self) -> set[str]:
        """Its own, and those of the entries that were folded into it."""
        return {signature.partition(" | ")[0] for signature in (self.signature, *self.aliases)}

    @property
    def symptoms(self) -> list[Symptom]:
        """Every way in which this bug has been seen to fail, on any torch."""
        others = (Symptom.parse(record["symptom"]) for record in self.fails_on if "symptom" in record)
        return list(dict.fromkeys((self.symptom, *others, *map(Symptom.parse, self.aliases))))

    def to_json(self) -> dict[str, Any]:
        fields = {
            f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.name not in ("id", "extra")
        }
        optional = ("needs_cpu", "saved_with")
        kept = {name: value for name, value in fields.items() if value is not None or name not in optional}
        return {"format": FORMAT, **kept, **self.extra}

    def to_text(self) -> str:
        """One field or record a line, so that a change is a small diff."""
        lines = []
        for name, value in self.to_json().items():
            text = json.dumps(value)
            if name in ("fails_on", "passes_on", "causes", "aliases") and value:
                text = "[\n" + ",\n".join(f"    {json.dumps(item)}" for item in value) + "\n  ]"
            lines.append(f"  {json.dumps(name)}: {text}")
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def from_text(cls, name: str, text: bytes) -> Entry:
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
        known = {key: _read_field(key, value) for key, value in fields.items() if key in _READERS}
        extra = {key: value for key, value in fields.items() if key not in _READERS and key != "format"}
        return cls(name, **known, extra=extra)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _texts(values: Any) -> tuple[str, ...]:
    if not isinstance(values, list):
        raise TypeError
    return tuple(map(_text, values))


def _signature(value: Any) -> str:
    Symptom.parse(_text(value))
    return str(value)


def _environments(records: Any) -> tuple[Environment, ...]:
    for record in records:
        Version(record["torch"])
        if "symptom" in record:
            _signature(record["symptom"])
    return tuple(records)


_READERS: dict[str, Any] = {
    **dict.fromkeys(("path", "title", "origin", "detail", "expected", "actual"), _text),
    **dict.fromkeys(("upstream", "needs_cpu", "saved_with"), lambda value: value and _text(value)),
    **dict.fromkeys(("fails_on", "passes_on"), _environments),
    **{"kind": Kind, "rank": Rank, "status": Status, "signature": _signature, "operators": _texts},
    **{"reproduction_rate": float, "minimized": bool, "signature_scheme": int},
    "aliases": lambda aliases: tuple(map(_signature, _texts(aliases))),
    "causes": lambda causes: tuple(map(_texts, causes)),
}


def _read_field(key: str, value: Any) -> Any:
    try:
        return _READERS[key](value)
    except (TypeError, ValueError, KeyError):
        raise Unreadable(f"finding.json has a bad {key}: {json.dumps(value)[:80]}") from None


def name_for(signature: str, words: str) -> str:
    """A readable folder name that depends only on its arguments, so that shards agree on it."""
    symptom = Symptom.parse(signature)
    slug = "-".join(re.findall(r"[a-z0-9_]+", words.lower())[:4])[:40].strip("-_")
    digest = hashlib.sha256(signature.encode(errors="replace")).hexdigest()[:4]
    return "-".join(filter(None, (re.sub(r"[^\w-]", "-", symptom.stage), symptom.kind, slug, digest)))
