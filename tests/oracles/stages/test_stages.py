"""Every stage is held to the same promises."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from torchtrip import Stage
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.diagnose import explain, reproducer
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.eager.observe import Observer
from torchtrip.oracles.run.conversion import Conversion
from torchtrip.oracles.stages import backends, registry
from torchtrip.oracles.types import capture, paths
from torchtrip.oracles.types.mismatch import Mismatch, Phase
from torchtrip.oracles.types.verdicts import Kind, Verdict

CLEAN = (Path(__file__).parents[2] / "cases" / "clean" / "conv_bn_linear.py").read_text()
STAGES = registry.built_in()
SLOW = {"export-strict", *(s.name for s in STAGES if s.setup.packages or s.fuzzing.cost == "slow")}
# oneDNN fuses only frozen traces, and the other stages of TorchScript get more from a script.
PATHS = [
    paths.shortest_to(stage, STAGES)
    .replace("trace+", "script+")
    .replace("script+onednn", "trace+freeze+onednn")
    for stage in STAGES
]
WITH_OPTIONS = [
    "compile:backend=aot_eager:dynamic=true:fullgraph=true",
    "compile:freezing=true:threads=2:cache=warm",
    "export+onnx:opset=18:optimize=false:level=none",
    "onnx-legacy:opset=13:level=basic",
]


def smoke_path(package, backend):
    """That of the first stage in a backend's folder."""
    names = (vars(importlib.import_module(f"{package}.{module}")) for module in backend.modules)
    first = next(value for found in names for value in found.values() if isinstance(value, Stage))
    return PATHS[STAGES.index(first)]


# The quick suite runs each backend for real once, whatever that costs.
SMOKE = [smoke_path(*pair) for pair in backends.by_package().items()]


def each(listed, quick=()):
    def marks(path):
        return [pytest.mark.slow] if path not in quick and SLOW & set(paths.Path(path).names) else []

    return pytest.mark.parametrize("path", [pytest.param(path, marks=marks(path)) for path in listed])


def available(path):
    if reason := registry.why_unavailable(path):
        pytest.skip(reason)
    return registry.resolve(path)


@pytest.fixture
def agree(monkeypatch):
    """The reproducer has every line that the runner ran, gives the runner's very bits, and equals eager."""

    def check(text, path):
        stages, ran, compiled = available(path), [], capture._compiled
        monkeypatch.setattr(capture, "_compiled", lambda code: ran.append(code) or compiled(code))
        with load_case(text) as case:
            reference = Reference(case)
            conversion = Conversion(reference, path, stages)
            with conversion.settings():
                model = conversion.convert(conversion.start())
                assert callable(model), model
                lines = {line.strip() for code in ran for line in code.splitlines()}
                last = len(case.calls()) - 1
                (run,) = Observer(case, conversion.place).observe(model, [last])
                mismatch = Mismatch(Kind.VALUE, stages[-1].label, Phase.CALL, last)
                block = reproducer.candidates(reference, text, path, mismatch, 60, False)[0]["block"]
                names = {**case.namespace, "__name__": "__main__"}
                exec(block, names)
        assert lines and lines <= {line.strip() for line in block.splitlines()}
        shown = [tensor.cpu() for tensor in trees.tensors(names["actual"])]
        torch.testing.assert_close(shown, trees.tensors(run.output), rtol=0, atol=0)

    return check


@each(dict.fromkeys((*PATHS, *paths.groups(STAGES)["all"])), quick=SMOKE)
def test_an_ordinary_model_passes(path, judge):
    # NNC takes no lone operator.
    text = CLEAN.replace(".relu()", ".relu().neg()") if path == "script+nnc" else CLEAN
    result = judge(registry.resolve(path)[-1].setup.example or text, path)
    assert (result.verdict, result.calls) == (Verdict.PASS, (0,)), result.detail


