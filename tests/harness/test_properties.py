"""Each of the five properties is broken in torch from outside, and a campaign must notice."""

import json
import time

import pytest

from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.signature import Symptom

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("fault", "path", "aim", "kinds"),
    [
        (
            "keywords-bound-by-position",
            "trace",
            "--enable=var-kwargs",
            "value shape dtype mutation exception",
        ),
        ("interface-left-in-fork", "script+freeze", "--enable=interface-forks", "metadata"),
        ("instances-confused", "script+lite", "--enable=submodules", "metadata"),
        ("zero_-does-not-write", "script", "--only-ops=zero_,add", "value mutation state"),
        ("hidden-sync", "xla", "--only-ops=sigmoid", "host-sync"),
    ],
)
def test_a_campaign_finds_the_planted_fault(start, runner, tmp_path, fault, path, aim, kinds):
    if reason := runner.why_unavailable(path):
        pytest.skip(reason)
    process = start(
        "fuzz", "--paths", path, aim, "--cases", 400, "--seed", 1, "--ops", 4, "--jobs", 1, fault=fault
    )
    corpus, tried = Corpus(tmp_path / "corpus"), set()
    while True:
        ended = process.poll() is not None
        corpus.refresh()
        for entry in (entry for entry in corpus.entries.values() if entry.id not in tried):
            tried.add(entry.id)
            # torch has real bugs too. The planted one is gone when the fault is.
            healthy = runner.blame(CaseFile(corpus.source(entry)), entry.path)
            if healthy.compared and not (healthy.kind and Symptom.of(healthy).look == entry.symptom.look):
                assert entry.kind in kinds.split() and entry.minimized
                return
        assert not ended, json.dumps(process.communicate())
        time.sleep(0.2)
