"""An entry's title, as a bug report would have it: the component, what it is given, and what it does."""

from __future__ import annotations

import ast
import builtins
import re
import textwrap
from collections.abc import Sequence

from torchtrip.harness import reducer
from torchtrip.harness.identity.signature import Cause
from torchtrip.harness.reducer import vocabulary
from torchtrip.harness.triage import conditions, outcomes, quoting
from torchtrip.oracles.stages.backends import component
from torchtrip.oracles.types.mismatch import Mismatch, Phase
from torchtrip.oracles.types.verdicts import Kind

# GitHub takes 256.
_LENGTH = 240
_BLOCKS = frozenset({"py:no-grad", "py:inference-mode", "autocast"})
_BARE_CALL = re.compile(r"`[\w.]+\(((self\.)?[a-z]\w*(, (self\.)?[a-z]\w*)*)?\)`")
_ATEN = re.compile(r"aten\._?(?:special_|linalg_|native_)?(\w+?)(?:_copy|\dd.*|_legit.*|_[rc]2[rc])?\.\w+")
_DTYPE = re.compile(r"data:(bool|(u?int|b?float|complex)\d+)")
# The type of an index or of a mask goes without saying.
_SELECTORS = {
    "int64": re.compile(
        r"index|indices|scatter|gather|embedding|take|nll_loss|cross_entropy|\bput|unpool|margin|repeat_inter"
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
# The plain arithmetic inside these goes without saying too.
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
    "py:finally": "a `finally` clause",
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
    "py:buffer-write": "a write to a buffer",
    "py:attribute-write": "a write to an attribute",
    "py:named-tuple": "a NamedTuple",
    "py:f-string": "an f-string",
    "py:disable": "torch.compiler.disable",
    "py:walrus": "`:=`",
    **{f"py:{name}-scalar": f"the scalar {name}" for name in ("nan", "inf")},
    **{
        f"py:{name}": f"a {name.replace('-', ' ')}"
        for name in ("bool-scalar", "complex-scalar", "large-float", "large-int", "class-attribute", "lambda")
    },
}


def title(
    path: str,
    culprit: Sequence[str],
    mismatch: Mismatch,
    cause: Cause,
    source: str = "",
    how: Sequence[str] = (),
    omission: quoting.Omission | None = None,
) -> str:
    """`source` is the reduced case, and `how` that of its key."""
    options = [part for part in re.split("[+:]", path) if "=" in part and not part.startswith("backend=")]
    head = component(culprit).name + f" ({', '.join(options)})" * bool(options)
    for dtype, selecting in _SELECTORS.items():
        is_result = mismatch.expected and mismatch.expected.dtype == dtype
        if not is_result and selecting.search(" ".join((*cause, *reducer.needs(source)))):
            cause = tuple(need for need in cause if need != f"data:{dtype}")
    lost = f"`{omission.arg}`" if isinstance(omission, ast.keyword) else omission and quoting.quoted(omission)
    has_data = any(need.startswith("data:") for need in cause)
    size = conditions.telling_size(source) or ("rare values" not in how and conditions.unlike_shapes(source))
    if size and not (lost or has_data or mismatch.right_runs):
        cause = (*cause, f"data:{size}")
    subject, outcome = _given(cause, source, culprit[-1]), outcomes.outcome(mismatch)
    if lost and subject.startswith(lost):
        outcome = f"has no effect, so the model {outcome}"
    elif lost:
        outcome = f"ignores {lost}, and {outcome}"
    if quoting.returned_call(source):
        outcome += outcomes.which_result(mismatch)
    change = conditions.change(source, mismatch.call) if mismatch.call else None
    if mismatch.call and not mismatch.error:
        outcome += " on a later call" + f" with {change}" * bool(change)
    if "rare values" in how or (mismatch.kind is Kind.VALUE and conditions.has_written_mask(source)):
        outcome += f" for {conditions.odd_inputs(source) or 'some values'}"
    if mismatch.right_runs:
        outcome += " when the call is repeated"
    if mismatch.error and mismatch.call:
        subject += f", on a later call with {change or 'other inputs'},"
    error = mismatch.error if mismatch.kind is Kind.EXCEPTION and mismatch.phase is Phase.CALL else None
    is_in_try = "py:try" in cause or "py:finally" in cause
    if is_in_try and error and (handler := re.search(rf"except ({error.type}|Exception)\b", source)):
        raiser = re.split(" with | of a [0-9]|, on a ", subject)[0]
        is_plain = raiser != "a model" and handler[1] == error.type
        caught = f"the error of {raiser}" if is_plain else outcomes.first_sentence(error.line)
        subject, outcome = f"`{handler[0]}`", f"does not catch {caught}"
    return textwrap.shorten(
        f"{head}: {subject} {outcome}", _LENGTH, placeholder=" ...", break_on_hyphens=False
    )


def _given(cause: Cause, source: str, at_fault: str) -> str:
    named = [need for need in cause if not need.startswith(("data:", "option:", "py:buffer", "py:parameter"))]
    # The name of one operator with no arguments of note says all. Otherwise the code says more.
    is_one_operator = len(named) == 1 and ":" not in named[0] and named[0] not in vocabulary.UNREMARKABLE
    code = quoting.work(source)
    if code and not (is_one_operator and _BARE_CALL.fullmatch(code)):
        # A dtype that the code asks for is not that of its input.
        shown = [need for need in cause if f"torch.{need.removeprefix('data:')}" not in code]
        cause, operators = tuple(n for n in shown if n.startswith("data:") or n in _UNSEEN), [code]
    else:
        cause = _essential(cause)
        operators = [_call(need) for need in cause if ":" not in need or need.startswith("class:")]
    dtypes = [need for need in cause if _DTYPE.fullmatch(need)]
    if dtypes and "data:float32" not in dtypes and conditions.has_float32_input(source):
        cause = (*cause, "data:float32")
    subject, inner = _subject(operators, cause), _ATEN.fullmatch(at_fault)
    words = " ".join((*operators, *reducer.needs(source))).lower()
    if inner and inner[1].replace("_", "")[:4] not in words.replace("_", ""):
        subject += f" (through {at_fault.rpartition('.')[0]})"
    if "cross_entropy" in cause and conditions.has_only_float32_inputs(source):
        subject += " with probabilities as its target"
    if key := conditions.odd_key(source):
        subject = subject.replace(_SETTINGS["py:module-dict"], f"the ModuleDict key {key}")
    if 'float("-inf")' in source and 'float("inf")' not in source:
        subject = subject.replace(" of inf", " of -inf")
    is_channels_last = "channels_last" in source
    return subject.replace(_DATA["strided"], "a channels-last tensor") if is_channels_last else subject


def _essential(cause: Cause) -> Cause:
    if outer := [name for need, name in _HIGHER_ORDER.items() if need in cause]:
        inner = [need for need in cause if ":" in need and need not in _HIGHER_ORDER]
        if "tensor" in cause:
            return (*outer, *inner, "py:factory")
        operators = (need for need in cause if ":" not in need and need not in _HIGHER_ORDER)
        return (*outer, *(need for need in operators if need not in vocabulary.UNREMARKABLE), *inner)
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