@each([*PATHS, *WITH_OPTIONS, "trace+lite", "trace+convert+save"])
def test_the_reproducer_is_the_runner(path, source, judge, agree):
    """With keywords in another order, and new sizes."""
    sizes = (2,) if path in ("compile", "export+aoti", "trace+convert+save") else (2, 5)
    calls = [f"torch.randn({n}, 3), z=torch.randn({n}, 3), y=torch.randn(3)" for n in sizes]
    text = source("return torch.relu(x @ z.t()) * 2, (x - y).sum(0)", *calls, parameters="x, y, z")
    agree(text, path)
    assert registry.resolve(path)[-1].setup.example or judge(text, path).calls == tuple(range(len(sizes)))


@each(["trace", "export", "export-strict", "export+executorch"])
def test_state_and_objects_in_the_output_are_taken(path, source, judge, agree):
    text = source(
        "self.total.add_(x)\nreturn Out({(0, 1): self.total * 2}, 3)",
        init='self.register_buffer("total", torch.ones(4))',
        top="import dataclasses\n@dataclasses.dataclass\nclass Out:\n    value: dict\n    count: int",
    )
    assert judge(text, path).verdict is Verdict.PASS
    if path != "export-strict":
        agree(text.replace("{(0, 1): self.total * 2}", "self.total * 2"), path)


@each(["export+onnx", "onnx-legacy"])
def test_onnx_takes_bfloat16(path, source, agree):
    agree(source("return x.t()", "torch.randn(2, 3).bfloat16()"), path)


@each(["export+onnx"])
def test_onnx_returns_an_empty_complex_tensor(path, source, agree):
    agree(source("return torch.complex(x, x)", "torch.zeros(0)"), path)


def test_a_named_tuple_may_have_dynamic_sizes(source, judge):
    top = 'import collections\nPair = collections.namedtuple("Pair", "a b")'
    calls = (f"Pair(torch.randn({n}), torch.randn(1))" for n in (2, 3))
    assert judge(source("return x.a + x.b", *calls, top=top), "export").calls == (0, 1)


@each(path for path, stage in zip(PATHS, STAGES, strict=True) if stage.diagnosis.graph)
def test_the_graph_shows_the_models_operator(path, source):
    available(path)
    with load_case(source("return torch.sin(x)")) as case:
        assert "sin" in explain.graph(Reference(case), path).lower()


@pytest.mark.parametrize("stage", STAGES, ids=PATHS)
def test_simpler_stages_exist_and_groups_name_paths_with_this_stage(stage):
    path, infos = PATHS[STAGES.index(stage)], [other.info for other in STAGES]
    for other in (*paths.swaps(path, infos), *paths.plainer(path, stage.info)):
        assert other != path and registry.resolve(other)
    assert all(stage in registry.resolve(path) for listed in stage.groups.values() for path in listed)


@each(PATHS)
def test_an_unavailable_stage_names_the_remedy(path):
    reason = registry.why_unavailable(path)
    assert reason is None or any(word in reason for word in ("--python", "Install", "install"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_imports_start_no_threads():
    script = """
import os
from torchtrip.oracles.stages import registry
threads = lambda: len(os.listdir("/proc/self/task"))
for stage in registry.built_in():
    before = threads()
    registry.prepare(stage)
    # torch_xla 2.3 starts one, which its children do without.
    assert threads() <= before + (stage.name == "xla"), stage.name
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.mark.slow
@pytest.mark.parametrize(("shift", "verdict"), [(0, Verdict.INCONCLUSIVE), (0.02, Verdict.FINDING)])
def test_only_what_a_skipped_cast_explains_is_inductors_rounding(judge, source, monkeypatch, shift, verdict):
    lowerings = pytest.importorskip("torch._inductor.lowering").lowerings
    real, add = lowerings[torch.ops.aten.neg.default], lowerings[torch.ops.aten.add.Tensor]
    monkeypatch.setitem(lowerings, torch.ops.aten.neg.default, lambda x: add(real(x), shift))
    monkeypatch.setattr(torch._inductor.config, "force_disable_caches", True)
    assert judge(source("return -x.bfloat16().float()"), "compile").verdict is verdict
