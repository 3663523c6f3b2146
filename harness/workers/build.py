"""One build of torch and its backends, as plain data that can travel to a cluster."""

from __future__ import annotations

import functools
import hashlib
import pathlib
from dataclasses import dataclass, field

from packaging.version import Version

from torchtrip.oracles.types import paths
from torchtrip.oracles.types.stage import StageInfo, package_name


def release(environment: dict[str, str]) -> Version:
    """The version of torch, without the build: 2.9.0+cpu and 2.9.0+cu128 are one release."""
    return Version(Version(environment["torch"]).public)


@dataclass(frozen=True)
class Build:
    # The full versions of torch, Python and the stages' packages, as in 2.9.0a0+git1a2b3c4.
    environment: dict[str, str]
    stages: tuple[StageInfo, ...]
    python: str = ""
    # By module, the folders or the one file of torch, of those packages and of the plug-ins.
    sources: dict[str, list[str]] = field(default_factory=dict)
    # By a plug-in's name, its top module.
    plugins: dict[str, str] = field(default_factory=dict)
    ignored_plugins: tuple[str, ...] = ()
    # Whether the command has another build with the same version of torch.
    has_twin: bool = False

    @property
    def name(self) -> str:
        """What tables and records call it."""
        return (
            f"{self.environment['torch']} (build {self.fingerprint})"
            if self.has_twin
            else self.environment["torch"]
        )

    @property
    def described(self) -> dict[str, str]:
        return {**self.environment, "build": self.fingerprint} if self.has_twin else self.environment

    @property
    def release(self) -> Version:
        return release(self.environment)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Tells two builds of one release apart. It reads their Python files, on the build's own machine."""
        digest = hashlib.sha256(repr(sorted(self.environment.items())).encode())
        for place in (pathlib.Path(place) for places in self.sources.values() for place in places):
            for file in filter(pathlib.Path.is_file, sorted((place, *place.rglob("*.py")))):
                digest.update(bytes(file.relative_to(place)) + file.read_bytes())
        return digest.hexdigest()[:12]

    def resolve(self, path: str) -> list[StageInfo]:
        return paths.resolve(path, self.stages)

    def versions(self, path: str) -> dict[str, str]:
        """For an entry's records: only what matters to the path, so that another machine gives the same."""
        stages = (stage for stage in self.stages if stage.name in paths.Path(path).names)
        packages = (package_name(requirement) for stage in stages for requirement in stage.packages)
        installed = {name: self.environment[name] for name in packages if name in self.environment}
        return {"torch": str(self.release), **installed}

    def is_quick(self, path: str) -> bool:
        """Whether it takes milliseconds even the first time."""
        return all(stage.cost == "quick" for stage in self.resolve(path))

    def blamable(self, path: str) -> set[str]:
        """The names and labels of the stages that a finding on this path could turn out to belong to."""
        return {name for stage in self.resolve(path) for name in (stage.name, stage.label, *stage.simpler)}

    def is_slow(self, path: str) -> bool:
        parts = zip(self.resolve(path), paths.Path(path).parts, strict=True)
        return any(s.cost == "slow" and set(part.settings).isdisjoint(s.settings[:-1]) for s, part in parts)

    def takes_turns(self, path: str) -> bool:
        """Whether its cases may pause for a compiler, which they then share."""
        last = self.resolve(path)[-1]
        is_stand_in = last.stand_in in paths.Path(path).parts[-1].settings
        is_on_cpu = "device" not in paths.Path(path).parts[-1].options
        return self.is_slow(path) and last.gives == "compiled" and is_on_cpu and not is_stand_in

    def stand_in(self, path: str) -> paths.Path | None:
        """A cheaper path that does most of this one's work. It may be unavailable."""
        setting = self.resolve(path)[-1].stand_in
        other = paths.Path(path).with_options(paths.Part("", (setting,)).options) if setting else path
        return paths.Path(other) if self.is_slow(path) and other != path else None

    def has_speed_patches(self, path: str) -> bool:
        return any(stage.has_speed_patches for stage in self.resolve(path))

    def batch(self, path: str) -> int:
        """How many programs go into one conversion. A middle stage might hide that it left one idle."""
        *earlier, last = self.resolve(path)
        # Without its compiler, a stage has no fixed cost to share.
        has_fixed_cost = last.cost != "slow" or self.is_slow(path)
        return last.batch if has_fixed_cost and len(earlier) < 2 else 1
