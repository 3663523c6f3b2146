"""Campaigns on real torch. test_campaign.py has their logic, on a fake executor."""

import json
import shutil
import types
from pathlib import Path

import pytest

from torchtrip.harness.campaign import survey
from torchtrip.harness.campaign.schedule import Schedule
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.triage.raw_failure import Pending


@pytest.mark.slow
def test_a_campaign_finds_a_real_bug_that_replays(torchtrip):
    # Tracing loses the rebinding of a buffer, so these cases soon meet a real bug.
    aim = ("--paths", "trace", "--enable", "buffer-updates", "--ops", 3, "--seed", 1)
    ran = torchtrip("fuzz", *aim, "--cases", 25, "--jobs", 1, "--json", "out.json")
    assert ran.status == 1 and ran.json()["format"] == 1 and ran.json()["findings"]
    assert all(f["minimized"] and "torchtrip" not in f["code"] for f in ran.json()["findings"])
    assert torchtrip("replay").status == 0


def test_an_unknown_feature_is_refused_with_a_suggestion(torchtrip):
    assert torchtrip("fuzz", "--paths", "trace", "--enable", "frok").refused("'fork'")
    assert "interface-forks" in torchtrip("features").out


def test_generate_writes_the_same_files_for_a_seed(torchtrip):
    for folder, seed in (("a", 7), ("b", 7), ("c", 8)):
        assert torchtrip("generate", "--cases", 5, "--seed", seed, "--out", folder).status == 0
    a, b, c = ([file.read_text() for file in sorted(Path(folder).iterdir())] for folder in "abc")
    assert len(a) == 5 and a == b != c


def plan_for(paths, executor):
    interpreters = types.SimpleNamespace(
        generator=types.SimpleNamespace(is_first_run=bool),
        executors=[executor],
        expand=dict.fromkeys,
        stages=executor.build.stages,
    )
    return survey.plan(tuple(paths), interpreters, None)


def test_time_is_shared_out_by_backend(executor):
    cheap = [f"compile:backend=eager:dynamic={word}" for word in ("true", "false")]
    plan = plan_for(["export", "export+save", "export+onnx", "export+quantize", "compile", *cheap], executor)
    assert list(plan.weights.values()) == pytest.approx([0.5**0.5] * 2 + [4, 0.25, 4.5] + [3 / 2**0.5] * 2)
    assert plan.sharing["compile"] != plan.sharing[cheap[0]] == plan.sharing[cheap[1]]


def test_a_runtime_with_few_operators_gets_cases_of_its_own(executor):
    plan = plan_for(paths := ["export", "export+save", "export+onnx"], executor)
    schedule = Schedule({}, plan)
    for path in paths:
        schedule.add(path)
    assert schedule.sharing_with("export") == schedule.by_number(0) == ("export", "export+save")
    assert schedule.sharing_with("export+onnx") == schedule.by_number(1) == ("export+onnx",)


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
