import json
import shutil
import types
from collections import Counter
from pathlib import Path

import pytest

from torchtrip.harness.campaign.checkpoint import Checkpoint
from torchtrip.harness.campaign.feedback import Feedback, Trial
from torchtrip.harness.campaign.guesses import Guesses
from torchtrip.harness.campaign.loop import Campaign
from torchtrip.harness.campaign.schedule import Schedule
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.survey import PlanTask
from torchtrip.harness.campaign.tally import PathTally
from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.triage.raw_failure import Pending, RawFailure

# Tracing loses the rebinding of a buffer, so these cases soon meet a real bug.
FRUITFUL = ("--paths", "trace", "--enable", "buffer-updates", "--ops", 3, "--seed", 1, "--json", "out.json")


def test_a_campaign_saves_what_it_finds_and_knows_it_the_next_time(torchtrip):
    first = torchtrip("fuzz", "--cases", 25, *FRUITFUL)
    run = first.json()
    assert (
        first.status == 1
        and run["format"] == 1
        and run["cases"] == sum(run["verdicts"]["trace"].values()) == 25
    )
    for finding in run["findings"]:
        assert finding["status"] == "new" and finding["minimized"] and finding["hits"]
        assert finding["file"] in first.out and Path(finding["file"]).read_text() == finding["code"]
    second = torchtrip("fuzz", "--cases", 25, *FRUITFUL)
    assert second.status == 0 and second.json()["verdicts"] == run["verdicts"]
    assert {finding["status"] for finding in second.json()["findings"]} == {"known"}
    for finding in second.json()["findings"]:
        assert finding["mismatch"]["kind"] == finding["kind"] and finding["culprit"] == ["trace"]
        assert len(finding["examples"]) == min(finding["hits"], 5)
    assert torchtrip("replay").status == 0

    torchtrip("corpus", "mark", run["findings"][0]["id"], "fixed")
    third = torchtrip("fuzz", "--cases", 25, *FRUITFUL)
    assert third.status == 1 and third.json()["findings"][0]["status"] == "regressed"


def test_what_is_left_unreduced_is_taken_up_by_the_next_campaign(torchtrip):
    unreduced = torchtrip("fuzz", "--cases", 25, "--no-minimize", *FRUITFUL).json()["findings"]
    assert unreduced and not any(finding["minimized"] for finding in unreduced)
    folder = Path(unreduced[0]["file"]).parent
    (folder / "notes.md").write_text("notes")
    (folder / "case.py").write_text("# A comment.\n" + unreduced[0]["code"])
    fields = json.loads((folder / "finding.json").read_text())
    (folder / "finding.json").write_text(json.dumps({**fields, "title": "my title", "owner": "me"}))
    later = torchtrip("fuzz", "--cases", 1, *FRUITFUL).json()
    entries = Corpus(Path("corpus")).entries.values()
    assert entries and all(entry.minimized for entry in entries) and later["unreduced"] == 0
    (heir,) = (entry for entry in entries if entry.title == "my title" and entry.extra == {"owner": "me"})
    kept = Path("corpus", heir.id, "folded", folder.name)
    assert (kept / "notes.md").exists() and (kept / "case.py").read_text().startswith("# A comment.")


def test_a_night_replays_fuzzes_and_writes_every_report(torchtrip, entry, model, runner):
    corpus = Corpus.writable(Path("corpus"))
    corpus.add(entry("mended", path="trace"), model("return x"))
    source = model("return x + True")
    Pending(corpus).save(RawFailure(source, runner.blame(CaseFile(source), "trace")))
    Path("pyproject.toml").write_text(
        '[tool.torchtrip]\npaths = ["trace"]\ncases = 2\nseed = 1\nreports = "night"\n'
    )
    assert torchtrip("nightly").status == 1
    assert {file.name for file in Path("night").iterdir()} - {"hits"} == {
        "run.json",
        "junit.xml",
        "summary.md",
        "index.html",
    }
    run = json.loads(Path("night/run.json").read_text())
    statuses = {finding["id"]: finding["status"] for finding in run["findings"]}
    assert run["cases"] == 2 and statuses.pop("mended") == "fixed" and set(statuses.values()) == {"new"}
    shutil.copytree("night", "other")
    assert torchtrip("report", "night", "other/run.json", "--out", "both").status == 0
    both = json.loads(Path("both/run.json").read_text())
    assert both["cases"] == 4 and len(both["findings"]) == len(run["findings"])


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('tiem = "1h"', "Did you mean 'time'?"),
        ('time = "soon"', "bad value for 'time'"),
        ("jobs = [1, 2]", "one value"),
        ("jobs = ", "cannot read"),
    ],
)
def test_a_bad_setting_is_named(torchtrip, table, words):
    Path("pyproject.toml").write_text(f"[tool.torchtrip]\n{table}\n")
    assert torchtrip("nightly").refused("pyproject.toml", words)


