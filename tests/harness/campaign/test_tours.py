from collections import Counter

import pytest

from torchtrip.harness.campaign.schedule import Schedule
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.survey import Plan
from torchtrip.harness.campaign.tally import GENERATED, TOUR, Tally
from torchtrip.harness.campaign.tours import Tours

SWEEP, PATTERNS = f"{TOUR}sweep", f"{TOUR}mined-patterns"
SIZES = {
    "compile": {"sweep": 400, SWEEP: 60, PATTERNS: 50},
    "compile:codegen=triton": {"sweep": 400, SWEEP: 60, PATTERNS: 50},
    "compile:freezing=true": {"sweep": 400, SWEEP: 60, PATTERNS: 20},
    "export+onnx": {"sweep": 90, SWEEP: 90},
}


def campaign(seconds, shard=(1, 1), held=()):
    """The tally, and each case of a tour as its path, its source and its number."""
    settings, tally, ones = Settings(seed=1, shard=shard), Tally(1), dict.fromkeys(SIZES, 1)
    schedule = Schedule(tally.paths, Plan(ones, {}, [], weights=ones))
    for path in SIZES:
        schedule.add(path)
    tours, sent = Tours(settings, tally, schedule, SIZES), []
    while sum(each.spent for each in tally.paths.values()) < seconds:
        path, source = tours.next(held.__contains__) or (schedule.neediest(), GENERATED)
        if source != GENERATED:
            sent.append((path, source, settings.case_number(tally.numbered[tours.walk(path, source)])))
            tally.numbered[tours.walk(path, source)] += 1
        cost = 0.3 if path == "export+onnx" else 3
        tally.paths[path].sources[source] += cost
        tally.paths[path].cpu["run"] += cost
        tally.paths[path].cases[source] += 1
    return tally, sent


def test_each_item_is_visited_once_between_the_paths_into_a_backend():
    _, sent = campaign(1000)
    inductor = [(path, number) for path, source, number in sent if source == SWEEP and "compile" in path]
    assert sorted(number for _, number in inductor) == list(range(60))
    assert len({path for path, _ in inductor}) == 3
    patterns = Counter("freezing" in path for path, source, _ in sent if source == PATTERNS)
    assert patterns == {False: 50, True: 20}


def test_shards_share_a_tour():
    sent = [each for number in (1, 2, 3) for each in campaign(400, (number, 3))[1]]
    assert sorted(number for path, _, number in sent if path == "export+onnx") == list(range(90))


def test_cheap_tours_finish_first_and_other_cases_keep_their_share():
    tally, sent = campaign(200)
    assert Counter(path for path, *_ in sent)["export+onnx"] == 90
    assert sum(each.sources[GENERATED] for each in tally.paths.values()) == pytest.approx(80, abs=4)


def test_a_path_that_is_held_leaves_the_tour_to_the_others():
    _, sent = campaign(1000, held=("compile",))
    assert "compile" not in {path for path, *_ in sent}
    assert sum(source == SWEEP and "compile" in path for path, source, _ in sent) == 60
