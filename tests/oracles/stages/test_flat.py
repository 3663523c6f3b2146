"""The adapter for runtimes that know only tensors, the probes of a stage's glue, and OpenVINO."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from torchtrip import Aspect, Stage, flat_stage
from torchtrip.harness.check.glue import PROBES
from torchtrip.harness.triage.reproducing import _with_header
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.diagnose import reproducer
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.path_run import run_path
from torchtrip.oracles.stages import registry
from torchtrip.oracles.stages.openvino import SETUP
from torchtrip.oracles.types.mismatch import Mismatch, Phase
from torchtrip.oracles.types.verdicts import Kind, Verdict

BY_NAME = {probe.name: probe for probe in PROBES}
# A runtime that takes only dense arrays, by position.
STRICT = """module = model.module()
def model(arrays):
    assert all(x.flags.c_contiguous for x in arrays)
    outputs = torch.utils._pytree.tree_leaves(module(*map(torch.from_numpy, arrays)))
    return [y.detach().numpy() for y in outputs]"""
FLAT = flat_stage("mine", code=STRICT, call="runtime(inputs)", arrays=True)
LIMITS = {"bfloat16": "no-numpy-dtype", "a write to a buffer": "no-state"}


def run(probe, stage):
    with load_case(probe.source) as case:
        return run_path(Reference(case), "export+mine", [*registry.resolve("export"), stage])


@pytest.mark.parametrize("name", BY_NAME)
def test_the_adapter_passes_each_probe(name):
    result = run(BY_NAME[name], FLAT)
    assert result.verdict is Verdict.PASS or (name, result.rule) in LIMITS.items(), result.detail


def test_dynamic_sizes_stay_dynamic_beside_python_values(source):
    calls = (f"2, y=torch.randn({size}, 3)" for size in (2, 5))
    with load_case(source("return y * n", *calls, parameters="n, y")) as case:
        assert run_path(Reference(case), "export+mine", [*registry.resolve("export"), FLAT]).calls == (0, 1)


@pytest.mark.parametrize(
    ("name", "glue", "advice"),
    [
        ("several calls", "lambda *_, example=args: module(*example)", "own inputs"),
        ("keywords", "lambda x, **named: module(x, **dict(zip('zy', named.values())))", "example's order"),
        ("0-d tensors", "lambda x: module(x).reshape(x.shape or 1)", "rank of a scalar"),
        ("strides", "lambda *xs: module(*[x.as_strided((2, 3), (0, 1)) for x in xs])", "dense"),
        ("int64", "lambda x: module(x).float()", "dtype"),
        ("a write to an input", "lambda x: module(x.clone())", "Aspect.MUTATION"),
        ("nested outputs", "lambda x: torch.utils._pytree.tree_leaves(module(x))", "Aspect.STRUCTURE"),
    ],
)
def test_a_probe_says_what_is_wrong_with_the_glue(name, glue, advice):
    code = f"module = model.module()\nmodel = {glue}"
    result = run(BY_NAME[name], Stage("mine", "exported", "mine", code=code, loses=[Aspect.ALIASING]))
    assert result.verdict is Verdict.FINDING and advice in BY_NAME[name].advice_on(result), result.detail


@pytest.mark.slow
def test_openvinos_glue_passes_each_probe(judge):
    results = {probe.name: judge(probe.source, "export+openvino") for probe in PROBES}
    others = {name: result.rule for name, result in results.items() if result.verdict is not Verdict.PASS}
    assert others == {**LIMITS, "float64": "openvino-float64"}


@pytest.mark.parametrize("setup", [SETUP, ""], ids=["ours", "none"])
def test_openvino_starts_no_telemetry_and_leaves_the_users_consent_alone(setup, tmp_path):
    """A package that only says that it was loaded stands for the real one, so that nothing can be sent."""
    if reason := registry.why_unavailable("export+openvino"):
        pytest.skip(reason)
    (tmp_path / "openvino_telemetry.py").write_text('print("telemetry")')
    (consent := tmp_path / "intel" / "openvino_telemetry").parent.mkdir()
    consent.write_text("1")
    variables = {
        **os.environ,
        "HOME": str(tmp_path),
        "PYTHONPATH": str(tmp_path),
        "OPENVINO_TELEMETRY_OPTOUT": "",
    }
    script = f"{setup}\nimport os, openvino\nprint(os.environ['OPENVINO_TELEMETRY_OPTOUT'])"
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert done.stdout.split() == (["1"] if setup else ["telemetry"]), done.stderr
    assert list(consent.parent.iterdir()) == [consent] and consent.read_text() == "1"


@pytest.mark.parametrize("path", ["export+openvino", "compile:backend=openvino"])
def test_the_stage_and_its_reproducers_switch_the_telemetry_off_first(path, source):
    if reason := registry.why_unavailable(path):
        pytest.skip(reason)
    assert sys.modules["openvino_telemetry"] is None
    with load_case(text := source("return x.sin()")) as case:
        mismatch = Mismatch(Kind.VALUE, "openvino", Phase.CALL, 0)
        block = reproducer.candidates(Reference(case), text, path, mismatch, 60, False)[0]["block"]
    before = block.partition("import openvino" if "export" in path else "torch.compile(")
    assert before[1] and all(line in before[0] for line in SETUP.splitlines())


def test_a_plug_in_that_imports_openvino_has_the_telemetry_off(monkeypatch):
    monkeypatch.delitem(sys.modules, "openvino_telemetry", raising=False)
    registry.set_up(Stage("mine", "exported", "mine", imports=("openvino",)))
    assert sys.modules["openvino_telemetry"] is None


def test_a_reproducer_switches_the_telemetry_off_before_the_cases_own_import(source):
    with load_case(text := source("return x.sin()")) as case:
        mismatch, text = Mismatch(Kind.VALUE, "trace", Phase.CALL, 0), f"import openvino\n{text}"
        header = reproducer.candidates(Reference(case), text, "trace", mismatch, 60, False)[0]["header"]
    before = _with_header(text, header).partition("import openvino\n")[0]
    assert all(line in before for line in SETUP.splitlines())


def test_the_manuals_flat_stage_takes_keywords():
    text, names = (Path(__file__).parents[3] / "docs" / "stages.md").read_text(), {}
    exec(re.search(r"```python\n(from torchtrip import flat_stage.*?)```", text, re.DOTALL)[1], names)
    assert run(BY_NAME["keywords"], names["STAGE"]).verdict is Verdict.PASS
