"""Decides whether two entries are one bug."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable

from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.signature import Cause
from torchtrip.oracles.verdicts import Kind

# Many unrelated bugs need these.
_COMMON = {
    f"py:{name}" for name in ("in-place", "view", "factory", "if", "for", "while", "buffer", "parameter")
}
_COMMON |= {"py:fork", "py:interface", "py:scalar-arithmetic"}
# Literals and names that a stage prints, parses or types wrongly, whichever operator they are given to.
_TELLTALES = {
    f"py:{name}"
    for name in (
        "large-float",
        "large-int",
        "non-ascii-name",
        "reserved-name",
        "bool-scalar",
        "scalar-left",
        "enum",
    )
}


def same_bug(entry: Entry, others: Iterable[Entry]) -> Entry | None:
    stage = f"{entry.symptom.stage} | "
    # A record from another torch may name another stage.
    near = [o for o in others if o.signature.startswith(stage) or any("symptom" in r for r in o.fails_on)]
    if match := next((o for o in near if entry.signature in (o.signature, *o.aliases)), None):
        return match
    comparable = [other for other in near if _are_comparable(entry, other)]
    for test in (_looks_the_same, _ends_differently):
        if match := next((other for other in comparable if test(entry, other)), None):
            return match
    return None


def _are_comparable(entry: Entry, other: Entry) -> bool:
    same_setting = (_era(entry), entry.saved_with) == (_era(other), other.saved_with)
    return same_setting and entry.minimized and other.minimized


def _era(entry: Entry) -> str:
    """A bug that looks like one that was fixed carries the release on which it was seen."""
    return entry.signature.partition(" | on torch ")[2]


def _looks_the_same(entry: Entry, other: Entry) -> bool:
    symptom = entry.symptom
    if not any((seen.stage, seen.look) == (symptom.stage, symptom.look) for seen in other.symptoms):
        return False
    if symptom.tells_the_bug or (entry.kind is other.kind is Kind.DTYPE and _dtypes(entry) == _dtypes(other)):
        return True
    return _any_pair(_related, entry.causes, other.causes) or _any_pair(
        _share_a_telltale, entry.causes, other.causes[:1]
    )


def _ends_differently(entry: Entry, other: Entry) -> bool:
    """One bug can end in several errors. A silent failure or a crash is never filed under an error."""
    if entry.kind is not Kind.EXCEPTION or entry.symptom.stage != other.symptom.stage:
        return False
    return any(
        _any_pair(test, entry.causes, other.causes[:1]) for test in (_share_a_rarity, _share_a_telltale)
    )


def _any_pair(
    test: Callable[[set[str], set[str]], bool], ours: Iterable[Cause], theirs: Iterable[Cause]
) -> bool:
    return any(test(_plain(one), _plain(other)) for one, other in itertools.product(ours, theirs))


def _plain(cause: Cause) -> set[str]:
    """conv1d, conv2d and conv3d share their code."""
    return {need if ":" in need else re.sub(r"[123]d$", "", need) for need in cause}


def _dtypes(entry: Entry) -> tuple[str, str]:
    """One wrong rule of promotion turns the same dtype into the same other in many operators."""
    return entry.expected.partition("[")[0] or entry.signature, entry.actual.partition("[")[0]


def _related(cause: set[str], other: set[str]) -> bool:
    """A reduction that stops early keeps needs that a luckier one drops, so one cause may contain the other.

    And one operator is often wrong in one way for several dtypes and shapes.
    """
    code = [{need for need in needs if not need.startswith("data:")} for needs in (cause, other)]
    names_an_operator = any(":" not in need for need in code[0])
    return bool(_contained(cause, other)) or (names_an_operator and code[0] == code[1])


def _share_a_rarity(cause: set[str], other: set[str]) -> bool:
    return any(need.startswith(("py:", "option:")) for need in _contained(cause, other) - _COMMON)


def _share_a_telltale(cause: set[str], other: set[str]) -> bool:
    return bool(cause & other & _TELLTALES)


def _contained(cause: set[str], other: set[str]) -> set[str]:
    smaller, larger = sorted((cause, other), key=len)
    return smaller if smaller <= larger else set()
