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
        vars(record)["extra"].update(_unknown(fields, record))
    return record


def dump(record: Any) -> Json:
    return dict(_with(_plain(record), getattr(record, "extra", {})))


def _counter(kind: Any, value: Any) -> Counter[str]:
    if (get_origin(kind) or kind) is not Counter:
        raise NotImplementedError
    return Counter(msgspec.convert(value, dict[str, int]))


def _names(record: Any) -> list[str]:
    return [name for name in record.__dataclass_fields__ if name != "extra"]


def _plain(value: Any) -> Any:
    """msgspec alone would leave out the fields that still have their defaults."""
    if dataclasses.is_dataclass(value):
        value = {name: getattr(value, name) for name in _names(value)}
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.value if isinstance(value, enum.Enum) else value


def _parts(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else dict(enumerate(value)) if isinstance(value, list) else {}


def _unknown(given: Any, record: Any) -> dict[Any, Any]:
    is_record = dataclasses.is_dataclass(record)
    names = _names(record) if is_record else None
    found = {}
    for name, value in _parts(given).items():
        if names is not None and name not in names:
            found[name] = value
        elif value and isinstance(value, dict | list):
            inner = _unknown(value, getattr(record, name) if is_record else record[name])
            found |= {name: _Nested(inner)} if inner else {}
    return found


def _with(known: Any, unknown: dict[Any, Any]) -> Any:
    for name, value in unknown.items():
        if isinstance(value, _Nested):
            _with(_parts(known).get(name), value.parts)
        elif isinstance(known, dict):
            known.setdefault(name, value)
    return known
