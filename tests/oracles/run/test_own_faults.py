"""A path with a stage of the user's own fails for the faults of that stage, and only for those."""

import dataclasses
import sys
import types

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase
from hypothesis.errors import Unsatisfiable

from torchtrip import Stage, assert_case, assert_roundtrip
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types import upstream, words
from torchtrip.oracles.types.mismatch import Error, Mismatch, Phase
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

# Every capture gets these wrong, so they stand for bugs of Dynamo and of export.
WRONG = "x + torch.compiler.is_compiling()"
RAISING = "x.view(7) if torch.compiler.is_compiling() else x"
NOTHING, FAULTY = "compile:backend=own_backends.nothing", "compile:backend=own_backends.faulty"


def faulty(graph, inputs=()):
    for node in graph.graph.nodes:
        if "sin" in str(node.target) and node.op == "call_function":
            node.target = torch.ops.aten.cos.default
    graph.recompile()
    return graph


def gives_up(graph, inputs):
    raise torch._subclasses.fake_tensor.UnsupportedOperatorException(torch.ops.aten.sin.default)


@pytest.fixture(autouse=True)
def own_stages(monkeypatch):
    module = types.ModuleType("own_backends")
    vars(module).update(nothing=lambda graph, inputs: graph, faulty=faulty, gives_up=gives_up)
    monkeypatch.setitem(sys.modules, "own_backends", module)
    code = "from own_backends import faulty\nmodel = faulty(model.module())"
    plugins = (
        Stage("mine", "exported", "mine", code=code, is_plugin=True),
        Stage("idle", "module", "module", is_plugin=True),
    )
    monkeypatch.setattr(registry, "all_stages", lambda: (*registry.built_in(), *plugins))


@pytest.mark.parametrize(
    ("path", "control"),
    [(NOTHING, "compile:backend=eager"), ("export+mine", "export"), ("idle+export", "export")],
)
@pytest.mark.parametrize("bug", [WRONG, RAISING])
def test_a_bug_of_another_stage_is_set_aside_and_counted(path, control, bug, source, judge):
    text = source(f"return {bug}")
    assert judge(text, control).verdict is Verdict.FINDING
    result = judge(text, path)
    assert (result.verdict, result.rule) == (Verdict.INCONCLUSIVE, "upstream-bug"), result.detail
    assert result.counts == {f"set aside for {control}": 1}


@pytest.mark.parametrize("path", [FAULTY, "export+mine"])
@pytest.mark.parametrize(
    "returned", [f"{WRONG}, torch.sin(x)", f"torch.cat([{WRONG}, torch.sin(x)])", f"torch.sin({WRONG})"]
)
def test_an_own_fault_beside_another_stages_still_fails(path, returned, source, judge):
    result = judge(source(f"return {returned}"), path)
    assert (result.kind, result.blamed) == (Kind.VALUE, path), result.detail
    assert result.mismatch.elements.wrong == 4


def test_an_own_fault_on_the_call_after_another_stages_still_fails(source, judge):
    body = f"if x.dim() == 1:\n    return {RAISING}\nreturn torch.sin(x)"
    result = judge(source(body, "torch.randn(4)", "torch.randn(2, 2)"), FAULTY)
    assert (result.kind, result.mismatch.call) == (Kind.VALUE, 1), result.detail


def test_a_graph_that_the_backend_gave_back_is_no_pass(source, judge):
    assert judge(source("return x.sin()"), "compile:backend=own_backends.gives_up").verdict != "pass"


@pytest.mark.parametrize(
    ("phase", "theirs", "baseline", "verdict"),
    [
        (Phase.CALL, {}, None, Verdict.INCONCLUSIVE),
        (Phase.CALL, {"stage": "export"}, None, Verdict.INCONCLUSIVE),
        (Phase.CONVERT, {}, None, Verdict.INCONCLUSIVE),
        (Phase.CONVERT, {"stage": "export"}, None, Verdict.FINDING),
        (Phase.CALL, {"call": 1}, None, Verdict.FINDING),
        (Phase.CALL, {"phase": Phase.BACKWARD}, None, Verdict.FINDING),
        (Phase.CALL, {"error": Error("", "SIGFPE")}, None, Verdict.FINDING),
        (Phase.CALL, None, None, Verdict.FINDING),
        (Phase.CALL, {}, Verdict.PASS, Verdict.FINDING),
    ],
)
def test_a_crash_is_set_aside_only_where_a_control_has_the_same(phase, theirs, baseline, verdict):
    ours = Mismatch(Kind.CRASH, "compile", phase, 0, error=Error("", ""))

    def run(path):
        if path == NOTHING:
            return dataclasses.replace(words.finding(path, ours, Rank.CRASH), baseline=baseline)
        if theirs is None:
            return Result(path, Verdict.PASS)
        return words.finding(path, dataclasses.replace(ours, **theirs), Rank.CRASH)

    assert upstream.blame(NOTHING, [stage.info for stage in registry.all_stages()], run).verdict == verdict


def test_the_gate_sets_nothing_aside():
    class Model(torch.nn.Module):
        def forward(self, x):
            return x + torch.compiler.is_compiling()

    with pytest.raises(AssertionError, match=r"value, from export\)"):
        assert_roundtrip(Model(), torch.ones(2), paths="export+mine", vary=False)


@pytest.mark.filterwarnings("error:torchtrip")
@pytest.mark.parametrize("path", [NOTHING, "export+decompose"])
def test_the_assertion_warns_of_what_it_sets_aside(path, source, recwarn):
    (result,) = assert_case(source(f"return {WRONG}"), paths=[path])
    assert result.rule == "upstream-bug" and any("set aside" in str(each.message) for each in recwarn)


@pytest.mark.filterwarnings("ignore")
def test_a_case_that_never_reached_the_stage_does_not_pass_the_assertion(source, recwarn):
    with pytest.raises(AssertionError, match="inconclusive: set aside"):
        assert_case(source(f"return {RAISING}"), paths="export+mine")

    @given(st.just(source(f"return {WRONG}")))
    def only_set_aside(text):
        assert_case(text, paths="export+mine")

    with pytest.raises(Unsatisfiable):
        only_set_aside()


def test_hypothesis_ends_with_the_reduced_case_and_tries_it_first_next_time(source):
    tried = []

    @settings(database=InMemoryExampleDatabase(), derandomize=False)
    @given(st.just(source(f"y = torch.sin(x.relu()).exp()\nreturn {WRONG}, y")), st.integers(0, 9))
    def test(text, number):
        tried.append(number)
        if len(tried) >= 3:
            assert_case(text, paths=FAULTY, reduce_for=600 if len(tried) == 3 else 1e-9)

    with pytest.raises(AssertionError) as failure:
        test()
    small = str(failure.value).partition("Reduced")[2]
    assert "sin(" in small and not any(word in small for word in ("relu(", "exp(", "is_compiling"))
    with pytest.raises(AssertionError):
        test()
    assert tried[3:] == tried[2:3]
