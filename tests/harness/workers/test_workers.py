import getpass
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from torchtrip.harness.workers.executor import Fresh
from torchtrip.harness.workers.interpreter import Interpreter
from torchtrip.harness.workers.process import Limits, Raised, Worker, cpu_seconds
from torchtrip.harness.workers.worker_executor import WorkerExecutor
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.verdicts import Kind, Verdict

IMPORTS = "import ctypes, os, sys, time"

CONSTANT = "torch.full((3, 1, 2, 5), 3.3385282)"
BUFFER_IN_GRADIENT = """import torch
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))
    def forward(self, x):
        return (x + self.total.add_(1)).cos()
def get_inputs():
    return [torch.randn(4, requires_grad=True)]
"""


@pytest.mark.parametrize(
    ("accident", "kind", "words"),
    [
        ("ctypes.string_at(0)", Kind.CRASH, "SIGSEGV"),
        ("os.abort()", Kind.CRASH, "SIGABRT"),
        ("os._exit(7)", Kind.CRASH, "exit status 7"),
        ("time.sleep(1000)", Kind.HANG, "--timeout"),
        ("hoard = [bytearray(b'x') * 10**8 for _ in range(30)]; time.sleep(5)", Kind.CRASH, "--memory"),
    ],
)
def test_an_accident_costs_one_case_and_is_pinned_to_its_stage(interpreter, model, accident, kind, words):
    executor = WorkerExecutor(interpreter, Limits(seconds=3 if kind is Kind.HANG else 60, gigabytes=1))
    case = Input(model(f"if torch.jit.is_tracing():\n    {accident}\nreturn x + 1", top=IMPORTS))
    result = executor.blame(case, "trace+save")
    assert (result.verdict, result.kind, result.blamed) == (Verdict.FINDING, kind, "trace")
    assert result.detail.startswith("trace ") and words in result.detail
    assert executor.judge(Input(model("return x + 1")), "trace+save", 60).verdict is Verdict.PASS


@pytest.mark.parametrize("accident", ["ctypes.string_at(0)", "sys.exit(3)"])
def test_an_accident_in_eager_makes_the_case_invalid(executor, model, accident):
    assert executor.judge(Input(model(accident, top=IMPORTS)), "trace").verdict is Verdict.INVALID


def test_a_real_crash_is_a_finding_although_eager_raises(executor, cases):
    result = executor.blame(
        Input((cases / "bugs/script_int_mod_zero_sigfpe.py").read_text()), "script+freeze"
    )
    assert (result.kind, result.blamed, result.mismatch.message) == (Kind.CRASH, "script", "SIGFPE")


def test_printing_cannot_corrupt_the_channel(executor, model):
    noise = """print('{"cpu": 0}'); os.write(1, b"\\xff" * 99999); os.write(2, b'{"step"')"""
    assert executor.judge(Input(model(f"{noise}\nreturn x", top=IMPORTS)), "trace").verdict is Verdict.PASS


def test_a_case_writes_only_in_a_scratch_folder_that_is_removed(executor, model, tmp_path):
    note = tmp_path / "where"
    body = f"open('litter', 'w').close()\nopen({str(note)!r}, 'w').write(os.getcwd())\nreturn x"
    executor.judge(Input(model(body, top=IMPORTS)), "trace")
    scratch = note.read_text()
    assert sorted(os.listdir(scratch)) == ["litter", f"torchinductor_{getpass.getuser()}"]
    Fresh(executor).judge(Input(model("return x")), "trace")
    assert not os.path.exists(scratch)


def test_a_class_of_the_same_name_does_not_run_the_previous_definition(executor, model):
    for factor in (2, 3):
        top = f"class Box:\n    def __init__(self, x):\n        self.x = x * {factor}"
        assert executor.judge(Input(model("return Box(x).x", top=top)), "script").verdict is Verdict.PASS


