import dataclasses

import pytest

from torchtrip.harness import reducer
from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.triage.minimizing import Failure
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.triage.triage import Known, TriageTask
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Error, Mismatch, Phase, Value
from torchtrip.oracles.types.verdicts import Kind, Rank


def seen(kind, rank, **fields):
    mismatch = Mismatch(kind, "script", Phase.CALL, 0, ("output",), **fields)
    return dataclasses.replace(words.finding("script", mismatch, rank), blamed="script")


class OneRunner:
    def __init__(self, runner):
        self.runner_for = lambda path: runner


@pytest.fixture
def triage(runner):
    def run(source, known=(), path="script", result=None, **options):
        raw = RawFailure(source, result or runner.blame(CaseFile(source), path), ("an earlier case",))
        return TriageTask(raw, tuple(known), **options).run(OneRunner(runner), lambda: False)

    return run


@pytest.fixture
def power(triage, model):
    return triage(model("y = x.sin()\nreturn y, 2 ** y.size(0)")).found


def test_a_new_bug_is_confirmed_reduced_and_keyed_by_its_cause(power):
    assert power.entry.signature.startswith("script | structure | needs ") and "pow" in power.entry.operators
    assert power.entry.reproduction_rate == 1 and "sin" not in power.source


def test_a_known_bug_is_recognised_without_a_reduction(triage, power, model, monkeypatch):
    monkeypatch.delattr(reducer, "reduce")
    triaged = triage(model("n = x.cos().dim() + 2\nreturn x.abs(), n ** 3"), [Known(power.entry)])
    assert triaged.hits == [power.entry.id] and triaged.found is None


def test_a_new_bug_beside_a_known_one_is_not_lost(triage, power, model):
    triaged = triage(model("return 2 ** x.size(0), str(float(x.dim()))"), [Known(power.entry)])
    assert triaged.hits == [power.entry.id] and "str(" in triaged.found.source


def test_an_entry_that_passes_here_explains_nothing(triage, power, model):
    gone = Known(dataclasses.replace(power.entry, fails_on=()), model("return x"))
    triaged = triage(model("return 2 ** x.size(0)"), [gone])
    assert not triaged.hits and " | on torch " in triaged.found.entry.signature


def test_an_entry_that_passes_here_does_not_hide_one_that_fails(triage, power, model):
    # With no causes to take out, only the reduction can recognise either.
    alive = dataclasses.replace(power.entry, causes=())
    gone = Known(dataclasses.replace(alive, id="gone", fails_on=()), model("return x"))
    triaged = triage(model("return 2 ** x.size(0)"), [gone, Known(alive)])
    assert triaged.hits == [alive.id] and triaged.found is None


def test_operators_that_fail_with_one_message_make_one_entry(triage, model):
    first = triage(model("return x + True"), path="trace").found
    triaged = triage(model("return x.sin() * True"), [Known(first.entry)], path="trace")
    assert triaged.found is None and triaged.hits == [first.entry.id]
    assert "mul" in triaged.lessons[-1].operators


def test_an_entry_holds_none_of_our_own_frames(triage, model):
    entry = triage(model("return 0.0 - ((x > 0) + 0)"), path="trace", minimize=False).found.entry
    assert "forward" in entry.actual and "oracles" not in entry.to_text()


def test_a_finding_that_does_not_reproduce_is_kept_as_flaky_with_what_ran_before(triage, model):
    once = seen(Kind.CRASH, Rank.CRASH, error=Error("", "SIGILL", signal="SIGILL"))
    found = triage(model("return x"), result=once).found
    assert found.entry.flaky and found.entry.reproduction_rate == 0 and found.history == ("an earlier case",)


def test_a_case_on_which_eager_now_dies_is_no_finding(triage, model):
    once = seen(Kind.VALUE, Rank.WRONG_RESULT)
    assert triage(model("os.abort()\nreturn x", top="import os"), result=once).found is None


def test_a_timeout_that_does_not_happen_again_is_no_finding(triage, model):
    slow = seen(Kind.HANG, Rank.CRASH, error=Error("", "", seconds=5))
    triaged = triage(model("return x"), result=slow)
    assert triaged.passing_trouble and triaged.found is None


def test_without_minimizing_the_case_is_kept_as_it_is(triage, model):
    found = triage(model("y = x.sin()\nreturn y, 2 ** y.size(0)"), minimize=False).found
    assert not found.entry.minimized and "sin" in found.source


@pytest.mark.slow
def test_a_known_bug_is_recognised_inside_an_operator_that_calls_it(triage, model, runner):
    if reason := runner.why_unavailable("xla"):
        pytest.skip(reason)
    infinity = 'torch.tensor([float("-inf")])'
    loss = model(
        "return torch.nn.functional.hinge_embedding_loss(x, y)", f"{infinity}, torch.randn(1)", "x, y"
    )
    clamp = triage(model("return x.clamp(max=1.0)", infinity), path="xla").found.entry
    triaged = triage(loss, [Known(clamp)], path="xla")
    assert triaged.found is None and triaged.hits == [clamp.id]
    assert any("hinge_embedding_loss" in lesson.operators for lesson in triaged.lessons)
    # Met first, the caller's entry learns the operator inside.
    caller = triage(loss, path="xla").found.entry
    assert "hinge_embedding_loss" in caller.signature
    assert triage(model("return x.clamp(max=1.0)", infinity), [Known(caller)], path="xla").hits == [caller.id]


def test_a_rewriting_that_is_wrong_in_another_way_is_another_failure():
    def wrong(actual):
        return seen(Kind.VALUE, Rank.WRONG_RESULT, actual=Value("int", (actual,)))

    failure = Failure(CaseFile(""), wrong("float32[] [1]"))
    assert failure.is_repeated_exactly_by(wrong("float32[] [1]"))
    assert not failure.is_repeated_exactly_by(wrong("float32[] [2]"))


@pytest.mark.slow
def test_an_error_that_xla_raises_as_two_classes_gets_a_plain_reproducer(triage, runner, model):
    if reason := runner.why_unavailable("xla"):
        pytest.skip(reason)
    source = model(
        "return torch.stack([x, x + y])", "torch.ones(2), torch.ones((), dtype=torch.float64)", "x, y"
    )
    assert "torchtrip" not in triage(source, path="xla", minimize=False).found.source
