"""Puts an entry into a corpus, as a new one or into the one that has its bug."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

from torchtrip.harness import reducer
from torchtrip.harness.corpus.entry import Entry, Environment, Status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.signature import related, share_a_rarity
from torchtrip.harness.workers.fleet import release
from torchtrip.oracles.verdicts import Kind

_WITH_THE_CASE = ("path", "detail", "expected", "actual", "minimized", "reproduction_rate", "needs_cpu")


def same_bug(entry: Entry, others: Iterable[Entry]) -> Entry | None:
    stage = f"{entry.symptom.stage} | "
    # A record from another torch may name another stage.
    near = [o for o in others if o.signature.startswith(stage) or any("symptom" in r for r in o.fails_on)]
    for test in (_has_same_signature, _looks_the_same, _needs_the_same):
        if match := next((other for other in near if test(entry, other)), None):
            return match
    return None


def _has_same_signature(entry: Entry, other: Entry) -> bool:
    return entry.signature in (other.signature, *other.aliases)


def _are_comparable(entry: Entry, other: Entry) -> bool:
    same_setting = (_era(entry), entry.saved_with) == (_era(other), other.saved_with)
    return same_setting and entry.minimized and other.minimized


def _looks_the_same(entry: Entry, other: Entry) -> bool:
    symptom = entry.symptom
    if not any((seen.stage, seen.look) == (symptom.stage, symptom.look) for seen in other.symptoms):
        return False
    pairs = itertools.product(entry.causes, other.causes)
    return _are_comparable(entry, other) and (symptom.tells_the_bug or any(related(*pair) for pair in pairs))


def _needs_the_same(entry: Entry, other: Entry) -> bool:
    """One bug can end in several errors. A silent failure or a crash is never filed under an error."""
    if entry.kind is not Kind.EXCEPTION or entry.symptom.stage != other.symptom.stage:
        return False
    pairs = itertools.product(entry.causes, other.causes[:1])
    return _are_comparable(entry, other) and any(share_a_rarity(*pair) for pair in pairs)


def _era(entry: Entry) -> str:
    """A bug that looks like one that was fixed carries the release on which it was seen."""
    return entry.signature.partition(" | on torch ")[2]


def learn(ours: Entry, theirs: Entry) -> Entry:
    """Take over the further ways in which they have reached the bug."""
    causes = [cause for cause in theirs.causes if not any(set(known) <= set(cause) for known in ours.causes)]
    unlike = all(seen.look != theirs.symptom.look for seen in ours.symptoms)
    return dataclasses.replace(
        ours,
        causes=(*ours.causes, *causes),
        aliases=tuple(sorted({*ours.aliases, *theirs.aliases, *[theirs.signature] * unlike})),
        operators=tuple(sorted({*ours.operators, *theirs.operators})),
    )


def combine(ours: Entry, theirs: Entry) -> Entry:
    """All that either knows. Where people have edited both, ours stands."""
    passes_on = _union(ours.passes_on, theirs.passes_on, unless=ours.fails_on)
    # A fix that they have only seen on an older torch does not close what still fails on a newer one.
    stale = theirs.status is Status.FIXED and any(
        release(failing) > max(map(release, theirs.passes_on))
        for failing in ours.fails_on
        if theirs.passes_on
    )
    return dataclasses.replace(
        learn(ours, theirs),
        status=theirs.status if ours.status is Status.OPEN and not stale else ours.status,
        upstream=ours.upstream or theirs.upstream,
        origin="fuzzer" if "fuzzer" in (ours.origin, theirs.origin) else ours.origin,
        fails_on=_union(ours.fails_on, _retold(theirs, ours), unless=passes_on),
        passes_on=passes_on,
        extra={**theirs.extra, **ours.extra},
    )


def _retold(theirs: Entry, ours: Entry) -> tuple[Environment, ...]:
    """Their records speak of their case. If it fails in another way than ours, they say nothing of ours."""
    return theirs.fails_on if theirs.symptom == ours.symptom else ()


def _union(
    ours: tuple[Environment, ...], theirs: tuple[Environment, ...], unless: tuple[Environment, ...]
) -> tuple[Environment, ...]:
    taken = {release(record) for record in (*ours, *unless)}
    return tuple(sorted((*ours, *(record for record in theirs if release(record) not in taken)), key=release))


def merge_entry(corpus: Corpus, entry: Entry, source: str, history: Sequence[str] = ()) -> tuple[Entry, str]:
    """The entry as the corpus now has it, and whether it was "added", "updated" or "unchanged"."""
    with corpus.writing():
        match = same_bug(entry, corpus.entries.values())
        ours = match and corpus.reread(match.id)
        if ours is None:
            return corpus.add(entry, source, history), "added"
        merged, kept = combine(ours, entry), corpus.source(ours)
        smaller = entry.symptom == ours.symptom and _badness(entry, source) < _badness(ours, kept)
        if smaller:
            merged = dataclasses.replace(merged, **{name: getattr(entry, name) for name in _WITH_THE_CASE})
        corpus.update(merged, source if smaller else None)
        return merged, "updated" if smaller or merged != ours else "unchanged"


def _badness(entry: Entry, source: str) -> tuple[bool, int, int]:
    """Lines do not count: a person's comments must not make a case lose to its own copy."""
    try:
        size = reducer.size(source)
    except SyntaxError:
        return True, 1 << 30, 0
    return entry.flaky, size.operators, size.statements
