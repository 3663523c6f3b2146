import dataclasses
import errno
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchtrip.harness import files
from torchtrip.harness.corpus import version_status
from torchtrip.harness.corpus.entry import Entry, Status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.identity.key import Key
from torchtrip.harness.triage.known_entries import lookup_keys
from torchtrip.harness.triage.saving import save
from torchtrip.harness.triage.triage import Found
from torchtrip.harness.workers.build import Build
from torchtrip.oracles.stages.registry import built_in
from torchtrip.oracles.types.verdicts import Kind


def snapshot(folder):
    files = (file for file in Path(folder).glob("[!.]*/*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def installed(environment):
    return Build(environment, tuple(stage.info for stage in built_in()))


def on(*releases):
    return tuple({"torch": release} for release in releases)


def admitted(corpus, entry, source):
    """As if each entry with its key had just been seen to fail."""
    alike = (corpus.entries[name] for name in corpus.with_keys(lookup_keys(entry.own_keys)))
    found = Found(dataclasses.replace(entry, fails_on=on("2.9.0")), source)
    return save(corpus, found, installed({"torch": "2.9.0"}), failing=next(alike, None))


@settings(max_examples=50, derandomize=True, database=None)
@given(text=st.text(), extra=st.dictionaries(st.text().map("x-{}".format), st.integers() | st.text()))
def test_an_entry_survives_its_file(entry, text, extra):
    original = entry(title=text, actual=text, causes=(("pow", text),), fails_on=on("2.9.0"), extra=extra)
    assert Entry.from_json(original.id, json.loads(original.to_text())) == original


def test_unknown_fields_are_kept_at_any_depth_and_notes_stay_readable(torchtrip, entry, model):
    file = Corpus.writable(Path("corpus")).case_file(entry()).with_name("finding.json")
    Corpus(Path("corpus")).add(entry(), model("return x"))
    fields = json.loads(file.read_text()) | {"note": "Größe 大小", "id": 7, "extra": [1], "key_": None}
    fields["key"]["later"] = {"release": 3}
    file.write_text(json.dumps(fields))
    torchtrip("corpus", "mark", "pow", "wontfix")
    text = file.read_text(encoding="utf-8")
    assert json.loads(text) == fields | {"status": "wontfix", "times_marked": 1} and "Größe 大小" in text


def test_entries_of_format_1_open_whole_and_only_a_change_rewrites_one(torchtrip, cases):
    shutil.copytree(cases / "corpus-format-1", "corpus")
    corpus, before = Corpus(Path("corpus")), snapshot("corpus")
    assert len(corpus.entries) >= 3 and not corpus.damaged
    for name, entry in corpus.entries.items():
        stored = json.loads((corpus.folder / name / "finding.json").read_text())
        assert stored.items() <= {**json.loads(entry.to_text()), "format": 1}.items()
        assert not entry.has_written_title
    assert torchtrip("corpus", "list").status == torchtrip("replay", "--paths", "trace").status == 0
    assert snapshot("corpus") == before
    torchtrip("corpus", "mark", "buffer-rebind", "wontfix")
    (changed,) = (text for name, text in snapshot("corpus").items() if text != before[name])
    assert json.loads(changed)["format"] == 2 and json.loads(changed)["key"]["needs"] == ["py:buffer-rebind"]


def test_what_format_1_had_learned_matches_nothing(tmp_path, entry, model):
    corpus, source = Corpus.writable(tmp_path), model("return x")
    corpus.add(entry(causes=(("pow",), ("erf",)), aliases=("script | value | needs erf",)), source)
    for name, is_new in (("pow", False), ("erf", True)):
        key = Key("script", ("script",), Kind.VALUE, needs=(name,), how=("slightly",))
        assert admitted(corpus, entry(name, key=key), source)[1] is is_new


@pytest.mark.parametrize(
    ("file", "text", "reason"),
    [
        ("finding.json", '{"format": 1, "path"', "not JSON"),
        ("finding.json", "[]", "no format number"),
        ("finding.json", '{"format": 1}', "lacks path, kind, signature"),
        (
            "finding.json",
            '{"format": 1, "path": "xla", "kind": "odd", "signature": "xla | value"}',
            "bad kind",
        ),
        ("finding.json", '{"format": 3}', "Upgrade torchtrip"),
        ("finding.json", None, "cannot read finding.json"),
        ("case.py", None, "cannot read case.py"),
        ("case.py", "", "neither get_inputs()"),
        ("case.py", "def get_inputs(:\n", "syntax error"),
        ("folded/inner/finding.json", "{", "folded/inner: finding.json is not JSON"),
        ("case.py", "<<<<<<< HEAD\ndef get_inputs(): ...\n=======\n>>>>>>> other\n", "merge conflict"),
        (
            "finding.json",
            '{"format": 1, "path": "xla", "kind": "value", "signature": "xla | value", "status": "Wontfix"}',
            "one of open, fixed, wontfix",
        ),
    ],
)
def test_a_damaged_entry_is_named_skipped_and_left_as_it_is(torchtrip, entry, model, file, text, reason):
    corpus = Corpus.writable(Path("corpus"))
    corpus.add(entry("good", "xla | dtype | needs abs"), model("return x"))
    corpus.add(entry("bad"), model("return x"))
    Path("corpus/bad", file).parent.mkdir(parents=True, exist_ok=True)
    Path("corpus/bad", file).unlink() if text is None else Path("corpus/bad", file).write_text(text)
    before = snapshot("corpus")
    ran = torchtrip("corpus", "list")
    assert ran.status == 2 and "good" in ran.out and "corpus/bad" in ran.err and reason in ran.err
    assert torchtrip("corpus", "mark", "bad", "fixed").refused(reason)
    admitted(Corpus(Path("corpus")), entry("bad"), model("return x"))
    assert before.items() <= snapshot("corpus").items()


@pytest.mark.parametrize(
    "line",
    [
        "replay",
        "corpus shortlist",
        "corpus merge whole",
        "corpus merge corpus --corpus whole",
        "corpus add m.py --path trace",
        "fuzz --cases 1 --paths trace --only-ops relu --ops 1",
        "nightly --cases 1 --paths trace --only-ops relu --ops 1",
    ],
)
def test_no_command_that_needs_the_whole_corpus_exits_0_beside_a_damaged_entry(torchtrip, entry, model, line):
    Path("m.py").write_text(model("return x + True"))
    for name in ("corpus", "whole"):
        Corpus.writable(Path(name)).add(entry("good"), model("return x"))
    Corpus(Path("corpus")).add(entry("bad", "script | value | needs erf"), model("return x"))
    Path("corpus/bad/finding.json").write_text("{")
    assert torchtrip(*line.split()).refused("1 entry could not be read: corpus/bad")
    Path("corpus/bad").rename("corpus/_bad")
    assert torchtrip(*line.split()).status == 0


@pytest.mark.parametrize("note", ["seen in CI", "1234", 7, {"by": "me"}])
@pytest.mark.parametrize("name", ["a_note", "note"])
def test_a_persons_key_in_a_record_is_no_version_and_is_kept(entry, name, note):
    old, new = ({"torch": "2.9.0", "onnxruntime": version} for version in ("1.20.0", "1.32.0"))
    fields = {"path": "onnx-legacy", "status": Status.FIXED}
    fixed = entry(fails_on=(old | {name: "9999"},), passes_on=(new | {name: note},), **fields)
    assert version_status.expects_pass(fixed, installed(new))
    assert not version_status.expects_pass(fixed, installed(old))
    assert version_status.with_pass(fixed, installed(new)) == fixed
    failing = version_status.with_failure(fixed, installed(new), fixed.symptom)
    assert failing.status is Status.OPEN and not failing.passes_on and new | {name: note} in failing.fails_on


def test_writers_that_share_a_corpus_add_each_bug_once(tmp_path, entry, model):
    def campaign(_):
        corpus = Corpus.writable(tmp_path)
        for number in range(10):
            admitted(corpus, entry(f"e{number}", f"script | value | needs op{number}"), model("return x"))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(campaign, range(4)))
    assert sorted(Corpus(tmp_path).entries) == [f"e{number}" for number in range(10)]


@pytest.mark.parametrize(
    ("torch", "expects_pass"),
    [
        ("2.2.0", False),
        ("2.3.0+cpu", True),
        ("2.8.0", True),
        ("2.9.0", False),
        ("2.12.1", False),
        ("2.16.0", True),
    ],
)
def test_an_entry_regresses_only_where_it_passed_or_on_a_newer_torch(entry, torch, expects_pass):
    known = entry(fails_on=on("2.9.0"), passes_on=on("2.3.0", "2.13.0"), status=Status.FIXED)
    assert version_status.expects_pass(known, installed({"torch": torch})) is expects_pass


def test_mark_takes_part_of_an_id_and_changes_only_the_status(torchtrip, entry, model):
    Corpus.writable(Path("corpus")).add(entry(), model("return x"))
    shutil.copytree("corpus", "before")
    assert torchtrip("corpus", "mark", "pow", "wontfix").status == 0
    old, new = (
        next(Path(name).glob("*/finding.json")).read_text().splitlines() for name in ("before", "corpus")
    )
    assert set(new) - set(old) == {'  "status": "wontfix",', '  "times_marked": 1,'}
    assert torchtrip("corpus", "mark", "script-value-pov-0000", "open").refused("Did you mean")


def test_an_unwritable_corpus_is_refused_before_any_work(torchtrip):
    Path("file").touch()
    assert torchtrip("fuzz", "--corpus", "file/corpus").refused("cannot write to the corpus file/corpus")
    assert torchtrip("fuzz", "--json", "file/out.json").refused("cannot write file/out.json")
    assert torchtrip("replay", "absent").refused("no corpus at absent")


def test_a_corpus_disk_that_is_full_at_the_start_is_not_the_users_fault(torchtrip, monkeypatch):
    def full(file, text):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(files, "write_durably", full)
    assert torchtrip("fuzz").refused("No space left", status=3)


def test_equal_keys_in_two_folders_are_pointed_out(torchtrip, entry, model):
    corpus = Corpus.writable(Path("corpus"))
    for made in (entry("one"), entry("two"), entry("later", since="2.9.0")):
        corpus.add(made, model("return x"))
    ran = torchtrip("corpus", "list", "--json", "out.json")
    assert "one and two have one key" in ran.err and ran.json()["equal_keys"] == [["one", "two"]]


def test_a_pass_with_a_newer_runtime_does_not_make_the_older_one_regress(entry):
    old, new = ({"torch": "2.9.0", "onnxruntime": version} for version in ("1.20.0", "1.32.0"))
    known = version_status.with_pass(entry(path="onnx-legacy", fails_on=(old,)), installed(new))
    assert [version_status.expects_pass(known, installed(environment)) for environment in (old, new)] == [
        False,
        True,
    ]


@pytest.mark.parametrize("status", [Status.OPEN, Status.WONTFIX])
def test_marking_an_entry_accepts_its_regression(entry, status):
    fixed = entry(fails_on=on("2.9.0"), passes_on=on("2.3.0", "2.13.0"), status=Status.FIXED)
    assert not version_status.expects_pass(
        version_status.with_status(fixed, status), installed({"torch": "2.13.0"})
    )


def test_a_folded_entry_keeps_its_files_and_is_never_new_again(torchtrip, entry, model):
    corpus = Corpus.writable(Path("corpus"))
    kept = corpus.add(entry(causes=(("pow",),)), model("return x"))
    fields = {"path": "xla", "causes": (("erf",),), "upstream": "https://example.org/1"}
    duplicate = corpus.add(
        entry("xla-value-erf", "xla | value | needs erf", **fields), model("return x.erf()")
    )
    before = snapshot(Path("corpus", duplicate.id))
    assert torchtrip("corpus", "fold", "erf", "pow").status == 0

    corpus = Corpus.existing(Path("corpus"))
    assert list(corpus.entries) == [kept.id] and corpus.entries[kept.id].upstream == duplicate.upstream
    assert list(snapshot(Path("corpus", kept.id, "folded", duplicate.id)).values()) == list(before.values())
    again = entry("again", "xla | value | needs erf", path="xla")
    assert admitted(corpus, again, model("return x"))[0].id == kept.id
    other = entry("other", "xla | value | needs add, erf", path="xla")
    assert admitted(corpus, other, model("return x"))[1]
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "corpus"]
    collected = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert kept.id in collected and duplicate.id not in collected


