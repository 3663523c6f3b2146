"""What only a campaign asks of a worker: to patch torch for speed, batch cases and say what they reach."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator

from torchtrip.oracles.compat import savings
from torchtrip.oracles.diagnose import reach
from torchtrip.oracles.eager.case import Case, load_case
from torchtrip.oracles.run import together
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.verdicts import Verdict
from torchtrip.oracles.worker import services
from torchtrip.oracles.worker.services import Json, preload

_warm: set[str] = set()


def warm_up(path: str) -> None:
    preload(path)
    stages = registry.resolve(path)
    with warnings.catch_warnings(), savings.keeping_fake_rules():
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
    with warnings.catch_warnings(), services.retiring_if_spoiled(), contextlib.ExitStack() as stack:
        warnings.simplefilter("ignore")
        yield [stack.enter_context(load_case(source)) for source in sources]


def groups(sources: list[str], path: str) -> list[list[int]]:
    with _loaded(sources, path) as cases:
        return together.groups(dict(enumerate(cases)), path)


def cleared(sources: list[str], path: str) -> Json:
    with _loaded(sources, path) as cases, reach.recording(path) as reached:
        outcome = together.cleared(cases, path)
    return {"outcome": outcome, "reached": reach.counts(path, reached if outcome else {})}


def judge(case: Json, path: str) -> Json:
    """With what the run reached of its backend's tables, if it was compared."""
    with reach.recording(path) as reached:
        result = services.judge(case, path)
    is_compared = result["verdict"] in (Verdict.PASS, Verdict.FINDING)
    return {"outcome": result, "reached": reach.counts(path, reached if is_compared else {})}
