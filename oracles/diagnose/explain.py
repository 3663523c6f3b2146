"""The graph of a path, for a bug report."""

from __future__ import annotations

import inspect

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.run.conversion import Conversion
from torchtrip.oracles.stages import registry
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
        if (show := last.diagnosis.graph) is None:
            return None
        takes_capture = inspect.isfunction(show) and "capture" in inspect.signature(show).parameters
        return show(artifact, capture=capture) if takes_capture else show(artifact)
