"""A random result passes if it has eager's distribution, and is a finding if it has another."""

import pytest

from torchtrip.oracles.types.stage import Aspect

TOP = "import torch.nn.functional as F"
LINEAR = "self.first, self.second = torch.nn.Linear(8, 32), torch.nn.Linear(32, 4)"
DROPOUT = "self.second(F.dropout(self.first(x), 0.3))"


@pytest.fixture
def against(source, planted):
    """With `is_shifted`, the path draws other numbers than eager does under the same seed."""

    def run(body, other, is_shifted=True, call="torch.randn(6, 8)"):
        draws = "torch.rand(3)\n" if is_shifted else ""
        texts = (
            source(text, call, top=TOP, init=LINEAR) for text in (f"return {body}", f"{draws}return {other}")
        )
        return planted(*texts, loses=[Aspect.RANDOM])

    return run


@pytest.mark.parametrize(
    "body",
    [
        DROPOUT,
        "x + 1e-3 * torch.randn_like(x)",
        "torch.multinomial(x.softmax(1), 2)",
        "x[torch.rand(6) > 0.5]",
        "float(torch.rand(()))",
        "x[torch.randperm(6)] / torch.randn(6, 8)",
        "(torch.rand(6, 8) - 0.5).log()",
    ],
)
def test_other_draws_of_the_same_distribution_pass(against, body):
    result = against(body, body)
    assert result.verdict == "pass" and "eager's distribution" in result.detail


@pytest.mark.parametrize(
    ("body", "other"),
    [
        (DROPOUT, "self.second(F.dropout(self.first(x), 0.3) * 0.7)"),
        (DROPOUT, "self.second(self.first(x))"),
        ("x + 1e-3 * torch.randn_like(x)", "x * 1.01 + 1e-3 * torch.randn_like(x)"),
        ("torch.randn_like(x)", "torch.rand_like(x)"),
        ("torch.randn_like(x)", "torch.randn(()).expand(6, 8) + 0"),
        ("torch.rand(1)", "torch.full((1,), 0.5)"),
        ("torch.randint(5, (6, 8))", "torch.randint(6, (6, 8))"),
        ("x[torch.rand(6) > 0.5]", "x[torch.rand(6) > 0.02]"),
    ],
)
def test_another_distribution_is_a_finding(against, body, other):
    assert against(body, other).kind == "value"


def test_under_the_same_draws_a_small_error_is_a_finding(against):
    assert against("F.dropout(x) @ x.T", "F.dropout(x) @ x.T * 1.002", is_shifted=False).kind == "value"


def test_a_doubled_gradient_behind_dropout_is_a_finding(against):
    assert against(DROPOUT, f"(y := {DROPOUT}).detach() + 2 * (y - y.detach())").kind == "gradient"


def test_a_backward_must_use_the_mask_of_its_forward(against):
    redrawn = "F.dropout(x.detach()) + F.dropout(x - x.detach())"
    result = against("F.dropout(x)", redrawn, call="torch.randn(6, 8, requires_grad=True)")
    assert result.kind == "gradient" and "forward's random numbers" in result.mismatch.message


def test_a_model_that_draws_again_for_its_own_backward_passes(against):
    redrawn = "F.dropout(x.detach()) + F.dropout(x - x.detach())"
    assert against(redrawn, redrawn, call="torch.randn(6, 8, requires_grad=True)").verdict == "pass"
