"""Cached environments that hold one release of torch each."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import filelock
from packaging.version import Version

from torchtrip.generators.base import cache
from torchtrip.harness.problems import BadInput
from torchtrip.oracles.types.stage import StageInfo

# torch_xla 2.3 is built against NumPy 1.
_FIRST_WITH_NUMPY_2 = Version("2.4")


class NotInstalled(Exception):
    pass


def parse_releases(text: str) -> list[Version]:
    """`2.3..2.6` means 2.3.0, 2.4.0, 2.5.0 and 2.6.0. A list such as `2.8,2.9,2.9.1` means just those."""
    found: set[Version] = set()
    for part in map(str.strip, text.split(",")):
        if re.fullmatch(r"\d+\.\d+(\.\d+)?", part):
            found.add(_full(part))
            continue
        span = re.fullmatch(r"((\d+)\.(\d+)(?:\.\d+)?)\.\.(\2\.(\d+)(?:\.\d+)?)", part)
        if not span or _full(span[1]) >= _full(span[4]):
            raise BadInput(
                f"--torch takes a rising range such as 2.3..2.16, or a list of releases, not {part!r}"
            )
        between = (Version(f"{span[2]}.{minor}.0") for minor in range(int(span[3]) + 1, int(span[5]) + 1))
        found |= {_full(span[1]), *between, _full(span[4])}
    return sorted(found)


def _full(release: str) -> Version:
    return Version(release + ".0" * (2 - release.count(".")))


def requirements(release: Version, stages: Sequence[StageInfo]) -> list[str]:
    """The resolver picks the release of each package that fits this torch."""
    packages = (package for stage in stages for package in (*stage.packages, *stage.other_packages))
    extras = [package.replace("{torch}", str(release)) for package in dict.fromkeys(packages)]
    return [f"torch=={release}", "numpy" if release >= _FIRST_WITH_NUMPY_2 else "numpy<2", *extras]


def latest() -> Version:
    """The newest release that the installer's index has for this Python."""
    if uv := shutil.which("uv"):
        answer = _run(
            [uv, "pip", "compile", "--no-deps", "--no-header", "--python", sys.executable, "-"], "torch"
        )
    else:
        answer = _run([sys.executable, "-m", "pip", "index", "versions", "torch"])
    if found := re.search(r"torch(?:==| \()(\d+\.\d+\.\d+)", answer):
        return Version(found[1])
    raise NotInstalled(f"the index names no release of torch: {answer}")


def folder_of(release: Version) -> Path:
    return cache.folder() / "environments" / f"torch-{release}"


def is_built(release: Version, stages: Sequence[StageInfo]) -> bool:
    return set(requirements(release, stages)) <= _installed(folder_of(release))


def _installed(folder: Path) -> set[str]:
    stamp = folder / "installed.txt"
    return set(stamp.read_text().split()) if stamp.exists() else set()


def build(release: Version, stages: Sequence[StageInfo]) -> str:
    """The environment's python. The stamp is written last, so an interrupted build is finished next time."""
    folder, wanted = folder_of(release), requirements(release, stages)
    python = str(folder / "bin" / "python")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{folder}.lock"):
        if not is_built(release, stages):
            uv = shutil.which("uv")
            if not _installed(folder):
                _run([sys.executable, "-m", "venv", str(folder), *(["--without-pip"] if uv else [])])
            # Without bytecode, importing torch takes twice as long.
            with_uv = [str(uv), "pip", "install", "--compile-bytecode", "--python", python]
            installer = with_uv if uv else [python, "-m", "pip", "install", "--disable-pip-version-check"]
            _run([*installer, *wanted])
            (folder / "installed.txt").write_text("\n".join(sorted({*_installed(folder), *wanted})) + "\n")
    return python


def _run(command: list[str], given: str = "") -> str:
    done = subprocess.run(
        command, input=given, capture_output=True, text=True, errors="replace", cwd=os.path.expanduser("~")
    )
    if done.returncode:
        raise NotInstalled(" ".join(done.stderr.split())[-300:])
    return done.stdout
