"""`compile:codegen=triton`. Faults are planted in the text of Inductor's kernels."""

import importlib
import os
import re
import subprocess
import sys

import pytest
import torch

from torchtrip.oracles.stages import registry
from torchtrip.oracles.stages.compile import triton_codegen, triton_speed
from torchtrip.oracles.types.verdicts import Kind, Verdict

pytestmark = pytest.mark.slow
PATH = "compile:codegen=triton"
NAN_ROWS = "torch.tensor([[1.0, float('nan'), 3.0, 2.0] * 8, [4.0, 1.0, 9.0, 2.0] * 8])"


@pytest.fixture(autouse=True)
def available():
    if reason := registry.why_unavailable(PATH):
        pytest.skip(reason)


@pytest.fixture
def plant(monkeypatch):
    def replace(pattern, replacement):
        compiler = importlib.import_module("torch._inductor.async_compile").AsyncCompile
        load = compiler.triton

        def triton(self, name, text, *args, **kwargs):
            return load(self, name, re.sub(pattern, replacement, text), *args, **kwargs)

        monkeypatch.setattr(compiler, "triton", triton)

    return replace


@pytest.mark.parametrize(
    ("patch", "body", "inputs"),
    [
        (
            "add_libdevice",
            "return x.tanh(), x.round(), torch.special.bessel_j0(x), x.isinf()",
            "torch.randn(9)",
        ),
        ("round_narrow_floats", "return x.bfloat16().view(torch.int16)", "torch.randn(64)"),
        ("apply_logic_to_elements", "return x.argmax(1)", NAN_ROWS),
    ],
)
def test_a_right_kernel_passes_only_with_its_patch(patch, body, inputs, source, judge, monkeypatch):
    assert judge(source(body, inputs), PATH).verdict is Verdict.PASS
    monkeypatch.setattr(triton_codegen._patches(), patch, lambda patch: None)
    assert judge(source(body, inputs), PATH).verdict is not Verdict.PASS


@pytest.mark.parametrize(
    ("body", "inputs"),
    [
        (
            "return x.var(1), x.softmax(1), x.cumprod(1), x.sort(1)[0]",
            "torch.randn(5, 19, requires_grad=True)",
        ),
        ("return x.half().view(torch.int16), x.half() * 3", "torch.randn(64)"),
        ("return x.sum(), x.amax()", "torch.randn(70000)"),
        ("return x[torch.tensor([0, 2, 2])].sin()", "torch.randn(3, 4, requires_grad=True)"),
    ],
)
def test_reductions_scans_and_atomics_pass(body, inputs, source, judge):
    result = judge(source(body, inputs), PATH)
    assert result.verdict is Verdict.PASS, result.detail


def test_a_dynamic_size_is_64_bits_wide(source, judge):
    text = source("return x + len(x) * 2**20 * len(x)", "torch.arange(70)", "torch.arange(90)")
    result = judge(text, f"{PATH}:dynamic=true")
    assert result.verdict is Verdict.PASS, result.detail


def test_a_long_reduction_is_split_as_for_a_gpu(source, judge):
    judge(source("return x.sum()", "torch.randn(70000)"), PATH)
    assert len(triton_codegen.launched) == 2


@pytest.mark.parametrize(("call", "words"), [("load", "loads from"), ("store", "stores")])
def test_an_access_without_its_mask_is_a_finding(call, words, source, judge, plant):
    plant(rf"(tl\.{call}\(.*), xmask", r"\1, None")
    result = judge(source("return x + 1", "torch.randn(5)"), PATH)
    assert result.blamed == PATH and f"{words} outside its tensor" in result.detail


def test_a_fault_that_needs_a_second_block_is_found(source, judge, plant):
    plant(r"tl\.program_id\(0\)", "0")
    result = judge(source("return x.sin()", "torch.randn(16)"), PATH)
    assert (result.kind, result.blamed) == (Kind.VALUE, PATH)


def test_a_kernel_that_triton_rejects_is_a_finding(source, judge, plant):
    plant(r"tl_math\.sin\(tmp0\)", "tl_math.sin(missing)")
    result = judge(source("return x.sin()"), PATH)
    assert (result.kind, result.blamed) == (Kind.EXCEPTION, PATH)


