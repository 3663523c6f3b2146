"""Environments for `--torch`, installed by real pip from a folder of tiny wheels."""

import socket
import subprocess
import zipfile
from types import SimpleNamespace

import pytest
from packaging.version import Version

from torchtrip.harness.problems import Problem
from torchtrip.harness.triage import releases

pytestmark = pytest.mark.slow
STAGE = SimpleNamespace(packages=("executorch",), other_packages=())


@pytest.fixture
def publish(tmp_path, monkeypatch):
    (wheels := tmp_path / "wheels").mkdir()
    settings = {"NO_INDEX": "1", "FIND_LINKS": wheels, "CONFIG_FILE": "/dev/null", "RETRIES": "1"}
    for name, value in settings.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    monkeypatch.setattr(releases.shutil, "which", lambda name: None)
    monkeypatch.setattr(releases, "folder_of", lambda release: tmp_path / f"torch-{release}")

    def write(name, version, needs=None):
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        with zipfile.ZipFile(wheels / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            info = f"{name}-{version}.dist-info"
            wheel.writestr(f"{name}.py", f"print({version!r})")
            wheel.writestr(f"{info}/METADATA", metadata + (f"Requires-Dist: {needs}\n" if needs else ""))
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(
                f"{info}/RECORD", f"{name}.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n"
            )

    write("numpy", "2.0")
    write("torch", "2.10.0")
    return write


def installed(**options):
    python = releases.build(Version("2.10.0"), [STAGE], **options)
    return subprocess.check_output([python, "-c", "import executorch"], text=True).strip()


def test_an_environment_gets_the_newest_packages_that_fit_its_torch(publish, monkeypatch):
    publish("executorch", "1.2.0", "torch>=2.11")
    publish("executorch", "1.5.1")
    with pytest.raises(releases.NotInstalled):
        installed()
    publish("executorch", "1.1.0", "torch>=2.10")
    assert installed() == "1.1.0"
    publish("executorch", "1.1.1", "torch>=2.10")
    assert (installed(), installed(upgrade=True)) == ("1.1.0", "1.1.1")

    monkeypatch.delenv("PIP_NO_INDEX")
    with socket.socket() as index:
        index.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{index.getsockname()[1]}/simple")
        # pip itself exits 0 here, and keeps what it has.
        with pytest.raises(Problem, match="cannot reach the package index"):
            installed(upgrade=True)
        index.listen()
        monkeypatch.setenv("TORCHTRIP_INSTALL_SECONDS", "1")
        with pytest.raises(Problem, match="did not end within 1 s"):
            installed(upgrade=True)
