"""Turns paths into tags, by which templates and features say where they belong."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from torchtrip.generators.base.feature import without
from torchtrip.oracles.stages import backends, registry
from torchtrip.oracles.types.backend import Profile
from torchtrip.oracles.types.paths import Path, PathError
from torchtrip.oracles.types.stage import Stage


@dataclass(frozen=True)
class Target:
    # The one path that this case is written for, and its tags.
    path: str
    tags: frozenset[str]
    # Of the other paths with the same first stage, which will be given the case too.
    nearby: frozenset[str]
    # Whether tensors made inside forward must name their device.
    names_device: bool

    @property
    def profiles(self) -> list[Profile]:
        return [profile for name, profile in backends.profiles().items() if name in self.tags]


@functools.lru_cache(maxsize=256)
def targets(paths: tuple[str, ...]) -> tuple[Target, ...]:
    typical = [path for backend in backends.by_package().values() for path in backend.typical_paths]
    stages = [stage for path in paths or typical for stage in stages_of(path)]
    for stage in stages:
        if "jit" in stage.fuzzing.tags:
            # Statements run as they are written, so torch.jit.fork must exist here too.
            registry.set_up(stage)
    is_moved = any("device" in part.options for path in paths for part in Path(path).parts)
    names_device = is_moved or any(stage.running.device for stage in stages)
    return tuple(Target(path, _tags(path), _nearby(path, paths), names_device) for path in paths or typical)


def stages_of(path: str) -> list[Stage]:
    try:
        return registry.resolve(path)
    except PathError:
        # A plug-in may be installed only in the interpreter that runs the cases.
        known = {stage.name: stage for stage in registry.all_stages()}
        return [known.get(name) or Stage(name, "", "") for name in Path(path).names]


def _tags(path: str) -> frozenset[str]:
    stages, settings = stages_of(path), (setting for part in Path(path).parts for setting in part.settings)
    return frozenset({backends.last_backend(path), *settings}).union(
        (
            tag
            for stage in stages
            for tag in (stage.name, *stage.fuzzing.tags, *map(without, stage.fuzzing.avoid))
        ),
        map(without, backends.avoided_by_settings(path)),
    )


def _nearby(path: str, paths: tuple[str, ...]) -> frozenset[str]:
    return frozenset().union(*(_tags(other) for other in paths if Path(other).family == Path(path).family))
