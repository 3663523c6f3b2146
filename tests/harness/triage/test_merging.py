"""Merging and folding, on entries of the shipped corpus."""

import dataclasses
import itertools
import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from torchtrip.harness.corpus.entry import Status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.identity.key import digest
from torchtrip.harness.triage.describing import with_source
from torchtrip.harness.triage.merging import Merge

SHIPPED = Path(__file__).parents[3] / "corpus"
NAMES = sorted(folder.name for folder in SHIPPED.glob("[!._]*") if folder.is_dir())
PLAIN = "freeze-value-batch_norm-linear-3478"


def snapshot(folder):
    files = (file.relative_to(folder) for file in Path(folder).rglob("*") if file.is_file())
    return {
        str(file): Path(folder, file).read_bytes()
        for file in files
        if not {".work", "__pycache__"}.intersection(file.parts)
    }


def copy(names, folder):
    for name in names:
        shutil.copytree(SHIPPED / name, Path(folder, name), ignore=shutil.ignore_patterns("__pycache__"))
    return Path(folder)


def merge(target, *sources):
    corpus = Corpus.writable(Path(target))
    with corpus.writing():
        merged = Merge(corpus)
        for source in sources:
            merged.take(Corpus(Path(source)))
    return merged


def edit(folder, **fields):
    file = Path(folder, "finding.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def on(*releases):
    return tuple({"torch": release} for release in releases)


def test_no_two_shipped_entries_have_one_key():
    corpus = Corpus(SHIPPED)
    assert sorted(corpus.entries) == NAMES and not corpus.with_equal_keys()


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(SHIPPED, marks=pytest.mark.slow),
        *sorted(SHIPPED.parent.glob("tests/cases/corpus-format-*")),
    ],
    ids=lambda folder: folder.name,
)
def test_a_merge_into_an_empty_corpus_keeps_every_file_and_a_second_changes_nothing(tmp_path, source):
    entries = len(Corpus(source).entries)
    for outcome in ("added", "unchanged"):
        assert merge(tmp_path, source).outcomes == {outcome: entries}
        assert snapshot(tmp_path) == snapshot(source)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_arrival_does_not_matter(tmp_path, seed):
    chance = random.Random(seed)
    # Neighbours by name share their stage, their kind and often an operator.
    near = NAMES[(start := chance.randrange(len(NAMES) - 20)) : start + 20]
    shards = [copy(chance.sample(near, 12), tmp_path / f"shard-{number}") for number in range(3)]
    everything = {name: text for shard in shards for name, text in snapshot(shard).items()}
    for number, order in enumerate(itertools.permutations(shards)):
        merge(tmp_path / str(number), *order)
        assert snapshot(tmp_path / str(number)) == everything


@pytest.mark.parametrize("seed", range(3))
def test_no_command_changes_or_drops_a_reproducer(torchtrip, seed):
    chance = random.Random(seed)
    names = chance.sample(NAMES, 8)
    copy(names[:6], "corpus"), copy(names[3:], "other")
    # The worst that a shard can bring: another bug's case under the same name and key.
    shutil.copy(SHIPPED / names[0] / "case.py", Path("other", names[3], "case.py"))
    edit(Path("other", names[3]), generated={})

    def cases():
        files = Path("corpus").glob("[!.]*/**/case.py")
        return {(file.parent.name, file.read_bytes()) for file in files}

    for _ in range(12):
        first, second = chance.sample(names, 2)
        command = chance.choice(
            [("merge", "other"), ("fold", first, second), ("mark", first, chance.choice(["open", "fixed"]))]
        )
        before = cases()
        assert torchtrip("corpus", *command).status in (0, 2)
        assert before <= cases()


def test_what_people_wrote_on_both_sides_is_kept_and_named(torchtrip):
    ours, theirs = (copy([PLAIN], name) / PLAIN for name in ("corpus", "other"))
    for folder, who in ((ours, "ours"), (theirs, "theirs")):
        edit(
            folder,
            title=f"title of {who}",
            upstream=f"link of {who}",
            detail=f"detail of {who}",
            owner=who,
            **{who: 1},
        )
        (folder / "case.py").write_text(f"# Comment of {who}.\n" + (folder / "case.py").read_text())
        (folder / "notes.md").write_text(f"notes of {who}")
        (folder / f"{who}.log").write_text("log")
    before = snapshot(ours)
    assert torchtrip("corpus", "merge", "other").out.count("keeps its own version") == 3
    after = snapshot(ours)
    assert all(after[name] == before[name] for name in ("case.py", "notes.md")) and "theirs.log" in after
    kept = Corpus(Path("corpus")).entries[PLAIN]
    assert (kept.title, kept.extra) == ("title of ours", {"owner": "ours", "ours": 1, "theirs": 1})
    beside = b"".join(text for name, text in after.items() if name.startswith("others"))
    assert all(
        f"{what} of theirs".encode() in beside for what in ("title", "link", "detail", "Comment", "notes")
    )
    assert "1 unchanged" in torchtrip("corpus", "merge", "other").out and snapshot(ours) == after


