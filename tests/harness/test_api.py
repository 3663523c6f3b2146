import subprocess
import sys

import pytest
import torch

import torchtrip


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3))

    def forward(self, x, scale):
        self.total = self.total + x.add_(scale)
        return self.total * 2


def test_check_returns_a_result_for_each_path_and_leaves_the_callers_things_alone():
    model, x = Counter(), torch.zeros(3)
    state = torch.get_rng_state()
    results = torchtrip.check(model, (x,), {"scale": torch.ones(3)}, paths=["script", "trace+freeze"])
    assert [(r.path, r.verdict, r.blamed) for r in results] == [
        ("script", "pass", None),
        ("trace+freeze", "finding", "trace"),
    ]
    assert model.training and model.total.tolist() == [1, 1, 1] and x.tolist() == [0, 0, 0]
    assert torch.equal(state, torch.get_rng_state())


def test_assert_roundtrip_names_the_path_and_the_difference():
    arguments = (torch.zeros(3), torch.ones(3))
    torchtrip.assert_roundtrip(Counter(), arguments, paths="script")
    with pytest.raises(
        AssertionError, match=r"1 of 2 paths:\n  trace: finding \(state, from trace\): .*total"
    ):
        torchtrip.assert_roundtrip(Counter(), arguments, paths="script,trace")


def test_assert_roundtrip_does_not_pass_when_nothing_was_compared():
    with pytest.raises(AssertionError, match="unsupported"):
        torchtrip.assert_roundtrip(Counter(), (torch.zeros(3), 2), paths="trace")


class Branching(torch.nn.Module):
    def forward(self, x):
        return x + 1 if x.sum() > 0 else x - 1


def test_assert_roundtrip_fails_on_a_baked_in_branch_unless_it_is_allowed(capsys):
    arguments = {"model": Branching(), "args": torch.ones(3), "paths": "trace,script"}
    with pytest.raises(AssertionError, match=r"trace: unsupported \(trace-specialized\)"):
        torchtrip.assert_roundtrip(**arguments)
    torchtrip.assert_roundtrip(**arguments, allow="trace-specialized")
    assert "trace: waived by --allow trace-specialized" in capsys.readouterr().out


def test_allowing_one_rule_waives_no_other():
    class Both(Branching):
        def forward(self, x):
            return super().forward(x), 3

    with pytest.raises(AssertionError, match="output-not-compared"):
        torchtrip.assert_roundtrip(Both(), torch.ones(3), paths="trace", allow=["trace-specialized"])


def test_a_refusal_fails_a_path_that_is_named_and_not_one_of_a_group():
    class Scaled(torch.nn.Module):
        def forward(self, x, factor: int):
            return x * factor

    arguments = Scaled(), (torch.ones(3), 2)
    torchtrip.assert_roundtrip(*arguments, paths="torchscript", vary=False)
    for settings in ({"paths": "trace,script"}, {"paths": "torchscript", "strict": True}):
        with pytest.raises(AssertionError, match="trace-non-tensor-input"):
            torchtrip.assert_roundtrip(*arguments, vary=False, **settings)


def test_an_input_that_autograd_computed_can_be_given():
    computed = torch.ones(2, requires_grad=True) * 2
    assert torchtrip.check(torch.nn.Linear(2, 2), computed, paths="trace")[0].verdict == "pass"


def test_a_misspelt_path_is_a_value_error():
    with pytest.raises(ValueError, match="Did you mean 'script'"):
        torchtrip.check(Counter(), paths="scirpt")


def test_the_controlling_process_never_imports_torch():
    code = (
        "import importlib, pkgutil, sys, torchtrip.harness as harness\n"
        "for module in pkgutil.walk_packages(harness.__path__, 'torchtrip.harness.'):\n"
        "    module.name.endswith('.generating') or importlib.import_module(module.name)\n"
        "assert 'torchtrip.harness.cli.fuzz' in sys.modules and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
