"""Each kind of tolerance lets through what it should, and nothing else."""

import pytest
import torch

import torchtrip

SCORES = torch.arange(40.0).reshape(2, 20) / 10 + 1


class Changed(torch.nn.Module):
    """Its trace has `change` applied to the logits."""

    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, x):
        logits = self.change(x) if torch.jit.is_tracing() else x * 1
        return logits, x + 1


def verdict(change, **tolerance):
    return torchtrip.check(Changed(change), SCORES, paths="trace", vary=False, **tolerance)[0].verdict


def one_row_reversed(x):
    return torch.stack([x[0], x[1].flip(0)])


def best_two_swapped(x):
    return x[:, [*range(18), 19, 18]]


@pytest.mark.parametrize(
    ("change", "met", "missed"),
    [
        (lambda x: x + 0.01, {"atol": 0.011}, {"atol": 0.009}),
        (lambda x: x * 1.01, {"rtol": 0.011}, {"rtol": 0.009}),
        (lambda x: x + 0.01, {"atol": {"*": 0, 0: 0.011}}, {"atol": {"*": 0, 1: 0.011}}),
        (lambda x: x + 0.01, {"atol": {0: 0.011}}, {"atol": {1: 0.011}}),
        (lambda x: x * 1.01, {"metric": "sqnr>=39.9"}, {"metric": "sqnr>=40.1"}),
        (one_row_reversed, {"metric": "cosine>=0.95"}, {"metric": "cosine>=0.965"}),
        (one_row_reversed, {"metric": "top1>=0.5"}, {"metric": "top1>=0.51"}),
        (best_two_swapped, {"metric": "top2"}, {"metric": "top1"}),
        (
            lambda x: x + 1,
            {"compare": lambda expected, actual: torch.allclose(expected[0] + 1, actual[0])},
            {"compare": lambda expected, actual: torch.testing.assert_close(expected, actual)},
        ),
    ],
)
def test_a_tolerance_is_met_on_one_side_of_its_bound(change, met, missed):
    assert (verdict(change, **met), verdict(change, **missed)) == ("pass", "finding")


@pytest.mark.parametrize("tolerance", [{"atol": 1e9}, {"metric": "cosine>=0.01"}, {"metric": "top5>=0.01"}])
@pytest.mark.parametrize(
    "change", [lambda x: x.double(), lambda x: x[:1], lambda x: x * torch.nan], ids=["dtype", "shape", "nan"]
)
def test_no_tolerance_excuses_a_dtype_a_shape_or_a_nan(change, tolerance):
    assert verdict(change, **tolerance) == "finding"


def test_a_tight_tolerance_fails_what_rounding_would_excuse():
    def last_bit(x):
        return torch.nextafter(x, x + 1)

    assert (verdict(last_bit), verdict(last_bit, atol=0)) == ("pass", "finding")


@pytest.mark.parametrize("helper", [lambda a, b: print(end=""), lambda a, b: a.weight])
def test_a_helper_named_compare_passes_nothing(helper):
    (result,) = torchtrip.check(Changed(lambda x: x + 1), SCORES, paths="trace", compare=helper)
    assert result.kind == "value" and "so it was not used" in result.notes[0]


def test_a_name_covers_no_output_that_only_starts_like_it():
    class Named(torch.nn.Module):
        def forward(self, x):
            return {"mask": x + 1, "mask_logits": x + 0.5 * torch.jit.is_tracing()}

    tolerances = ({"mask": 1}, {"mask_logits": 1})
    verdicts = [torchtrip.check(Named(), SCORES, paths="trace", atol=atol)[0].verdict for atol in tolerances]
    assert verdicts == ["finding", "pass"]


@pytest.mark.parametrize("tolerance", [{}, {"atol": 1}])
def test_the_error_is_the_worst_of_all_calls(tolerance):
    # One call has the floats negated, so the larger error is in it alone, or in the others.
    model = Changed(lambda x: x + torch.where(x.sum() < 0, 0.5, 0.125))
    for inputs in (SCORES - 1.5, 1.5 - SCORES):
        (result,) = torchtrip.check(model, inputs, paths="trace", **tolerance)
        assert result.errors.absolute == pytest.approx(0.5, 1e-4)


def test_a_tolerance_hides_no_branch_on_large_values():
    model = Changed(lambda x: x.clamp(-500, 500))
    assert torchtrip.check(model, SCORES, paths="trace", atol=1e-3)[0].kind == "value"


def test_a_lossy_model_may_saturate_beyond_its_inputs():
    model = Changed(lambda x: (x.clamp(-8, 8) * 16).round() / 16)
    (result,) = torchtrip.check(model, SCORES, paths="trace", metric="cosine>=0.999")
    assert result.verdict == "pass" and "to 4.9" in result.tried[0]


def test_atol_grows_with_the_outputs_of_larger_inputs():
    assert (
        torchtrip.check(Changed(lambda x: x * 1.00005), SCORES, paths="trace", atol=1e-3)[0].verdict == "pass"
    )


@pytest.mark.parametrize(("slope", "expected"), [(1, "pass"), (2, "finding")])
def test_a_tolerance_hides_no_wrong_gradient(slope, expected):
    model = torch.nn.Sequential(
        torch.nn.Linear(20, 20), Changed(lambda x: (x.detach() + (x - x.detach()) * slope) * 1.001)
    )
    assert torchtrip.check(model, SCORES, paths="trace", rtol=0.01)[0].verdict == expected
