import dataclasses
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from fake_executor import Bug, program

from torchtrip.harness.campaign import survey
from torchtrip.harness.campaign.checkpoint import Checkpoint
from torchtrip.harness.campaign.feedback import Feedback, Trial
from torchtrip.harness.campaign.loop import Campaign
from torchtrip.harness.campaign.schedule import Schedule
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.survey import Plan
from torchtrip.harness.campaign.tally import PathTally
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.triage.raw_failure import Pending, RawFailure
from torchtrip.oracles.types.mismatch import Error
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.verdicts import Kind

pytestmark = pytest.mark.usefixtures("fake_interpreters")
RUN = ("--paths", "trace", "--seed", 1, "--jobs", 1, "--json", "out.json")


@pytest.fixture
def erf(fake):
    fake.bugs = [Bug(("erf",))]
    return Input(program("sin", "erf"))


def test_a_campaign_saves_what_it_finds_and_knows_it_the_next_time(torchtrip, erf):
    first = torchtrip("fuzz", "--cases", 25, *RUN)
    run = first.json()
    assert first.status == 1 and run["cases"] == sum(run["verdicts"]["trace"].values()) == 25
    (finding,) = run["findings"]
    assert finding["status"] == "new" and finding["minimized"]
    assert finding["hits"] == run["verdicts"]["trace"]["finding"] > 5
    assert finding["file"] in first.out and Path(finding["file"]).read_text() == finding["code"]
    second = torchtrip("fuzz", "--cases", 25, *RUN)
    assert second.status == 0 and second.json()["verdicts"] == run["verdicts"]
    (finding,) = second.json()["findings"]
    assert finding["mismatch"]["kind"] == finding["kind"] and finding["culprit"] == ["trace"]
    assert finding["status"] == "known" and len(finding["examples"]) == 5

    torchtrip("corpus", "mark", finding["id"], "fixed")
    third = torchtrip("fuzz", "--cases", 25, *RUN)
    assert third.status == 1 and third.json()["findings"][0]["status"] == "regressed"


@pytest.mark.parametrize(
    ("frame", "mark", "status"),
    [("pkg:check", "open", 0), ("pkg:other", "open", 1), ("pkg:check", "fixed", 1)],
)
def test_a_new_way_into_a_known_cause_is_kept_and_fails_nothing(torchtrip, fake, frame, mark, status):
    def bug(operators, frame):
        error = Error("RuntimeError", "the axis is out of range", frame=frame)
        return Bug(operators, kind=Kind.EXCEPTION, error=error)

    fake.bugs = [bug(("erf",), "pkg:check")]
    (cause,) = torchtrip("fuzz", "--cases", 25, *RUN).json()["findings"]
    torchtrip("corpus", "mark", cause["id"], mark)
    source = Path(cause["file"]).read_text()
    fake.bugs = [
        bug(("erf", "tanh"), frame),
        dataclasses.replace(fake.bugs[0], when=lambda r: r.input.source == source),
    ]
    ran = torchtrip("fuzz", "--cases", 25, *RUN)
    (finding,) = ran.json()["findings"]
    assert ran.status == status and finding["same_cause_as"] == (None if status else cause["id"])
    assert ("the same cause as the older" in ran.out) == (not status)
    replayed = torchtrip("nightly", "--cases", 1, *RUN).json()["replay"]
    assert {row["id"]: row["status"] for row in replayed}[finding["id"]] == "known"


def test_a_bug_that_takes_two_calls_hides_none_that_takes_one(torchtrip, fake):
    fake.bugs = [Bug(("cos",), when=lambda request: request.input.source.count(".cos(") > 1)]
    (twice,) = torchtrip("fuzz", "--cases", 25, *RUN).json()["findings"]
    assert twice["signature"].endswith("twice") and "a second `cos`" in twice["title"]
    fake.bugs = [Bug(("cos",))]
    ran = torchtrip("fuzz", "--cases", 25, *RUN)
    assert ran.status == 1 and [finding["status"] for finding in ran.json()["findings"]] == ["new"]


def test_a_regression_fails_a_campaign_that_reduces_nothing(torchtrip, erf):
    (finding,) = torchtrip("fuzz", "--cases", 10, *RUN).json()["findings"]
    assert torchtrip("fuzz", "--cases", 10, "--no-minimize", *RUN).status == 0
    torchtrip("corpus", "mark", finding["id"], "fixed")
    assert torchtrip("fuzz", "--cases", 10, "--no-minimize", *RUN).status == 1


def test_a_flaky_entry_keeps_the_cases_that_ran_before(torchtrip, fake):
    fake.bugs = [Bug((), when=lambda request: len(fake.requests) == 2)]
    ran = torchtrip("fuzz", "--cases", 2, *RUN)
    (finding,) = ran.json()["findings"]
    assert ran.status == 0 and finding["flaky"]
    assert (Path(finding["file"]).parent / "ran-before/00.py").read_text() == fake.requests[0].input.source


