import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchtrip.harness.corpus import version_status
from torchtrip.harness.corpus.entry import Entry, Status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.triage.merging import merge_entry
from torchtrip.harness.workers.installation import Installation
from torchtrip.oracles.stages.registry import built_in


def snapshot(folder):
    files = (file for file in Path(folder).glob("[!.]*/*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def installed(environment):
    return Installation(environment, tuple(stage.info for stage in built_in()))


def on(*releases):
    return tuple({"torch": release} for release in releases)


@settings(max_examples=50, derandomize=True, database=None)
@given(text=st.text(), extra=st.dictionaries(st.text().map("x-{}".format), st.integers() | st.text()))
def test_an_entry_survives_its_file(entry, text, extra):
    original = entry(title=text, actual=text, causes=(("pow", text),), fails_on=on("2.9.0"), extra=extra)
    assert Entry.from_text(original.id, original.to_text().encode()) == original


def test_entries_of_format_1_open_whole(cases):
    corpus = Corpus(cases / "corpus-format-1")
    assert len(corpus.entries) >= 3 and not corpus.damaged
    for name, entry in corpus.entries.items():
        stored = json.loads((corpus.folder / name / "finding.json").read_text())
        assert stored.items() <= {**json.loads(entry.to_text()), "format": 1}.items()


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
        ("finding.json", '{"format": 2}', "Upgrade torchtrip"),
        ("finding.json", None, "cannot read finding.json"),
        ("case.py", None, "cannot read case.py"),
        ("case.py", "", "neither get_inputs()"),
    ],
)
def test_a_damaged_entry_is_named_skipped_and_left_as_it_is(torchtrip, entry, model, file, text, reason):
    corpus = Corpus.writable(Path("corpus"))
    corpus.add(entry("good", "xla | dtype | needs abs"), model("return x"))
    corpus.add(entry("bad"), model("return x"))
    Path("corpus/bad", file).unlink() if text is None else Path("corpus/bad", file).write_text(text)
    before = snapshot("corpus")
    ran = torchtrip("corpus", "list")
    assert ran.status == 0 and "good" in ran.out and "corpus/bad" in ran.err and reason in ran.err
    assert torchtrip("corpus", "mark", "bad", "fixed").refused(reason)
    merge_entry(Corpus(Path("corpus")), entry("bad"), model("return x"))
    assert before.items() <= snapshot("corpus").items()


def test_merging_keeps_the_smaller_case_and_peoples_edits_and_can_be_repeated(torchtrip, entry, model):
    small, large = model("return x.pow(2)"), model("y = x + 1\nreturn y.pow(2)")
    edited = entry(status=Status.WONTFIX, upstream="report 7", extra={"owner": "jit"}, fails_on=on("2.9.0"))
    Corpus.writable(Path("corpus")).add(edited, large)
    shard = Corpus.writable(Path("shard"))
    shard.add(entry("another-name", fails_on=on("2.13.0")), small)
    shard.add(entry("other", "xla | dtype | needs abs"), small)
    assert "1 added, 1 updated" in torchtrip("corpus", "merge", "shard").out
    merged = Corpus(Path("corpus"))
    kept = merged.entries[edited.id]
    assert len(merged.entries) == 2 and merged.source(kept) == small
    assert (kept.status, kept.upstream, kept.extra) == (Status.WONTFIX, "report 7", {"owner": "jit"})
    assert kept.fails_on == on("2.9.0", "2.13.0")
    before = snapshot("corpus")
    assert "2 unchanged" in torchtrip("corpus", "merge", "shard").out
    assert snapshot("corpus") == before


def test_a_persons_comments_do_not_lose_to_the_same_case(tmp_path, entry, model):
    corpus, source = Corpus.writable(tmp_path), model("return x.pow(2)")
    corpus.add(entry(), f"# Seen in production.\n{source}")
    assert merge_entry(corpus, entry(), source)[1] == "unchanged"


def test_a_cause_that_contains_a_known_one_is_the_same_bug(tmp_path, entry, model):
    corpus, source = Corpus.writable(tmp_path), model("return x")
    merge_entry(corpus, entry(causes=(("pow",),)), source)
    wider = entry("b", "script | mutation | needs add, pow", causes=(("add", "pow"),))
    assert merge_entry(corpus, wider, source)[1] != "added"
    for signature in ("script | dtype | needs pow", "freeze | value | needs pow"):
        assert merge_entry(corpus, entry("c", signature, causes=(("pow",),)), source)[1] == "added"


def test_writers_that_share_a_corpus_add_each_bug_once(tmp_path, entry, model):
    def campaign(_):
        corpus = Corpus.writable(tmp_path)
        for number in range(10):
            merge_entry(corpus, entry(f"e{number}", f"script | value | needs op{number}"), model("return x"))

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