@pytest.mark.parametrize("edited", ["corpus", "other"])
def test_a_written_title_beats_a_generated_one_on_either_side(tmp_path, entry, model, cases, edited):
    name = "trace-state-buffer-rebind-f85a"
    for side in ("corpus", "other"):
        shutil.copytree(cases / "corpus-format-1" / name, tmp_path / side / name)
    edit(tmp_path / edited / name, title="trace: buffer-rebind: seen in production")
    assert not merge(tmp_path / "corpus", tmp_path / "other").conflicts
    assert Corpus(tmp_path / "corpus").entries[name].title.endswith("seen in production")


@pytest.mark.parametrize("status", ["fixed", "wontfix"])
def test_the_later_mark_stands_in_either_direction(torchtrip, status):
    copy([PLAIN], "corpus")
    edit(Path("corpus", PLAIN), passes_on=on("99.0"))
    torchtrip("corpus", "mark", PLAIN, status)
    shutil.copytree("corpus", "older")
    torchtrip("corpus", "mark", PLAIN, "open")
    for target, source in (("corpus", "older"), ("older", "corpus")):
        merge(target, source)
        kept = Corpus(Path(target)).entries[PLAIN]
        assert (kept.status, kept.passes_on) == (Status.OPEN, ())


def test_of_two_marks_that_disagree_ours_stands_and_theirs_is_kept(torchtrip):
    for folder, status in (("corpus", "open"), ("other", "wontfix")):
        torchtrip("corpus", "mark", PLAIN, status, "--corpus", copy([PLAIN], folder))
    (kept,) = merge("corpus", "other").conflicts
    assert json.loads(kept.read_text()) == {"status": "wontfix"}
    assert Corpus(Path("corpus")).entries[PLAIN].status is Status.OPEN


def test_a_fix_is_merged_only_if_it_is_newer_than_our_failure(tmp_path, entry, model):
    Corpus.writable(tmp_path / "corpus").add(entry(fails_on=on("2.9.0")), model("return x"))
    for release, status in (("2.9.0", Status.OPEN), ("2.13.0", Status.FIXED)):
        fixed = entry(passes_on=on(release), status=Status.FIXED)
        Corpus.writable(tmp_path / release).add(fixed, model("return x"))
        merge(tmp_path / "corpus", tmp_path / release)
        assert Corpus(tmp_path / "corpus").entries[fixed.id].status is status


def test_two_shards_that_find_one_bug_give_one_entry_with_both_records(tmp_path, entry, model):
    for release, body in (("2.9.0", "return x**2"), ("2.13.0", "return x**3")):
        found = with_source(entry(fails_on=on(release)), model(body))
        Corpus.writable(tmp_path / release).add(found, model(body))
    assert not merge(tmp_path / "corpus", tmp_path / "2.9.0", tmp_path / "2.13.0").conflicts
    (kept,) = Corpus(tmp_path / "corpus").entries.values()
    assert kept.fails_on == on("2.9.0", "2.13.0")


def test_a_case_that_fails_where_ours_is_fixed_is_another_entry(tmp_path, entry, model):
    fixed = entry(fails_on=on("2.3.0"), passes_on=on("2.9.0"), status=Status.FIXED)
    Corpus.writable(tmp_path / "corpus").add(fixed, model("return x**2"))
    Corpus.writable(tmp_path / "other").add(entry(fails_on=on("2.9.0")), model("return x**3"))
    for outcome in ("added", "unchanged"):
        assert merge(tmp_path / "corpus", tmp_path / "other").outcomes == {outcome: 1}


@pytest.fixture
def folded_and_not(torchtrip, entry, model):
    """Two corpora with the same two entries, which are folded only in the first."""
    for name in ("folded", "apart"):
        corpus = Corpus.writable(Path(name))
        corpus.add(entry(), model("y = x.sin()\nreturn y ** 2"))
        corpus.add(entry("erf", "script | value | needs erf"), model("return x.erf()"))
    assert torchtrip("corpus", "fold", "erf", "pow", "--corpus", "folded").status == 0


