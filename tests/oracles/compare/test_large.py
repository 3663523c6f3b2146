"""A large case is judged by float64 and a few cheap reruns, with no search."""

import pytest
import torch

import torchtrip
from torchtrip.oracles.compare import sensitivity, shelf
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.gate.gate import Gate
from torchtrip.oracles.types.settings import GateOptions, Settings


@pytest.fixture(autouse=True)
def no_search(monkeypatch):
    def searched(*_):
        pytest.fail("the search was needed")

    monkeypatch.setattr(sensitivity.Sensitivity, "_excused_elements", searched)


class LongSum(torch.nn.Module):
    """Traced, it adds 4096 products one by one, and `change` is applied to the result."""

    def __init__(self, change=lambda y, x: y):
        super().__init__()
        self.weight, self.change = torch.nn.Parameter(torch.randn(4096, 256)), change

    def forward(self, x):
        if not torch.jit.is_tracing():
            return x @ self.weight
        return self.change(running_sum(x, self.weight), x)


@torch.jit.script_if_tracing
def running_sum(x, weight):
    total = x[:, :1] * weight[0]
    for term in range(1, 4096):
        total = total + x[:, term : term + 1] * weight[term]
    return total


def checked(change, **settings):
    torch.manual_seed(0)
    x = torch.randn(16, 4096)
    x[0, 0] = 1
    with torch.no_grad():
        return torchtrip.check(LongSum(change), x, paths="trace", **settings)[0]


def in_one_element(y, x):
    return y + 0.01 * (torch.arange(16 * 256) == 700).view(16, 256)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [(lambda y, x: y, "pass"), (lambda y, x: y * (1 + 4e-6), "finding"), (in_one_element, "finding")],
    ids=["running sum", "scaled", "one element"],
)
def test_a_running_sum_is_right_and_a_little_more_is_not(change, verdict):
    assert checked(change, vary=False).verdict == verdict


def test_what_call_0_has_shown_to_be_rounding_hides_no_fault_in_a_later_call():
    def later(y, x):
        return y * (1 + 3e-5 * (x[0, 0] != 1))

    result = checked(later)
    assert (result.kind, result.mismatch.call) == ("value", 1)


@pytest.mark.parametrize("are_files", [False, True])
def test_one_paths_rounding_excuses_nothing_on_another(monkeypatch, tmp_path, are_files):
    known, real = [], sensitivity.Sensitivity.__init__

    def noting(self, observer, schedule, leeway, rounding):
        known.append(rounding)
        real(self, observer, schedule, leeway, rounding)

    monkeypatch.setattr(sensitivity.Sensitivity, "__init__", noting)
    source = (
        f"import sys, torch\nModel, NO_GRAD = sys.modules[{__name__!r}].LongSum, True\n"
        "def get_inputs():\n    return [torch.randn(16, 4096)]\n"
    )
    with load_case(source) as case:
        gate = Gate(case, GateOptions(Settings(), ()), lambda step: None)
        for path in ("trace", "trace+save"):
            if are_files:
                file = str(tmp_path / f"{path}.pt")
                torch.jit.trace(case.model(), case.calls()[0].args, check_trace=False).save(file)
            assert (gate.run_artifact(file) if are_files else gate.run(path)).verdict == "pass"
    first, second = known
    assert first and second and first is not second


def test_shelved_tensors_keep_their_values_and_strides(monkeypatch):
    monkeypatch.setattr(shelf, "_IN_MEMORY", 0)
    kept, given = shelf.Shelf(), {("a",): torch.randn(300, 200).T, ("b",): torch.arange(30_000), ("c",): 3}
    read = kept.put(given)
    kept.release()
    for key in ("a",), ("b",):
        assert torch.equal(read[key], given[key]) and read[key].stride() == given[key].stride()
        assert read[key].data_ptr() != given[key].data_ptr()
