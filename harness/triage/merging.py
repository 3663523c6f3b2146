"""Puts an entry into a corpus, as a new one or into the one that has its bug."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from torchtrip.harness import reducer
from torchtrip.harness.corpus.entry import Entry, Environment, Status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.corpus.version_status import age
from torchtrip.harness.triage.describing import has_its_first_title
from torchtrip.harness.triage.likeness import same_bug

_WITH_THE_CASE = ("path", "detail", "expected", "actual", "minimized", "reproduction_rate", "needs_cpu")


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
    # Their fix closes nothing that we have seen fail with the same versions, or with newer ones.
    fixed_since = max(map(age, theirs.passes_on), default=None)
    stale = (
        theirs.status is Status.FIXED and fixed_since and any(age(r) >= fixed_since for r in ours.fails_on)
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
    taken = {age(record) for record in (*ours, *unless)}
    return tuple(sorted((*ours, *(record for record in theirs if age(record) not in taken)), key=age))


def merge_entry(corpus: Corpus, entry: Entry, source: str, history: Sequence[str] = ()) -> tuple[Entry, str]:
    """The entry as the corpus now has it, and whether it was "added", "updated" or "unchanged"."""
    with corpus.writing():
        match = same_bug(entry, corpus.entries.values())
        ours = match and corpus.reread(match.id)
        if ours is None:
            return corpus.add(entry, source, history), "added"
        if entry.id in corpus.folded(ours):
            # Its status, its records and its case are not those of the entry that a person chose to keep.
            return ours, "unchanged"
        merged, kept = combine(ours, entry), corpus.source(ours)
        smaller = entry.symptom == ours.symptom and _badness(entry, source) < _badness(ours, kept)
        if smaller:
            merged = dataclasses.replace(merged, **{name: getattr(entry, name) for name in _WITH_THE_CASE})
            # Such a title names the operators of its case.
            if entry.title and has_its_first_title(ours):
                merged = dataclasses.replace(merged, title=entry.title)
        corpus.update(merged, source if smaller else None)
        return merged, "updated" if smaller or merged != ours else "unchanged"


def fold_entry(corpus: Corpus, duplicate: Entry, kept: Entry) -> Path:
    """Teach `kept` to recognise the duplicate, which moves into its folder. The result is where to."""
    learned = learn(kept, duplicate)
    aliases = tuple(sorted({*learned.aliases, duplicate.signature}))
    # In this order, a command that is cut short can be repeated.
    corpus.update(dataclasses.replace(learned, aliases=aliases, upstream=kept.upstream or duplicate.upstream))
    return corpus.move_under(duplicate, kept)


def take_folds(corpus: Corpus, kept: Entry, folders: dict[str, Path]) -> None:
    """Repeat the folds that another corpus has made into its copy of `kept`."""
    for name, folder in folders.items():
        if name == kept.id or name in corpus.folded(kept):
            continue
        if duplicate := corpus.entries.get(name):
            fold_entry(corpus, duplicate, corpus.entries[kept.id])
        else:
            corpus.copy_under(folder, kept)


def _badness(entry: Entry, source: str) -> tuple[bool, bool, int, int]:
    """Lines do not count: a person's comments must not make a case lose to its own copy."""
    try:
        size = reducer.size(source)
    except SyntaxError:
        return True, True, 1 << 30, 0
    return entry.flaky, not entry.minimized, size.operators, size.statements
