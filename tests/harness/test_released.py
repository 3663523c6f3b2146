"""What users of the last release wrote and stored keeps working. test_docs.py runs its manual's examples."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import torchtrip
from torchtrip.harness.corpus.store import Corpus, read_entry

CASES = Path(__file__).parents[1] / "cases"
# It has the fields of the released manual that the released example does not use.
WITH_APPLY = """
import torch.fx
from torchtrip import Aspect, Rule, Stage

def apply(model, capture):
    assert capture.example().kwargs == {} and capture.artifacts[0] is model
    return torch.fx.symbolic_trace(model)

STAGE = Stage(
    "applied",
    takes="module",
    gives="module",
    apply=apply,
    runner=lambda artifact, capture: artifact,
    probe=lambda: None,
    imports=("torch.fx",),
    code="if not dynamic_shapes:\\n    model = torch.fx.symbolic_trace(model)",
    runner_code="model = model.eval()",
)
"""


def is_within(stored, written):
    if isinstance(stored, dict):
        return all(name in written and is_within(value, written[name]) for name, value in stored.items())
    return stored == written


@pytest.mark.parametrize(("folder", "size"), [("corpus-format-1", 5), ("corpus-format-2", 6)])
def test_stored_entries_open_whole(folder, size):
    corpus = Corpus(CASES / folder)
    assert len(corpus.entries) == size and not corpus.damaged
    for file in corpus.folder.rglob("finding.json"):
        stored = json.loads(file.read_text().replace('"refusal"', '"exception"'))
        written = json.loads(read_entry(file.parent).to_text())
        assert is_within(stored | {"format": written["format"]}, written), file


def test_a_stored_refusal_stays_known(torchtrip, executor):
    if reason := executor.why_unavailable("export+unflatten"):
        pytest.skip(reason)
    ran = torchtrip(
        "replay", CASES / "corpus-format-2", "--paths", "export+unflatten", "--fail-on", "refusal"
    )
    assert ran.status == 0 and ran.out.endswith("1 known\n")


def test_a_result_has_the_documented_fields():
    class Power(torch.nn.Module):
        def forward(self, x):
            return x, 2 ** x.size(0)

    (result,) = torchtrip.check(Power(), (torch.ones(3, 4),), paths=["script+freeze"], training=False)
    assert isinstance(result, torchtrip.Result) and "expected 8, got 8.0" in result.detail
    names = ("path", "verdict", "kind", "rank", "blamed", "rule", "expected", "actual", "calls", "counts")
    values = ("script+freeze", "finding", "structure", "wrong-result", "script", None, "8", "8.0", (), {})
    assert tuple(getattr(result, name) for name in names) == values


@pytest.fixture
def with_plugins(start, tmp_path):
    """Runs the command with the released example installed as it is, and one more plug-in."""
    pytest.importorskip("tabulate")
    (tmp_path / "applied.py").write_text(WITH_APPLY)
    (info := tmp_path / "plugins-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugins\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[torchtrip.stages]\nfx = torchtrip_fx:STAGE\napplied = applied:STAGE\n"
    )
    places = f"{tmp_path}:{CASES / 'released/examples/backend_plugin'}"

    def run(*arguments):
        process = start(*arguments, "--json", "out.json", env={"PYTHONPATH": places})
        printed = process.communicate()
        assert (tmp_path / "out.json").exists(), printed
        return process.returncode, json.loads((tmp_path / "out.json").read_text())["results"]

    return run


@pytest.mark.slow
def test_the_released_plugin_checks_a_model_as_its_docstring_says(with_plugins):
    status, results = with_plugins(
        "check", CASES / "clean/conv_bn_linear.py", "--paths", "fx,fx:fuse=true+export"
    )
    assert (status, [result["verdict"] for result in results]) == (0, ["pass", "pass"])


@pytest.mark.slow
@pytest.mark.parametrize("path", ["fx", "applied"])
def test_a_released_plugins_finding_gets_a_reproducer(with_plugins, tmp_path, model, path):
    (tmp_path / "bug.py").write_text(model("return x + 1 if torch.is_tensor(x) else x"))
    assert with_plugins("minimize", "bug.py", "--path", path)[0] == 0
    assert "symbolic_trace" in (tmp_path / "bug.min.py").read_text()
    ran = subprocess.run([sys.executable, "bug.min.py"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 1 and "AssertionError" in ran.stderr
