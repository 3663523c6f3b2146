"""Plain scripts, as bug reports have them, and plain functions as models."""

import sys
import types
from pathlib import Path

import pytest

from torchtrip.harness import privacy, reducer
from torchtrip.harness.case_file import read_case
from torchtrip.harness.check.scripts import Script, _converters_in, capture
from torchtrip.harness.problems import BadInput
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.minimizing import recorder
from torchtrip.harness.triage.reproducing import reproducer
from torchtrip.oracles.compat import user_state
from torchtrip.oracles.types.paths import Path as CasePath
from torchtrip.oracles.types.request import Input, Request
from torchtrip.oracles.types.script import Conversion
from torchtrip.oracles.types.settings import HOOKS, SETTINGS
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
        (
            "import torch\nassert torch.ones(1) == 2\ntorch.compile(abs)\n",
            ["AssertionError (line 2)", "torch.compile"],
        ),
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
    counting = 'assert torch._dynamo.utils.counters["stats"]["unique_graphs"]\n'
    Path("early.py").write_text(right.replace("torch.nn.ReLU()", "lambda x: -x") + counting + right)
    assert torchtrip("check", "early.py", "--vary", 0).refused("nothing after that is checked", "line 3")


@pytest.mark.slow
def test_a_missing_path_explains_no_error_of_a_script(torchtrip, interpreter, monkeypatch):
    monkeypatch.setattr(interpreter, "why_unavailable", lambda path: None if path == "trace" else "missing")
    Path("odd.py").write_text(
        'import torch\nassert torch.compile(torch.nn.ReLU(), backend="eager")(torch.ones(1)) == 2\n'
    )
    assert torchtrip("check", "odd.py", "--vary", 0, "--paths", "all").refused("does not show")


MAIN = 'if __name__ == "__main__":\n    open("ran", "w")\n'


@pytest.mark.parametrize(
    ("text", "arguments", "word"),
    [
        ("import re, torch\nre.compile('a')\n", ["check", "own/a.py"], "not run as a script"),
        ("import torch\n", ["minimize", "own/a.py"], "not run as a script"),
        ("import torch\ntorch.compile(abs)  # get_inputs\n", ["check", "own", "--paths", "trace"], "neither"),
        ("import torch\ntorch.onnx.export\n", ["check", "own/a.py", "--artifact", "m.onnx"], "--artifact"),
        (
            "import torch\nf = torch.compile\nModel = torch.nn.ReLU\ndef get_inputs():\n    return 1 / 0\n",
            ["check", "own/a.py", "--paths", "trace"],
            "ZeroDivisionError",
        ),
    ],
    ids=["re", "nothing", "folder", "artifact", "case"],
)
def test_main_is_not_run(torchtrip, text, arguments, word):
    Path("own").mkdir()
    Path("own/a.py").write_text(text + MAIN)
    Path("m.onnx").touch()
    assert torchtrip(*arguments).refused(word)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("text", "converts"),
    [
        ("import torch as t\n@t.compile\ndef f(): pass", True),
        ("from torch.export import export as e\ne(m)", True),
        ("from torch.onnx import *\nexport(m)", True),
        ("net.compile(backend='eager')", True),
        ("net.compile(loss='mse')", False),
        ("compile('1', '', 'eval'), table.export(), torch.export.Dim, torch.jit.export", False),
    ],
)
def test_only_torchs_converters_make_a_script(text, converts):
    assert bool(_converters_in(text)) == converts


@pytest.mark.parametrize(
    ("given", "is_real"),
    [("weights='DEFAULT'", 1), ("pretrained=True", 1), ("Net_Weights.V1", 1), ("weights=None", 0), ("", 0)],
)
def test_random_values_do_not_stand_in_for_trained_ones(given, is_real):
    conversion = Conversion(1, "f", EAGER, value_gaps=("some are random",))
    script = Script("a.py", Input(f"import torchvision\ntorchvision.net({given})"), (conversion,), None, None)
    assert bool(script.unchecked(False)) == is_real


@pytest.mark.slow
def test_an_argument_that_the_case_lacks_is_a_gap(captured, reference):
    conversions = captured(
        "import torch\nm, x = torch.nn.ReLU(), (torch.ones(2),)\n"
        "torch.compile(m, backend='eager', options={})(*x)\n"
        "torch.compile(m, backend='eager', options={'a': 1})(*x)\n"
        "torch.onnx.export(m, x, dynamo=True, opset_version='none', custom_translation_table={abs: abs})\n"
    )
    names = [[gap.split()[2] for gap in each.gaps] for each in conversions]
    assert names == [[], ["options"], ["custom_translation_table"]]


@pytest.mark.slow
def test_a_sessions_level_of_optimization_is_part_of_the_path(captured, reference, cases):
    script = (cases / "reports" / "onnx_against_runtime.py").read_text()
    options = (
        "options = ort.SessionOptions()\noptions.graph_optimization_level = ort.GraphOptimizationLevel(0)\n"
    )
    script = script.replace("session = ", options + "session = ").replace("providers=", "options, providers=")
    assert [each.path for each in captured(script)] == ["onnx:opset=18:level=none"]


def test_a_function_of_a_module_has_all_its_settings(monkeypatch):
    module, names = types.ModuleType("own"), {}
    vars(module).update(given := {name: object() for name in (*SETTINGS, *HOOKS)})
    monkeypatch.setitem(sys.modules, "own", module)
    exec(read_case("own:build").source, names)
    assert given.items() <= names.items() and "GENERATE" in given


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


def test_a_custom_pass_counts_as_set_only_when_it_is_replaced(monkeypatch):
    class Pass:
        pass

    monkeypatch.setattr("torch._inductor.config.post_grad_custom_post_pass", Pass())
    settings = user_state.Settings()
    assert not settings.changed()
    monkeypatch.setattr("torch._inductor.config.post_grad_custom_post_pass", Pass())
    assert list(settings.changed()) == ["torch._inductor.config.post_grad_custom_post_pass"]
