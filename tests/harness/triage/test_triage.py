"""The keys that triage gives to real bugs. test_pipeline.py has its steps."""

import dataclasses
import types

import pytest

from torchtrip.harness.campaign.triaging import triage_raw
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.known_entries import Known
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.triage.triage import Hit
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Mismatch, Phase, Value
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.verdicts import Kind, Rank


def seen(kind, rank, **fields):
    mismatch = Mismatch(kind, "script", Phase.CALL, 0, ("output",), **fields)
    return dataclasses.replace(words.finding("script", mismatch, rank), blamed="script")


@pytest.fixture
def triage(executor):
    interpreters = types.SimpleNamespace(
        executor_for=lambda path: executor, fastest_for=lambda path: executor
    )

    def run(source, known=(), path="script", minimize=True):
        raw = RawFailure(source, executor.blame(Input(source), path))
        return triage_raw(raw, tuple(known), minimize, interpreters, lambda: False).ending

    return run


def test_a_new_bug_is_keyed_by_its_cause_and_known_in_another_case(triage, model):
    power = triage(model("y = x.sin()\nreturn y, 2 ** y.size(0)"))
    assert power.entry.signature.startswith("script | structure | needs ") and "pow" in power.entry.operators
    assert power.entry.reproduction_rate == 1 and "sin" not in power.source
    assert triage(model("return x.abs(), 3 ** x.size(0)"), [Known(power.entry)]) == Hit(power.entry.id)


def test_a_feature_that_fails_under_any_operator_makes_one_entry(triage, model):
    first = triage(model("return x + True"), path="trace")
    triaged = triage(model("return x.sin() * True"), [Known(first.entry)], path="trace")
    assert triaged == Hit(first.entry.id)


def test_a_failure_on_any_numbers_is_not_said_to_need_rare_ones(triage, model):
    source = model("self.state = x\nreturn y", "torch.randn(3), torch.randn(3)", "x, y").replace(
        "    def forward",
        "    def __init__(self):\n        super().__init__()\n"
        "        self.register_buffer('state', torch.randn(3))\n\n    def forward",
    )
    key = triage(source, path="trace").entry.key
    assert (key.needs, key.how) == (("py:buffer-rebind",), ())


@pytest.mark.slow
def test_the_key_names_the_pass(triage, cases):
    source = (cases / "bugs/freeze_linear_bn_equal_sizes.py").read_text()
    entry = triage(source, path="script+freeze").entry
    assert entry.culprit == entry.key.culprit == ("freeze", "_jit_pass_fold_frozen_linear_bn")


@pytest.mark.slow
def test_the_key_has_only_the_options_that_the_failure_needs(triage, executor, cases):
    if reason := executor.why_unavailable("export+onnx"):
        pytest.skip(reason)
    source = (cases / "bugs/onnx_avgpool_divisor_override.py").read_text()
    entry = triage(source, path="export+onnx:opset=18").entry
    assert entry.path == entry.key.path == "export+onnx"


def test_an_entry_holds_none_of_our_own_frames(triage, model):
    entry = triage(model("return 0.0 - ((x > 0) + 0)"), path="trace", minimize=False).entry
    assert "forward" in entry.actual and "oracles" not in entry.to_text()


@pytest.mark.slow
def test_a_known_bug_is_recognised_inside_an_operator_that_calls_it(triage, model, executor):
    if reason := executor.why_unavailable("xla"):
        pytest.skip(reason)
    infinity = 'torch.tensor([float("-inf")])'
    loss = model(
        "return torch.nn.functional.hinge_embedding_loss(x, y)", f"{infinity}, torch.randn(1)", "x, y"
    )
    clamp = triage(model("return x.clamp(max=1.0)", infinity), path="xla").entry
    triaged = triage(loss, [Known(clamp)], path="xla")
    assert triaged == Hit(clamp.id)
    # Met first, the caller's entry has the operator inside as its second key.
    caller = triage(loss, path="xla").entry
    assert "hinge_embedding_loss" in caller.signature and caller.aten_key == clamp.key


def test_a_rewriting_that_is_wrong_in_another_way_is_another_failure():
    def wrong(actual):
        return seen(Kind.VALUE, Rank.WRONG_RESULT, actual=Value("int", (actual,)))

    failure = Failure(Input(""), wrong("float32[] [1]"))
    assert failure.is_repeated_exactly_by(wrong("float32[] [1]"))
    assert not failure.is_repeated_exactly_by(wrong("float32[] [2]"))


@pytest.mark.slow
def test_an_error_that_xla_raises_as_two_classes_gets_a_plain_reproducer(triage, executor, model):
    if reason := executor.why_unavailable("xla"):
        pytest.skip(reason)
    source = model(
        "return torch.stack([x, x + y])", "torch.ones(2), torch.ones((), dtype=torch.float64)", "x, y"
    )
    assert "torchtrip" not in triage(source, path="xla", minimize=False).source