@pytest.mark.slow
def test_it_recovers_when_the_root_of_its_workers_is_killed(model):
    before = set(psutil.Process().children())
    interpreter = Interpreter()
    try:
        (root,) = set(psutil.Process().children()) - before
        executor, case = WorkerExecutor(interpreter, Limits(60, 4)), Input(model("return x + 1"))
        assert executor.judge(case, "trace").verdict is Verdict.PASS
        os.killpg(root.pid, signal.SIGKILL)
        assert Fresh(executor).judge(case, "trace").verdict is Verdict.PASS
    finally:
        interpreter.close()


@pytest.mark.slow
def test_our_own_sync_leaves_xlas_backward_what_it_needs(executor):
    if reason := executor.why_unavailable("xla"):
        pytest.skip(reason)
    assert executor.blame(Input(BUFFER_IN_GRADIENT), "xla").verdict is Verdict.PASS


@pytest.mark.slow
def test_xla_that_starts_after_a_backward_gives_no_false_finding(executor):
    if reason := executor.why_unavailable("xla"):
        pytest.skip(reason)
    script = f"""{BUFFER_IN_GRADIENT}
import torchtrip
torch.ones((), requires_grad=True).backward()
print(torchtrip.check(Model(), tuple(get_inputs()), paths="xla")[0].detail)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "ran a backward before XLA started" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "given", "rule"),
    [
        ("x[:1].add_(1)\nreturn x", "torch.randn(1).expand(2)", "xla-inputs-share-memory"),
        ("return x + 1", "torch.randn(1).expand(2)", None),
        ("return torch.addcmul(x, x, x, value=0.0)", "torch.tensor([-1e30])", "infinity"),
        ("return torch.nn.functional.upsample_bilinear(x, 4)", "torch.ones(1, 1, 1, 1) / 0", "infinity"),
        ("x[1].add_(1)\nreturn x", "torch.randn(3).as_strided((2, 2), (1, 1))", "xla-inputs-share-memory"),
        ("return torch.zeros(1).take_along_dim(x)", "torch.tensor([0])", "xla-cpu-tensor"),
        ("return torch.nn.RNN(1, 2).to(x.device)(torch.zeros(2, 1))", "torch.ones(1)", "xla-cpu-tensor"),
        ("return torch.conv1d(torch.zeros(50, 1, 1), x)", "torch.ones(2, 1, 1)", "xla-cpu-tensor"),
        ("return torch.meshgrid(x, torch.zeros(2))", "torch.ones(2)", "xla-cpu-tensor"),
        ("return torch.linspace(float('-inf'), 2, 4, device=x.device)", "torch.ones(1)", "infinity"),
        ("return torch.linspace(float('nan'), 1, 3, device=x.device)", "torch.ones(1)", "infinity"),
        ("return x**-1.5", "torch.tensor([0j])", "infinity"),
        ("y = x.contiguous()\nx.neg_()\nreturn y", "torch.randn(6)[::5]", "xla-inputs-share-memory"),
        ("return torch.cosine_similarity(x, x.sign())", "torch.tensor([[1, float('inf')]])", "infinity"),
        ("return torch.nn.functional.cross_entropy(x, x)", "torch.ones(10, 10, 4)", "rounding"),
        ("return x - x.tanh()", "torch.full((7,), complex(float('nan'), 0))", "infinity"),
        ("x.add_(2)\ny = 1 + x\ny += -2\nreturn y.view(-1)", "torch.randn(2)", None),
        ("return torch.group_norm(x, 1)", "-torch.ones(1, 3).requires_grad_()", "rounding"),
        ("return torch.batch_norm(x, None, None, None, None, True, 0.1, 1e-5, False)", CONSTANT, "rounding"),
    ],
)
def test_what_xla_may_do_otherwise_is_no_finding(executor, model, body, given, rule):
    if reason := executor.why_unavailable("xla"):
        pytest.skip(reason)
    source = re.sub(r"return \[.*\]\s*$", f"return [{given}]", model(body))
    result = executor.blame(Input(source), "xla")
    assert result.verdict is Verdict.PASS or (result.verdict is not Verdict.FINDING and result.rule == rule)


@pytest.mark.parametrize(
    ("accident", "words"),
    [
        ("time.sleep(1000)", "--timeout"),
        ("hoard = [bytearray(b'x') * 10**8 for _ in range(30)]; time.sleep(5)", "--memory"),
    ],
)
def test_a_limit_passed_in_the_search_for_an_excuse_leaves_the_finding(interpreter, model, accident, words):
    executor = WorkerExecutor(interpreter, Limits(seconds=3 if "timeout" in words else 60, gigabytes=1))
    top = f"{IMPORTS}\nfrom torch.utils._python_dispatch import _get_current_dispatch_mode as is_rerun"
    body = f"if is_rerun():\n    {accident}\nreturn x + torch.jit.is_tracing() * 2"
    result = executor.judge(Input(model(body, top=top)), "trace")
    assert (result.verdict, result.kind, result.mismatch.elements.wrong) == (Verdict.FINDING, Kind.VALUE, 3)
    assert words in result.detail


def test_a_crash_in_eagers_own_backward_is_not_the_paths(executor):
    source = """import ctypes, torch
