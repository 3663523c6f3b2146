"""What was released keeps working. tests/cases/released.json holds what the release itself gave here."""

import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
import torch
import torch.fx
from hypothesis import given, settings

import torchtrip
from torchtrip import Aspect, Result, Rule, Stage
from torchtrip.harness.cli.commands import torchtrip as group

CASES = Path(__file__).parent / "cases"
# In order, each with its exit status. Together they use every command.
SESSION = [
    ("doctor --paths trace --json doctor.json", 0),
    ("features --json features.json", 0),
    ("generate --cases 1 --seed 1 --paths script --ops 2 --enable relu --disable fork --out made", 0),
    ("check clean.py --paths trace,script+freeze --strict --vary 1 --seed 1 -j 1 --json passing.json", 0),
    ("check bug.py --paths script --fail-on refusal --timeout 1m --memory 4 --json check.json", 1),
    ("check absent.py", 2),
    ("minimize bug.py --path script -o small.py --time 1m --json minimize.json", 0),
    ("bisect bug.py", 2),
    ("corpus add bug.py --path script --upstream https://example.org/1 --corpus added", 0),
    ("corpus merge old --corpus added", 0),
    ("corpus mark trace-state wontfix --corpus old", 0),
    ("corpus fold trace-state script-structure --corpus old", 0),
    ("corpus list --corpus old --json list.json", 0),
    ("replay old --paths script --record --json replay.json", 0),
    ("show script-structure --corpus old", 0),
    ("fuzz --cases 2 --seed 1 --paths script --only-ops relu --ops 1 --no-minimize --json fuzz.json", 0),
    (
        "nightly --cases 1 --seed 1 --paths trace --only-ops relu --corpus stale --json night.json",
        0,
    ),
    ("report reports --out again", 0),
]
# Their keys are data, such as the names of operators.
TABLES = {
    "features",
    "operators",
    "counts",
    "rules",
    "damaged",
    "generator_failures",
    "fails_on",
    "passes_on",
}


def flags(command, name="torchtrip"):
    found = {f"{name} {flag}" for option in command.params for flag in (*option.opts, *option.secondary_opts)}
    found = {flag for flag in found if " -" in flag} | {name}
    for child, inner in command.commands.items() if isinstance(command, click.Group) else ():
        found |= flags(inner, f"{name} {child}")
    return found


def fields(value, name):
    """Each field by its place, with the JSON type of its value."""
    if isinstance(value, dict) and name.rpartition(".")[2] not in TABLES:
        return {field for key, item in value.items() for field in fields(item, f"{name}.{key}")}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return {field for item in value for field in fields(item, name)}
    kind = "number" if type(value) in (int, float) else type(value).__name__
    return {name, f"{name}: {kind}"} if value is not None else {name}


def session(folder):
    shutil.copy(CASES / "clean/conv_bn_linear.py", folder / "clean.py")
    shutil.copy(CASES / "bugs/script_int_power_is_float.py", folder / "bug.py")
    shutil.copytree(CASES / "corpus-format-1", folder / "old")
    # An entry that now passes is news, and so gives the night's report a finding.
    stale = shutil.copytree(next(folder.glob("old/trace-state-*")), folder / "stale/entry")
    shutil.copy(folder / "clean.py", stale / "case.py")
    for line, status in SESSION:
        command = [sys.executable, "-m", "torchtrip", *line.split()]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == status, (line, done.stdout, done.stderr)
    return {
        field for file in folder.glob("*.json") for field in fields(json.loads(file.read_text()), file.stem)
    }


def parameters():
    callables = (torchtrip.check, torchtrip.assert_roundtrip, torchtrip.cases, Stage, Rule)
    listed = {thing.__name__: inspect.signature(thing).parameters.values() for thing in callables}
    return {name: [f"{p.name} {p.kind.name}" for p in found] for name, found in listed.items()}


@pytest.fixture(scope="module")
def released():
    return json.loads((CASES / "released.json").read_text())


def test_every_command_and_flag_is_still_there(released):
    assert set(released["flags"]) - flags(group) == set()


@pytest.mark.slow
def test_the_commands_give_their_exit_statuses_and_json_fields(released, tmp_path):
    assert set(released["fields"]) - session(tmp_path) == set()


def test_the_public_names_take_their_arguments(released):
    assert set(torchtrip.__all__) >= {
        "Aspect",
        "Result",
        "Rule",
        "Stage",
        "assert_roundtrip",
        "cases",
        "check",
    }
    for name, listed in released["parameters"].items():
        assert parameters()[name][: len(listed)] == listed
    assert set(released["aspects"]) <= set(Aspect.__members__)


def test_a_model_is_checked_from_python():
    class Power(torch.nn.Module):
        def forward(self, x):
            return x, 2 ** x.size(0)

    layer, x = torch.nn.Linear(4, 2), torch.ones(3, 4)
    torchtrip.assert_roundtrip(layer, (x,), None, paths="trace+save", dynamic_dims={0: [0]}, strict=True)
    (result,) = torchtrip.check(Power(), x, paths=["script+freeze"], training=False)
    assert isinstance(result, Result) and "expected 8, got 8.0" in result.detail
    names = ("path", "verdict", "kind", "rank", "blamed", "rule", "expected", "actual", "calls", "counts")
    values = ("script+freeze", "finding", "structure", "wrong-result", "script", None, "8", "8.0", (), {})
    assert tuple(getattr(result, name) for name in names) == values
    with pytest.raises(AssertionError, match="script: finding"):
        torchtrip.assert_roundtrip(Power(), x, paths="script")


@settings(max_examples=2)
@given(torchtrip.cases(paths=["export"], ops=2, enable=["in-place"], disable=["cond"]))
def test_cases_is_a_strategy_of_source(source):
    assert "class Model" in source


PLUGIN = """
import torch.fx
from torchtrip import Aspect, Rule, Stage

def apply(model, capture):
    assert capture.example().kwargs == {} and capture.artifacts == [model]
    return torch.fx.symbolic_trace(model)

STAGE = Stage(
    "fx",
    "module",
    "module",
    apply,
    runner=lambda artifact, capture: artifact,
    probe=lambda: None,
    rules=(Rule("fx-control-flow", "no branches", "TraceError"),),
    loses=frozenset({Aspect.ATTRIBUTES}),
    imports=("torch.fx",),
    code="if not dynamic_shapes:\\n    model = torch.fx.symbolic_trace(model)",
    runner_code="model = model.eval()",
    graph=lambda module: str(module.graph),
)
"""


@pytest.mark.slow
def test_a_plugin_with_apply_runs_and_gets_a_reproducer(tmp_path, monkeypatch):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1\n")
    (tmp_path / "plugin-1.dist-info/entry_points.txt").write_text("[torchtrip.stages]\nfx = plugin:STAGE\n")
    text = (CASES / "bugs/script_int_power_is_float.py").read_text()
    body = next(line for line in text.splitlines() if line.startswith("        return"))
    (tmp_path / "bug.py").write_text(text.replace(body, "        return x + 1 if torch.is_tensor(x) else x"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    command = [sys.executable, "-m", "torchtrip", "minimize", "bug.py", "--path", "fx+export"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert "symbolic_trace" in (tmp_path / "bug.min.py").read_text()
    ran = subprocess.run([sys.executable, "bug.min.py"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 1 and "AssertionError" in ran.stderr
