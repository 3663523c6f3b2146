"""Looks inside a path for a bug report: its graph, and its last stage's passes one at a time."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.run.path_run import PathRun
from torchtrip.oracles.stages import all_stages
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.stage import Capture
from torchtrip.oracles.types.verdicts import Result


def graph(reference: Reference, path: str) -> str | None:
    """The graph that the path's last stage gives, or None where it gives none or fails."""
    stages = paths.resolve(path, all_stages())
    path_run = PathRun(reference, path, stages, lambda step: None)
    with path_run.settings():
        capture = path_run.start(0)
        path_run.convert(capture)
    show = stages[-1].graph
    return show(capture.artifacts[-1]) if show and len(capture.artifacts) > len(stages) else None


def pass_names(path: str) -> list[str]:
    passes = paths.resolve(path, all_stages())[-1].passes
    return [name for name, _ in passes()] if passes else []


def run_passes(reference: Reference, path: str, count: int, announce: Callable[[str], None]) -> Result:
    """The verdict with the last stage cut short after its first `count` passes."""
    *earlier, last = paths.resolve(path, all_stages())
    passes = last.passes()[:count] if last.passes else []

    def apply(artifact: Any, capture: Capture) -> Any:
        for _, run in passes:
            artifact = run(artifact)
        return artifact

    return PathRun(reference, path, [*earlier, dataclasses.replace(last, apply=apply)], announce).run()
