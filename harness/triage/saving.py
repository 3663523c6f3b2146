"""The last step of triage. It runs in the controller, which alone writes the corpus."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.store import Corpus, free_place
from torchtrip.harness.corpus.version_status import recorded_as_failing
from torchtrip.harness.triage.known_entries import lookup_keys
from torchtrip.harness.triage.triage import Found
from torchtrip.harness.workers.build import Build


def save(
    corpus: Corpus,
    found: Found,
    build: Build,
    *,
    failing: Entry | None = None,
    history: Sequence[str] = (),
    before_writing: Callable[[Entry], None] = lambda entry: None,
) -> tuple[Entry, bool]:
    """The entry that holds this bug, and whether it is new. `failing` was just seen to fail on this build."""
    with corpus.writing():
        names = corpus.with_keys(lookup_keys(found.entry.own_keys))
        # Of two entries with one key, that of the same name is the same one.
        for name in sorted(names, key=lambda name: name != found.entry.id):
            known = corpus.reread(name)
            if known and (
                known.flaky or recorded_as_failing(known, build) or (failing and failing.id == name)
            ):
                return known, False
        entry = dataclasses.replace(found.entry, id=free_place(corpus.folder / found.entry.id).name)
        before_writing(entry)
        return corpus.add(entry, found.source, history if entry.flaky else ()), True
