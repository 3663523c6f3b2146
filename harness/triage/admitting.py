"""The one place that decides whether a bug is in the corpus already, and lets it in if not."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable

from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.store import Corpus, free_place
from torchtrip.harness.identity.key import Key


def lookup_keys(keys: Iterable[Key]) -> list[Key]:
    """The keys under which the corpus may hold a failure that has just been seen."""
    exact = list(keys)
    return [*exact, *(key.in_format_1() for key in exact)]


def admit(
    corpus: Corpus,
    entry: Entry,
    keys: Iterable[Key],
    accepts: Callable[[Entry], bool],
    write: Callable[[Entry], Entry],
) -> tuple[Entry, bool]:
    """The entry that has one of `keys` and that `accepts` takes, or else a new one, and whether it is new.

    `write` makes the new entry's folder, under the id that it is given.
    """
    with corpus.writing():
        # Of two entries with one key, that of the same name is the same one.
        for name in sorted(corpus.with_keys(keys), key=lambda name: name != entry.id):
            if (known := corpus.reread(name)) and accepts(known):
                return known, False
        return write(dataclasses.replace(entry, id=free_place(corpus.folder / entry.id).name)), True
