"""What follows `quantize` is held to the quantized model, to within a step of its scale."""

import dataclasses

import pytest

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.path_run import run_path
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types.verdicts import Verdict

pytestmark = pytest.mark.slow

PATH = "export+quantize+save"
LINEAR = "self.linear = torch.nn.Linear(4, 8)"


@pytest.mark.parametrize(("steps", "is_found"), [(0, False), (1, False), (2, True)])
def test_one_step_raises_no_alarm_and_two_do(source, steps, is_found):
    if reason := registry.why_unavailable(PATH):
        pytest.skip(reason)

    def runner(module, capture):
        *_, last = (node for node in module.graph.nodes if "dequantize_per_tensor" in str(node.target))
        return lambda x: module(x) + steps * last.args[1]

    *earlier, save = registry.resolve(PATH)
    with load_case(source("return self.linear(x)", "torch.randn(3, 4)", init=LINEAR)) as case:
        result = run_path(Reference(case), PATH, [*earlier, dataclasses.replace(save, runner=runner)])
    assert (result.verdict is Verdict.FINDING) == is_found and result.verdict is not Verdict.UNSUPPORTED


def test_a_call_that_the_export_rejects_has_not_passed(source, judge):
    calls = "torch.ones(4), 2", "torch.ones(4), 3"
    result = judge(
        source("return self.linear(x) * n", *calls, parameters="x, n", init=LINEAR), "export+quantize"
    )
    assert (result.rule, result.calls) == ("export-input-specialized", (0,))


@pytest.mark.parametrize("path", ["export+quantize", PATH])
@pytest.mark.parametrize("shift", [0, 5])
def test_the_prepared_model_is_held_to_float_eager(source, judge, monkeypatch, path, shift):
    pt2e = pytest.importorskip("torchao.quantization.pt2e.quantize_pt2e")
    fuse = pt2e._fuse_conv_bn_

    def wrong_fold(model):
        model.norm.running_mean.add_(shift)
        fuse(model)

    monkeypatch.setattr(pt2e, "_fuse_conv_bn_", wrong_fold)
    init = "self.conv, self.norm = torch.nn.Conv2d(2, 2, 1), torch.nn.BatchNorm2d(2)"
    result = judge(source("return self.norm(self.conv(x))", "torch.randn(2, 2, 4, 4)", init=init), path)
    expected = (Verdict.FINDING, "export+prepare") if shift else (Verdict.PASS, None)
    assert (result.verdict, result.blamed) == expected, result.detail