def test_edits_to_an_entry_that_we_have_folded_go_to_the_folded_copy(torchtrip, entry, folded_and_not):
    torchtrip("corpus", "mark", "erf", "fixed", "--corpus", "apart")
    merge("folded", "apart")
    (kept,) = Corpus(Path("folded")).entries.values()
    assert kept.status is Status.OPEN
    assert Corpus(Path("folded", kept.id, "folded")).entries["erf"].status is Status.FIXED


@pytest.mark.parametrize("target", ["apart", "empty"])
def test_merging_repeats_a_fold(folded_and_not, target):
    for _ in range(2):
        merge(target, "folded")
        assert snapshot(target) == snapshot("folded")


def test_an_older_copy_does_not_bring_back_a_fold_that_was_undone(torchtrip, folded_and_not):
    shutil.copytree("folded", "corpus")
    next(Path("corpus").glob("*/folded/erf")).rename("corpus/erf")
    before = snapshot("corpus")
    assert "erf stays" in torchtrip("corpus", "merge", "folded").out and snapshot("corpus") == before


def test_the_summary_counts_all_that_a_merge_did(torchtrip, folded_and_not):
    for side in ("folded", "apart"):
        Path(side, "script-value-pow-0000/notes.md").write_text(side)
    Path("folded/README.md").write_text("ours")
    assert torchtrip("corpus", "merge", "folded", "--corpus", "apart").out.endswith(
        "0 added, 1 updated, 0 unchanged; 1 entry folded, 1 conflict kept in others/, 1 other file copied.\n"
    )


@pytest.fixture
def older_copy(cases, tmp_path):
    """Entries of the first release that have since been split, renamed, reworded or given other links."""
    copy(NAMES, tmp_path / "corpus")
    return shutil.copytree(cases / "corpus-before-rekeying", tmp_path / "older")


def test_a_copy_from_before_the_keys_changed_changes_nothing(torchtrip, older_copy):
    before, ran = snapshot("corpus"), torchtrip("corpus", "merge", older_copy)
    assert ran.status == 0 and ran.out.endswith("0 added, 0 updated, 8 unchanged; 1 fold not repeated.\n")
    assert snapshot("corpus") == before


def test_what_a_person_wrote_in_that_copy_is_kept(older_copy, tmp_path):
    # Two written titles would be a conflict.
    ours = Corpus(tmp_path / "corpus").entries[PLAIN]
    edit(tmp_path / "corpus" / PLAIN, generated={**ours.generated, "title": digest(ours.title)})
    edit(older_copy / PLAIN, title="mine", owner="me", fails_on=[{"torch": "2.9.0", "note": "on CI"}])
    case = older_copy / PLAIN / "case.py"
    case.write_text(case.read_text() + "    print(actual.shape)\n")
    merge(tmp_path / "corpus", older_copy)
    kept = Corpus(tmp_path / "corpus").entries[PLAIN]
    assert (kept.title, kept.extra) == ("mine", {"owner": "me"})
    assert {"torch": "2.9.0", "note": "on CI"} in kept.fails_on
    assert list(snapshot(tmp_path / "corpus" / PLAIN / "others").values()) == [case.read_bytes()]


def test_a_link_that_was_replaced_is_no_conflict(torchtrip):
    torchtrip("corpus", "mark", PLAIN, "open", "--upstream", "wrong", "--corpus", copy([PLAIN], "corpus"))
    shutil.copytree("corpus", "older")
    torchtrip("corpus", "mark", PLAIN, "open", "--upstream", "right")
    assert merge("corpus", "older").outcomes == {"unchanged": 1}


def test_a_note_on_a_record_that_is_overruled_is_kept(tmp_path, entry, model):
    noted = {"torch": "2.9.0", "note": "passes for me"}
    Corpus.writable(tmp_path / "corpus").add(entry(fails_on=on("2.9.0")), model("return x"))
    Corpus.writable(tmp_path / "other").add(entry(passes_on=(noted,)), model("return x"))
    (kept,) = merge(tmp_path / "corpus", tmp_path / "other").conflicts
    assert json.loads(kept.read_text()) == {"passes_on": [noted]}


class Killed(BaseException):
    pass


