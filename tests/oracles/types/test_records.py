import json
import math
from collections import Counter
from dataclasses import dataclass, field

import pytest

from torchtrip.oracles.types import records
from torchtrip.oracles.types.tensor_value import TensorValue
from torchtrip.oracles.types.verdicts import Kind


@dataclass(frozen=True)
class Inner:
    kind: Kind
    where: tuple[str | int, ...] = ()


@dataclass(frozen=True)
class Outer:
    parts: list[Inner]
    span: tuple[int, int] = (0, 1)
    rate: float | None = None
    counts: Counter[str] = field(default_factory=Counter)
    extra: dict = field(default_factory=dict)


def through_json(record):
    return records.load(type(record), json.loads(json.dumps(records.dump(record), allow_nan=False)))


def test_a_record_comes_back_with_its_types():
    record = Outer([Inner(Kind.VALUE, ("output", 0))], (2, 3), 0.5, Counter(a=2))
    assert repr(through_json(record)) == repr(record)


def test_numbers_that_json_lacks_come_back():
    values = through_json(TensorValue("float64", (4,), (-math.nan, math.nan, -0.0, 1 - 2j))).values
    assert repr(values) == "(nan, nan, -0.0, (1-2j))"
    assert [math.copysign(1, value) for value in values[:2]] == [-1, 1]


def test_unknown_fields_are_kept_at_any_depth():
    given = {"parts": [{"kind": "value", "note": [1]}], "owner": "me", "extra": 3}
    written = records.dump(records.load(Outer, given))
    assert (written["parts"][0]["note"], written["owner"], written["extra"]) == ([1], "me", 3)


@pytest.mark.parametrize(
    ("fields", "where"),
    [
        ([], ()),
        ({}, ()),
        ({"parts": "abc"}, ("parts",)),
        ({"parts": [{"kind": "valve"}]}, ("parts", 0, "kind")),
        ({"parts": [{"kind": "value", "where": [1.5]}]}, ("parts", 0, "where", 0)),
        ({"parts": [], "span": [1]}, ("span",)),
        ({"parts": [], "span": [True, 1]}, ("span", 0)),
        ({"parts": [], "rate": "high"}, ("rate",)),
        ({"parts": [], "counts": {"a": None}}, ("counts", "a")),
    ],
)
def test_a_field_of_the_wrong_type_is_named(fields, where):
    with pytest.raises(records.Invalid) as raised:
        records.load(Outer, fields)
    assert raised.value.where == where
