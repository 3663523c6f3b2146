import dataclasses
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from torchtrip.harness.corpus.entry import Status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.identity.signature import SCHEME, Symptom
from torchtrip.oracles.types.verdicts import Kind

POWER = "return 2 ** x.size(0)"
STRUCTURE = "script | structure | needs pow"


@pytest.fixture
def corpus(tmp_path, entry, model, cases, interpreter):
    """One entry for each outcome, named after it."""
    corpus = Corpus.writable(tmp_path / "corpus")
    here = ({"torch": interpreter.build.environment["torch"]},)
    crashing = (cases / "bugs/script_int_mod_zero_sigfpe.py").read_text()
    corpus.add(entry("known", STRUCTURE, fails_on=here), model(POWER))
    corpus.add(entry("known-crash", "script | crash | SIGFPE", fails_on=here), crashing)
    corpus.add(entry("fixed", fails_on=here), model("return x + 1"))
    corpus.add(entry("passes", passes_on=here, status=Status.FIXED), model("return x + 1"))
    corpus.add(entry("regressed", STRUCTURE, status=Status.FIXED), model(POWER))
    corpus.add(entry("new", fails_on=here), model(POWER))
    corpus.add(entry("skipped", path="absent-backend"), model(POWER))
    return corpus


def test_replay_tells_the_outcomes_apart(torchtrip, corpus):
    ran = torchtrip("replay", "--json", "out.json")
    assert ran.status == 1
    assert {r["id"]: r["status"] for r in ran.json()["results"]} == {
        n: n.split("-")[0] for n in corpus.entries
    }


@pytest.mark.slow
def test_a_recorded_fix_turns_a_later_failure_into_a_regression(torchtrip, tmp_path, entry, model):
    corpus = Corpus.writable(tmp_path / "corpus")
    added = corpus.add(entry(signature=STRUCTURE), model("return x"))
    assert torchtrip("replay", "--record").status == 0
    assert corpus.reread(added.id).status is Status.FIXED
    corpus.case_file(added).write_text(model(POWER))
    ran = torchtrip("replay")
    assert ran.status == 1 and "1 regressed" in ran.out


@pytest.mark.parametrize(("body", "outcome"), [(POWER, "1 regressed"), ("return undefined", "1 new")])
def test_a_note_hides_no_news_of_a_fixed_entry(torchtrip, entry, model, interpreter, body, outcome):
    passed = interpreter.build.versions("script") | {"note": "fixed upstream"}
    fixed = entry(signature=STRUCTURE, status=Status.FIXED, passes_on=(passed,))
    Corpus.writable(Path("corpus")).add(fixed, model(body))
    ran = torchtrip("replay")
    assert ran.status == 1 and outcome in ran.out


def test_a_failure_on_a_torch_older_than_the_fix_is_known(torchtrip, tmp_path, entry, model):
    fixed_later = entry(signature=STRUCTURE, status=Status.FIXED, passes_on=({"torch": "99.0"},))
    Corpus.writable(tmp_path / "corpus").add(fixed_later, model(POWER))
    assert torchtrip("replay").status == 0


def test_the_words_of_an_older_scheme_are_compared_loosely(torchtrip, tmp_path, entry, model):
    for scheme, status in ((SCHEME - 1, 0), (SCHEME, 1)):
        old = entry(signature="script | structure | old words", signature_scheme=scheme)
        Corpus.writable(tmp_path / str(scheme)).add(old, model(POWER))
        assert torchtrip("replay", scheme).status == status


def test_old_words_of_another_torch_excuse_no_new_error_here(torchtrip, tmp_path, entry, model, interpreter):
    here = interpreter.build.versions("script")
    old = {"torch": "2.1.0", "symptom": "script | exception | old words", "symptom_scheme": "1"}
    known = entry(signature=STRUCTURE, kind=Kind.STRUCTURE, fails_on=(old, here))
    known = dataclasses.replace(known, symptoms=(Symptom("script", Kind.EXCEPTION, "old words"),))
    Corpus.writable(tmp_path / "corpus").add(known, model("return False + x"))
    assert torchtrip("replay").status == 1


@pytest.mark.parametrize(("message", "status"), [("bad memory access", 0), ("SIGFPE", 1)])
def test_a_bad_access_may_end_in_any_way(torchtrip, tmp_path, entry, model, message, status):
    crash = entry(signature=f"script | crash | {message} | needs pow", kind=Kind.CRASH)
    Corpus.writable(tmp_path / "corpus").add(crash, model(POWER))
    assert torchtrip("replay").status == status


def test_an_empty_corpus_compares_nothing(torchtrip):
    Path("corpus").mkdir()
    assert torchtrip("replay").refused("nothing was compared", status=3)


@pytest.mark.slow
def test_pytest_gives_each_entry_a_test_and_survives_a_crash(corpus, tmp_path):
    for name, file in (("no-case", "case.py"), ("no-finding", "finding.json"), ("cut", "finding.json")):
        Path(shutil.copytree(corpus.folder / "passes", corpus.folder / name), file).unlink()
    (corpus.folder / "cut/finding.json").write_text("{")
    command = [sys.executable, "-m", "pytest", "-v", "-rs", "-p", "no:cacheprovider", "corpus"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    words = {"known": "XFAIL", "known-crash": "XFAIL", "fixed": "FIXED", "passes": "PASSED"}
    words |= dict.fromkeys(("no-case", "no-finding", "cut"), "FAILED")
    for name, word in (words | {"regressed": "FAILED", "new": "FAILED", "skipped": "SKIPPED"}).items():
        assert f"::{name} {word}" in output
    assert "unknown stage 'absent-backend'" in output


def test_an_unrelated_pytest_run_loads_neither_torch_nor_the_harness(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\ndef test_it():\n    assert 'torchtrip.harness.pytest_plugin' in sys.modules\n"
        "    assert not {'torch', 'torchtrip.harness.workers'} & set(sys.modules)\n"
    )
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, check=True)


def test_a_path_replays_the_entries_whose_stages_triage_has_dropped(torchtrip, entry, model):
    Corpus.writable(Path("corpus")).add(entry(path="script+save"), model("return x"))
    assert "1 fixed" in torchtrip("replay", "--paths", "script+freeze+save").out


def test_old_words_excuse_no_new_error_once_this_torch_has_a_record(torchtrip, entry, model):
    old = entry(signature="script | exception | old words", signature_scheme=SCHEME - 1)
    corpus = Corpus.writable(Path("corpus"))
    corpus.add(old, model("return False + x"))
    assert torchtrip("replay", "--record").status == 0
    corpus.case_file(old).write_text(model("return sorted([0.5, 3, 5])"))
    assert "1 new" in torchtrip("replay").out


def test_an_entry_that_is_private_by_its_source_is_replayed_without_its_values(torchtrip, entry, model):
    body = "return x + (7771 if torch.jit.is_scripting() else 7772)"
    Corpus.writable(Path("corpus")).add(entry(origin="added"), model(body, "torch.zeros(1)", top="import os"))
    ran = torchtrip("replay", "--json", "out.json")
    assert ran.json()["results"][0]["kind"] == "value" and "777" not in ran.out + Path("out.json").read_text()
