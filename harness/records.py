"""Turns dataclasses into JSON's types and back, and keeps the fields that this release does not know."""

from __future__ import annotations

import dataclasses
import enum
from collections import Counter
from typing import Any, TypeVar, get_origin

import msgspec

Json = dict[str, Any]

Invalid = msgspec.ValidationError


@dataclasses.dataclass(frozen=True)
class _Nested:
    """The unknown fields inside a known one, by name or by position."""

    parts: dict[Any, Any]


T = TypeVar("T")


def load(kind: type[T], fields: Any) -> T:
    """Raises Invalid. A record with a field `extra` gets there all that its class does not declare."""
    has_extra = "extra" in getattr(kind, "__dataclass_fields__", ()) and isinstance(fields, dict)
    declared = {name: value for name, value in fields.items() if name != "extra"} if has_extra else fields
    record = msgspec.convert(declared, kind, dec_hook=_counter)
    if has_extra:
        vars(record)["extra"].update(_unknown(fields, dump(record)))
    return record


def dump(record: Any) -> Json:
    return dict(_with(_plain(record), getattr(record, "extra", {})))


def _counter(kind: Any, value: Any) -> Counter[str]:
    if (get_origin(kind) or kind) is not Counter:
        raise NotImplementedError
    return Counter(msgspec.convert(value, dict[str, int]))


def _plain(value: Any) -> Any:
    """msgspec alone would leave out the fields that still have their defaults."""
    if dataclasses.is_dataclass(value):
        value = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.name != "extra"}
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.value if isinstance(value, enum.Enum) else value


def _parts(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else dict(enumerate(value)) if isinstance(value, list) else {}


def _unknown(given: Any, known: Any) -> dict[Any, Any]:
    found, declared = {}, _parts(known)
    for name, value in _parts(given).items():
        if name not in declared:
            found[name] = value
        elif inner := _unknown(value, declared[name]):
            found[name] = _Nested(inner)
    return found


def _with(known: Any, unknown: dict[Any, Any]) -> Any:
    for name, value in unknown.items():
        if isinstance(value, _Nested):
            _with(_parts(known).get(name), value.parts)
        elif isinstance(known, dict):
            known.setdefault(name, value)
    return known