def test_replays_come_first_and_a_failure_is_triaged_before_the_next_case(torchtrip, fake, entry):
    Corpus.writable(Path("corpus")).add(entry(path="trace"), program("relu"))
    fake.bugs = [Bug(("cos",))]
    torchtrip("nightly", "--cases", 2, *RUN)
    sources = [request.input.source for request in fake.requests]
    assert sources[0] == program("relu") and sources[-1] == program("tanh", "abs")
    assert sources.count(program("cos", "cos")) > 1 and sources.count(sources[-1]) == 1


def test_an_unavailable_path_ends_a_campaign_only_if_it_was_named(torchtrip, fake):
    fake.unavailable["script"] = "no such backend"
    run = torchtrip("fuzz", "--cases", 4, "--json", "out.json").json()
    assert (
        run["paths"]["script"]["unavailable"] == "no such backend" and run["verdicts"]["trace"]["pass"] == 2
    )
    assert torchtrip("fuzz", "--paths", "script").refused("script is unavailable: no such backend", status=3)


def test_what_is_left_unreduced_is_taken_up_by_the_next_campaign(torchtrip, erf):
    unreduced = torchtrip("fuzz", "--cases", 25, "--no-minimize", *RUN).json()["findings"]
    assert unreduced and not any(finding["minimized"] for finding in unreduced)
    folder = Path(unreduced[0]["file"]).parent
    (folder / "notes.md").write_text("notes")
    (folder / "case.py").write_text("# A comment.\n" + unreduced[0]["code"])
    fields = json.loads((folder / "finding.json").read_text())
    (folder / "finding.json").write_text(json.dumps({**fields, "title": "my title", "owner": "me"}))
    later = torchtrip("fuzz", "--cases", 1, *RUN).json()
    entries = Corpus(Path("corpus")).entries.values()
    assert entries and all(entry.minimized for entry in entries) and later["unreduced"] == 0
    (heir,) = (entry for entry in entries if entry.title == "my title" and entry.extra == {"owner": "me"})
    kept = Path("corpus", heir.id, "folded", folder.name)
    assert (kept / "notes.md").exists() and (kept / "case.py").read_text().startswith("# A comment.")


def test_a_night_replays_fuzzes_and_writes_every_report(torchtrip, entry, model, fake, erf):
    corpus = Corpus.writable(Path("corpus"))
    corpus.add(entry("mended", path="trace"), model("return x"))
    Pending(corpus).save(RawFailure(erf.source, fake.blame(erf, "trace")))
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


def test_shards_take_disjoint_cases_and_leave_none_out():
    shards = [Settings(seed=0, shard=(number, 3)) for number in (1, 2, 3)]
    assert sorted(shard.case_number(drawn) for shard in shards for drawn in range(10)) == list(range(30))


def even_schedule(tallies):
    ones = dict.fromkeys(tallies, 1)
    schedule = Schedule(tallies, Plan(ones, {}, [], sharing={path: path for path in tallies}, weights=ones))
    for path in tallies:
        schedule.add(path)
    return schedule


def test_cheap_and_costly_paths_get_the_same_cpu_time():
    costs = {"trace": 0.01, "export": 5.0}
    tallies = {path: PathTally() for path in costs}
    schedule = even_schedule(tallies)
    while sum(tally.spent for tally in tallies.values()) < 200:
        (path,) = schedule.sharing_with(schedule.neediest())
        cases = schedule.count((path,))
        tallies[path].verdicts["pass"] += cases
        tallies[path].cpu["run"] += cases * costs[path]
    assert tallies["trace"].spent == pytest.approx(tallies["export"].spent, abs=5)


def test_a_source_that_yields_nothing_on_one_path_is_not_tried_first_on_its_like():
    tried = PathTally(sources={"generated": 40.0, "sweep": 40.0}, seeds=Counter(sweep=30))
    schedule = even_schedule({"compile": tried, "compile:dynamic=true": PathTally()})
    assert schedule.neediest_source(["compile:dynamic=true"], ["generated", "sweep"]) == "generated"
    assert schedule.neediest_source(schedule.paths, ["generated", "sweep"]) == "sweep"


def test_errors_earn_a_path_less_time_than_wrong_results():
    def tally(rank):
        return PathTally(cpu={"run": 300.0}, news=Counter({rank: 5}))

    schedule = even_schedule({"export+onnx": tally("exception"), "compile": tally("wrong-result")})
    assert schedule.neediest() == "compile"