def test_mark_takes_part_of_an_id_and_changes_one_line(torchtrip, entry, model):
    Corpus.writable(Path("corpus")).add(entry(), model("return x"))
    shutil.copytree("corpus", "before")
    assert torchtrip("corpus", "mark", "pow", "wontfix").status == 0
    old, new = (
        next(Path(name).glob("*/finding.json")).read_text().splitlines() for name in ("before", "corpus")
    )
    assert set(new) - set(old) == {'  "status": "wontfix",'}
    assert torchtrip("corpus", "mark", "script-value-pov-0000", "open").refused("Did you mean")


def test_an_unwritable_corpus_is_refused_before_any_work(torchtrip):
    Path("file").touch()
    assert torchtrip("fuzz", "--corpus", "file/corpus").refused("cannot write to the corpus file/corpus")
    assert torchtrip("fuzz", "--json", "file/out.json").refused("cannot write file/out.json")
    assert torchtrip("replay", "absent").refused("no corpus at absent")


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


def test_a_fix_is_merged_only_if_it_is_newer_than_our_failure(tmp_path, entry, model):
    corpus = Corpus.writable(tmp_path)
    corpus.add(entry(fails_on=on("2.9.0")), model("return x"))
    for release, status in (("2.9.0", Status.OPEN), ("2.13.0", Status.FIXED)):
        merged, _ = merge_entry(corpus, entry(passes_on=on(release), status=Status.FIXED), model("return x"))
        assert merged.status is status and not version_status.expects_pass(
            merged, installed({"torch": "2.9.0"})
        )


def test_merging_retires_an_unreduced_entry_that_a_shard_has_reduced(torchtrip, entry, model):
    for folder in ("corpus", "idle"):
        Corpus.writable(Path(folder)).add(
            entry("raw", "script | value | unreduced", minimized=False), model("return x")
        )
    Corpus.writable(Path("shard")).add(entry("reduced"), model("return x"))
    assert torchtrip("corpus", "merge", "shard", "idle").status == 0
    assert list(Corpus(Path("corpus")).entries) == ["reduced"] and any(Path("corpus/.work/pending").iterdir())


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
    again = entry("again", "xla | value | needs add, erf", path="xla", causes=(("add", "erf"),))
    assert merge_entry(corpus, again, model("return x"))[0].id == kept.id
    other = entry("other", "xla | value | needs tanh", path="xla", causes=(("tanh",),))
    assert merge_entry(corpus, other, model("return x"))[1] == "added"
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "corpus"]
    collected = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert kept.id in collected and duplicate.id not in collected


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


@pytest.fixture
def folded_and_not(torchtrip, entry, model):
    """Two corpora with the same two entries, which are folded only in the first."""
    for name in ("folded", "apart"):
        corpus = Corpus.writable(Path(name))
        corpus.add(entry(causes=(("pow",),)), model("y = x.sin()\nreturn y ** 2"))
        corpus.add(entry("erf", "script | value | needs erf", causes=(("erf",),)), model("return x.erf()"))
    assert torchtrip("corpus", "fold", "erf", "pow", "--corpus", "folded").status == 0


def test_merging_a_folded_duplicate_again_leaves_the_kept_entry_alone(torchtrip, folded_and_not):
    torchtrip("corpus", "mark", "erf", "fixed", "--corpus", "apart")
    before = snapshot(Path("folded"))
    assert "2 unchanged" in torchtrip("corpus", "merge", "apart", "--corpus", "folded").out
    assert snapshot(Path("folded")) == before


@pytest.mark.parametrize("target", ["apart", "empty"])
def test_merging_repeats_a_fold(torchtrip, folded_and_not, target):
    for _ in range(2):
        assert torchtrip("corpus", "merge", "folded", "--corpus", target).status == 0
        corpus = Corpus.existing(Path(target))
        (kept,) = corpus.entries.values()
        assert "erf" in (corpus.folded(kept)["erf"] / "case.py").read_text() and ("erf",) in kept.causes


@pytest.mark.parametrize(
    ("title", "is_kept"),
    [
        ("script: neg, pow: wrong values", False),
        ("script: neg, pow: wrong values (see our notes)", True),
        ("wrong values", True),
    ],
)
def test_a_title_goes_with_the_smaller_case_unless_a_person_wrote_it(tmp_path, entry, model, title, is_kept):
    corpus = Corpus.writable(tmp_path / "corpus")
    corpus.add(entry(title=title, causes=(("neg", "pow"),)), model("return -(x**2)"))
    merged, _ = merge_entry(corpus, entry(), model("return x**2"))
    assert merged.title == (title if is_kept else entry().title)


def test_a_fixed_bug_is_not_merged_into_its_open_twin(tmp_path, entry, model):
    corpus = Corpus.writable(tmp_path)
    signature = "script | value | needs neg, pow | on torch 2.9.0"
    corpus.add(
        entry("open", signature, causes=(("neg", "pow"),), fails_on=on("2.3.0", "2.9.0")),
        model("return -(x**2)"),
    )
    fixed = entry(causes=(("pow",),), fails_on=on("2.3.0"), passes_on=on("2.9.0"))
    assert merge_entry(corpus, fixed, model("return x**2"))[1] == "added"
