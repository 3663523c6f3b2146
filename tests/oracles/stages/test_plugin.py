"""Packages add stages through their entry point."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[3] / "examples" / "backend_plugin"
CLEAN = Path(__file__).parents[2] / "cases" / "clean" / "conv_bn_linear.py"
OTHERS = """
from torchtrip import Stage

IMPOSTOR = Stage("script", "module", "module", code="model = lambda x: x")
NEEDY = Stage("needy", "module", "module", packages=["no-such-backend>=2"])
BOXED = Stage("boxed", "module", "box", groups={"mine": ["boxed"]})
SAVE = Stage("save", "box", "box", code="model = lambda x: x", groups={"mine": ["boxed+save"]})
AFTER_EXPORT = Stage("lenient", "exported", "lenient", code="model = lambda x, n: x * 2")
"""
ENTRY_POINTS = """[torchtrip.stages]
broken = no_such_backend:STAGE
script = others:IMPOSTOR
needy = others:NEEDY
boxed = others:BOXED
boxed-save = others:SAVE
lenient = others:AFTER_EXPORT
"""

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def torchtrip(tmp_path_factory):
    """The command, with the example installed from its wheel, beside some plug-ins that are less sound."""
    pytest.importorskip("setuptools")
    pytest.importorskip("tabulate")
    folder = tmp_path_factory.mktemp("plugins")
    package, site = shutil.copytree(EXAMPLE, folder / "package"), folder / "site"
    build = "import setuptools.build_meta as b; b.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=package, check=True, capture_output=True)
    shutil.unpack_archive(next(folder.glob("*.whl")), site, "zip")
    (site / "others.py").write_text(OTHERS)
    (site / "others-1.dist-info").mkdir()
    (site / "others-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: others\nVersion: 1\n")
    (site / "others-1.dist-info/entry_points.txt").write_text(ENTRY_POINTS)

    def run(*arguments, **files):
        for name, text in files.items():
            (folder / f"{name}.py").write_text(text)
        command = [sys.executable, "-m", "torchtrip", *arguments, "--json", "out.json"]
        variables = {**os.environ, "PYTHONPATH": str(site)}
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        results = json.loads((folder / "out.json").read_text())["results"]
        return done, {(Path(result["file"]).stem, result["path"]): result for result in results}

    run.folder = folder
    return run


@pytest.fixture(scope="module")
def checked(torchtrip, source):
    paths = "fx,fx:fuse=true,fx+export+save,script,broken,export+broken,broken+export,needy,mine"
    files = {
        "clean": CLEAN.read_text(),
        "training": CLEAN.read_text() + "\nTRAINING = True\n",
        "branching": source("return x if x.sum() > 0 else -x"),
        "unsigned": source("return x.clone()", "torch.ones(2, dtype=torch.uint32)"),
    }
    return torchtrip("check", *(f"{name}.py" for name in files), "--paths", paths, **files)


def test_the_example_has_an_option_a_rule_and_a_refusal(checked):
    _, results = checked
    assert [results["clean", path]["verdict"] for path in ("fx", "fx:fuse=true", "fx+export+save")] == [
        "pass"
    ] * 3
    assert results["branching", "fx"]["rule"] == "fx-control-flow"
    assert (results["training", "fx"]["rule"], results["training", "fx:fuse=true"]["rule"]) == (
        None,
        "fx-fuse-training",
    )


@pytest.mark.parametrize("path", ["broken", "export+broken", "broken+export"])
def test_a_plugin_that_does_not_import_says_so_anywhere_in_a_path(checked, path):
    result = checked[1]["clean", path]
    assert result["verdict"] == "unavailable"
    assert result["detail"].startswith("importing no_such_backend:STAGE raised ModuleNotFoundError")


def test_a_missing_package_makes_its_stage_unavailable(checked):
    assert checked[1]["clean", "needy"]["detail"].startswith("no-such-backend is not installed")


def test_a_plugin_does_not_replace_a_stage_of_ours(checked):
    done, results = checked
    assert results["clean", "script"]["verdict"] == "pass"
    assert done.stderr.count("the plug-in others:IMPOSTOR is ignored, since the name 'script' is taken") == 1


def test_stages_of_one_name_have_signatures_of_their_own(checked):
    _, results = checked
    assert results["unsigned", "fx+export+save"]["signature"].startswith("export+save | exception")
    assert results["clean", "boxed+save"]["signature"] == "box+save | shape"


def test_a_plugin_is_not_blamed_for_a_call_that_the_export_rejects(torchtrip, source):
    text = source("return x * n", "torch.ones(2), 2", "torch.ones(2), 3", parameters="x, n")
    _, results = torchtrip("check", "pinned.py", "--paths", "export+lenient", pinned=text)
    assert results["pinned", "export+lenient"]["rule"] == "export-input-specialized"


def test_a_plugins_finding_gets_a_reproducer_with_its_code(torchtrip, source):
    torchtrip(
        "minimize", "frozen.py", "--path", "fx", frozen=source("return x + 1 if torch.is_tensor(x) else x")
    )
    small = torchtrip.folder / "frozen.min.py"
    assert "model = torch.fx.symbolic_trace(model)" in small.read_text()
    ran = subprocess.run([sys.executable, small], capture_output=True, text=True)
    assert ran.returncode == 1 and "AssertionError" in ran.stderr
