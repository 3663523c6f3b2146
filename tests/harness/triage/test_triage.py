import dataclasses

import pytest

from torchtrip.harness import reducer
from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.triage.known_entries import Known
from torchtrip.harness.triage.minimizing import Failure
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.triage.triage import TriageTask
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Error, Mismatch, Phase, Value
from torchtrip.oracles.types.verdicts import Kind, Rank


def seen(kind, rank, **fields):
    mismatch = Mismatch(kind, "script", Phase.CALL, 0, ("output",), **fields)
    return dataclasses.replace(words.finding("script", mismatch, rank), blamed="script")


class OneRunner:
    def __init__(self, runner):
        self.runner_for = lambda path: runner
        self.hurried = lambda runner, path: runner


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


def hits(triaged):
    return [(hit.entry, hit.guessed) for hit in triaged.hits]


def test_a_trusted_guess_takes_no_reduction(triage, power, model, monkeypatch):
    monkeypatch.delattr(reducer, "reduce")
    source = model("n = x.cos().dim() + 2\nreturn x.abs(), n ** 3")
    triaged = triage(source, [Known(power.entry)], trusted={power.entry.id})
    assert hits(triaged) == [(power.entry.id, True)] and triaged.found is None


def test_any_other_guess_is_put_to_the_test(triage, power, model):
    triaged = triage(model("return x.abs(), 3 ** x.size(0)"), [Known(power.entry)])
    assert hits(triaged) == [(power.entry.id, False)] and triaged.tested_guess == power.entry.id


def test_a_failure_that_needs_less_than_an_entry_is_another_bug(triage, power, model):
    key = dataclasses.replace(power.entry.key, needs=("cos", *power.entry.key.needs))
    narrower = Known(dataclasses.replace(power.entry, id="narrower", key=key))
    triaged = triage(model("return 2 ** x.cos().size(0)"), [narrower])
    assert not triaged.hits and triaged.found.entry.key == power.entry.key


def test_a_new_bug_beside_a_known_one_is_not_lost(triage, power, model):
    source = model("return 2 ** x.size(0), str(float(x.dim()))")
    triaged = triage(source, [Known(power.entry)], trusted={power.entry.id})
    assert hits(triaged) == [(power.entry.id, True)] and "str(" in triaged.found.source


def test_an_entry_that_passes_here_matches_nothing(triage, power, model):
    gone = Known(dataclasses.replace(power.entry, fails_on=()), model("return x"))
    triaged = triage(model("return 2 ** x.size(0)"), [gone], trusted={power.entry.id})
    assert not triaged.hits and triaged.found.entry.since and triaged.found.entry.id != power.entry.id


def test_an_entry_that_passes_here_does_not_hide_one_that_fails(triage, power, model):
    gone = Known(dataclasses.replace(power.entry, id="gone", fails_on=()), model("return x"))
    triaged = triage(model("return 2 ** x.size(0)"), [gone, Known(power.entry)])
    assert hits(triaged) == [(power.entry.id, False)] and triaged.found is None


def test_a_feature_that_fails_under_any_operator_makes_one_entry(triage, model):
    first = triage(model("return x + True"), path="trace").found
    triaged = triage(model("return x.sin() * True"), [Known(first.entry)], path="trace")
    assert triaged.found is None and hits(triaged) == [(first.entry.id, False)]


def test_a_failure_on_any_numbers_is_not_said_to_need_rare_ones(triage, model):
    source = model("self.state = x\nreturn y", "torch.randn(3), torch.randn(3)", "x, y").replace(
        "    def forward",
        "    def __init__(self):\n        super().__init__()\n"
        "        self.register_buffer('state', torch.randn(3))\n\n    def forward",
    )
    key = triage(source, path="trace").found.entry.key
    assert (key.needs, key.how) == (("py:buffer-rebind",), ())


def test_the_key_names_the_pass(triage, cases):
    source = (cases / "bugs/freeze_linear_bn_equal_sizes.py").read_text()
    entry = triage(source, path="script+freeze").found.entry
    assert entry.culprit == entry.key.culprit == ("freeze", "_jit_pass_fold_frozen_linear_bn")


@pytest.mark.slow
def test_the_key_has_only_the_options_that_the_failure_needs(triage, runner, cases):
    if reason := runner.why_unavailable("export+onnx"):
        pytest.skip(reason)
    source = (cases / "bugs/onnx_avgpool_divisor_override.py").read_text()
    entry = triage(source, path="export+onnx:opset=18").found.entry
    assert entry.path == entry.key.path == "export+onnx"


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
    assert triaged.transient and triaged.found is None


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
    assert triaged.found is None and hits(triaged) == [(clamp.id, False)]
    # Met first, the caller's entry has the operator inside as its second key.
    caller = triage(loss, path="xla").found.entry
    assert "hinge_embedding_loss" in caller.signature and caller.aten_key == clamp.key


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
