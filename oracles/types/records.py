"""Turns dataclasses into JSON's types and back, for files and for messages to workers.

A worker has only the standard library and torch, so no library can do this job on both sides.
A record with a field `extra` keeps there the fields that its class does not declare, at any depth.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import math
import types
import typing
from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

_SCALARS = (str, int, bool, types.NoneType)


class Invalid(ValueError):
    def __init__(self, reason: str, where: tuple[str | int, ...]) -> None:
        super().__init__(f"{'.'.join(map(str, where))}: {reason}" if where else reason)
        self.where = where


@dataclasses.dataclass(frozen=True)
class _Nested:
    """The unknown fields inside a known one, by name or by position."""

    parts: dict[Any, Any]


def dump(record: Any) -> Json:
    return dict(_with_unknown(_plain(record), getattr(record, "extra", {})))


def load(kind: type[T], fields: Any) -> T:
    """Raises Invalid where `fields` do not fit the annotations of `kind`."""
    record: T = _typed(kind, fields, ())
    if hasattr(record, "extra"):
        record.extra.update(_unknown(fields, record))
    return record


@functools.cache
def _annotations(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.name != "extra"}


@functools.cache
def _origin_and_arguments(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return typing.get_origin(kind), typing.get_args(kind)


def _declared(record: Any) -> dict[str, Any] | None:
    return _annotations(record.__class__) if hasattr(record, "__dataclass_fields__") else None


def _plain(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if (names := _declared(value)) is not None:
        return {name: _plain(getattr(value, name)) for name in names}
    # JSON has neither of these. Some backends sort a NaN by its sign, which `repr` drops.
    if isinstance(value, float) and math.isnan(value):
        return "-nan" if math.copysign(1, value) < 0 else "nan"
    if isinstance(value, complex):
        return repr(value)
    return value.value if isinstance(value, enum.Enum) else value


def _typed(kind: Any, value: Any, where: tuple[str | int, ...]) -> Any:
    if kind is Any or type(value) is kind:
        return value
    origin, arguments = _origin_and_arguments(kind)
    if origin in (types.UnionType, typing.Union):
        return value if type(value) in arguments else _first_fit(arguments, value, where)
    if origin is Literal and value in arguments:
        return value
    if origin in (list, tuple) and isinstance(value, list | tuple):
        kinds = arguments[:1] * len(value) if origin is list or arguments[-1] is ... else arguments
        if len(kinds) == len(value):
            return origin(_typed(kinds[n], item, (*where, n)) for n, item in enumerate(value))
    if origin in (dict, Mapping, Counter) and isinstance(value, dict):
        inner = int if origin is Counter else arguments[1]
        items = {name: _typed(inner, item, (*where, name)) for name, item in value.items()}
        return Counter(items) if origin is Counter else items
    try:
        if hasattr(kind, "__dataclass_fields__") and isinstance(value, dict):
            given = ((name, hint) for name, hint in _annotations(kind).items() if name in value)
            fields = {name: _typed(hint, value[name], (*where, name)) for name, hint in given}
            return kind(**fields)
        if _converts(kind, value):
            return kind(value)
    except Invalid:
        raise
    except (TypeError, ValueError) as error:
        raise Invalid(str(error).replace(".__init__()", ""), where) from None
    raise Invalid(f"expected {getattr(kind, '__name__', kind)}, got {value!r:.60}", where)


def _converts(kind: Any, value: Any) -> bool:
    if kind is float:
        return type(value) is int or value in ("nan", "-nan")
    return isinstance(value, str) and type(kind) in (type, enum.EnumMeta) and issubclass(kind, str | complex)


def _first_fit(kinds: tuple[Any, ...], value: Any, where: tuple[str | int, ...]) -> Any:
    errors = []
    for kind in kinds:
        try:
            return _typed(kind, value, where)
        except Invalid as error:
            errors.append(error)
    raise errors[0]


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, list):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def _unknown(given: Any, record: Any) -> dict[Any, Any]:
    names, found = _declared(record), {}
    for name, value in _parts(given).items():
        if names is not None and name not in names:
            found[name] = value
        elif value and isinstance(value, dict | list):
            inner = _unknown(value, record[name] if names is None else getattr(record, name))
            if inner:
                found[name] = _Nested(inner)
    return found


def _with_unknown(known: Any, unknown: dict[Any, Any]) -> Any:
    for name, value in unknown.items():
        if isinstance(value, _Nested):
            _with_unknown(_parts(known).get(name), value.parts)
        elif isinstance(known, dict):
            known.setdefault(name, value)
    return known
