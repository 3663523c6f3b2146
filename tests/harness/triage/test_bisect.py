import dataclasses
import math
from pathlib import Path

import pytest
from fake_executor import Bug, FakeExecutor, FakeInterpreters, program
from hypothesis import given, settings
from hypothesis import strategies as st

from torchtrip.harness.problems import BadInput
from torchtrip.harness.triage.bisection import bisect
from torchtrip.harness.triage.releases import parse_releases


@settings(max_examples=200, derandomize=True, database=None)
@given(st.lists(st.sampled_from([True, False, None]), max_size=14))
def test_it_names_neighbours_that_differ_and_asks_each_release_once(states):
    asked = []
    change = bisect(range(len(states)), lambda release: asked.append(release) or states[release])
    assert len(asked) == len(set(asked))
    telling = [state for state in states if state is not None]
    if change:
        before, after = change
        assert {states[before], states[after]} == {True, False} and set(states[before + 1 : after]) <= {None}
    else:
        assert not any(telling) or (telling[0] and telling[-1])


@pytest.mark.parametrize("fixed_in", range(1, 14))
def test_it_halves(fixed_in):
    asked = []
    assert bisect(range(14), lambda release: asked.append(release) or release < fixed_in) == (
        fixed_in - 1,
        fixed_in,
    )
    assert len(asked) <= 2 + math.ceil(math.log2(13))


def test_a_range_means_each_minor_release():
    assert list(map(str, parse_releases("2.8..2.11,2.9.1"))) == [
        "2.8.0",
        "2.9.0",
        "2.9.1",
        "2.10.0",
        "2.11.0",
    ]


@pytest.mark.parametrize("text", ["2.9..2.3", "latest", "2.3..", "1.13..2.1"])
def test_a_bad_range_is_refused(text):
    with pytest.raises(BadInput, match="rising range"):
        parse_releases(text)


def test_it_needs_something_to_search(torchtrip, cases):
    assert torchtrip("bisect", cases / "bugs/export_save_uint32.py").refused("--torch", "--python")


def test_it_tells_two_builds_of_one_release_apart(torchtrip, monkeypatch):
    builds = {name: FakeExecutor() for name in ("base", "change")}
    for name, executor in builds.items():
        executor.build = dataclasses.replace(executor.build, python=name)
    builds["change"].bugs = [Bug(("erf",))]

    def start(setup):
        interpreters = FakeInterpreters(None)
        interpreters.executors = [builds[name] for name in setup.pythons]
        return interpreters

    monkeypatch.setattr("torchtrip.harness.cli.bisect.Interpreters", start)
    Path("m.py").write_text(program("erf"))
    pythons = ("--python", "base", "--python", "change")
    ran = torchtrip("bisect", "m.py", "--path", "trace", *pythons, "--json", "out.json")
    assert ran.status == 0 and ran.json()["broken_in"].startswith("2.9.0+2.")
