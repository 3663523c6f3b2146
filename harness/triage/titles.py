"""An entry's title: the component, the statement and the outcome. It is the same on every run."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterable, Sequence

from torchtrip.harness import needs
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.identity.key import RARE_VALUES, SLIGHTLY, TWICE
from torchtrip.harness.identity.same_cause import OPERATOR_PREFIXES
from torchtrip.harness.needs import Need
from torchtrip.harness.reducer import layout, trees, vocabulary
from torchtrip.oracles.stages.backends import component
from torchtrip.oracles.types.change import REFUSED
from torchtrip.oracles.types.mismatch import Error, Mismatch, Phase
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.verdicts import Kind, Rank

# In characters. A longer statement or message is left to the report.
_LONGEST_QUOTE = 60
# Numbers that are only one case's: those with many digits, and lists of sizes.
_DRAWN = re.compile(r"[1-9]\.?\d\.?\d|\d, -?\d+, -?\d")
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
_WHEN = {Phase.CONVERT: " in conversion", Phase.LOAD: " on loading", Phase.BACKWARD: " in backward"}
_SETTINGS = {needs.REQUIRES_GRAD, *needs.SETTINGS.values()}
# What the code of `forward` does not show.
_UNSEEN = {*_SETTINGS, needs.ALIASED_INPUTS, needs.KEYWORD_CALL, needs.BEFORE_CALL}
# Their int64 is that of an index, which goes without saying.
_INDEXING = re.compile("index|scatter|gather|embedding|take|nll_loss|cross_entropy|unpool|repeat_interleave")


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
    if "pattern" in entry.key.culprit[:-1] and len(needs.operators(cause)) > _MOST_BESIDE_A_PATTERN:
        statement = _statement([need for need in cause if not need.is_operator], source, "a match")
    else:
        statement = _statement(cause, source, is_twice=TWICE in entry.key.how)
    head = component(entry.key.culprit).name
    if details := [*options, *_mechanism(entry.key.culprit, head, statement)]:
        head += f" ({', '.join(details)})"
    if mismatch.audit:
        return f"{head}: for {statement}, {mismatch.audit.summary}{_condition(entry, mismatch)}"
    text = f"{head}: {statement} {_outcome(entry, mismatch)}{_condition(entry, mismatch)}"
    error = mismatch.error if mismatch.kind is Kind.EXCEPTION else None
    if error and _is_steady(error.headline):
        return f"{text}: {error.headline.rstrip('.:')}"
    return text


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


def _statement(cause: Sequence[Need], source: str, whole: str = "a model", is_twice: bool = False) -> str:
    """As in "`sum` of an empty tensor with `keepdim`". `whole` stands where no operator does."""
    operators = [_quoted(need) for need in cause if need.is_operator or need.family == "class"]
    if needs.NO_GRAD in cause:
        cause = [need for need in cause if need != needs.WITH]
    if any(map(_INDEXING.search, operators)):
        cause = [need for need in cause if need != needs.dtype("int64")]
    data = [need for need in cause if need.family == "data" and need not in _SETTINGS]
    features = [need for need in cause if need.family in ("py", "option", "setting") or need in _SETTINGS]
    # A plain operator, or none, says less than the code does.
    if vocabulary.UNREMARKABLE.issuperset(needs.operators(cause)) and (code := _code(source)):
        operators, features = (
            [code],
            [need for need in features if need in _UNSEEN or need.family == "setting"],
        )
    if not operators and not features:
        operators = [need.phrase for need in cause if need.family == "any"][:1]
    if not operators:
        phrases = [need.phrase for need in (*features, *data)]
        return f"{whole} with {listed(phrases)}" if phrases else whole
    statement, *others = operators
    if is_twice and len(needs.operators(cause)) == 1:
        statement = f"a second {statement}"
    if data:
        statement += f" of {listed(need.phrase for need in data)}"
    others += (need.phrase for need in features)
    return f"{statement} with {listed(others)}" if others else statement


def _quoted(operator: Need) -> str:
    return operator.phrase if " " in operator.phrase else f"`{operator.phrase}`"


def _code(source: str) -> str | None:
    """All that `forward` does, where that is short and makes sense without the rest of the file."""
    tree = trees.parse(source)
    forward = layout.forward(tree)
    if forward is None or layout.running_functions(tree) != [forward]:
        return None
    *before, last = forward.body
    if not isinstance(last, ast.Return) or last.value is None:
        return None
    returned = last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]
    computed = [part for part in returned if not trees.dotted(part)]
    parts = [*before, *computed]
    if computed and len(parts) > 1:
        parts = [*before, last]
    text = "; ".join(map(ast.unparse, parts)).replace("torch.nn.functional.", "F.")
    is_whole = all(trees.identifiers(part).isdisjoint(("self", *layout.classes(tree))) for part in parts)
    return f"`{text}`" if is_whole and _can_quote(text) and not _DRAWN.search(text) else None


def _can_quote(text: str) -> bool:
    return 0 < len(text) <= _LONGEST_QUOTE and text.isascii() and text.isprintable() and "`" not in text


def listed(phrases: Iterable[str]) -> str:
    *others, last = dict.fromkeys(phrases)
    return f"{', '.join(others)} and {last}" if others else last


def _outcome(entry: Entry, mismatch: Mismatch) -> str:
    kind, expected, actual = mismatch.kind, mismatch.expected, mismatch.actual
    if mismatch.error and kind is not Kind.HANG:
        return _ending(entry, mismatch, mismatch.error)
    if actual and actual.shares_memory is not None:
        other = "its input" if mismatch.other[:1] == ("input",) else "another output"
        return f"returns {'an alias' if actual.shares_memory else 'a copy'} of {other}"
    if expected and actual and kind in (Kind.DTYPE, Kind.STRUCTURE):
        if expected.type != actual.type:
            return f"returns {_with_article(actual.type)} instead of {_with_article(expected.type)}"
        if expected.dtype != actual.dtype:
            return f"returns {actual.dtype} instead of {expected.dtype}"
    place, name = map(str, (*mismatch.where, "buffer", "")[:2])
    state = f"a submodule's {place}" if "." in name else _with_article(place)
    wrong = "slightly wrong" if SLIGHTLY in entry.key.how else "wrong"
    return _SILENT.get(kind, f"fails ({kind})").format(wrong=wrong, state=state)


def _ending(entry: Entry, mismatch: Mismatch, error: Error) -> str:
    if mismatch.kind is Kind.MISSING_EXCEPTION:
        return f"does not raise eager's {error.type}"
    if error.type == REFUSED:
        return "no longer works"
    if not error.type:
        # The signal of a bad memory access differs from run to run, and its headline does not.
        return f"crashes ({error.headline if _is_steady(error.headline) else error.signal})"
    if entry.rank is Rank.INTERNAL_ASSERT:
        return "fails an internal assertion"
    return f"raises {error.type}{_WHEN.get(mismatch.phase, '')}"


def _is_steady(message: str) -> bool:
    """Numbers in a message are those of one case."""
    return _can_quote(message) and not any(map(str.isdigit, message))


def _condition(entry: Entry, mismatch: Mismatch) -> str:
    if mismatch.right_runs:
        return " when the call is repeated"
    if mismatch.call:
        return " on a later call"
    return " for some inputs" if RARE_VALUES in entry.key.how else ""


def _with_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeioAEIO' else 'a'} {noun}"
