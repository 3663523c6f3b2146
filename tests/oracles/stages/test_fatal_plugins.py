"""A plug-in that exits, crashes or hangs at import is unavailable, and the other paths work."""

import json
import os
import subprocess
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

from torchtrip.oracles.stages.plugin_trial import fatal_imports

CLEAN = Path(__file__).parents[2] / "cases" / "clean" / "conv_bn_linear.py"
# By name: the module, and words of the reason.
FATAL = {
    "quits": ("import os\nos._exit(0)", "exited with status 0"),
    "segfaults": ("import ctypes\nctypes.string_at(0)", "crashed: Segmentation fault"),
    "sleeps": ("import time\ntime.sleep(1000)", "did not finish in 2 s"),
    "spins": ("import itertools\nsum(itertools.repeat(0))", "did not finish in 2 s"),
}
SURVIVABLE = {
    "exits": "import sys\nsys.exit('no licence')",
    "sound": "from torchtrip import Stage\nSTAGE = Stage('sound', 'module', 'module')",
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    modules = {name: source for name, (source, _) in FATAL.items()} | SURVIVABLE
    for name, source in modules.items():
        (tmp_path / f"{name}.py").write_text(source)
    (info := tmp_path / "plugins-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugins\nVersion: 1\n")
    lines = "".join(f"{name} = {name}:STAGE\n" for name in modules)
    (info / "entry_points.txt").write_text(f"[torchtrip.stages]\n{lines}")
    monkeypatch.setenv("TORCHTRIP_PLUGIN_SECONDS", "2")
    return tmp_path


def test_only_the_fatal_imports_are_named(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    entries = [EntryPoint(name, f"{name}:STAGE", "torchtrip.stages") for name in (*FATAL, *SURVIVABLE)]
    reasons = {entry.name: reason for entry, reason in fatal_imports(entries).items()}
    assert reasons.keys() == FATAL.keys()
    assert all(words in reasons[name] for name, (_, words) in FATAL.items())


@pytest.mark.slow
def test_the_command_goes_on_without_them(site):
    paths = ",".join(("trace", *FATAL, *SURVIVABLE))
    command = [sys.executable, "-m", "torchtrip", "check", CLEAN, "--paths", paths, "--jobs", "1"]
    done = subprocess.run(
        [*command, "--json", "out.json"], cwd=site, env={**os.environ, "PYTHONPATH": str(site)}, timeout=300
    )
    results = {result["path"]: result for result in json.loads((site / "out.json").read_text())["results"]}
    assert done.returncode != 0
    assert {path for path, result in results.items() if result["verdict"] == "pass"} == {"trace", "sound"}
    for name, (_, words) in {**FATAL, "exits": ("", "SystemExit: no licence")}.items():
        assert results[name]["verdict"] == "unavailable" and words in results[name]["detail"]
