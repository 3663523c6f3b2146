import os
from dataclasses import replace
from functools import partial

import pytest
from fake_executor import Bug, program

from torchtrip.harness.campaign.backlog import Backlog
from torchtrip.harness.campaign.loop import Campaign
from torchtrip.harness.campaign.new_cases import NewCases
from torchtrip.harness.campaign.novelty import ANY, Novelty
from torchtrip.harness.campaign.tally import KNOWN, NEW, Seen, Tally
from torchtrip.harness.corpus.entry import Status
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.oracles.types.mismatch import Error
from torchtrip.oracles.types.verdicts import Kind

VALUE, SHAPE = Bug(()), Bug((), kind=Kind.SHAPE)
CRASH = Bug((), kind=Kind.CRASH, error=Error("", "SIGILL", signal="SIGILL"))


@pytest.fixture
def corpus(tmp_path):
    return Corpus.writable(tmp_path)


@pytest.fixture
def backlog(corpus, fake):
    def make(failures, tally=None):
        made = Backlog(corpus, tally or Tally(1))
        made.builds["trace"] = fake.build
        for each in failures:
            made.add(failure(*each))
        return made

    return make


def failure(bug, *operators):
    return RawFailure(program(*operators), replace(bug.result("trace"), blamed="trace"))


def taken(backlog, inherited=False, worst=ANY):
    return [raw.source for raw in iter(lambda: backlog.take("trace", inherited, worst), None)]


def sources(failures):
    return [program(*operators) for _, *operators in failures]


def know(corpus, entry, *operators, **fields):
    for name in operators:
        made = entry(name, f"trace | value | needs {name}", path="trace", minimized=True, **fields)
        corpus.add(made, program(name))


def test_silent_failures_go_first_and_symptoms_take_turns_from_their_shortest(backlog):
    wanted = [(VALUE, "sin"), (SHAPE, "sin", "cos", "erf"), (VALUE, "sin", "cos"), (CRASH, "erf")]
    assert taken(backlog(reversed(wanted))) == sources(wanted)


@pytest.mark.parametrize("inherited", [False, True])
def test_what_looks_known_goes_later_and_a_repeat_last(backlog, corpus, entry, inherited):
    know(corpus, entry, "erf", "exp")
    wanted = [(VALUE, "sin", "cos", "abs"), (VALUE, "sin", "erf"), (CRASH, "exp", "neg"), (VALUE, "exp")]
    tally = Tally(1, findings={"exp": Seen(KNOWN)})
    made = backlog(reversed(wanted), tally)
    if inherited:
        made = backlog([], tally)
        made.inherit("trace", {"trace"}, "")
    assert taken(made, inherited) == sources(wanted)


def test_an_old_leftover_that_looks_new_goes_before_any_pile_that_looks_known(backlog, corpus, entry):
    know(corpus, entry, "erf")
    pending = backlog([(VALUE, "sin", "cos", "abs")]).pending
    os.utime(pending.folder / f"{pending.names()[0]}.json", (0, 0))
    known = failure(VALUE, "erf")
    for number in range(120):
        pending.save(replace(known, source=f"{known.source}# {number}\n"))
    made = backlog([])
    made.inherit("trace", {"trace"}, "")
    first, *others = taken(made, inherited=True)
    assert first == program("sin", "cos", "abs") and len(others) == 120
    assert {pending.load(name).present for name in pending.names()} == {("erf",), ("abs", "cos", "sin")}


def test_a_leftover_that_does_not_parse_stays_and_stops_nothing(backlog):
    pending = backlog([(VALUE, "sin")]).pending
    pending.save(replace(failure(VALUE, "cos"), source="def ("))
    made = backlog([])
    made.inherit("trace", {"trace"}, "")
    assert taken(made, inherited=True) == [program("sin")] and len(pending.names()) == 2


def test_a_failure_looks_known_only_while_an_entry_that_should_fail_is_like_it(backlog, corpus, entry):
    know(corpus, entry, "cos", status=Status.FIXED)
    corpus.add(entry("bare", "trace | value", path="trace"), program("abs"))
    corpus.add(entry("elsewhere", "script | value | needs sin"), program("sin"))
    made = backlog([(VALUE, "sin"), (VALUE, "cos"), (VALUE, "erf"), (SHAPE, "erf", "neg")])
    assert made.length("trace", Novelty.LIKE_NONE) == 4
    know(corpus, entry, "erf")
    assert len(taken(made, worst=Novelty.LIKE_NONE)) == 3
    assert taken(made) == [program("erf")]


@pytest.mark.usefixtures("fake_interpreters")
@pytest.mark.parametrize("has_news", [False, True])
def test_known_bugs_get_less_time_only_once_the_run_has_failed(torchtrip, fake, monkeypatch, has_news):
    fake.bugs, tick = [Bug(("erf",)), Bug(("cos",)), Bug(("abs",))], Campaign._tick
    run = ("--paths", "trace", "--seed", 1, "--jobs", 1, "--json", "out.json")
    torchtrip("fuzz", "--cases", 25, *run)
    fake.bugs[:0] = [Bug(("tanh",), kind=Kind.SHAPE)] * has_news

    def counting(self):
        tick(self)
        self.tally.seconds += 1000 * (self.tally.cases >= 100)

    monkeypatch.setattr(Campaign, "_tick", counting)
    monkeypatch.setattr(NewCases, "has_work_due", lambda *_: True)
    ended = torchtrip("fuzz", "--time", 100, *run)
    cpu = ended.json()["paths"]["trace"]["cpu"]
    assert ended.status == has_news
    assert (cpu["triage"] < 0.4 * sum(cpu.values())) == has_news


def test_a_seed_waits_its_turn_only_behind_news_that_is_like_it(backlog, corpus, entry):
    know(corpus, entry, "erf", "exp")
    made = backlog([], Tally(1, findings={"erf": Seen(KNOWN), "exp": Seen(NEW)}))
    made.put_off(failure(VALUE, "sin", "cos"))
    repeats = [(VALUE, "exp"), (VALUE, "sin", "cos", "abs")]
    others = [(VALUE, "erf"), (SHAPE, "sin", "cos"), (VALUE, "sin", "abs", "neg")]
    for has_news, wanted in ((False, [*repeats, *others]), (True, others)):
        for each in (*repeats, *others):
            made.add(failure(*each), is_urgent=True)
        assert [raw.source for raw in iter(partial(made.take_urgent, has_news), None)] == sources(wanted)
    assert taken(made) == sources(repeats)
    assert taken(made, inherited=True, worst=Novelty.LIKE_NONE) == [program("sin", "cos")]
