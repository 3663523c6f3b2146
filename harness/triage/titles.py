"""An entry's title: the component, the statement and the outcome. It is the same on every run."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

from torchtrip.harness import needs
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.identity.key import RARE_VALUES, SLIGHTLY, TWICE
from torchtrip.harness.identity.same_cause import OPERATOR_PREFIXES
from torchtrip.harness.triage import statements
from torchtrip.oracles.stages.backends import component
from torchtrip.oracles.types.change import REFUSED
from torchtrip.oracles.types.mismatch import Error, Mismatch, Phase, Value
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.verdicts import Kind, Rank

_SILENT = {
    Kind.VALUE: "returns {wrong} values",
    Kind.GRADIENT: "has a {wrong} gradient",
    Kind.MUTATION: "leaves {wrong} values in an input",
    Kind.STATE: "leaves {wrong} values in {state}",
    Kind.DTYPE: "returns a wrong dtype",
    Kind.SHAPE: "returns a wrong shape",
    Kind.STRUCTURE: "returns a wrong structure",
    Kind.HANG: "hangs",
}
# A pattern's name says more than a list of all its operators.
_MOST_BESIDE_A_PATTERN = 3
_LONGEST_MESSAGE = 100
# What a runtime says before every error: the failed condition, the node, the place in its source.
_PREAMBLE = re.compile(
    r"^\(.*?\): |^This is an invalid model\. |^Non-zero status code returned while running \w+ node\. "
    r"(\S+:\d+ (Compute )?)?|^LoweringException: |^Node Op \(\w+\) \[\w+\] "
)
# What follows a whole statement of the rule that was broken.
_INSTANCE = re.compile(r"[,;]? (but )?got |[,;] but | \((expected|unhinted|lowering)|: File | \(\d+\)$")
# ONNX Runtime's two complaints of a node's types, which are too long to quote.
_ILL_TYPED = {
    r"of input parameter.* of operator \((\w+)\)": "unsupported input type",
    r"Type parameter \(\w+\) of Optype \((\w+)\) bound to different types": "mixed input types",
}
# The sizes, addresses, paths and graph nodes of one case.
_DETAIL = re.compile(r"[\[{</%]|\(\d\)|(?<!\w)(\d\d|0x|\d[,:.] ?\d)")
# Their frames only pass a call on to C++.
_CALLERS = ("torch.nn.", "torch._ops", "torch.jit.", "torch.autograd.", "torch.utils.")
_WHEN = {Phase.CONVERT: " in conversion", Phase.LOAD: " on loading", Phase.BACKWARD: " in backward"}
# They only show what a statement has raised.
_CATCHING = (needs.TRY, needs.TYPE)


def title(entry: Entry, source: str) -> str:
    options = [
        f"{name}={value}"
        for part in Path(entry.path).parts
        for name, value in part.options.items()
        # The component says which backend it is.
        if name != "backend"
    ]
    cause = [needs.named(text) for text in (entry.causes[0] if entry.causes else entry.key.needs)]
    mismatch = entry.mismatch or Mismatch(entry.kind, entry.key.stage, Phase.CALL)
    if _caught(entry, mismatch):
        cause = [need for need in cause if need not in _CATCHING]
    if "pattern" in entry.key.culprit[:-1] and len(needs.operators(cause)) > _MOST_BESIDE_A_PATTERN:
        conditions = [need for need in cause if not need.is_operator]
        statement = statements.statement(conditions, source, "a matching graph")
    else:
        # A wrong Python value beside any operator at all is not that operator's.
        is_beside = not _is_tensor(mismatch) and all(need.family == "any" for need in cause)
        is_python = entry.key.culprit[1:] == ("dynamo",) and (
            is_beside or any(n.family == "py" for n in cause)
        )
        statement = statements.statement(cause, source, is_twice=TWICE in entry.key.how, is_python=is_python)
    head = component(entry.key.culprit).name
    if details := [*options, *_mechanism(entry.key.culprit, head, statement)]:
        head += f" ({', '.join(details)})"
    if mismatch.audit:
        return f"{head}: for {statement.rstrip(',')}, {mismatch.audit.summary}{_later(mismatch, source)}"
    outcome, where, eager = _outcome(entry, mismatch).partition(", where eager")
    text = f"{head}: {statement} {outcome}{_condition(entry, mismatch, source)}{where}{eager}"
    error = mismatch.error if mismatch.kind is Kind.EXCEPTION else None
    if error and not _ill_typed(error) and (said := _opening(error.headline.partition("from user code")[0])):
        return f"{text}: {said}"
    # An assertion with no message is known by its place.
    if error and error.frame and (error.type == "AssertionError" or entry.rank is Rank.INTERNAL_ASSERT):
        module, _, function = error.frame.partition(":")
        return (
            f"{text.replace(_WHEN[Phase.CONVERT], '')} in `{function}`"
            if not module.startswith(_CALLERS)
            else text
        )
    return text


def _is_tensor(mismatch: Mismatch) -> bool:
    return all(side is None or side.type == "tensor" for side in (mismatch.expected, mismatch.actual))


def place(culprit: Sequence[str]) -> str:
    """As in "Inductor (pattern `post_grad.addmm`)"."""
    head = component(culprit).name
    details = _mechanism(culprit, head, "")
    return f"{head} ({', '.join(details)})" if details else head


def _mechanism(culprit: Sequence[str], head: str, statement: str) -> list[str]:
    """The pass, pattern, rule or operator at fault, where the rest of the title does not name it."""

    # To skip any lowering also breaks up a fusion, so that names no mechanism.
    parts = list(itertools.takewhile(lambda part: part != "lowering", culprit[1:]))
    if head != component(culprit[:1]).name:
        del parts[:1]
    operators = [".".join(part.split(".")[:2]) for part in parts if part.startswith(OPERATOR_PREFIXES)]
    steps = [part for part in parts[: len(parts) - len(operators)] if part not in head.lower()]
    step = " ".join(part if re.fullmatch("[a-z -]+", part) else f"`{part}`" for part in steps)
    said = re.findall(r"\w+", statement)
    return [*filter(None, [step]), *(f"`{name}`" for name in operators if name.partition(".")[2] not in said)]


def _outcome(entry: Entry, mismatch: Mismatch) -> str:
    kind, expected, actual = mismatch.kind, mismatch.expected, mismatch.actual
    if mismatch.error and kind is not Kind.HANG:
        return _ending(entry, mismatch, mismatch.error)
    if caught := _caught(entry, mismatch):
        return caught
    if actual and actual.shares_memory is not None:
        other = "its input" if mismatch.other[:1] == ("input",) else "another output"
        return f"returns {'an alias' if actual.shares_memory else 'a copy'} of {other}"
    if expected and actual and kind in (Kind.DTYPE, Kind.STRUCTURE):
        if expected.type != actual.type:
            return f"returns {_with_article(actual.type)} instead of {_with_article(expected.type)}"
        if expected.dtype != actual.dtype:
            return f"returns {actual.dtype} instead of {expected.dtype}"
        if expected.length is not None and actual.length is not None and expected.length != actual.length:
            is_longer = actual.length > expected.length
            if expected.type == "iterator":
                return f"leaves {'more' if is_longer else 'fewer'} items in an iterator than eager"
            return f"gives {_with_article(actual.type)} with too {'many' if is_longer else 'few'} items"
    if expected and actual and expected.type == actual.type == "bool":
        return f"gives {actual.preview[0]} instead of {expected.preview[0]}"
    if kind is Kind.SHAPE and (rank := next((how for how in entry.key.how if "dimensions" in how), None)):
        return f"returns {rank} than eager"
    if kind in (Kind.VALUE, Kind.GRADIENT) and (special := _special(mismatch)):
        return special
    place, name = map(str, (*mismatch.where, "buffer", "")[:2])
    state = f"a submodule's {place}" if "." in name else _with_article(place)
    wrong = "slightly wrong" if SLIGHTLY in entry.key.how else "wrong"
    return _SILENT.get(kind, f"fails ({kind})").format(wrong=wrong, state=state)


def error_name(side: Value | None) -> str | None:
    """Where a result is the name of an error."""
    found = side and side.type == "str" and re.fullmatch(r"'(\w+Error|StopIteration)'", side.preview[0])
    return found[1] if found else None


def _caught(entry: Entry, mismatch: Mismatch) -> str | None:
    """The outcome of a case that returns the name of what it has caught."""
    if not any(needs.TRY in cause for cause in (entry.key.needs, *entry.causes)):
        return None
    eager, converted = error_name(mismatch.expected), error_name(mismatch.actual)
    if converted:
        return f"raises {converted} inside `try`, where eager {f'raises {eager}' if eager else 'does not'}"
    return eager and f"does not raise eager's {eager} inside `try`"


def _special(mismatch: Mismatch) -> str | None:
    """A NaN, an infinity or a lost gradient points to its cause, as other wrong numbers do not."""
    if not (worst := mismatch.elements):
        return None
    names = {"nan": "NaN", "inf": "infinity", "-inf": "infinity"}
    wanted, given = names.get(worst.expected), names.get(worst.actual)
    is_gradient = mismatch.kind is Kind.GRADIENT
    verb = "has a gradient of" if is_gradient else "returns"
    if given and given != wanted:
        return f"{verb} {given} where eager {'has ' + wanted if wanted else 'is finite'}"
    if wanted and not given:
        return f"{'has a finite gradient' if is_gradient else 'is finite'} where eager has {wanted}"
    is_zero = mismatch.actual and mismatch.actual.type == "tensor" and set(mismatch.actual.preview) == {"0"}
    return "loses a gradient" if is_zero and worst.actual == "0" and is_gradient else None


def _ending(entry: Entry, mismatch: Mismatch, error: Error) -> str:
    if mismatch.kind is Kind.MISSING_EXCEPTION:
        return f"does not raise eager's {error.type}"
    if error.type == REFUSED:
        return "no longer works"
    if node := _ill_typed(error):
        return f"emits {node}"
    if not error.type:
        # The signal of a bad memory access differs from run to run, and its headline does not.
        return f"crashes ({error.headline if _is_steady(error.headline) else error.signal})"
    if entry.rank is Rank.INTERNAL_ASSERT:
        return "fails an internal assertion"
    return f"raises {error.type}{_WHEN.get(mismatch.phase, '')}"


def _ill_typed(error: Error) -> str | None:
    found = ((re.search(pattern, error.headline), how) for pattern, how in _ILL_TYPED.items())
    return next((f"an invalid `{match[1]}` node ({how})" for match, how in found if match), None)


def _opening(message: str) -> str:
    """Its first sentence, which a maintainer would search for, or else the rule that it begins with."""
    sentence = re.split(r"(?<=[.!]) ", _PREAMBLE.sub("", message))[0].rstrip(".:! ")
    texts = (sentence, _INSTANCE.split(sentence)[0])
    return next((t for t in texts if statements.can_quote(t, _LONGEST_MESSAGE) and not _DETAIL.search(t)), "")


def _is_steady(message: str) -> bool:
    """Numbers in a message are those of one case."""
    return statements.can_quote(message) and not any(map(str.isdigit, message))


def _later(mismatch: Mismatch, source: str) -> str:
    if mismatch.right_runs or not mismatch.call:
        return " when the call is repeated" if mismatch.right_runs else ""
    other = statements.other_arguments(source, mismatch.call)
    return f" on a later call with {other}" if other else " on a later call"


def _condition(entry: Entry, mismatch: Mismatch, source: str) -> str:
    is_rare = RARE_VALUES in entry.key.how and not _special(mismatch)
    return _later(mismatch, source) or (" for some inputs" if is_rare else "")


def _with_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeioAEIO' else 'a'} {noun}"