def test_a_kernel_that_only_the_interpreter_cannot_run_is_no_finding(source, judge, plant):
    plant(r"tl_math\.sin", "libdevice.fast_sinf")
    assert judge(source("return x.sin()"), PATH).rule == triton_codegen.GAP.name
    # Triton's compiler must not be given the interpreter's stand-in for erf.
    assert judge(source("return x.sin().erf()"), PATH).rule == triton_codegen.GAP.name


def test_a_fault_of_plain_inductor_is_blamed_on_it(source, judge, monkeypatch):
    lowerings = importlib.import_module("torch._inductor.lowering").lowerings
    monkeypatch.setitem(lowerings, torch.ops.aten.sin.default, lowerings[torch.ops.aten.cos.default])
    assert judge(source("return x.sin()"), PATH).blamed == "compile"


def test_no_patch_outlives_a_run(source, judge):
    patches = triton_codegen._patches()
    tl, interpreter = patches.tl, patches.interpreter
    owners = (
        *(tl, tl.core, tl.tensor, tl.extra.libdevice, patches.JITFunction, interpreter.InterpreterBuilder),
        *(patches.ir, patches.scheduler.BaseSchedulerNode, patches.triton_heuristics.CachingAutotuner),
    )
    before = [dict(vars(owner)) for owner in owners]
    assert judge(source("return x.tanh().amax()"), PATH).verdict is Verdict.PASS
    for owner, names in zip(owners, before, strict=True):
        assert [name for name, value in names.items() if vars(owner)[name] is not value] == []
    assert "TRITON_INTERPRET" not in os.environ and torch._inductor.config.cpu_backend == "cpp"


def test_a_patch_that_does_not_fit_is_named(monkeypatch):
    monkeypatch.delattr(triton_codegen._patches().interpreter.ScanOps, "generic_scan")
    assert "the patch combine_as_trees fails" in triton_codegen.why_unavailable.__wrapped__()


def test_a_patch_that_does_nothing_is_noticed(monkeypatch):
    monkeypatch.setattr(triton_codegen._patches(), "add_libdevice", lambda patch: None)
    assert "a trial of the patches fails" in triton_codegen.why_unavailable.__wrapped__()


def test_the_source_of_all_the_patches_works_without_torchtrip(tmp_path):
    (file := tmp_path / "case.py").write_text(
        f"import torch\n{triton_codegen._source(triton_codegen.PATCHES)}\n"
        "use_interpreter()\n"
        "def compute(x):\n    return x.tanh(), x.bfloat16(), x.argmax(1), x.cummax(1)[0]\n"
        "compiled, x = torch.compile(compute, dynamic=True), torch.randn(5, 19)\n"
        "for _ in range(2):\n    torch.testing.assert_close(compiled(x), compute(x))\n"
    )
    done = subprocess.run([sys.executable, file], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


def test_remembered_types_change_no_verdict(source, judge, plant, monkeypatch):
    monkeypatch.setattr(triton_speed, "_is_wanted", True)
    monkeypatch.setattr(triton_speed, "_blocks", {})
    case = source("return x.argmax(1), (x.double() + x[:1]).cumsum(0), x.var(0)", "torch.randn(5, 37)")
    assert judge(case, PATH).verdict is Verdict.PASS and triton_speed._blocks
    plant(r"tmp0 \+ tmp1", "tmp0 - tmp1")
    assert judge(source("return x + x.T", "torch.randn(8, 8)"), PATH).kind is Kind.VALUE


@pytest.mark.parametrize("is_campaign", [False, True])
def test_only_a_campaign_gives_up_on_a_slow_case(judge, source, monkeypatch, is_campaign):
    monkeypatch.setattr(triton_speed, "_is_wanted", is_campaign)
    monkeypatch.setattr(triton_speed, "_BUDGET_SECONDS", 0)
    result = judge(source("return x.sum(1), x[:3].exp()", "torch.randn(8, 5)"), PATH)
    assert (result.verdict, result.rule) == (
        (Verdict.UNSUPPORTED, triton_codegen.GAP.name) if is_campaign else (Verdict.PASS, None)
    )
