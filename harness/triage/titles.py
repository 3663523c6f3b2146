"""An entry's title, as a bug report would have it: the component, what it is given, and what it does."""

from __future__ import annotations

import builtins
import math
import re
import textwrap
from collections.abc import Sequence

from torchtrip.harness.corpus.components import component
from torchtrip.harness.identity.signature import Cause
from torchtrip.harness.reducer import vocabulary
from torchtrip.harness.triage import quoting
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Elements, Mismatch, Phase, Value
from torchtrip.oracles.types.verdicts import Kind

_LENGTH = 200
_BLOCKS = frozenset({"py:no-grad", "py:inference-mode", "autocast"})
_BARE_CALL = re.compile(r"[\w.]+\(((self\.)?[a-z]\w*(, (self\.)?[a-z]\w*)*)?\)")
# The type of an index or of a mask goes without saying.
_SELECTORS = {
    "int64": re.compile(
        r"index|indices|scatter|gather|embedding|take|nll_loss|cross_entropy|\bput|unpool|margin"
    ),
    "bool": re.compile("mask|where"),
}
# How a case reads a Python value. They are the subject only where nothing else is.
_READING = frozenset(
    (
        *("sum", "len", "getitem", "values", "items", "keys", "sorted"),
        *(f"py:{name}" for name in ("comprehension", "generator", "enumerate", "zip", "container-method")),
        *(
            f"py:{name}"
            for name in ("dict", "list-index", "scalar-cast", "super", "closure", "lambda", "factory")
        ),
    )
)
_ABOUT_TENSORS = re.compile(
    "py:(in-place|view|buffer|tied|parameter|no-grad|with|.*scalar|large|aliased|keyword|try)"
)
# What the arithmetic inside these is goes without saying too.
_HIGHER_ORDER = {
    "cond": "torch.cond",
    "while_loop": "torch.while_loop",
    "py:scan": "scan",
    "py:map-rows": "map",
}
# What a quoted statement does not show.
_UNSEEN = frozenset(
    f"py:{name}"
    for name in (
        "buffer",
        "buffer-rebind",
        "tied-buffer",
        "parameter",
        "keyword-call",
        "aliased-inputs",
        "before-call",
        "negative-zero",
    )
)
# What follows "of", for the data that is no dtype.
_DATA = {
    "0-d": "a 0-d tensor",
    "empty": "an empty tensor",
    "strided": "a non-contiguous tensor",
    "nan": "NaN",
    "inf": "inf",
}
_SETTINGS = {
    "data:dynamic-dims": "dynamic shapes",
    "data:no-grad": "no_grad",
    "py:no-grad": "no_grad",
    "data:requires-grad": "requires_grad",
    "data:training": "training mode",
    "py:in-place": "an in-place write",
    "py:before-call": "a change between calls",
    "py:scalar-left": "a Python number on the left",
    "py:scalar-arithmetic": "arithmetic on Python numbers",
    "py:buffer-rebind": "a reassigned buffer",
    "py:factory": "a tensor made in forward",
    "py:parameter": "a parameter",
    "py:buffer": "a buffer",
    "py:tied-buffer": "one buffer under two names",
    "py:autograd-grad": "autograd.grad",
    "py:autograd-function": "an autograd.Function",
    **{
        f"py:func-{name}": f"torch.func.{name}" for name in ("grad", "vmap", "vjp", "jvp", "jacrev", "jacfwd")
    },
    "py:func-functional-call": "torch.func.functional_call",
    "py:graph-break": "a graph break",
    **{
        f"py:{word}": f"a `{word}` statement" for word in ("for", "while", "try", "with", "match", "nonlocal")
    },
    "py:if": "an `if` statement",
    "py:keyword-call": "inputs given by keyword",
    "py:aliased-inputs": "inputs that share memory",
    "py:view": "a view",
    "py:star": "starred unpacking",
    "py:raise": "a `raise` statement",
    "py:del": "a `del` statement",
    "py:dict-subclass": "a dict subclass",
    "py:backward-hook": "a backward hook",
    "py:closure": "a closure",
    "py:property": "a property",
    "py:mode-decorator": "a mode as a decorator",
    "py:yield": "a generator",
    "py:yield-from": "`yield from`",
    "py:generator": "a generator expression",
    "py:deque": "a deque",
    "py:ordered-dict": "an OrderedDict",
    "py:default-dict": "a defaultdict",
    "py:counter": "a Counter",
    "py:set": "a set",
    "py:negative-zero": "-0.0",
    "py:local-class": "a local class",
    **{f"py:match-{kind}": f"a {kind} pattern in `match`" for kind in ("class", "mapping", "sequence")},
    "py:global": "a global",
    "py:custom-op": "a custom operator",
    "py:checkpoint": "activation checkpointing",
    "py:tensor-subclass": "a Tensor subclass",
    "py:function-mode": "a TorchFunctionMode",
    "py:module-dict": "a ModuleDict",
    "py:module-list": "a ModuleList",
    "py:non-ascii-name": "a non-ASCII name",
    "py:non-ascii-string": "a non-ASCII string",
    "py:container-method": "a method of a list or dict",
    "py:list-index": "an index into a list",
    "py:scalar-cast": "a cast to a Python number",
}


