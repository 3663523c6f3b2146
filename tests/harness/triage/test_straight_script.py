"""The short form of a reproducer must fail for nothing but a bug."""

import pytest

from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.reproducing import as_a_person_writes, for_a_report, standalone
from torchtrip.oracles.types.mismatch import Mismatch, Phase
from torchtrip.oracles.types.request import Input, Request
from torchtrip.oracles.types.verdicts import Kind

SLOW = [pytest.param(path, marks=pytest.mark.slow) for path in ("export+onnx", "onnx", "export+executorch")]


def first_block(executor, source, path, kind=Kind.VALUE, where=("output",)):
    if reason := executor.why_unavailable(path):
        pytest.skip(reason)
    mismatch = Mismatch(kind, "", Phase.CALL, 0, where)
    offers = executor.ask("reproducers", Input(source), path, mismatch=mismatch, timeout=60, crosses=False)
    return offers[0]["block"]


@pytest.mark.parametrize("path", ["trace", "export", "compile:backend=eager", *SLOW])
@pytest.mark.parametrize("body", ["return x + 1", "return x + 1, x * 2"])
def test_it_passes_where_the_conversion_is_right(executor, model, path, body):
    block = first_block(executor, source := model(body), path)
    script = Request(Input(f"{source}\n\n{block}"), path, fresh=True)
    assert "def " not in block and executor.call("run_script", script, arguments=[]) is None


COMPILING = "torch.compiler.is_compiling()"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "shown"),
    [
        (f"return x + 1, [1] if {COMPILING} else 'a'", "repr(actual) == repr(expected)"),
        (f"return x + 1, iter([1, 2] if {COMPILING} else [1])", "list(compiled(*args)[1])"),
        (f"return (x * 0 + 1e-9) * (1 + {COMPILING})", "precision=10"),
        (f"return x + 1, 'TypeError' if {COMPILING} else iter([1])", "isinstance(actual, str)"),
        (f"x.add_(1 + {COMPILING})", "actual = args[0]"),
        (f"return torch.rand_like(x) + {COMPILING}", "standard errors"),
    ],
)
def test_it_shows_what_differs_with_no_helper(executor, model, body, shown):
    script = standalone(executor, Failure.of(executor, Input(model(body)), "compile:backend=eager"))
    assert shown in script and "def run(" not in script


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mark", "is_function"), [("1", True), ("x.new_ones(()) * self.training + 1", False)]
)
def test_a_report_has_a_flat_script_that_fails(executor, model, mark, is_function):
    path = "compile:backend=eager"
    script = for_a_report(
        executor, Failure.of(executor, Input(model(f"return x + {COMPILING} * ({mark})")), path)
    )
    assert "__main__" not in script and ("def f(x)" in script) is is_function
    assert "not close" in executor.ask("script_output", Input(script), path)[1]


@pytest.mark.slow
def test_a_gradient_is_shown_by_an_ordinary_backward(executor, model):
    body = f"return x, x.detach() + x * 0 if {COMPILING} else x + 0"
    failure = Failure.of(
        executor, Input(model(body, "torch.ones(2, requires_grad=True)")), "compile:backend=eager"
    )
    script = standalone(executor, failure)
    assert ".backward()" in script and "pytree" not in script


def test_inputs_are_named_as_torch_names_them(executor):
    source = f"""import torch
class Model(torch.nn.Module):
    def forward(self, x, y, z):
        return torch.ops.aten.native_layer_norm(x, [4], y, z, 0.1)[0] + {COMPILING}
def get_inputs():
    return [torch.randn(4), torch.randn(4), torch.randn(4)]
"""
    failure = Failure.of(executor, Input(source), "compile:backend=eager")
    named = as_a_person_writes(executor, failure, lambda changed: True)
    assert "forward(self, x, weight, bias)" in named.case.source and "1e-05" in named.case.source


@pytest.mark.slow
@pytest.mark.parametrize("path", ["xla", "compile:backend=eager"])
@pytest.mark.parametrize(("kind", "where"), [(Kind.VALUE, ("output", 1)), (Kind.STATE, ("buffer", "total"))])
def test_state_and_several_outputs_pass_where_the_conversion_is_right(executor, model, path, kind, where):
    init = "    def __init__(self):\n        super().__init__()\n"
    init += "        self.register_buffer('total', torch.ones(3))\n"
    source = model("self.total += x\nreturn x, self.total * 2").replace(
        "    def forward", f"{init}    def forward"
    )
    block = first_block(executor, source, path, kind, where)
    script = Request(Input(f"{source}\n\n{block}"), path, fresh=True)
    assert "def " not in block and executor.call("run_script", script, arguments=[]) is None


@pytest.mark.parametrize("body", ["return x.add_(1)", "return {'a': x + 1}", "return x + 1, 3"])
def test_it_is_not_offered_where_a_flat_runtime_would_differ_by_design(executor, model, body):
    assert "def run(" in first_block(executor, model(body), "export+onnx")
