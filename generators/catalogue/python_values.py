"""Draws Python values from Hypothesis, and writes their source as JSON, by kind.

They may name the tensors `x` and `y`, the integer `n`, and the classes of mined/python_case.py. Numbers are
small, since any of them may become a power or a size. Elements come from few values, so that they often tie.
"""

from __future__ import annotations

import json
import sys
from typing import Any

_EXAMPLES = 50
_FUNCTIONS = (
    *("lambda v: v % 2", "lambda v: v > 0", "lambda v: v < 2", "lambda v: -v", "lambda v: v // 2", "abs"),
    *("lambda v: v[0]", "len", "lambda v: v * x", "lambda u, v: u - 2 * v", "lambda u, v: (v, u)", "max"),
    *("lambda u, v: u % 2 - v % 2", "lambda *rest, **named: (rest, named)", "lambda: 2", "list"),
)
_TYPES = ("int", "float", "bool", "str", "list", "tuple", "dict", "object", "(int, str)", "(list, tuple)")
# Each is a new tensor, so that writing to it changes no other call.
_TENSORS = (
    *("x * 2", "y + 1", "x - y", "x.sum()", "y.long()", "x.long().sum()", "x > 0", "x.outer(y)[:2]"),
    *("x.outer(y)[1:].t()", "torch.complex(x, y).outer(y)", "x.abs().long()"),
)
_WORDS = ("real", "rank", "tag", "shape", "count", "index", "tag.shape", "utf-8", "<2b", ">h", "b", "{}-{!r}")


def _strategies() -> dict[str, Any]:
    from hypothesis import strategies as st

    def among(*texts: str) -> Any:
        return st.sampled_from(texts)

    def written(form: str, *parts: Any) -> Any:
        return st.builds(form.format, *parts)

    def joined(element: Any, least: int = 3, **options: Any) -> Any:
        lists = st.lists(element, min_size=least, max_size=5, **options)
        # Among equal elements, a wrong one would not show.
        return lists.filter(lambda texts: len(set(texts)) >= least).map(", ".join)

    small, key = st.integers(-2, 4).map(str), among("'a'", "'b'", "'c'", "1", "2")
    tensor = among("x", "y", "x + y", "-x")
    # 1, 1.0 and True are equal, and yet a result shows which of them it holds.
    equal = among("1", "1.0", "True", "0", "0.0", "2", "2.0", "-1")
    pair, item = written("({}, {})", key | small, tensor | small), written("Item({}, {})", small, tensor)
    families = (small, small, equal, key, tensor, pair, item, small | tensor | among("None"))
    elements = st.one_of(*(joined(each) for each in families), joined(written("[{}]", joined(small, 0))))
    entries = joined(written("{}: {}", key, small | tensor), 2, unique_by=lambda entry: entry[:3])
    members = joined(st.integers(-1, 4).map(str), 2, unique=True)
    in_order = (
        st.lists(st.integers(-2, 4), min_size=3, max_size=6).filter(lambda v: len({*v}) > 2).map(sorted)
    )
    end = st.none() | st.integers(-6, 6)
    mapping = written("{{{}}}", entries)
    text = st.text("abAB1 ,\n", min_size=1, max_size=7)
    return {
        "int": st.integers(-6, 6).map(str),
        "float": st.integers(-14, 14).map(lambda v: str(v / 4)) | among("-0.0", "math.inf", "2.675"),
        "constant": among("None", "True", "False"),
        "symbol": among("n", "-n", "n + 1", "n * 3", "n / 2", "n - 2"),
        "str": text.map(repr) | among("''", "'a'", "'b'", "'c'", "'12'"),
        "word": st.sampled_from(_WORDS).map(repr),
        "bytes": text.map(lambda v: repr(v.encode())) | among("b'a'", "b','", "b''"),
        "bytearray": text.map(lambda v: f"bytearray({v.encode()!r})"),
        "slice": st.builds(slice, end, end, st.sampled_from([None, None, 1, 2, -1, -2])).map(repr),
        "range": st.builds(range, st.integers(-4, 6), st.integers(-4, 8), st.sampled_from([1, 2, 3, -1, -2]))
        .filter(lambda steps: len(steps) > 2)
        .map(repr),
        "list": written("[{}]", elements),
        "ordered": in_order.map(repr) | in_order.map(lambda v: repr(v[::-1])),
        "tuple": written("({})", elements),
        "empty": among("[]", "()", "{}", "set()", "range(0)", "collections.deque()", "iter([])", "[2]"),
        "iterator": st.builds(str.format, among(*["(v for v in [{}])"] * 3, "iter([{}])"), elements),
        "dict": mapping,
        "OrderedDict": written("collections.OrderedDict({})", mapping),
        "defaultdict": written("collections.defaultdict({}, {})", among("list", "int", "None"), mapping),
        "Counter": written("collections.Counter([{}])", joined(key, 2)),
        "keys": written("{}.keys()", mapping),
        "items": written("{}.items()", mapping),
        "values": written("{}.values()", mapping),
        "set": written("{{{}}}", members),
        "frozenset": written("frozenset([{}])", members),
        "deque": written("collections.deque([{}]{})", elements, among("", ", maxlen=3", ", maxlen=5")),
        "Size": written("torch.Size([{}])", joined(st.integers(1, 4).map(str), 1)),
        "Point": written("Point({}, {})", small, tensor | small),
        "Item": item,
        "Stack": written("Stack([{}])", elements),
        "Table": written("Table({})", mapping),
        "Row": written("Row([{}])", elements),
        "function": among(*_FUNCTIONS),
        "type": among(*_TYPES),
        "tensor": among(*_TENSORS),
        "tensors": among("[x * 2, y + 1]", "[x - y, y * y]", "(x.abs(), y.cos())"),
        "option": among("torch.float64", "torch.int32", "torch.contiguous_format", "torch.channels_last"),
    }


def _draw(strategy: Any) -> list[str]:
    import hypothesis

    found: set[str] = set()

    @hypothesis.seed(0)
    @hypothesis.settings(
        max_examples=_EXAMPLES,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(text: str) -> None:
        found.add(text)

    collect()
    return sorted(found)


if __name__ == "__main__":
    with open(sys.argv[1], "w", encoding="utf-8") as file:
        json.dump({kind: _draw(strategy) for kind, strategy in _strategies().items()}, file)