def test_a_new_way_of_failing_fails_one_night_and_is_shown_as_it_is_now(torchtrip, entry, fake):
    Corpus.writable(Path("corpus")).add(entry(detail="as it was"), program("relu"))
    fake.bugs = [Bug(("relu",), "script", Kind.CRASH, Error("", "SIGILL", signal="SIGILL"))]
    night = ("nightly", "--cases", 1, "--seed", 2, "--ops", 1, "--paths", "script", "--json", "out.json")
    first = torchtrip(*night)
    (finding,) = first.json()["findings"]
    assert first.status == 1 and (finding["kind"], finding["status"]) == ("crash", "new")
    assert "SIGILL" in finding["detail"]
    assert torchtrip(*night).status == 0


def test_a_leftover_of_another_torch_waits_for_that_torch(torchtrip, fake, erf):
    Pending(Corpus.writable(Path("corpus"))).save(
        RawFailure(erf.source, fake.blame(erf, "trace"), torch="1.0.0")
    )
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


def test_a_path_that_finds_new_bugs_gets_more_time_but_starves_no_other():
    tallies = {path: PathTally() for path in ("xla", "export", "script")}
    schedule = even_schedule(tallies)
    for _ in range(600):
        tallies[schedule.neediest()].cpu["run"] += 1
        tallies["xla"].news["wrong-result"] += 1
    assert [tally.spent for tally in tallies.values()] == pytest.approx([360, 120, 120], abs=1)


def test_what_leads_only_to_known_bugs_is_avoided_and_a_bystander_is_not():
    feedback = Feedback()
    for index in range(60):
        word = {0: "fork", 1: "complex"}.get(index % 10, "relu")
        fails = word != "relu"
        feedback.note(Trial("script", frozenset({word, "add"}), str(index) if fails else None))
        feedback.settle(str(index), is_new=index in (1, 31))
    assert feedback.exhausted(["script"]) == {"fork"}
    assert not feedback.exhausted(["xla"])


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


def test_a_checkpoint_with_guessed_hits_still_opens(tmp_path):
    corpus = Corpus.writable(tmp_path)
    cut = Checkpoint(corpus, Settings(seed=5))
    cut.save(), cut.release()
    (file,) = tmp_path.glob(".work/campaigns/*.json")
    saved, example = json.loads(file.read_text()), {"path": "xla", "code": "x", "guessed": True}
    saved["tally"]["findings"]["old"] = {"status": "known", "hits": 3, "guessed": 2, "examples": [example]}
    file.write_text(json.dumps(saved))
    resumed = Checkpoint(corpus, Settings(resume=True))
    resumed.release()
    assert resumed.tally.findings["old"].hits == 3 and resumed.tally.findings["old"].examples[0].code == "x"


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


def test_a_wrong_result_is_triaged_though_its_path_has_used_up_its_share(torchtrip, fake, monkeypatch):
    fake.bugs, usage, tick = [Bug((), "script")], Schedule.usage, Campaign._tick

    def counting(self):
        tick(self)
        self.tally.seconds += 1000 * (self.tally.cases >= 200)

    def overdrawn(self, path):
        return 1e9 * self._tallies[path].sent if path == "script" else usage(self, path)

    monkeypatch.setattr(Campaign, "_tick", counting)
    monkeypatch.setattr(Schedule, "usage", overdrawn)
    assert torchtrip("fuzz", "--paths", "trace,script", "--time", 100, "--jobs", 1).status == 1


def test_a_start_leaves_the_checkpoints_of_a_nights_other_shards(tmp_path):
    corpus = Corpus.writable(tmp_path)
    for number in range(1, 13):
        checkpoint = Checkpoint(corpus, Settings(shard=(number, 12)))
        checkpoint.tally.replays.append({"id": "done"})
        checkpoint.save(), checkpoint.release()
    resumed = [
        Checkpoint(corpus, Settings(shard=(n, 12), resume=True, seconds=60 * (n == 1))) for n in (1, 2)
    ]
    assert all(checkpoint.resumed for checkpoint in resumed)
    # A new time is a new night, which replays the corpus again.
    assert [len(checkpoint.tally.replays) for checkpoint in resumed] == [0, 1]


@pytest.mark.parametrize(("losses", "status"), [(1, 0), (2, 3)])
def test_a_path_whose_probe_is_lost_is_not_left_out(torchtrip, fake, monkeypatch, losses, status):
    probe, lost = survey.probe, []

    def losing(path, *rest):
        if path == "trace" and len(lost) < losses:
            lost.append(path)
            raise OSError("the worker is gone")
        return probe(path, *rest)

    monkeypatch.setattr(survey, "probe", losing)
    ran = torchtrip("fuzz", "--paths", "default", "--time", 1, "--jobs", 1, "--json", "out.json")
    assert ran.status == status and ("trace cannot start" in ran.err) == bool(status)
    assert status or ran.json()["verdicts"]["trace"]["pass"]
