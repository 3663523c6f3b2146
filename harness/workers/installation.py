"""What one interpreter has installed, as plain data that can travel to a cluster."""

from __future__ import annotations

from dataclasses import dataclass

from packaging.version import Version

from torchtrip.oracles.types import paths
from torchtrip.oracles.types.stage import StageInfo, package_name


def release(environment: dict[str, str]) -> Version:
    """The version of torch, without the build: 2.9.0+cpu and 2.9.0+cu128 are one release."""
    return Version(Version(environment["torch"]).public)


@dataclass(frozen=True)
class Installation:
    # The versions of torch, Python and the stages' packages.
    environment: dict[str, str]
    stages: tuple[StageInfo, ...]
    ignored_plugins: tuple[str, ...] = ()

    def resolve(self, path: str) -> list[StageInfo]:
        return paths.resolve(path, self.stages)

    def versions(self, path: str) -> dict[str, str]:
        """Only those that matter to the path, so that another machine gives the same record."""
        stages = (stage for stage in self.stages if stage.name in paths.names(path))
        packages = (package_name(requirement) for stage in stages for requirement in stage.packages)
        installed = {name: self.environment[name] for name in packages if name in self.environment}
        return {"torch": str(release(self.environment)), **installed}

    def is_quick(self, path: str) -> bool:
        """Whether it takes milliseconds even the first time."""
        return all(stage.cost == "quick" for stage in self.resolve(path))

    def has_savings(self, path: str) -> bool:
        return any(stage.has_savings for stage in self.resolve(path))

    def batch(self, path: str) -> int:
        """How many programs go into one conversion. A middle stage might hide that it left one idle."""
        *earlier, last = self.resolve(path)
        # Without its compiler, a stage has no fixed cost to share.
        has_fixed_cost = last.cost != "slow" or self.is_slow(path)
        return last.batch if has_fixed_cost and len(earlier) < 2 else 1

    def is_slow(self, path: str) -> bool:
        parts = zip(self.resolve(path), path.split("+"), strict=True)
        return any(s.cost == "slow" and set(part.split(":")).isdisjoint(s.plainer[:-1]) for s, part in parts)
