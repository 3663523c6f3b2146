"""Plain scripts, as bug reports have them, and plain functions as models."""

from pathlib import Path

import pytest

from torchtrip.harness import privacy, reducer
from torchtrip.harness.case_file import read_case
from torchtrip.harness.check.scripts import capture
from torchtrip.harness.problems import BadInput
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.minimizing import recorder
from torchtrip.harness.triage.reproducing import reproducer
from torchtrip.oracles.types.paths import Path as CasePath
from torchtrip.oracles.types.request import Input, Request
from torchtrip.oracles.types.verdicts import Verdict

EAGER = "compile:backend=eager"
# The path of each report's last conversion, and what its case must have kept.
REPORTS = {
    "decorator_in_main": (f"{EAGER}:fullgraph=true", "randn(12, 5)", "randn(30, 5)", "temperature=0.7"),
    "export_save_and_load": ("export+save", "[6, 18, 301]", "TRAINING = True"),
    "export_strict_crash": ("export-strict", "Dim('length', min=2, max=128)", "scale=scale"),
    "function_at_top_level": ("compile:backend=aot_eager", "def rms_norm", "'p': 0.2"),
    "inductor_with_options": ("compile", "fallback_random': True", "epilogue_fusion': False"),
    "module_compile_prints": (EAGER, "Net(32).to(torch.float64)", "NO_GRAD = True"),
    "onnx_against_runtime": ("onnx:opset=18", "Downsample(4)", "def get_calls"),
    "several_backends_crash": ("compile:backend=aot_eager", ".permute(0, 2, 1)", "except IndexError"),
    "training_step": ("compile:backend=aot_eager", "RunningScale(8, 0.5)", "capture_scalar_outputs"),
    "unittest_aliased_inputs": ("compile:backend=aot_eager:dynamic=false", "tensor[4:]", "decay = 0.9"),
}
WRONG = """import torch
def f(x):
    try:
        return x.mean(2)
    except IndexError:
        return x
compiled = torch.compile(f, backend="eager")
x = torch.randn(17)
assert torch.equal(compiled(x), f(x))
"""


@pytest.fixture
def captured(executor, tmp_path):
    def run(text):
        (file := tmp_path / "report.py").write_text(text)
        return capture(executor, "report.py", read_case(str(file)), EAGER).conversions

    return run


@pytest.fixture
def reference(executor):
    if not executor.build.environment["torch"].startswith("2.9"):
        pytest.skip("the bug is one of torch 2.9")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] if "onnx" in n else []) for n in REPORTS]
)
def test_a_report_becomes_a_case_that_runs(executor, cases, name):
    path, *kept = REPORTS[name]
    if reason := "onnx" in path and executor.why_unavailable(path):
        pytest.skip(reason)
    given = read_case(str(cases / "reports" / f"{name}.py"))
    *_, last = capture(executor, name, given, path if "onnx" in path else EAGER).conversions
    assert (last.path, last.problem) == (path, None)
    for text in kept:
        assert text in last.plain
    for source in (last.plain, last.exact):
        assert "compile(" not in source and "assert" not in source
        assert executor.ask("record", given, EAGER, question={"ask": "runs", "source": source})["runs"]


STATEFUL = """import collections, torch
Pair = collections.namedtuple("Pair", "a b")
SCALE = 2
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.drop = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4), torch.nn.Dropout()
    @torch.compile(backend="eager")
    def forward(self, x, pair):
        x.mul_(2)
        return self.drop(self.b(self.a(x))) * SCALE + pair.a
model = Model()
model.b.weight = model.a.weight
model.drop.eval()
model.a.bias.data.fill_(7)
model.a.register_forward_hook(lambda module, args, result: -result)
results = [model(torch.randn(4, 300).t(), Pair(torch.randn(1).expand(4), None))]
SCALE = 3
with torch.no_grad():
    results.append(model(torch.randn(6, 4)[::2], Pair(torch.ones(4, requires_grad=True), 1)))
print([(x.sum().item(), x.requires_grad) for x in results], file=open("seen.txt", "w"))
"""
CALLING = """
model, results = Model().train(TRAINING), []
for index, (args, kwargs) in enumerate(get_calls()):
    assert args[0].stride() == [(1, 300), (8, 1)][index]
    before_call(model, index)
    results.append(model(*args, **kwargs))
assert f"{[(x.sum().item(), x.requires_grad) for x in results]}\\n" == open("seen.txt").read()
"""


