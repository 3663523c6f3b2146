"""Decides whether two entries are one bug. docs/corpus.md gives the rules in words."""

from __future__ import annotations

import itertools
import operator
import re
from collections.abc import Callable, Iterable

from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.identity.signature import Cause
from torchtrip.harness.reducer import operators_of, vocabulary
from torchtrip.harness.triage import blind_spots, kinship
from torchtrip.harness.workers import crashes
from torchtrip.oracles.types.verdicts import Kind, Rank

Needs = set[str]


def _features(names: str) -> frozenset[str]:
    return frozenset(f"py:{name}" for name in names.split())


# Many unrelated bugs need these.
_COMMON = _features("in-place view factory if for while buffer parameter fork interface scalar-arithmetic")
# Literals and names that a stage prints, parses or types wrongly, whichever operator they are given to.
_TELLTALES = _features("large-float large-int non-ascii-name non-ascii-string reserved-name enum")
# Kinds of operand, for which each operator has a rule of its own.
_OPERANDS = _features("bool-scalar complex-scalar scalar-left")
# Unlike a dtype or a rank, each of these takes an operator down another road.
_SPECIAL_DATA = {"data:nan", "data:empty", "data:strided", "data:requires-grad"}
_WHOLE_NUMBERS = {f"data:{dtype}" for dtype in ("bool", "uint8", "int8", "int16", "int32")}


def same_bug(entry: Entry, others: Iterable[Entry]) -> Entry | None:
    stages = {_engine(stage) for stage in (entry.symptom.stage, *entry.path.split("+"))}
    # A record from another torch may name another stage.
    near = [
        other
        for other in others
        if stages.intersection(map(_engine, other.stages)) or any("symptom" in r for r in other.fails_on)
    ]
    if match := next((o for o in near if entry.signature in (o.signature, *o.aliases)), None):
        return match
    comparable = [other for other in near if _are_comparable(entry, other)]
    silent = (_has_the_contrast, _is_wrong_alike, _is_wrong_otherwise)
    for test in (_has_the_message, *silent, _ends_differently, _uses_the_source):
        if match := next((other for other in comparable if test(entry, other)), None):
            return match
    return None


def _engine(stage: str) -> str:
    """A trace and a script run on one executor, and both exports on fake tensors. Each pair shares bugs."""
    return {"trace": "script", "export-strict": "export"}.get(stage, stage)


def _are_comparable(entry: Entry, other: Entry) -> bool:
    # A new finding has no era yet. It is of the other's if both fail on one release, and it passes on none.
    ours, theirs = ({record["torch"] for record in seen.fails_on} for seen in (entry, other))
    same_era = _era(entry) == _era(other) or (bool(ours & theirs) and not (_era(entry) or entry.passes_on))
    # The two exports share only their errors. Each records writes in a way of its own.
    across_exports = {entry.symptom.stage, other.symptom.stage} == {"export", "export-strict"}
    if across_exports and not entry.kind is other.kind is Kind.EXCEPTION:
        return False
    return same_era and entry.saved_with == other.saved_with and entry.minimized and other.minimized


def _era(entry: Entry) -> str:
    """A bug that looks like one that was fixed carries the release on which it was seen."""
    return entry.signature.partition(" | on torch ")[2]


def _looks_alike(entry: Entry, other: Entry) -> bool:
    looks = [(_engine(seen.stage), seen.look) for seen in (entry.symptom, *other.symptoms)]
    return looks[0] in looks[1:]


def _has_the_message(entry: Entry, other: Entry) -> bool:
    if not _looks_alike(entry, other):
        return False
    # "KeyError: _" says little, but the very same key says a lot.
    return entry.symptom.tells_the_bug or _wording(entry) == _wording(other) != ""


def _wording(entry: Entry) -> str:
    found = re.search(r" (?:raised|killed the process with) \w+: (.*)", entry.detail)
    # A table that lacks one dtype lacks others.
    return re.sub(r"\(\d+ vs\. \d+\)|(?<=^torch\.)\w+$", "", found[1]) if found else ""


