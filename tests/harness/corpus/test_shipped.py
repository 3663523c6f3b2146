"""A sample of the shipped corpus. `pytest corpus` and the nightly job replay all of it."""

from pathlib import Path

import pytest

from torchtrip.harness.corpus import version_status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.triage.replaying import Outcome, replay

CORPUS = Corpus(Path(__file__).parents[3] / "corpus")


def test_every_entry_opens_and_has_a_key_of_its_own():
    assert len(CORPUS.entries) > 250 and not CORPUS.damaged and not CORPUS.with_equal_keys()


@pytest.mark.slow
@pytest.mark.parametrize("stage", sorted({entry.key.stage for entry in CORPUS.entries.values()}))
def test_an_entry_of_each_stage_fails_as_on_record(stage, executor):
    build = executor.build
    fitting = (
        entry
        for _, entry in sorted(CORPUS.entries.items())
        if entry.key.stage == stage and entry.kind != "hang" and not (entry.flaky or entry.needs_cpu)
        if version_status.fails_with_these(entry, build) and not build.is_slow(entry.path)
        if not (entry.saved_with or executor.why_unavailable(entry.path))
    )
    if not (entry := next(fitting, None)):
        pytest.skip("no entry is on record for these versions")
    assert replay(executor, entry, CORPUS.source(entry)).outcome is Outcome.KNOWN