def test_the_exact_case_computes_what_the_script_did(captured, executor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (conversion,) = captured(STATEFUL)
    Path("case.py").write_text(conversion.exact + CALLING)
    assert executor.call("run_script", Request(read_case("case.py"), CasePath(EAGER)), arguments=[]) is None


def test_an_optimizer_keeps_the_weights_of_its_module(captured):
    (conversion,) = captured(
        "import torch\nnet = torch.nn.Linear(2, 2)\nsgd = torch.optim.SGD(net.parameters(), lr=0.1)\n"
        "def step(x):\n    net(x).sum().backward()\n    sgd.step()\ntorch.compile(step)(torch.randn(2))\n"
    )
    assert "[self.net.weight, self.net.bias]" in conversion.plain


def test_calls_stay_together_when_only_the_first_is_marked_dynamic(captured):
    (conversion,) = captured(
        "import torch\nf, x = torch.compile(lambda x: -x), torch.randn(3)\n"
        "torch._dynamo.mark_dynamic(x, 0)\nf(x), f(torch.randn(4))\n"
    )
    assert conversion.path == "compile:dynamic=true" and "randn(4)" in conversion.plain


def test_one_layer_of_a_report_is_reduced_without_the_classes_around_it(captured, executor):
    (conversion,) = captured(
        "import torch\nclass Down(torch.nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        "        self.pool = torch.nn.AvgPool2d(2, divisor_override=3)\n"
        "    def forward(self, x):\n        return self.pool(x)\n"
        "torch.compile(Down())(torch.randn(2, 2, 2))\n"
    )
    narrowed = f"{conversion.plain}def get_model():\n    return Model().get_submodule('net.pool')\n"
    record = recorder(executor, Input(narrowed), EAGER)

    def runs_the_layer(source):
        ran = (record({"ask": "submodules", "source": source}) or {}).get("submodules", ())
        return any("divisor_override=3" in (entry["constructor"] or "") for entry in ran)

    source = reducer.reduce(narrowed, runs_the_layer, record, rough=True).source
    assert "Down" not in source and "get_submodule" not in source


def test_an_export_that_kills_the_process_is_still_captured(captured):
    (conversion,) = captured(
        "import os, torch\nclass M(torch.nn.Module):\n    def forward(self, x):\n        os.abort()\n"
        "torch.export.export(M(), (torch.ones(2),), strict=False)\n"
    )
    assert conversion.path == "export" and "os.abort()" in conversion.exact


@pytest.mark.parametrize(
    "pasted",
    [
        "\ufeff" + WRONG.replace("\n", "\r\n"),
        f"### The bug\n\nIt's wrong:\n```python\n{WRONG}```\n\n```\nTraceback (innermost last):\n```\n",
        f"```\n{WRONG}```",
        "".join(f"    {line}" for line in WRONG.splitlines(True)),
    ],
    ids=["windows", "issue", "fence", "indented"],
)
def test_a_pasted_script_reads_the_same(tmp_path, pasted):
    (file := tmp_path / "report.py").write_bytes(pasted.encode())
    assert read_case(str(file)).source.strip() == WRONG.strip()


def test_a_syntax_error_in_a_fence_has_the_line_of_the_file(tmp_path):
    (file := tmp_path / "report.md").write_text("It's wrong:\n```python\nimport torch\ndef f(:\n```\n")
    with pytest.raises(BadInput, match="line 4"):
        read_case(str(file))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("import torch\nassert torch.ones(1) == 2\n", ["AssertionError (line 2)", "torch.compile"]),
        ("import torch\nf = torch.compile(torch.sin)\n", ["never calls"]),
        (
            "import threading, torch\ntorch.compile(lambda lock: 1)(threading.Lock())\n",
            ["line 2", "class lock"],
        ),
        (
            'import torch\nassert torch.compile(torch.nn.ReLU(), backend="eager")(torch.ones(1)) == 2\n',
            ["comparison", "(line 2)", "without torch.compile too"],
        ),
    ],
    ids=["none", "not called", "unprintable", "not shown"],
)
def test_a_script_that_gives_no_finding_says_why(torchtrip, text, words):
    Path("report.py").write_text(text)
    assert torchtrip("minimize", "report.py").refused("report.py", *words)
    assert not Path("report.min.py").exists()


