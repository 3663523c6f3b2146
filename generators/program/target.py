"""Turns paths into tags, by which templates and features say where they belong."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from torchtrip.generators.base.backend import backend
from torchtrip.generators.base.feature import without
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types.paths import PathError, avoided_by_options, family, names
from torchtrip.oracles.types.stage import Stage

_ANY_PATH = (
    "script+save",
    "script+freeze",
    "script+mobile+lite",
    "trace+save",
    "trace+freeze",
    "export",
    "xla",
)


@dataclass(frozen=True)
class Target:
    # Of the one path that this case is written for.
    tags: frozenset[str]
    # Of the other paths with the same first stage, which will be given the case too.
    nearby: frozenset[str]
    # Whether tensors made inside forward must name their device.
    names_device: bool


@functools.lru_cache(maxsize=256)
def targets(paths: tuple[str, ...]) -> tuple[Target, ...]:
    stages = [stage for path in paths or _ANY_PATH for stage in _stages(path)]
    for stage in stages:
        if "jit" in stage.tags:
            # Statements run as they are written, so torch.jit.fork must exist here too.
            registry.set_up(stage)
    if not paths:
        return tuple(Target(_tags(path), frozenset(), names_device=True) for path in _ANY_PATH)
    names_device = any(stage.device or stage.place for stage in stages)
    return tuple(Target(_tags(path), _nearby(path, paths), names_device) for path in paths)


def _stages(path: str) -> list[Stage]:
    try:
        return registry.resolve(path)
    except PathError:
        # A plug-in may be installed only in the interpreter that runs the cases.
        known = {stage.name: stage for stage in registry.all_stages()}
        return [known.get(name) or Stage(name, "", "") for name in names(path)]


def _tags(path: str) -> frozenset[str]:
    # Whether `compile` generates kernels depends on an option, so no stage can say it.
    stages = _stages(path)
    return frozenset({"inductor"} if backend(path) in ("inductor", "aoti") else ()).union(
        (tag for stage in stages for tag in (stage.name, *stage.tags, *map(without, stage.avoid))),
        map(without, avoided_by_options(path, stages)),
    )


def _nearby(path: str, paths: tuple[str, ...]) -> frozenset[str]:
    return frozenset().union(*(_tags(other) for other in paths if family(other) == family(path)))