def test_a_merge_that_dies_at_any_rename_loses_nothing_and_can_be_repeated(folded_and_not, monkeypatch):
    copy([PLAIN], "folded")
    for side in ("folded", "apart"):
        Path(side, "script-value-pow-0000/notes.md").write_text(side)
    shutil.copytree("apart", "whole")
    merge("whole", "folded")
    ours = {text for name, text in snapshot("apart").items() if not name.endswith(".json")}
    for survived in itertools.count():
        target, calls = shutil.copytree("apart", f"cut-{survived}"), itertools.count()

        def dying(real, *paths):
            if next(calls) >= survived:  # noqa: B023
                raise Killed
            real(*paths)

        with monkeypatch.context() as patch:
            for name in ("rename", "replace"):
                real = getattr(Path, name)
                patch.setattr(Path, name, lambda *paths, real=real: dying(real, *paths))
            try:
                merge(target, "folded")
                break
            except Killed:
                pass
        assert not Corpus(Path(target)).damaged and ours <= set(snapshot(target).values())
        merge(target, "folded")
        assert snapshot(target) == snapshot("whole")
    assert survived >= 4


def test_merging_reads_each_entry_a_fixed_number_of_times(tmp_path, entry, model, monkeypatch):
    def listings(size):
        shard = Corpus.writable(tmp_path / f"shard-{size}")
        for number in range(size):
            shard.add(entry(f"e{number}", f"script | value | needs op{number}"), model("return x"))
        touched = []
        with monkeypatch.context() as patch:
            for owner, name in ((os, "scandir"), (Path, "read_bytes")):
                real = getattr(owner, name)
                patch.setattr(owner, name, lambda path, real=real: touched.append(path) or real(path))
            merge(tmp_path / f"corpus-{size}", shard.folder)
        return len(touched), touched.count(tmp_path / f"corpus-{size}")

    (few, few_listings), (many, many_listings) = listings(10), listings(40)
    assert many <= 4 * few and few_listings == many_listings


def test_two_git_branches_that_add_one_bug_merge_cleanly(torchtrip, model):
    def git(*arguments):
        who = ("-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "commit.gpgsign=false")
        subprocess.run(["git", *who, *arguments], check=True, capture_output=True)

    git("init", "-b", "base")
    git("commit", "--allow-empty", "-m", "start")
    for branch, body in (("one", "return x.sin() + True"), ("two", "y = x.cos()\nreturn y.exp() + True, y")):
        git("checkout", "-b", branch, "base")
        Path("m.py").write_text(model(body))
        assert "Added" in torchtrip("corpus", "add", "m.py", "--path", "trace").out
        git("add", "corpus")
        git("commit", "-m", branch)
    git("merge", "one", "-m", "both")
    assert len(Corpus(Path("corpus")).entries) == 1


def test_adding_a_known_bug_keeps_the_entrys_case_and_both_links(torchtrip, model):
    for body, link in (("y = x.sin()\nreturn y + True", "first link"), ("return x + True", "second link")):
        Path("m.py").write_text(model(body))
        ran = torchtrip("corpus", "add", "m.py", "--path", "trace", "--no-minimize", "--upstream", link)
    corpus = Corpus(Path("corpus"))
    (kept,) = corpus.entries.values()
    assert "Already known" in ran.out and "sin" in corpus.source(kept) and kept.upstream == "first link"
    beside = b"".join(snapshot(Path("corpus", kept.id, "others")).values())
    assert b"second link" in beside and b"return x + True" in beside


def test_adding_a_bug_whose_entry_now_passes_gives_a_new_entry(torchtrip, model):
    Path("m.py").write_text(model("return x + True"))
    torchtrip("corpus", "add", "m.py", "--path", "trace")
    corpus = Corpus(Path("corpus"))
    (first,) = corpus.entries.values()
    corpus.update(dataclasses.replace(first, status=Status.FIXED))
    assert "regression" in torchtrip("corpus", "add", "m.py", "--path", "trace").out
    corpus.case_file(first).write_text(model("return x"))
    for word in ("Added", "Already known"):
        assert word in torchtrip("corpus", "add", "m.py", "--path", "trace").out
    assert len(Corpus(Path("corpus")).entries) == 2


def test_a_steady_case_is_not_dropped_for_a_flaky_one(tmp_path, entry, model):
    Corpus.writable(tmp_path / "corpus").add(entry(reproduction_rate=0.2), model("return x**2"))
    Corpus.writable(tmp_path / "other").add(entry(), model("return x**3"))
    for outcome in ("added", "unchanged"):
        assert merge(tmp_path / "corpus", tmp_path / "other").outcomes == {outcome: 1}