def test_the_ways_into_a_folded_cause_lead_to_the_entry_that_is_kept(torchtrip, entry, model):
    corpus = Corpus.writable(Path("corpus"))
    for name, cause in (("first", None), ("kept", "first"), ("third", "first")):
        corpus.add(entry(name, f"xla | value | needs {name}", same_cause_as=cause), model("return x"))
    assert torchtrip("corpus", "fold", "first", "kept").status == 0
    entries = Corpus.existing(Path("corpus")).entries
    assert {name: entries[name].same_cause_as for name in entries} == {"kept": None, "third": "kept"}


def test_folding_refuses_what_it_cannot_learn_from(torchtrip, entry, model):
    corpus = Corpus.writable(Path("corpus"))
    corpus.add(entry(), model("return x"))
    corpus.add(entry("raw", "xla | value | unreduced", minimized=False), model("return x"))
    corpus.add(entry("gone", "xla | value | needs erf", status=Status.FIXED), model("return x"))
    corpus.add(entry("rare", "xla | value | needs exp", reproduction_rate=0.4), model("return x"))
    before = snapshot(Path("corpus"))
    assert torchtrip("corpus", "fold", "pow", "gone").refused("gone is fixed")
    assert torchtrip("corpus", "fold", "pow", "rare").refused("the other way")
    assert torchtrip("corpus", "fold", "pow", "script-value").refused("both the entry")
    assert torchtrip("corpus", "fold", "raw", "pow").refused("raw is not reduced")
    assert torchtrip("corpus", "fold", "pow", "missing").refused("no entry 'missing'")
    assert snapshot(Path("corpus")) == before


def test_a_pass_on_an_older_release_does_not_undo_a_mark_as_fixed(entry):
    marked = entry(fails_on=on("2.9.0"), status=Status.FIXED)
    recorded = version_status.with_pass(marked, installed({"torch": "2.3.0"}))
    assert recorded.status is Status.FIXED
    assert version_status.expects_pass(recorded, installed({"torch": "2.16.0"}))


def test_a_public_entry_is_not_folded_into_a_private_one(torchtrip, entry, model):
    corpus = Corpus.writable(Path("corpus"))
    corpus.add(entry(private=True), model("return x**2"))
    corpus.add(entry("erf", "script | value | needs erf"), model("return x.erf()"))
    assert torchtrip("corpus", "fold", "erf", "pow").refused("is private")
