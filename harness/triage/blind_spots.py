"""What a stage gets wrong whichever operator it meets. All its failures in one such spot are one bug."""

from __future__ import annotations

import math
import re

from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.reducer import operators_of
from torchtrip.harness.triage import kinship
from torchtrip.oracles.types.verdicts import Kind, Rank

_OTHER_FLOATS = {"data:float64", "data:float16", "data:bfloat16"}
_SMALLEST_FLOAT32, _LARGEST_FLOAT32 = 2.0**-149, 2.0**128


def _needs(entry: Entry) -> set[str]:
    """Of the first cause only: the others were learned, and may owe their place to another rule."""
    return kinship.merged(entry.causes[0]) if entry.causes else set()


def _size_in_a_trace(entry: Entry) -> bool:
    """The tracer makes every size a tensor."""
    return entry.symptom.stage == "trace" and "size" in _needs(entry)


def _frozen_scalar(entry: Entry) -> bool:
    """Freezing makes a number of a constant with no dimensions, and numbers promote by other rules."""
    return (entry.symptom.stage, entry.kind) == ("freeze", Kind.DTYPE) and "data:0-d" in _needs(entry)


def _tensor_taken_for_a_number(entry: Entry) -> bool:
    """After a number, the compiler turns a tensor with no dimensions into one too, to fit an overload."""
    return entry.symptom.stage == "script" and {"data:0-d", "py:scalar-left"} <= _needs(entry)


def _complex_gradient(entry: Entry) -> bool:
    """Derivatives that were written for real numbers all lack a conjugate."""
    return entry.kind is Kind.GRADIENT and "data:complex64" in _needs(entry)


def _uncast_gradient(entry: Entry) -> bool:
    """Eager casts each gradient to its tensor's dtype. Without that, each kernel fails in its own words."""
    in_backward = entry.symptom.stage in ("trace", "script") and entry.detail.startswith("backward raised")
    return in_backward and bool(_OTHER_FLOATS & _needs(entry) or "expected scalar type" in entry.detail)


def _unpromoted_bool(entry: Entry) -> bool:
    """XLA has no arithmetic on bools, and names the operation that was handed one."""
    return bool(re.search(r" be .*(?:arithmetic|floating).* got PRED", entry.detail))


def _unpromoted_integer(entry: Entry) -> bool:
    """Each of XLA's functions of real numbers says in its own words that it was handed an integer."""
    return bool(re.search(r" be .*floating.* got [SU]\d+", entry.detail))


def _promoted_by_a_scalar(entry: Entry) -> bool:
    """XLA lets a tensor with no dimensions widen a result, which shows as its dtype or in its next use."""
    shows = entry.kind is Kind.DTYPE or re.search(r"different (element types|precisions)", entry.detail)
    return entry.symptom.stage == "xla" and "data:0-d" in _needs(entry) and bool(shows)


def _false_times_infinity(entry: Entry) -> bool:
    """XLA turns a product with a mask into a choice, and a quotient by a constant into a product."""
    needs = _needs(entry)
    scales_a_mask = bool(needs & {"mul", "div"}) and bool(needs & {"data:bool", "lt", "eq", "ne"})
    gives_zero = re.search(
        r"expected (\w+\[[\d, ]*\] \[)?nan\]?, got (\w+\[[\d, ]*\] \[)?-?0\]?$", entry.detail
    )
    return entry.symptom.stage == "xla" and scales_a_mask and bool(gives_zero)


def _bool_left_a_bool(entry: Entry) -> bool:
    """The executor drops `+ 0` and `* 1`, and with them the promotion that the next operator counts on."""
    operators = set(operators_of(_needs(entry)))
    drops_one = len(operators) > 1 and bool(operators & {"add", "mul"}) and "data:bool" in _needs(entry)
    objects = re.match(r"call \d+ raised .*\bbool(ean)?\b", entry.detail, re.IGNORECASE)
    is_plain_error = bool(objects) and entry.rank is Rank.EXCEPTION
    return entry.symptom.stage in ("trace", "script") and drops_one and is_plain_error


def _complex128(entry: Entry) -> bool:
    """A backend that mishandles so rare a type does it whichever operator gives one."""
    is_wrong = entry.kind is not Kind.EXCEPTION and not _single_precision(entry)
    return is_wrong and entry.expected.startswith("complex128")


def _single_precision(entry: Entry) -> bool:
    """A wide result that is right just as far as float32 goes, as when constants are kept in that."""
    number = r"(?:float64\[[\d, ]*\] \[)?(-?(?:[\d.]+(?:e[-+]\d+)?|inf))\]?"
    worst = re.search(rf"expected {number}, got {number}$", entry.detail)
    if not (worst and entry.expected.startswith(("float64", "complex128"))):
        return False
    expected, actual = map(float, worst.groups())
    if _LARGEST_FLOAT32 < abs(expected) < math.inf:
        return actual == math.copysign(math.inf, expected)
    return math.isclose(expected, actual, rel_tol=1e-6, abs_tol=_SMALLEST_FLOAT32)


_SPOTS = (
    _size_in_a_trace,
    _frozen_scalar,
    _tensor_taken_for_a_number,
    _complex_gradient,
    _uncast_gradient,
    _unpromoted_bool,
    _unpromoted_integer,
    _promoted_by_a_scalar,
    _false_times_infinity,
    _bool_left_a_bool,
    _complex128,
    _single_precision,
)


def share_one(entry: Entry, other: Entry) -> bool:
    return any(holds(entry) and holds(other) for holds in _SPOTS)
