"""The last step of triage. It runs in the controller, which alone writes the corpus."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.corpus.version_status import recorded_as_failing
from torchtrip.harness.triage.admitting import admit, lookup_keys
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

    def accepts(entry: Entry) -> bool:
        return entry.flaky or recorded_as_failing(entry, build) or bool(failing and failing.id == entry.id)

    def write(entry: Entry) -> Entry:
        before_writing(entry)
        return corpus.add(entry, found.source, history if entry.flaky else ())

    return admit(corpus, found.entry, lookup_keys(found.entry.own_keys), accepts, write)
