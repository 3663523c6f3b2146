"""The example package adds a path through its entry point."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[3] / "examples" / "backend_plugin"
JUDGE = """
import sys
from torchtrip.oracles.run.judge import judge_source
for text, path in zip(sys.argv[1::2], sys.argv[2::2]):
    result = judge_source(text, path)
    print(result.verdict, result.rule or result.detail)
"""


def test_the_example_is_under_thirty_lines():
    assert len((EXAMPLE / "torchtrip_fx.py").read_text().splitlines()) < 30


@pytest.mark.slow
def test_the_example_adds_a_path_and_a_broken_neighbour_does_no_harm(tmp_path, source):
    pytest.importorskip("setuptools")
    package = shutil.copytree(EXAMPLE, tmp_path / "package")
    build = "import setuptools.build_meta as b; b.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=package, check=True, capture_output=True)
    site = tmp_path / "site"
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), site, "zip")
    broken = site / "broken-1.dist-info"
    broken.mkdir()
    (broken / "METADATA").write_text("Metadata-Version: 2.1\nName: broken\nVersion: 1\n")
    (broken / "entry_points.txt").write_text("[torchtrip.stages]\nbroken = no_such_backend:STAGE\n")

    plain, branching = source("return x.sin()"), source("return x if x.sum() > 0 else -x")
    done = subprocess.run(
        [sys.executable, "-c", JUDGE, plain, "fx", plain, "fx+export", branching, "fx", plain, "broken"],
        env={**os.environ, "PYTHONPATH": os.pathsep.join((str(site), *sys.path))},
        capture_output=True,
        text=True,
    )
    *working, failing = done.stdout.splitlines() or [done.stderr]
    assert working == ["pass equal on call 0", "pass equal on call 0", "unsupported fx-control-flow"], failing
    assert failing.startswith("unavailable importing no_such_backend:STAGE raised ModuleNotFoundError")
