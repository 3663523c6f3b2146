"""A recording is excused only on a call for which something that it baked in has changed."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.stages.export.dynamic import shapes_code
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.verdicts import Kind, Verdict

BRANCH = "return x * 2 if x.sum() > 0 else x * 3"


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([-2.0, -1.0, 1.0, 2.0]), min_size=1, max_size=4))
def test_a_trace_is_excused_on_just_the_calls_that_take_another_branch(source, judge, values):
    result = judge(source(BRANCH, *(f"torch.tensor([{value}])" for value in values)), "trace")
    same = tuple(call for call, value in enumerate(values) if (value > 0) == (values[0] > 0))
    assert result.calls == same
    assert result.rule == (None if len(same) == len(values) else "trace-specialized")


def test_a_fault_on_a_call_that_takes_the_same_branch_is_found(source, judge, monkeypatch):
    text = source(BRANCH, "torch.tensor([1.0])", "torch.tensor([-1.0])", "torch.tensor([5.0])")
    assert judge(text, "trace+save").rule == "trace-specialized"
    load = torch.jit.load
    monkeypatch.setattr(torch.jit, "load", lambda file: lambda x: load(file.seek(0) or file)(x.clamp(max=4)))
    result = judge(text, "trace+save")
    assert (result.kind, result.mismatch.call, result.calls) == (Kind.VALUE, 2, (0,))


def test_a_fault_in_the_other_branch_is_found_too(source, judge, monkeypatch):
    text = source(BRANCH, "torch.tensor([1.0])", "torch.tensor([-1.0])")
    assert judge(text, "trace+save").rule == "trace-specialized"
    load = torch.jit.load
    monkeypatch.setattr(torch.jit, "load", lambda file: lambda x: load(file.seek(0) or file)(x.abs()))
    assert judge(text, "trace+save").mismatch.call == 1
    assert judge(text, "trace+save").verdict is Verdict.FINDING


def test_a_tensor_that_the_tracer_binds_wrongly_is_found(source, judge, monkeypatch):
    text = source("return x - y", "y=torch.randn(2), x=torch.randn(2)", parameters="x, y, **unused")
    assert judge(text, "trace").verdict is Verdict.PASS
    trace = torch.jit.trace

    def by_position(model, example_kwarg_inputs, **options):
        traced = trace(model, example_kwarg_inputs=example_kwarg_inputs, **options)
        model.forward = lambda **kwargs: traced(*kwargs.values())
        return model

    monkeypatch.setattr(torch.jit, "trace", by_position)
    assert judge(text, "trace").kind is Kind.VALUE


@pytest.mark.parametrize("path", ["export", "export+save", "export+decompose"])
def test_export_keeps_writes_to_inputs_and_buffers_across_sizes(path, source, judge):
    body = "x.mul_(2)\nself.total.add_(x.sum())\nreturn {'y': x + self.total}"
    text = source(
        body, "torch.randn(3)", "torch.randn(5)", init='self.register_buffer("total", torch.ones(()))'
    )
    result = judge(text, path)
    assert (result.verdict, result.calls) == (Verdict.PASS, (0, 1)), result.detail


def test_export_is_compared_on_the_sizes_that_it_accepts(source, judge):
    text = source("return x * 2 if x.size(0) > 3 else x", *(f"torch.randn({n})" for n in (5, 2, 6)))
    result = judge(text, "export")
    assert result.rule.endswith("-specialized")
    assert result.calls == ((0, 2) if hasattr(torch.export.Dim, "AUTO") else ())


def test_a_size_that_only_a_later_stage_pins_is_found(source, judge, monkeypatch):
    pinned = torch.export.export(torch.nn.Tanh(), (torch.randn(3),))
    monkeypatch.setattr(torch.export, "load", lambda file: pinned)
    result = judge(source("return x.tanh()", "torch.randn(3)", "torch.randn(5)"), "export+save")
    assert (result.kind, result.blamed, result.mismatch.call) == (Kind.EXCEPTION, "export+save", 1)


@pytest.mark.parametrize(
    ("top", "calls", "expected"),
    [
        ("", ["torch.ones(2, 3)", "torch.ones(2, 3)"], None),
        ("", ["torch.ones(1, 3)", "torch.ones(2, 3)"], None),
        ("", ["torch.ones(2, 3), y=1", "torch.ones(2, 4), y=1"], {"x": [1], "y": None}),
        ("", ["torch.ones(2), torch.ones(2)", "y=torch.ones(3), x=torch.ones(2)"], {"x": None, "y": [0]}),
        ("DYNAMIC_DIMS = {'x': [-1]}", ["torch.ones(2, 3)"], {"x": [1]}),
        ("DYNAMIC_DIMS = {1: [0]}", ["torch.ones(2), y=torch.ones(2)"], {"x": None, "y": [0]}),
    ],
)
def test_dynamic_dimensions_are_the_marked_and_the_changing(top, calls, expected, source):
    with load_case(source("return x", *calls, parameters="x, y=None", top=top)) as case:
        names = {"torch": torch, "dynamic_shapes": None}
        exec(shapes_code(Capture(case, [], [], artifacts=[case.model()])), names)
    shapes = names["dynamic_shapes"]
    assert (shapes and {name: dims and list(dims) for name, dims in shapes.items()}) == expected


def test_marking_an_input_that_does_not_exist_is_invalid(source, judge):
    result = judge(source("return x * 2", top="DYNAMIC_DIMS = {'z': [0]}"), "export")
    assert result.verdict is Verdict.INVALID
    assert "'z'" in result.detail


@pytest.mark.parametrize("path", ["export", pytest.param("export-strict", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("parameters", "body", "call"),
    [
        ("x", "return x[0].sum() + x[1]['a']", "[torch.randn(N), {'a': torch.randn(N)}]"),
        ("*xs", "return xs[0].sum() + xs[1]", "torch.randn(N), torch.randn(N)"),
        ("x, *, scale", "return x * scale", "torch.randn(N), scale=2"),
        ("x, **more", "return x + more['y']", "torch.randn(N), y=torch.randn(N)"),
    ],
)
def test_export_is_told_of_dynamic_sizes_in_every_form_of_argument(
    path, parameters, body, call, source, judge
):
    calls = (call.replace("N", size) for size in "35")
    result = judge(source(body, *calls, parameters=parameters), path)
    assert (result.verdict, result.calls) == (Verdict.PASS, (0, 1)), result.detail


@pytest.mark.slow
def test_strict_export_is_excused_for_a_plain_attribute_and_never_for_a_buffer(source, judge):
    body = "self.total += x\nreturn self.total + 1"
    buffer = judge(source(body, init="self.register_buffer('total', torch.zeros(4))"), "export-strict")
    assert buffer.verdict in (Verdict.FINDING, Verdict.PASS)
    plain = judge(source("self.last = x\nreturn x + 1"), "export-strict")
    assert plain.verdict in (Verdict.UNSUPPORTED, Verdict.PASS)
