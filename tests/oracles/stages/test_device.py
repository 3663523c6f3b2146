"""`compile:device=cuda`. Where there is no GPU, a dtype stands in for the device: `to` takes either."""

import subprocess
import sys

import pytest
import torch

from torchtrip.oracles.eager.case import Call, load_case
from torchtrip.oracles.run.judge import Judge, judge_source
from torchtrip.oracles.types.stage import Stage
from torchtrip.oracles.types.verdicts import Verdict

PATH = "compile:device=cuda"
MOVING = Stage("moving", "module", "module", eager_device=lambda options: torch.float64)


def moved(text):
    with load_case(text) as case:
        return Judge(case).run_stages("moving", [MOVING])


def test_both_sides_get_the_moved_model_and_inputs(source):
    seen = "torch._assert(x.dtype == self.linear.weight.dtype, 'one was left behind')"
    text = source(
        f"{seen}\nreturn self.linear(x) * x.element_size()", init="self.linear = torch.nn.Linear(4, 2)"
    )
    assert moved(text).verdict is Verdict.PASS
    with load_case(text) as case:
        [(_, output)] = Judge(case).reference.for_path("moving", [MOVING]).runs[0].output.items()
    assert output.dtype == torch.float64


def test_a_model_that_eager_cannot_run_there_is_no_pass(source):
    result = moved(source("return x @ torch.ones(4)"))
    assert result.verdict is Verdict.INVALID and "eager raised" in result.detail


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_it_is_unavailable(source):
    result = judge_source(source("return x.sin()"), PATH)
    assert result.verdict is Verdict.UNAVAILABLE and "sees no GPU" in result.detail


@pytest.mark.slow
def test_on_a_gpu_a_layer_passes(source, judge):
    text = source("return self.linear(x).tanh()", init="self.linear = torch.nn.Linear(4, 2)")
    assert judge(text, PATH).verdict is Verdict.PASS


def test_moved_inputs_keep_their_layout_and_their_shared_memory():
    whole = torch.randn(4, 6)
    call = Call((whole[1:, ::2], whole[0].expand(2, 6)), {}).to(torch.float64)
    sliced, expanded = call.args
    assert (sliced.stride(), sliced.storage_offset(), expanded.stride()) == ((6, 2), 6, (0, 1))
    assert sliced.untyped_storage().data_ptr() == expanded.untyped_storage().data_ptr()
    assert torch.equal(sliced, whole[1:, ::2].double())


LAYER = "self.layer = torch.nn.TransformerEncoderLayer(4, 2, 64, dropout=0.0)"
UNPOOL = "torch.nn.functional.max_unpool1d(x.repeat(1, 256), (x > 9).long().repeat(1, 256), 1)"


@pytest.mark.slow
def test_on_a_gpu_rounding_is_no_finding(source, judge):
    assert judge(source("return self.layer(x.outer(x))", init=LAYER), PATH).verdict is Verdict.PASS


@pytest.mark.slow
def test_on_a_gpu_racing_writes_are_no_finding(source, judge):
    assert judge(source(f"return {UNPOOL}"), PATH).verdict in (Verdict.PASS, Verdict.INCONCLUSIVE)


@pytest.mark.slow
def test_on_a_gpu_a_small_error_is_a_finding(source, judge):
    text = source("return self.layer(x.outer(x)) * (1 + torch.compiler.is_compiling() / 1000)", init=LAYER)
    assert judge(text, PATH).verdict is Verdict.FINDING


@pytest.mark.slow
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_beside_a_gpu_a_campaign_compiles_for_the_cpu(tmp_path):
    options = (
        "--paths",
        "compile",
        "--cases",
        "2",
        "--ops",
        "1",
        "--seed",
        "1",
        "--no-minimize",
        "--jobs",
        "1",
    )
    command = sys.executable, "-m", "torchtrip", "fuzz", *options
    assert "2 comparisons" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