def test_a_flag_beats_the_file(torchtrip):
    Path("pyproject.toml").write_text('[tool.torchtrip]\ncases = 50\npaths = "trace"\nminimize = false\n')
    assert torchtrip("fuzz", "--cases", 2, "--json", "out.json").json()["cases"] == 2


def test_an_unknown_feature_is_refused_with_a_suggestion(torchtrip):
    assert torchtrip("fuzz", "--paths", "trace", "--enable", "frok").refused("'fork'")
    assert "interface-forks" in torchtrip("features").out


def test_generate_writes_the_same_files_for_a_seed(torchtrip):
    for folder, seed in (("a", 7), ("b", 7), ("c", 8)):
        assert torchtrip("generate", "--cases", 5, "--seed", seed, "--out", folder).status == 0
    a, b, c = ([file.read_text() for file in sorted(Path(folder).iterdir())] for folder in "abc")
    assert len(a) == 5 and a == b != c


def test_shards_take_disjoint_cases_and_leave_none_out():
    shards = [Settings(seed=0, shard=(number, 3)) for number in (1, 2, 3)]
    assert sorted(shard.case_number(drawn) for shard in shards for drawn in range(10)) == list(range(30))


def even_schedule(tallies):
    return Schedule(tallies, list(tallies), Counter(), {p: p for p in tallies}, dict.fromkeys(tallies, 1))


def test_cheap_and_costly_paths_get_the_same_cpu_time():
    costs = {"trace": 0.01, "export": 5.0}
    tallies = {path: PathTally() for path in costs}
    schedule = even_schedule(tallies)
    while sum(tally.spent for tally in tallies.values()) < 200:
        (path,), cases = schedule.by_time(schedule.neediest())
        tallies[path].verdicts["pass"] += cases
        tallies[path].cpu["run"] += cases * costs[path]
    assert tallies["trace"].spent == pytest.approx(tallies["export"].spent, abs=5)


def test_a_new_way_of_failing_fails_one_night_and_is_shown_as_it_is_now(torchtrip, entry, model):
    Corpus.writable(Path("corpus")).add(entry(detail="as it was"), model("return 2 ** x.size(0)"))
    night = ("nightly", "--cases", 1, "--seed", 2, "--ops", 1, "--paths", "script", "--json", "out.json")
    first = torchtrip(*night)
    (finding,) = first.json()["findings"]
    assert first.status == 1 and (finding["kind"], finding["status"]) == ("structure", "new")
    assert "expected 8, got 8.0" in finding["detail"]
    assert torchtrip(*night).status == 0


def test_a_leftover_of_another_torch_waits_for_that_torch(torchtrip, model, runner):
    pending, source = Pending(Corpus.writable(Path("corpus"))), model("return x + True")
    pending.save(RawFailure(model("return x"), runner.blame(CaseFile(source), "trace"), torch="1.0.0"))
    run = torchtrip(
        "fuzz", "--cases", 1, "--seed", 2, "--ops", 1, "--paths", "trace", "--json", "out.json"
    ).json()
    assert run["findings"] == [] and run["unreduced"] == 1


def test_resume_takes_only_the_same_campaign_and_what_is_left_of_its_budget(tmp_path):
    corpus = Corpus.writable(tmp_path)
    cut = Checkpoint(corpus, Settings(seed=5, paths=("xla",), seconds=600))
    cut.tally.seconds = 590
    cut.save()

    def resumed(**settings):
        checkpoint = Checkpoint(corpus, Settings(resume=True, **settings))
        checkpoint.release()
        return checkpoint.resumed and (checkpoint.settings.seed, checkpoint.settings.seconds)

    assert not resumed(), "it is still running"
    cut.release()
    assert resumed() == resumed(paths=("xla",)) == (5, 600) and resumed(seconds=600) == (5, 1190)
    assert not (resumed(seed=6) or resumed(paths=("trace",)) or resumed(replay=True) or resumed(shard=(1, 2)))


def test_the_joined_report_names_a_missing_shard(torchtrip, cases):
    run = json.loads((cases / "run.json").read_text())
    for number in (1, 3):
        Path(f"{number}.json").write_text(json.dumps({**run, "shard": f"{number}/3"}))
    assert torchtrip("report", "1.json", "3.json").status == 0
    assert "Shard 2/3 on torch" in Path("reports/summary.md").read_text()


def plan_for(paths, runner):
    interpreters = types.SimpleNamespace(generator=None, runners=[runner], expand=dict.fromkeys)
    return PlanTask(tuple(paths)).run(interpreters, lambda: False)


