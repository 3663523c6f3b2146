"""What only a campaign asks of a worker: to patch torch for speed, and to run cases together."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator

from torchtrip.oracles.eager.case import Case, load_case
from torchtrip.oracles.run import together
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types import paths
from torchtrip.oracles.worker.services import preload

_warm: set[str] = set()


def warm_up(path: str) -> None:
    preload(path)
    stages = registry.resolve(path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for part, stage, options in zip(path.split("+"), stages, paths.options(path, stages), strict=True):
            if stage.warm_up and part not in _warm:
                _warm.add(part)
                stage.warm_up(options)


def apply_savings(path: str) -> None:
    preload(path)
    for stage in registry.resolve(path):
        for saving in stage.savings:
            saving()


@contextlib.contextmanager
def _loaded(sources: list[str], path: str) -> Iterator[list[Case]]:
    registry.why_unavailable(path)
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        warnings.simplefilter("ignore")
        yield [stack.enter_context(load_case(source)) for source in sources]


def groups(sources: list[str], path: str) -> list[list[int]]:
    with _loaded(sources, path) as cases:
        return together.groups(dict(enumerate(cases)), path)


def cleared(sources: list[str], path: str) -> list[bool] | None:
    with _loaded(sources, path) as cases:
        return together.cleared(cases, path)