def _is_wrong_otherwise(entry: Entry, other: Entry) -> bool:
    """One silent bug can show as two kinds."""
    if entry.symptom.stage != other.symptom.stage:
        return False
    if {entry.kind, other.kind} == {Kind.VALUE, Kind.SHAPE}:
        # Where sizes coincide, a wrong shape shows as wrong values.
        tests = (operator.eq, _trusts_a_wrong_size)
        return any(_any_pair(test, entry.causes, other.causes) for test in tests)
    kinds = {entry.symptom.look[0], other.symptom.look[0]}
    if kinds == {Kind.VALUE, Kind.DTYPE}:
        # A literal that changes its type gives a wrong dtype in one operator, and wrong values in another.
        return _any_pair(lambda a, b: bool(a & b & _TELLTALES), entry.causes, other.causes[:1])
    if kinds == {Kind.VALUE, Kind.ALIASING}:
        aliasing, wrong = (entry, other) if entry.kind is Kind.ALIASING else (other, entry)
        return _any_pair(_loses_a_write, aliasing.causes, wrong.causes)
    return False


def _uses_the_source(entry: Entry, other: Entry) -> bool:
    """A shape or dtype that is wrong only inside shows in any next operator. Its causes share its source."""
    inner = (Kind.SHAPE, Kind.DTYPE)
    may_follow = other.kind in inner and entry.kind in (*inner, Kind.VALUE, Kind.EXCEPTION)
    if not (may_follow and entry.symptom.stage == other.symptom.stage and entry.causes and other.causes[1:]):
        return False
    ours, *theirs = (_operators(kinship.merged(cause)) for cause in (entry.causes[0], *other.causes))
    source = set.intersection(*theirs) - vocabulary.UNREMARKABLE
    return len(source) == 1 and source < ours and len(ours) == 2 and all(len(cause) > 1 for cause in theirs)


def _is_wrong_alike(entry: Entry, other: Entry) -> bool:
    symptom = entry.symptom
    if entry.kind is other.kind is Kind.MISSING_EXCEPTION and symptom.stage == other.symptom.stage:
        errors = {seen.symptom.message.partition(":")[0] for seen in (entry, other)}
        return errors == {"ZeroDivisionError"} or _any_pair(_related, entry.causes, other.causes)
    if symptom.tells_the_bug or not _looks_alike(entry, other):
        return False
    if _any_pair(_related, entry.causes, other.causes) or blind_spots.share_one(entry, other):
        return True
    # A bad access crashes only with luck, so most of what it needs serves just to arrange the heap.
    tests = [_share_a_telltale, *[_share_an_operator] * (symptom.message == crashes.BAD_MEMORY)]
    return symptom.stage == other.symptom.stage and any(
        _any_pair(test, entry.causes, other.causes[:1]) for test in tests
    )


def _has_the_contrast(entry: Entry, other: Entry) -> bool:
    """One wrong rule of promotion, or of merging equal nodes, shows in the same way in many operators."""
    # Later stages run the first one's merging of nodes again.
    merges_again = entry.kind is Kind.ALIASING and _engine(other.symptom.stage) == _engine(
        entry.path.split("+")[0]
    )
    alike = entry.kind is other.kind and (merges_again or _looks_alike(entry, other))
    return alike and bool(_contrast(entry)) and _contrast(entry) == _contrast(other)


def _contrast(entry: Entry) -> tuple[str, ...]:
    if entry.kind not in (Kind.DTYPE, Kind.ALIASING) or not entry.expected:
        return ()
    return tuple(re.sub(r"\[.*| \d+$", "", text) for text in (entry.expected, entry.actual))


def _ends_differently(entry: Entry, other: Entry) -> bool:
    """One bug can end in several errors. A silent failure or a crash is never filed under an error."""
    if entry.kind is not Kind.EXCEPTION:
        return False
    if _engine(entry.symptom.stage) == _engine(other.symptom.stage) and blind_spots.share_one(entry, other):
        return True
    if entry.symptom.stage not in other.stages:
        return False
    if _infers(entry) and _infers(other) and _any_pair(_share_a_source, entry.causes, other.causes):
        return True
    tests: list[Callable[[Needs, Needs], bool]] = [_share_a_rarity, _share_a_telltale, _need_one_thing]
    # A wrong dtype or shape breaks the next operator, so there even one shared operator is enough.
    if other.rank is Rank.WRONG_RESULT:
        if _any_pair(_follows_from, entry.causes, other.causes):
            return True
        tests += [_feeds_another] * (other.kind in (Kind.DTYPE, Kind.SHAPE)) + [_trusts_a_wrong_size]
    return any(_any_pair(test, entry.causes, other.causes[:1]) for test in tests)


