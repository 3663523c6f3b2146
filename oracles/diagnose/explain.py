"""Looks inside a path for a bug report: its graph, and its last stage's passes one at a time."""

from __future__ import annotations

import dataclasses
from typing import Any

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.run.conversion import Announce, Conversion
from torchtrip.oracles.run.path_run import run_path
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.result import Result


def graph(reference: Reference, path: str) -> str | None:
    """The graph that the path's last stage gives, or None where it gives none or fails."""
    stages = registry.resolve(path)
    last, conversion = stages[-1], Conversion(reference, path, stages)
    with conversion.settings():
        capture = conversion.start()
        failed = isinstance(conversion.convert(capture), Result)
        artifact = capture.artifacts[-1]
        # A file that does not load may still be shown, if it is more than what the stage was given.
        if len(capture.artifacts) <= len(stages) or (failed and artifact is capture.artifacts[-2]):
            return None
        if last.graph_of_call:
            return last.graph_of_call(artifact, capture)
        return last.graph(artifact) if last.graph else None


def pass_names(path: str) -> list[str]:
    passes = registry.resolve(path)[-1].passes
    return [name for name, _ in passes()] if passes else []


def run_passes(reference: Reference, path: str, count: int, announce: Announce) -> Result:
    """The verdict with the last stage cut short after its first `count` passes."""
    *earlier, last = registry.resolve(path)
    passes = last.passes()[:count] if last.passes else []

    def apply(artifact: Any, capture: Capture) -> Any:
        for _, run in passes:
            artifact = run(artifact)
        return artifact

    return run_path(reference, path, [*earlier, dataclasses.replace(last, apply=apply)], announce)