@pytest.mark.slow
def test_check_passes_a_script_only_if_the_script_passes(torchtrip):
    right = 'import torch\ny = torch.compile(torch.nn.ReLU(), backend="eager")(torch.ones(2))\n'
    Path("right.py").write_text(right)
    ran = torchtrip("check", "right.py", "--vary", 0, "--json", "out.json")
    assert (ran.status, [result["path"] for result in ran.json()["results"]]) == (0, [EAGER])
    Path("odd.py").write_text(right + "assert y.sum() == 3\n")
    assert torchtrip("check", "odd.py", "--vary", 0).refused("does not show", "line 3")


@pytest.mark.slow
def test_a_script_for_a_gpu_is_checked_on_its_own_path(torchtrip, executor, reference):
    if not executor.why_unavailable("compile:device=cuda"):
        pytest.skip("this machine has a GPU")
    Path("report.py").write_text(WRONG.replace("randn(17)", "randn(17).cuda()"))
    ran = torchtrip("check", "report.py", "--vary", 0)
    assert ran.status == 1 and f"{EAGER}, but it needs a GPU" in ran.out


@pytest.mark.slow
def test_a_report_is_reduced_without_the_data_that_it_read(torchtrip, reference):
    Path("data.txt").write_text(" ".join(["731.25"] * 17))
    reading = "torch.tensor([float(word) for word in open('data.txt').read().split()])"
    head, _, tail = WRONG.replace("x.mean", "x.cos().mean").partition("x = torch.randn(17)\n")
    text = f"{head}if __name__ == '__main__':\n    x = {reading}\n    {tail}"
    Path("report.py").write_text(text)
    ran = torchtrip("corpus", "add", "report.py", "--corpus", "corpus", "--jobs", 1)
    assert ran.status == 0, ran.err
    (result,) = Path("corpus").glob("*/case.py")
    source = result.read_text()
    assert "mean(" in source and "cos" not in source and reducer.size(source).lines <= 14
    assert not privacy.is_marked(source)
    assert not any("731" in file.read_text() for file in result.parent.iterdir())
    assert Path("report.py").read_text() == text


@pytest.mark.parametrize(
    "model",
    [
        "def forward(x, *, k: int = 2):\n    return x * k",
        "def scale(x, k: int = 2):\n    return x * k\ndef get_model():\n    return scale",
        "def get_model():\n    def scale(x, k: int = 2):\n        return x * k\n    return scale",
    ],
    ids=["forward", "named", "inner"],
)
def test_a_plain_function_is_a_model(executor, tmp_path, model):
    (file := tmp_path / "m.py").write_text(
        f"import torch\n{model}\ndef get_inputs():\n    return [torch.randn(3)]\n"
    )
    for path in ("trace",) if "*," in model else ("trace", "script"):
        assert executor.judge(read_case(str(file)), path).verdict is Verdict.PASS


def test_the_reproducer_of_a_function_stands_alone(executor, reference):
    function = WRONG.partition("compiled =")[0]
    case = Input(f"{function}get_model = lambda: f\ndef get_inputs():\n    return [torch.randn(2)]\n")
    source = reproducer(executor, Failure.of(executor, case, EAGER))
    assert "as_module(get_model())" in source
    error = executor.call("run_script", Request(Input(source), CasePath(EAGER)), arguments=[])
    assert "Dimension out of range" in error["text"]
