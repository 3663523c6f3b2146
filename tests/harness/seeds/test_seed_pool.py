import gzip
import json
from pathlib import Path

import pytest

from torchtrip.generators.base.generated import Generated, Tape
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness.seeds import pool, store
from torchtrip.harness.seeds.pool import Seed, SeedPool

FILE = "torch/_inductor/lowering.py"


def seed(source, signal, measured=1.0, torch="2.16.0"):
    return Seed(Generated(source), "compile", torch, "build", measured, signal)


def test_a_pool_comes_back_from_its_file_as_it_was(tmp_path):
    case = Generated("größe = 1\n", ("sin",), ("loops",), Tape(GeneratorOptions(("compile",)), 7, (1, 2)))
    kept = Seed(case, "compile", "2.16.0", "abc", 5.5, {f"{FILE}:sin": 1 << 900}, (f"{FILE}:cos",))
    store.add(tmp_path / "new" / "pool.json.gz", [kept])
    assert store.read(tmp_path / "new" / "pool.json.gz") == [kept]


def test_campaigns_add_to_one_file_and_the_later_measurement_stands(tmp_path):
    store.add(file := tmp_path / "pool", [seed("a", {"f": 3}, measured=2), seed("b", {"g": 1})])
    store.add(file, [seed("a", {"f": 1}, measured=1), seed("b", {}, measured=3), seed("c", {"h": 1})])
    assert SeedPool(store.read(file)).known("2.16.0") == {"f": 3, "h": 1}


def test_releases_have_their_own_signal():
    seeds = SeedPool([seed("a", {"f": 1}), seed("a", {"f": 2}, torch="2.9.0")])
    assert (seeds.known("2.16.0"), seeds.known("2.9.0"), seeds.known("2.3.0")) == ({"f": 1}, {"f": 2}, {})


def test_past_a_releases_size_limit_the_least_useful_seeds_go(monkeypatch):
    monkeypatch.setattr(pool, "MOST_SEEDS", 2)
    seeds = [
        seed("idle", {}),
        seed("old", {"f": 255}, 0, "2.9.0"),
        seed("one", {"f": 1}),
        seed("two", {"g": 3}),
    ]
    assert {each.case.source for each in SeedPool(seeds)} == {"old", "one", "two"}


def test_merging_shards_drops_only_what_others_reach(torchtrip):
    store.add(Path("one"), [seed("both", {"f": 3}), seed("other", {"g": 1}, torch="2.9.0")])
    store.add(Path("two"), [seed("half", {"f": 1}), seed("more", {"f": 6})])
    assert torchtrip("pool", "merge", "one", "two", "--out", "all").status == 0
    assert {each.case.source for each in store.read(Path("all"))} == {"both", "more", "other"}
    torchtrip("pool", "merge", "all", "--out", "newest", "--newest")
    assert "2 seeds" in torchtrip("pool", "show", "newest").out


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"notes", "not a seed pool"),
        (gzip.compress(b"[]"), "not a seed pool"),
        (gzip.compress(json.dumps({"format": 1, "seeds": []}).encode())[:-9], "damaged"),
        (gzip.compress(json.dumps({"format": 2}).encode()), "Upgrade"),
    ],
    ids=["text", "other json", "cut short", "newer"],
)
@pytest.mark.usefixtures("fake_interpreters")
def test_a_file_that_is_no_pool_is_refused_and_left_alone(torchtrip, content, cause):
    Path("mine").write_bytes(content)
    store.add(Path("good"), [seed("a", {"f": 1})])
    assert torchtrip("pool", "merge", "good", "--out", "mine").refused("mine", cause)
    assert torchtrip("fuzz", "--time", 5, "--pool", "mine").refused("mine", cause)
    assert Path("mine").read_bytes() == content


def test_a_pool_of_format_1_opens(tmp_path):
    text = Path(__file__).with_name("format1.json").read_bytes()
    (tmp_path / "pool").write_bytes(gzip.compress(text))
    (first,) = store.read(tmp_path / "pool")
    assert first.signal[f"{FILE}:unfold"] == 0x1F and first.case.tape.statements == (1, 2)
