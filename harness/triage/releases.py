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
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchtrip.generators.base import cache
from torchtrip.harness.problems import BadInput, Problem
from torchtrip.oracles.stages import backends
from torchtrip.oracles.types.stage import StageInfo, package_name

# torch_xla 2.3 is built against NumPy 1.
_FIRST_WITH_NUMPY_2 = Version("2.4")
# torch is 3 GB to download, which takes this long at 1 MB a second.
_INSTALL_SECONDS, _QUERY_SECONDS = 3000, 300
# As pip and uv say it. pip says "retrying" with `total=0` before its last try.
_UNREACHABLE = re.compile(
    r"Retry\(total=0|Could not fetch URL|Failed to (fetch|download)|error sending request"
)
_CONFLICT = re.compile(r"ResolutionImpossible|No matching distribution|No solution found")


class NotInstalled(Exception):
    """The index has no such release, or none that fits the others."""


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
    pins = (pair for backend in backends.by_package().values() for pair in backend.pins.items())
    names = set(map(package_name, extras))
    extras += [pin for pin, span in pins if package_name(pin) in names and release in SpecifierSet(span)]
    return [f"torch=={release}", "numpy" if release >= _FIRST_WITH_NUMPY_2 else "numpy<2", *extras]


def latest() -> Version:
    """The newest release that the installer's index has for this Python."""
    if uv := shutil.which("uv"):
        answer = _run(
            [uv, "pip", "compile", "--no-deps", "--no-header", "--python", sys.executable, "-"],
            _QUERY_SECONDS,
            "torch",
        )
    else:
        answer = _run([sys.executable, "-m", "pip", "index", "versions", "torch"], _QUERY_SECONDS)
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


def build(release: Version, stages: Sequence[StageInfo], upgrade: bool = False) -> str:
    """The environment's python. The stamp is written last, so an interrupted build is finished next time."""
    folder, wanted = folder_of(release), requirements(release, stages)
    python = str(folder / "bin" / "python")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{folder}.lock"):
        if upgrade or not is_built(release, stages):
            uv = shutil.which("uv")
            if not _installed(folder):
                _run([sys.executable, "-m", "venv", str(folder), *(["--without-pip"] if uv else [])])
            # Without bytecode, importing torch takes twice as long.
            with_uv = [str(uv), "pip", "install", "--compile-bytecode", "--python", python]
            installer = with_uv if uv else [python, "-m", "pip", "install", "--disable-pip-version-check"]
            _run([*installer, *(["--upgrade"] if upgrade else []), *wanted])
            (folder / "installed.txt").write_text("\n".join(sorted({*_installed(folder), *wanted})) + "\n")
    return python


def _run(command: list[str], seconds: float = _INSTALL_SECONDS, given: str = "") -> str:
    given_seconds = os.environ.get("TORCHTRIP_INSTALL_SECONDS", str(seconds))
    if not given_seconds.isdecimal():
        raise BadInput(f"TORCHTRIP_INSTALL_SECONDS must be a whole number, not {given_seconds!r}")
    try:
        done = subprocess.run(
            command,
            input=given,
            capture_output=True,
            text=True,
            errors="replace",
            cwd=os.path.expanduser("~"),
            timeout=int(given_seconds),
        )
    except subprocess.TimeoutExpired:
        raise Problem(
            f"the installer did not end within {given_seconds} s (TORCHTRIP_INSTALL_SECONDS)"
        ) from None
    said = " ".join(done.stderr.split())
    # pip ends an upgrade as if all were new, where it cannot ask.
    if (done.returncode or "--upgrade" in command) and (found := _UNREACHABLE.search(said)):
        raise Problem(f"cannot reach the package index: {said[found.start() :][:400]}")
    if done.returncode:
        raise (
            NotInstalled(said[-300:])
            if _CONFLICT.search(said)
            else Problem(f"the installer failed: {said[-300:]}")
        )
    return done.stdout