def title(
    path: str,
    culprit: Sequence[str],
    mismatch: Mismatch,
    cause: Cause,
    source: str = "",
    how: Sequence[str] = (),
) -> str:
    """`source` is the reduced case, and `how` that of its key."""
    options = [part for part in re.split("[+:]", path) if "=" in part and not part.startswith("backend=")]
    head = component(culprit).name + f" ({', '.join(options)})" * bool(options)
    for dtype, selecting in _SELECTORS.items():
        is_result = mismatch.expected and mismatch.expected.dtype == dtype
        if not is_result and selecting.search(" ".join(cause)):
            cause = tuple(need for need in cause if need != f"data:{dtype}")
    named = [need for need in cause if not need.startswith(("data:", "option:", "py:buffer", "py:parameter"))]
    # The name of one operator with no arguments of note says all. Otherwise the statement says more.
    is_one_operator = len(named) == 1 and ":" not in named[0] and named[0] not in vocabulary.UNREMARKABLE
    code = quoting.only_statement(source)
    if code and not (is_one_operator and _BARE_CALL.fullmatch(code)):
        cause = tuple(need for need in cause if need.startswith("data:") or need in _UNSEEN)
        # A dtype that the statement asks for is not that of its input.
        subject = _subject(
            (f"`{code}`",), tuple(n for n in cause if f"torch.{n.removeprefix('data:')}" not in code)
        )
    else:
        cause = _essential(cause)
        operators = [_call(need) for need in cause if ":" not in need or need.startswith("class:")]
        subject = _subject(operators, cause)
    if "channels_last" in source:
        subject = subject.replace(_DATA["strided"], "a channels-last tensor")
    outcome = _outcome(mismatch)
    if "rare values" in how:
        outcome += f" for `{given}`" if (given := quoting.odd_input(source)) else " for some values"
    error = mismatch.error if mismatch.kind is Kind.EXCEPTION and mismatch.phase is Phase.CALL else None
    if "py:try" in cause and error and (handler := re.search(rf"except ({error.type}|Exception)\b", source)):
        raiser = subject.partition(" with ")[0]
        is_plain = raiser != "a model" and handler[1] == error.type
        caught = f"the error of {raiser}" if is_plain else _first_sentence(error.line)
        subject, outcome = f"`{handler[0]}`", f"does not catch {caught}"
    return textwrap.shorten(
        f"{head}: {subject} {outcome}", _LENGTH, placeholder=" ...", break_on_hyphens=False
    )


def _essential(cause: Cause) -> Cause:
    if outer := [name for need, name in _HIGHER_ORDER.items() if need in cause]:
        inner = [need for need in cause if ":" in need and need not in _HIGHER_ORDER]
        return (*outer, *inner, *["py:factory"] * ("tensor" in cause))
    if any(need.startswith(("py:func-", "py:autograd-")) for need in cause):
        # These need some arithmetic to differentiate, and any will do.
        cause = tuple(need for need in cause if need not in vocabulary.UNREMARKABLE)
    # A generator that lives across a graph break is no mere way of reading.
    reading = _READING - {"py:generator"} if "py:graph-break" in cause else _READING
    rest = tuple(need for need in cause if need not in reading)
    is_python = any(need.startswith("py:") and not _ABOUT_TENSORS.match(need) for need in rest)
    return rest if is_python else cause


