"""The steps of triage, on a fake executor."""

import dataclasses
import itertools

import pytest
from fake_executor import Bug, program

from torchtrip.harness.campaign.triaging import triage_raw
from torchtrip.harness.triage.known_entries import Known
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.triage.triage import Found, Hit, Stopped
from torchtrip.harness.workers.crashes import UNFINISHED
from torchtrip.oracles.types.mismatch import Error
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.result import Errors
from torchtrip.oracles.types.verdicts import Kind

SOURCE = program("sin", "erf", "cos")
CRASH = {"kind": Kind.CRASH, "error": Error("", "SIGILL", signal="SIGILL")}


@pytest.fixture
def triage(fake, fake_interpreters):
    """How it ends. `seen` is a bug that showed only in the campaign's own run."""
    fake.bugs = [Bug(("erf",))]

    def run(source=SOURCE, known=(), path="trace", seen=None, minimize=True, stop=lambda: False, **fields):
        result = (
            dataclasses.replace(seen.result(path), blamed=path) if seen else fake.blame(Input(source), path)
        )
        run.triaged = triage_raw(
            RawFailure(source, result, **fields), known, minimize, fake_interpreters, stop
        )
        return run.triaged.ending

    return run


@pytest.fixture
def erf(triage):
    return triage().entry


def test_a_new_bug_is_confirmed_reduced_blamed_and_keyed(triage, fake):
    fake.bugs = [Bug(("erf",), "save")]
    found = triage(path="trace+freeze+save")
    assert found.entry.signature == "save | value | needs erf | on trace+save"
    assert found.entry.reproduction_rate == 1 and "sin" not in found.source
    assert found.entry.fails_on == ({"torch": "2.9.0"},)


def test_another_case_of_a_known_bug_is_a_hit(triage, erf):
    assert triage(program("abs", "neg", "erf"), [Known(erf)]) == Hit(erf.id)


def test_a_failure_that_needs_less_than_an_entry_is_another_bug(triage, erf):
    narrower = dataclasses.replace(erf, id="narrower", key=dataclasses.replace(erf.key, needs=("cos", "erf")))
    assert triage(known=[Known(narrower)]).entry.key == erf.key


def test_a_new_bug_in_a_case_with_the_operator_of_a_known_one_is_no_hit(triage, fake, erf):
    fake.bugs = [Bug(("erf", "cos"), **CRASH), *fake.bugs]
    assert triage(known=[Known(erf)]).entry.key.needs == ("cos", "erf")


def test_an_entry_that_passes_here_matches_nothing_and_hides_none_that_fails(triage, erf):
    gone = Known(dataclasses.replace(erf, id="gone", fails_on=()), program("sin"))
    found = triage(known=[gone])
    assert found.entry.since == "2.9.0" and found.entry.id not in (erf.id, "gone")
    assert triage(known=[gone, Known(erf)]) == Hit(erf.id)


def test_a_finding_that_does_not_reproduce_is_kept_as_seen_once(triage):
    entry = triage(program("sin"), seen=Bug((), **CRASH)).entry
    assert entry.flaky and entry.reproduction_rate == 0 and entry.key.unreduced == "seen once"


def test_a_finding_that_fails_in_some_new_processes_has_its_rate(triage, fake):
    luck = itertools.chain([True, True, False, True, False, True], itertools.repeat(False))
    fake.bugs = [Bug(("erf",), when=lambda request: not request.fresh or next(luck))]
    entry = triage().entry
    assert entry.reproduction_rate == 0.6 and entry.minimized


def test_a_reduction_that_fails_only_in_a_used_process_keeps_the_whole_case(triage, fake):
    fake.bugs = [Bug(("erf",), when=lambda request: not request.fresh or request.input.source == SOURCE)]
    found = triage()
    assert found.entry.key.unreduced == "flaky" and "sin" in found.source


def test_two_flaky_wrong_results_on_one_path_are_two_bugs(triage, fake):
    def key(op):
        luck = itertools.chain([False], itertools.cycle([True, False]))
        fake.bugs = [Bug((op,), when=lambda request: not request.fresh or next(luck))]
        entry = triage(program(op)).entry
        assert 0 < entry.reproduction_rate < 1
        return entry.key

    assert key("erf") != key("cos")
    assert key("erf") == key("erf")


def test_a_case_on_which_eager_now_dies_is_no_finding(triage):
    assert triage(program("abort"), seen=Bug(())) is Stopped.INVALID


def test_a_timeout_that_does_not_happen_again_is_no_finding(triage):
    hang = Bug((), kind=Kind.HANG, error=Error("", "", seconds=5))
    assert triage(program("sin"), seen=hang) is Stopped.TRANSIENT


@pytest.mark.parametrize("again", ["fails", "is excused", "is right"])
def test_a_case_that_was_too_slow_to_excuse_is_judged_again_with_more_time(fake, fake_interpreters, again):
    fake.bugs = [Bug(("erf",))]
    result = fake.blame(Input(SOURCE), "trace")
    result = dataclasses.replace(result, detail=f"({UNFINISHED} did not end)", errors=Errors(0.1))
    if again != "fails":
        fake.bugs, fake.errors = [], Errors(0.1 if again == "is excused" else 1e-7)
    ending = triage_raw(RawFailure(SOURCE, result), (), True, fake_interpreters, lambda: False).ending
    if again == "is excused":
        assert ending is Stopped.TRANSIENT
    else:
        assert ending.entry.minimized if again == "fails" else ending.entry.flaky


def test_without_minimizing_only_what_looks_like_no_entry_is_saved(triage, erf):
    found = triage(minimize=False)
    assert not found.entry.minimized and "sin" in found.source
    assert triage(known=[Known(erf)], minimize=False) is Stopped.POSTPONED


def test_a_reduction_that_is_cut_short_gives_no_key_and_loses_nothing(triage, fake, erf):
    def soon():
        limit = len(fake.requests) + 3
        return lambda: len(fake.requests) > limit

    assert not triage(stop=soon()).entry.minimized
    assert triage(known=[Known(erf)], stop=soon()) is Stopped.POSTPONED
    assert "erf" in triage.triaged.rest.source


def test_it_reduces_with_the_patches_and_verifies_without(triage, fake, fake_interpreters):
    fake_interpreters.has_speed_patches = True
    assert isinstance(found := triage(), Found)
    (verified,) = (request for request in fake.requests[1:] if not request.patched)
    assert verified.fresh and verified.input.source.strip() in found.source


@pytest.mark.parametrize("minimize", [True, False])
def test_a_failure_that_needs_the_patches_is_no_entry(triage, fake, fake_interpreters, minimize):
    fake_interpreters.has_speed_patches = True
    fake.bugs = [bug := Bug(("erf",), when=lambda request: request.patched)]
    assert triage(seen=bug, minimize=minimize) is Stopped.NEEDS_PATCHES


def test_a_failure_that_the_patches_change_is_reduced_without_them(triage, fake, fake_interpreters):
    fake_interpreters.has_speed_patches = True
    fake.bugs = [bug := Bug(("erf",), **CRASH, when=lambda request: request.patched), *fake.bugs]
    entry = triage(seen=bug).entry
    assert entry.kind is Kind.VALUE and entry.minimized


def test_a_failure_of_another_build_of_this_release_is_not_flaky(triage, fake):
    assert triage(program("sin"), seen=Bug(()), build="another") is Stopped.POSTPONED
    assert triage(build="another").entry.minimized
    assert triage(program("sin"), seen=Bug(()), build=fake.build.fingerprint).entry.flaky
