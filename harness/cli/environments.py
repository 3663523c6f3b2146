"""`--torch`: interpreters that are built on demand."""

from __future__ import annotations

from packaging.version import Version

from torchtrip.harness.cli import terminal
from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.triage import releases
from torchtrip.harness.workers.interpreters import Interpreters, Setup
from torchtrip.oracles.types.stage import StageInfo

# The words for torchtrip's own interpreter, and for the newest release on the package index.
OWN, LATEST = "own", "latest"


def pythons_for(asked: tuple[str, ...], paths: tuple[str, ...]) -> tuple[str, ...]:
    """An interpreter for each release, with the packages of those paths that it can have."""
    wanted = [word if word in (OWN, LATEST) else _release(word) for word in asked]
    with Interpreters(Setup()) as interpreters:
        own = interpreters.executors[0].build
        stages = [stage for path in interpreters.expand(paths) for stage in own.resolve(path)]
    try:
        versions = [releases.latest() if item == LATEST else item for item in wanted]
        return tuple(
            own.python
            if isinstance(version, str) or version == own.release
            else _built(version, stages, upgrade=word == LATEST)
            for word, version in zip(asked, versions, strict=True)
        )
    except (releases.NotInstalled, OSError) as error:
        raise Problem(f"cannot install that torch: {error}") from None


def _release(word: str) -> Version:
    try:
        (version,) = releases.parse_releases(word)
    except (BadInput, ValueError):
        raise BadInput(f"--torch takes a release such as 2.16, {LATEST} or {OWN}, not {word!r}") from None
    return version


def _built(version: Version, stages: list[StageInfo], upgrade: bool) -> str:
    """The packages beside torch have releases of their own, which `upgrade` takes up."""
    if not releases.is_built(version, []):
        terminal.warn(f"installing torch {version} in {releases.folder_of(version)}: on Linux about 7 GB")
    python = releases.build(version, [])
    for stage in {(stage.packages, stage.other_packages): stage for stage in stages}.values():
        try:
            releases.build(version, [stage], upgrade and bool(stage.packages))
        except releases.NotInstalled as error:
            terminal.warn(f"the packages of {stage.name} do not install beside torch {version}: {error}")
    return python
