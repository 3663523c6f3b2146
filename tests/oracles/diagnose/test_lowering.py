import pytest
import torch

from torchtrip.harness.reducer import needs
from torchtrip.oracles.diagnose.lowering import lowered
from torchtrip.oracles.eager.case import load_case

F = "torch.nn.functional"


def run(text):
    with load_case(text) as case:
        return case.model()(*case.calls()[0].args)


def rewritings(text):
    with load_case(text) as case:
        return lowered(case)


@pytest.mark.parametrize(
    ("body", "inside"),
    [
        (f"return {F}.softsign(x)", "abs"),
        (f"return {F}.celu(x, 2.0)", "expm1"),
        ("return torch.linalg.vector_norm(x, float('inf'))", "amax"),
        ("y = x.clone()\ny[1:] += torch.ones(1)\nreturn y, x.msort(), x.max(0).indices", "sort"),
        ("return self.norm(x[None])", "native_layer_norm"),
    ],
)
def test_each_rewriting_computes_the_same_and_one_shows_what_is_inside(source, body, inside):
    text = source(body, "torch.randn(4)", init="self.norm = torch.nn.LayerNorm(4)")
    found = rewritings(text)
    assert inside not in needs(text) and any(inside in needs(rewriting) for rewriting in found)
    for rewriting in found:
        torch.testing.assert_close(run(rewriting), run(text))


def test_only_inputs_that_required_grad_still_do(source):
    text = source(
        "return self.linear(x)",
        "torch.randn(2, requires_grad=True)",
        init="self.linear = torch.nn.Linear(2, 2)",
    )
    assert rewritings(text)[0].count("requires_grad=True") == 1


@pytest.mark.parametrize("body", ["for _ in range(100):\n    x = x + 1\nreturn x", "raise ValueError"])
def test_a_case_that_is_too_long_or_fails_has_no_rewriting(source, body):
    assert rewritings(source(body)) == []
