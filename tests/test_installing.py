"""The package works once installed, and the set-up script finishes what was cut short."""

import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_wheel_fuzzes_outside_the_checkout(tmp_path):
    tree = tmp_path / "tree"
    for folder in ("src", "generators", "oracles", "harness"):
        shutil.copytree(
            ROOT / folder, tree / folder, symlinks=True, ignore=shutil.ignore_patterns("*.egg-info")
        )
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, tree)
    build = "import setuptools.build_meta as backend; backend.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=tree, check=True, capture_output=True)
    shutil.rmtree(tree)
    site = tmp_path / "site"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    assert {item.name.partition("-")[0] for item in site.iterdir()} == {"torchtrip"}

    night = ["nightly", "--cases", "3", "--seed", "1", "--paths", "trace", "--only-ops", "relu", "--ops", "1"]
    code = "import torchtrip.harness.cli as cli; print(cli.__file__); cli.main()"
    environment = {**os.environ, "PYTHONPATH": str(site)}
    ran = subprocess.run(
        [sys.executable, "-c", code, *night], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert ran.returncode == 0 and ran.stdout.startswith(str(site)), ran.stderr
    assert "3 cases" in (tmp_path / "reports/index.html").read_text()


def test_setup_starts_again_after_an_interruption_and_leaves_out_what_has_no_wheel(tmp_path):
    shutil.copytree(ROOT / "requirements", tmp_path / "requirements")
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    # An installer that only keeps a log, on a machine with no torch_xla. The first install is killed.
    installer = tmp_path / "uv"
    installer.write_text(
        '#!/bin/sh\ncase "$*" in\n'
        '*--dry-run*torch_xla*) echo "No solution found" >&2; exit 1 ;;\n*--dry-run*) exit 0 ;;\nesac\n'
        'if [ ! -e log ]; then touch log .venv/half-a-package; kill -9 "$PPID"; exit; fi\n'
        'echo chatter\necho "$*" >> log\nrm .venv/bin/python\nln -s /bin/true .venv/bin/python\n'
    )
    installer.chmod(0o755)

    def setup():
        environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return subprocess.run(
            [sys.executable, tmp_path / "scripts/setup"], env=environment, capture_output=True, text=True
        )

    assert setup().returncode != 0
    second = setup()
    assert second.returncode == 0 and "leaving out torch_xla" in second.stderr
    assert "step 3 of 3" in second.stderr and "chatter" not in second.stdout + second.stderr
    assert "chatter" in (tmp_path / ".venv/setup.log").read_text()
    log = (tmp_path / "log").read_text()
    assert "executorch" in log and "torch_xla" not in log and not (tmp_path / ".venv/half-a-package").exists()
    with open(tmp_path / "pyproject.toml", "a") as settings:
        settings.write('\n[tool.torchtrip]\ntime = "1h"\n')
    assert setup().stderr == "" and (tmp_path / "log").read_text() == log


def test_setup_names_the_pythons_that_fit_before_it_downloads_anything(tmp_path):
    setup = runpy.run_path(str(ROOT / "scripts/setup"))
    for name, version in ("python", "3 14"), ("python3.12", "3 12"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho {version}\n")
        (tmp_path / name).chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "executable", str(tmp_path / "python"))
        patch.setenv("PATH", str(tmp_path))
        assert setup["base_python"]() == str(tmp_path / "python3.12")
        (tmp_path / "python3.12").unlink()
        with pytest.raises(SystemExit, match=r"needs Python 3\.10 to 3\.13"):
            setup["base_python"]()
