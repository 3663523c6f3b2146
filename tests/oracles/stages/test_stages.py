"""Every stage is held to the same promises."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.diagnose.path_code import path_code
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.path_run import PathRun
from torchtrip.oracles.stages import all_stages, why_unavailable
from torchtrip.oracles.stages.export.dynamic import dynamic_shapes_source
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.verdicts import Verdict

CLEAN = (Path(__file__).parents[2] / "cases" / "clean" / "conv_bn_linear.py").read_text()
STAGES = [stage for stage in all_stages() if stage.apply.__module__.startswith(("torchtrip.", "functools"))]
SLOW = {"xla", "onnx", "onnx-legacy", "executorch", "xnnpack", "compile", "aoti", "export-strict"}
COMPILED = {"compile", "aoti"}
LEAD_IN = {"module": "", "torchscript": "script+", "exported": "export+", "xla": "xla+"}


def marked(path):
    return pytest.param(path, marks=[pytest.mark.slow] if SLOW & set(path.split("+")) else [])


PATHS = [LEAD_IN[stage.takes] + stage.name for stage in STAGES]
every_stage = pytest.mark.parametrize("path", map(marked, PATHS))


def available(path):
    stages = paths.resolve(path, all_stages())
    for reason in filter(None, map(why_unavailable, stages)):
        pytest.skip(reason)
    return stages


@pytest.fixture
def run_code():
    """Runs a reproducer's lines, checks every call against eager, and undoes their settings."""

    def run(case, path, code, **names):
        call = case.calls()[0]
        names.update(torch=torch, model=case.model(), args=call.args, kwargs=call.kwargs, __name__="case")
        with PathRun(Reference(case), path, available(path), lambda step: None).settings():
            exec(code, names)
            eager = case.model()
            for mine, theirs in zip(case.calls(), case.calls(), strict=True):
                expected = trees.tensors(eager(*mine.args, **mine.kwargs))
                actual = trees.tensors(names["model"](*theirs.args, **theirs.kwargs))
                torch.testing.assert_close(actual, expected)

    return run


def concatenated(stages):
    return "\n".join((*(stage.code for stage in stages), stages[-1].runner_code))


@pytest.mark.parametrize("path", map(marked, dict.fromkeys((*PATHS, *paths.GROUPS["all"]))))
def test_an_ordinary_model_passes(path, judge):
    result = judge(CLEAN, path)
    assert (result.verdict, result.calls) == (Verdict.PASS, (0,)), result.detail


@every_stage
def test_the_code_of_a_reproducer_gives_eagers_result(path, run_code):
    with load_case(CLEAN) as case:
        run_code(case, path, concatenated(available(path)), dynamic_shapes=None)


@pytest.mark.parametrize("path", [marked(path) for path in PATHS if not COMPILED & set(path.split("+"))])
def test_keywords_and_new_sizes_work_in_the_stage_and_in_its_code(path, source, judge, run_code):
    calls = [f"torch.randn({n}, 3), z=torch.randn({n}, 3), y=torch.randn(3)" for n in (2, 5)]
    text = source("return (x - y) * z, x.sum(0)", *calls, parameters="x, y, z")
    result = judge(text, path)
    assert (result.verdict, result.calls) == (Verdict.PASS, (0, 1)), result.detail
    with load_case(text) as case:
        shapes = eval(dynamic_shapes_source(case))
        run_code(case, path, concatenated(available(path)), dynamic_shapes=shapes)
        run_code(case, path, path_code(case, path))


@pytest.mark.parametrize("path", map(marked, ["trace", "export", "export-strict", "export+executorch"]))
def test_path_code_takes_state_and_objects_in_the_output(path, source, judge, run_code):
    text = source(
        "self.total.add_(x)\nreturn Out(self.total * 2, 3)",
        init='self.register_buffer("total", torch.ones(4))',
        top="import dataclasses\n@dataclasses.dataclass\nclass Out:\n    value: torch.Tensor\n    count: int",
    )
    assert judge(text, path).verdict is Verdict.PASS
    with load_case(text) as case:
        run_code(case, path, path_code(case, path))


def test_path_code_is_as_short_as_a_person_would_write_it():
    with load_case(CLEAN.replace("self.bn(self.conv(x))", "self.conv(x)")) as case:
        assert path_code(case, "export") == (
            "model = torch.export.export(model, args, kwargs, strict=False)\nmodel = model.module()"
        )


@pytest.mark.parametrize("path", [marked(p) for p in PATHS if paths.resolve(p, all_stages())[-1].graph])
def test_the_graph_shows_the_models_operator(path, source):
    stages = available(path)
    with load_case(source("return torch.sin(x)")) as case:
        path_run = PathRun(Reference(case), path, stages, lambda step: None)
        capture = path_run.start(0)
        assert callable(path_run.convert(capture))
        assert "sin" in stages[-1].graph(capture.artifacts[-1]).lower()


@pytest.mark.parametrize("stage", STAGES, ids=PATHS)
def test_simpler_stages_exist(stage):
    assert set(stage.simpler) <= {other.name for other in STAGES if other.takes == stage.takes} - {stage.name}


@every_stage
def test_an_unavailable_stage_names_the_remedy(path):
    reason = why_unavailable(paths.resolve(path, all_stages())[-1])
    assert reason is None or any(word in reason for word in ("--python", "Install", "install"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_imports_start_no_threads():
    script = """
import contextlib, os
from torchtrip.oracles.compat import xla as compat_xla
from torchtrip.oracles.stages import all_stages
threads = lambda: len(os.listdir("/proc/self/task"))
for module in (module for stage in all_stages() for module in stage.imports):
    before = threads()
    with contextlib.suppress(ImportError):
        compat_xla.import_for_stage(module)
    # torch_xla 2.3 starts one, which its children do without.
    assert threads() <= before + (module == "torch_xla"), module
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