def get_model():
    model = torch.nn.Linear(2, 2)
    model.weight.register_hook(lambda gradient: ctypes.string_at(0))
    return model
def get_inputs():
    return [torch.ones(2)]
"""
    result = executor.judge(Input(source), "trace")
    assert (result.verdict, result.rule) == (Verdict.INCONCLUSIVE, "unjudged")


def test_a_mode_that_a_case_leaves_on_reaches_no_later_case(executor, model):
    spoiling = model("if torch.jit.is_tracing():\n    torch.set_autocast_cpu_enabled(True)\nreturn x")
    executor.judge(Input(spoiling), "trace")
    later = model("assert (x @ x).dtype == torch.float32\nreturn x", "torch.ones(2, 2)")
    assert executor.judge(Input(later), "trace").verdict == "pass"


def test_a_mode_that_comes_back_with_the_garbage_spoils_no_later_case(executor, model):
    top = "class Guard:\n    def __del__(self):\n        torch.set_autocast_cpu_enabled(True)"
    body = "if torch.jit.is_tracing():\n    a = Guard()\n    a.cycle = a\n    raise KeyError\nreturn x"
    assert executor.judge(Input(model(body, top=top)), "trace").verdict == "finding"
    body = "gc.collect()\nassert (x @ x).dtype == torch.float32\nreturn x"
    assert executor.judge(Input(model(body, "torch.ones(2, 2)", top="import gc")), "trace").verdict == "pass"


def test_a_compilers_time_counts_once(executor, model):
    burning = "subprocess.run([sys.executable, '-c', 'import time\\nwhile time.process_time() < 1: pass'])"
    case = Input(model("return x", top=f"import subprocess, sys\n{burning}"))
    executor.judge(Input(model("return x")), "trace")
    start = cpu_seconds()
    executor.judge(case, "trace")
    middle = cpu_seconds()
    Fresh(executor).judge(Input(model("return x")), "trace")
    assert middle - start >= 1 > cpu_seconds() - middle


def test_a_worker_starts_with_all_telemetry_off(monkeypatch, tmp_path):
    """An empty package stands for the real one."""
    names = ["ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT"]
    for name in names:
        monkeypatch.delenv(name)
    (tmp_path / "openvino_telemetry.py").touch()
    (tmp_path / "asked.py").write_text(
        "import os\ndef variables():\n    return dict(os.environ)\n"
        "def load():\n    import openvino_telemetry\n"
    )
    worker = Worker.start(sys.executable, {"PYTHONPATH": str(tmp_path)})
    try:
        assert [worker.ask("asked:variables").get(name) for name in names] == ["1", "1"]
        with pytest.raises(Raised, match="halted"):
            worker.ask("asked:load")
    finally:
        worker.close()