def _infers(entry: Entry) -> bool:
    """Whether it ended where shapes and dtypes are worked out with no data, as export and XLA do."""
    in_export = entry.detail.startswith(("export raised", "export-strict raised"))
    return in_export or (entry.symptom.stage == "xla" and entry.rank is not Rank.WRONG_RESULT)


def _any_pair(test: Callable[[Needs, Needs], bool], ours: Iterable[Cause], theirs: Iterable[Cause]) -> bool:
    pairs = itertools.product(ours, filter(None, theirs))
    return any(test(set(a), set(b)) or test(kinship.merged(a), kinship.merged(b)) for a, b in pairs)


def _related(cause: Needs, other: Needs) -> bool:
    """A reduction that stops early keeps needs that a luckier one drops, so one cause may contain the other.

    And one operator is often wrong in one way for several dtypes and ranks. Between two, options mostly
    serve to give the second the shape that it fails on.
    """
    incidental = ("data:", "option:") if len(_operators(cause)) > 1 else ("data:",)
    ours, theirs = (
        {n for n in needs if not n.startswith(incidental) or n in _SPECIAL_DATA} for needs in (cause, other)
    )
    return bool(_contained(cause, other)) or (ours == theirs and bool(_operators(ours)))


def _share_a_rarity(cause: Needs, other: Needs) -> bool:
    shared = _contained(cause, other)
    is_corner = len(shared & _SPECIAL_DATA) > 1 and bool(_operators(shared))
    return is_corner or any(need.startswith(("py:", "option:")) for need in shared - _COMMON)


def _share_a_telltale(cause: Needs, other: Needs) -> bool:
    ours, theirs = _operators(cause), _operators(other)
    one_rule = bool(ours & theirs) or not (ours or theirs) or len(cause & other & _OPERANDS) > 1
    return bool(cause & other & (_TELLTALES | _OPERANDS if one_rule else _TELLTALES))


def _share_an_operator(cause: Needs, other: Needs) -> bool:
    return bool(_operators(cause & other) - vocabulary.UNREMARKABLE)


def _share_a_source(cause: Needs, other: Needs) -> bool:
    """Where a wrong shape or dtype is inferred for an operator, each next one objects in its own words."""
    if min(len(_operators(cause)), len(_operators(other))) < 2:
        return False
    # The shared operator may be the one that objects. Only the data shows that the same is being inferred.
    data = {need for need in other if need.startswith("data:")}
    shares_one = bool(_operators(cause & other)) if len(data) > 1 else _share_an_operator(cause, other)
    return set() < data <= cause and shares_one


def _operators(needs: Needs) -> Needs:
    return set(operators_of(needs))


def _loses_a_write(aliasing: Needs, wrong: Needs) -> bool:
    """A compiler that mistakes what an operator's result shares memory with also loses writes to it."""
    return "py:in-place" in wrong and set() < _operators(wrong) <= _operators(aliasing)


def _need_one_thing(cause: Needs, other: Needs) -> bool:
    """An operator that a backend has only for floats fails in other words for each other dtype."""
    ours, theirs = ({"data:int64" if n in _WHOLE_NUMBERS else n for n in needs} for needs in (cause, other))
    return len(cause) > 1 and ours == theirs


def _follows_from(cause: Needs, wrong: Needs) -> bool:
    """An error that needs all that a wrong result needs is what that result does to a later operator."""
    return len(wrong) > 1 and wrong <= cause


def _feeds_another(cause: Needs, wrong: Needs) -> bool:
    return wrong <= cause and bool(_operators(cause - wrong))


def _trusts_a_wrong_size(cause: Needs, wrong: Needs) -> bool:
    """Where a compiler gives a wrong size for an operator's result, it misleads later operators too."""
    source = wrong - {"size"}
    return "size" in wrong and _share_an_operator(cause, source) and _feeds_another(cause, source)


def _contained(cause: Needs, other: Needs) -> Needs:
    smaller, larger = sorted((cause, other), key=len)
    return smaller if smaller <= larger else set()
