import json
import shutil
from pathlib import Path

import pytest

from torchtrip.harness.campaign.schedule import Schedule
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.sighting import Pending, Sighting
from torchtrip.harness.campaign.tally import PathTally
from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.corpus.store import Corpus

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
    assert torchtrip("replay").status == 0

    torchtrip("corpus", "mark", run["findings"][0]["id"], "fixed")
    third = torchtrip("fuzz", "--cases", 25, *FRUITFUL)
    assert third.status == 1 and third.json()["findings"][0]["status"] == "regressed"


def test_what_is_left_unreduced_is_taken_up_by_the_next_campaign(torchtrip):
    unreduced = torchtrip("fuzz", "--cases", 25, "--no-minimize", *FRUITFUL).json()["findings"]
    assert unreduced and not any(finding["minimized"] for finding in unreduced)
    later = torchtrip("fuzz", "--cases", 1, *FRUITFUL).json()
    entries = Corpus(Path("corpus")).entries.values()
    assert entries and all(entry.minimized for entry in entries) and later["unreduced"] == 0


def test_a_night_replays_fuzzes_and_writes_every_report(torchtrip, entry, model, runner):
    corpus = Corpus.writable(Path("corpus"))
    corpus.add(entry("mended"), model("return x"))
    source = model("return x + True")
    Pending(corpus).save(Sighting(source, runner.blame(CaseFile(source), "trace")))
    Path("pyproject.toml").write_text(
        '[tool.torchtrip]\npaths = ["trace"]\ncases = 2\nseed = 1\nreports = "night"\n'
    )
    assert torchtrip("nightly").status == 1
    assert {file.name for file in Path("night").iterdir()} == {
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


def test_cheap_and_costly_paths_get_the_same_cpu_time():
    costs = {"trace": 0.01, "export": 5.0}
    tallies = {path: PathTally() for path in costs}
    schedule = Schedule(tallies, list(costs))
    while sum(tally.spent for tally in tallies.values()) < 200:
        (path,), cases = schedule.by_time(schedule.neediest())
        tallies[path].verdicts["pass"] += cases
        tallies[path].cpu["run"] += cases * costs[path]
    assert tallies["trace"].spent == pytest.approx(tallies["export"].spent, abs=5)