def _call(need: str) -> str:
    """A bare name would read as one of torch's operators."""
    return (
        f"`.{need}()`" if need in vocabulary.PYTHON_WRITES - {"add", "sort"} else need.removeprefix("class:")
    )


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def _subject(operators: Sequence[str], cause: Cause) -> str:
    data = [need[5:] for need in cause if need.startswith("data:") and need not in _SETTINGS]
    if not _BLOCKS.isdisjoint(cause):
        cause = tuple(need for need in cause if need != "py:with")
    others = [_phrase(need) for need in cause if need.startswith(("py:", "option:")) or need in _SETTINGS]
    given = _listed([_DATA.get(name, name) for name in data])
    if not operators:
        return " with ".join(filter(None, ("a model", _listed([*others, *filter(None, [given])]))))
    subject = " + ".join(operators) + f" of {given}" * bool(given)
    return " with ".join(filter(None, (subject, _listed(others))))


def _phrase(need: str) -> str:
    kind, _, name = need.partition(":")
    is_code = kind == "option" or name.startswith("__") or hasattr(builtins, name)
    return _SETTINGS.get(need) or (f"`{name}`" if is_code else name.replace("-", " "))


def _outcome(mismatch: Mismatch) -> str:
    kind, error = mismatch.kind, mismatch.error
    if mismatch.audit:
        return f"fails a check: {mismatch.audit.summary}"
    if error and kind is Kind.MISSING_EXCEPTION:
        return f"does not raise {error.line}"
    if error and error.type:
        when = {Phase.LOAD: "does not load: ", Phase.BACKWARD: "raises in backward: "}
        return when.get(mismatch.phase, "raises ") + _first_sentence(error.line)
    if error:
        return "hangs" if kind is Kind.HANG else f"crashes ({error.headline})"
    return _difference(mismatch) + " on a later call" * bool(mismatch.call)


def _first_sentence(line: str) -> str:
    """The rest is advice. ONNX Runtime begins its errors with one of two sentences."""
    line = re.sub(r"Non-zero status code returned while running (\w+) node\.( \1:)?", r"\1:", line)
    line = line.replace("This is an invalid model. ", "")
    # Dynamo and TorchScript go on with the place in the source.
    line = re.sub(r":? (from user code:|(Serialized )?File \").*", "", line)
    # Both runtimes begin with the C++ condition that failed.
    line = re.sub(r"(?<=Error: )\(.*\): (?=\w+ )", "", line)
    line = re.sub(r"/\S+:\d+ .* was false\. ", "", line)
    line = re.sub(r" at instruction \d+:\d+", "", line)
    return re.split(r"(?<=[a-z)]{3})\.(?: |$)", line)[0]


def _difference(mismatch: Mismatch) -> str:
    kind, expected, actual, elements = mismatch.kind, mismatch.expected, mismatch.actual, mismatch.elements
    if kind is Kind.ALIASING and actual:
        other = "its input" if mismatch.other[:1] == ("input",) else "another output"
        return f"returns {'an alias' if actual.shares_memory else 'a copy'} of {other}"
    if elements:
        wrong, right = _numbers(elements)
    elif expected and actual:
        wrong, right = _forms(actual, expected)
    else:
        return f"gives a wrong {kind}"
    place = str(mismatch.where[0]) if mismatch.where else "output"
    if place == "output":
        return f"returns {wrong} instead of {right}"
    if place == "gradient":
        return f"has gradient {wrong} instead of {right}"
    return f"leaves {wrong} instead of {right} in {_with_article(place)}"


def _numbers(elements: Elements) -> tuple[str, str]:
    """With no more digits than it takes to tell them apart."""
    try:
        numbers = float(elements.actual), float(elements.expected)
    except ValueError:
        return elements.actual, elements.expected
    if all(math.isfinite(number) and number.is_integer() and abs(number) < 1e15 for number in numbers):
        return elements.actual, elements.expected
    for digits in range(3, 17):
        if (wrong := f"{numbers[0]:.{digits}g}") != (right := f"{numbers[1]:.{digits}g}"):
            return wrong, right
    return elements.actual, elements.expected


def _with_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeioAEIO' else 'a'} {noun}"


def _forms(actual: Value, expected: Value) -> tuple[str, str]:
    if actual.type != expected.type:
        return _with_article(actual.type), _with_article(expected.type)
    if actual.dtype != expected.dtype:
        return str(actual.dtype), str(expected.dtype)
    if actual.shape != expected.shape:
        return f"shape {list(actual.shape or ())}", str(list(expected.shape or ()))
    return words.value(actual), words.value(expected)