def test_time_is_shared_out_by_backend(runner):
    cheap = [f"compile:backend=eager:dynamic={word}" for word in ("true", "false")]
    plan = plan_for(["export", "export+save", "export+onnx", "export+quantize", "compile", *cheap], runner)
    assert list(plan.weights.values()) == pytest.approx([0.5**0.5] * 2 + [4, 0.25, 1.5] + [1.5 / 2**0.5] * 2)
    assert plan.sharing["compile"] != plan.sharing[cheap[0]] == plan.sharing[cheap[1]]


def test_a_runtime_with_few_operators_gets_cases_of_its_own(runner):
    plan = plan_for(paths := ["export", "export+save", "export+onnx"], runner)
    schedule = Schedule({path: PathTally() for path in paths}, paths, Counter(), plan.sharing, plan.weights)
    assert schedule.by_time("export")[0] == schedule.by_number(0) == ("export", "export+save")
    assert schedule.by_time("export+onnx")[0] == schedule.by_number(1) == ("export+onnx",)


def test_a_path_that_finds_new_bugs_gets_more_time_but_starves_no_other():
    tallies = {path: PathTally() for path in ("xla", "export", "script")}
    schedule = even_schedule(tallies)
    for _ in range(600):
        tallies[schedule.neediest()].cpu["run"] += 1
        tallies["xla"].news["wrong-result"] += 1
    assert [tally.spent for tally in tallies.values()] == pytest.approx([450, 75, 75], abs=1)


def test_what_leads_only_to_known_bugs_is_avoided_and_a_bystander_is_not():
    feedback = Feedback()
    for index in range(60):
        word = {0: "fork", 1: "complex"}.get(index % 10, "relu")
        fails = word != "relu"
        feedback.note(Trial("script", frozenset({word, "add"}), str(index) if fails else None))
        feedback.settle(str(index), is_new=index in (1, 31))
    assert feedback.exhausted(["script"]) == {"fork"}
    assert not feedback.exhausted(["xla"])


def test_guesses_are_believed_after_a_few_tests_and_tested_ever_more_rarely():
    guesses, tested = Guesses(), []
    for number in range(400):
        if "entry" in guesses.trusted():
            guesses.believe("entry")
        else:
            tested.append(number)
            guesses.settle("entry", was_right=True)
    assert tested[:3] == [0, 1, 2] and 15 < len(tested) < 30 and tested[-1] > 350
    guesses.settle("entry", was_right=False)
    assert not guesses.trusted()


def test_the_pending_failures_and_the_checkpoint_of_format_1_are_taken_up(torchtrip, cases):
    shutil.copytree(cases / "work-format-1", "corpus/.work")
    (file,) = Path("corpus/.work/campaigns").glob("*.json")
    saved = json.loads(file.read_text())
    (pending,) = Path("corpus/.work/pending").iterdir()
    # It would wait for the torch that it was seen on, which is also part of its name.
    pending.write_text(json.dumps({**json.loads(pending.read_text()), "torch": ""}))
    pending.rename(pending.with_stem(Pending(Corpus(Path("corpus"))).load(pending.stem).name))
    ran = torchtrip("fuzz", "--resume", "--cases", 1, "--json", "out.json")
    assert f"carrying on seed {saved['settings']['seed']}" in ran.err
    assert ran.json()["unreduced"] == 0 and {f["kind"] for f in ran.json()["findings"]} >= {"exception"}


def test_a_checkpoint_keeps_the_fields_of_a_later_release(tmp_path):
    corpus = Corpus.writable(tmp_path)
    cut = Checkpoint(corpus, Settings(seed=5))
    cut.tally.paths["xla"] = PathTally(verdicts=Counter(finding=2))
    cut.save(), cut.release()
    (file,) = tmp_path.glob(".work/campaigns/*.json")
    saved = json.loads(file.read_text())
    saved["settings"]["generator_options"]["favour"] = saved["tally"]["paths"]["xla"]["later"] = [1]
    saved["settings"]["resume"] = True
    file.write_text(json.dumps(saved))
    resumed = Checkpoint(corpus, Settings(resume=True))
    resumed.save(), resumed.release()
    assert resumed.tally.paths["xla"].sent == 2 and json.loads(file.read_text()) == saved


def test_a_night_follows_an_entry_whose_folder_is_renamed(torchtrip, entry, model, monkeypatch):
    Corpus.writable(Path("corpus")).add(entry("mended", path="trace"), model("return x"))
    work = Campaign._work

    def with_renaming(campaign):
        Path("corpus/mended").rename("corpus/before")
        work(campaign)
        Path("corpus/before").rename("corpus/after")

    monkeypatch.setattr(Campaign, "_work", with_renaming)
    run = torchtrip(
        "nightly", "--cases", 1, "--ops", 1, "--seed", 2, "--paths", "trace", "--json", "out.json"
    ).json()
    assert run["cases"] == 1 and [(f["id"], f["status"]) for f in run["findings"]] == [("after", "fixed")]
