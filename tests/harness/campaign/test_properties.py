"""Each of the five properties is broken in torch from outside, and a campaign must notice."""

import json
import shutil
import time

import pytest

from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.identity.signature import Symptom
from torchtrip.oracles.types.request import Input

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
def test_a_campaign_finds_the_planted_fault(start, executor, tmp_path, fault, path, aim, kinds):
    if reason := executor.why_unavailable(path):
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
            if entry.reproduction_rate < 1:
                # The order of a saved debug map varies, and so may what a fault does to it.
                continue
            # torch has real bugs too. The planted one is gone when the fault is.
            healthy = executor.blame(Input(corpus.source(entry)), entry.path)
            if healthy.compared and not (healthy.kind and Symptom.of(healthy).effect == entry.symptom.effect):
                assert entry.kind in kinds.split() and entry.minimized
                return
        assert not ended, json.dumps(process.communicate())
        time.sleep(0.2)


def test_an_error_of_freezing_that_no_rule_covers_fails_the_night(start, cases, tmp_path):
    for shipped in (cases.parents[1] / "corpus").glob("freeze-*-fork-*"):
        shutil.copytree(shipped, tmp_path / "corpus" / shipped.name)
    aim = ("--paths", "script+freeze", "--enable", "interface-forks", "--ops", 2, "--cases", 2, "--seed", 1)
    night = start("nightly", *aim, "--jobs", 1, fault="interface-in-fork-raises")
    printed, _ = night.communicate()
    findings = json.loads((tmp_path / "reports/run.json").read_text())["findings"]
    planted = [f for f in findings if "required keyword attribute 'name' is undefined" in f["detail"]]
    assert night.returncode == 1 and planted and all(finding["fails_run"] for finding in planted)
    assert planted[0]["id"] in printed
    for report in ("summary.md", "index.html", "junit.xml"):
        assert "required keyword attribute" in (tmp_path / "reports" / report).read_text()
